#include "pipeline/transaction_monitor.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"
#include "ops/log.h"
#include "sink/open_transactions.h"
#include "sink/topics.h"

enum { ABORT_DELAY_MS = 30000 }; /* the coordinator looks for expired transactions only every few seconds */

typedef struct {
    cdc_open_transaction key;
    int64_t first_seen_at_ms;
    int64_t deadline_ms; /* when its coordinator should have ended it; 0 until it is examined */
    uint64_t first_scan;
    bool is_due, is_reported;
    UT_hash_handle hh;
} tracked_transaction;

struct cdc_transaction_monitor {
    cdc_session *session;
    cdc_client consumer;
    tracked_transaction *transactions;
    uint64_t scan_count;
};

cdc_transaction_monitor *cdc_transaction_monitor_open(cdc_session *session)
{
    cdc_transaction_monitor *monitor = cdc_allocate(1, sizeof *monitor);

    monitor->session = session;
    return monitor;
}

void cdc_transaction_monitor_close(cdc_transaction_monitor *monitor)
{
    CDC_HASH_DRAIN(transaction, monitor->transactions)
    {
        free(transaction);
    }
    cdc_client_close(&monitor->consumer);
    free(monitor);
}

static int compare_addresses(const void *first, const void *second)
{
    return memcmp(first, second, sizeof(cdc_topic *));
}

/* Returns the number of distinct topics. The state topic is omitted: each commit ends what is open there. */
static size_t list_topics(const cdc_session *session, cdc_buffer *list)
{
    size_t distinct_count = 0;

    for (const cdc_feed *feed = session->feeds; feed != nullptr; feed = feed->hh.next)
        if (feed->codec != nullptr)
            cdc_buffer_append(list, &feed->topic, sizeof(cdc_topic *));
    for (cdc_topic *topic = session->sink->topics; topic != nullptr; topic = topic->hh.next)
        if (topic->is_side_topic && topic->partitions > 0)
            cdc_buffer_append(list, &topic, sizeof(cdc_topic *));
    cdc_topic **topics = (cdc_topic **)list->data;
    size_t count = list->size / sizeof(cdc_topic *);
    if (count > 0)
        qsort(topics, count, sizeof(cdc_topic *), compare_addresses);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || topics[i] != topics[i - 1])
            topics[distinct_count++] = topics[i];
    return distinct_count;
}

/* Replaces the tracked transactions with those that are open now. A failure leaves them as they were, for
 * the next poll. */
static bool scan_topics(cdc_transaction_monitor *monitor, bool is_final)
{
    cdc_buffer topics = {}, found = {};
    cdc_error failure;
    size_t topic_count = list_topics(monitor->session, &topics);
    tracked_transaction *previous = monitor->transactions;
    bool ok = cdc_find_open_transactions(monitor->session->sink, &monitor->consumer,
                                         (cdc_topic **)topics.data, topic_count, &found, &failure);

    cdc_buffer_free(&topics);
    if (!ok) {
        cdc_buffer_free(&found);
        cdc_log(is_final ? CDC_LOG_WARNING : CDC_LOG_DEBUG, "could not check for hanging transactions: %s",
                failure.message);
        return false;
    }
    monitor->transactions = nullptr;
    monitor->scan_count++;
    for (size_t i = 0; i < found.size / sizeof(cdc_open_transaction); i++) {
        const cdc_open_transaction *key = (const cdc_open_transaction *)found.data + i;
        tracked_transaction *known = nullptr, *transaction = cdc_allocate(1, sizeof *transaction);

        HASH_FIND(hh, previous, key, sizeof *key, known);
        *transaction = known != nullptr ? *known
                                        : (tracked_transaction){.key = *key,
                                                                .first_seen_at_ms = cdc_now_ms(),
                                                                .first_scan = monitor->scan_count};
        HASH_ADD(hh, monitor->transactions, key, sizeof *key, transaction);
    }
    CDC_HASH_DRAIN(transaction, previous)
    {
        free(transaction);
    }
    cdc_buffer_free(&found);
    return true;
}

typedef struct {
    const cdc_session *session;
    const cdc_topic *topic;
    bool is_own;
} record_check;

/* Consumers are not given a record's producer id, so its content has to tell. */
static bool check_record(void *context, const rd_kafka_message_t *record, cdc_error *)
{
    record_check *check = context;
    rd_kafka_headers_t *headers = nullptr;
    const void *position = nullptr;
    size_t position_size = 0;
    bool has_position = rd_kafka_message_headers(record, &headers) == RD_KAFKA_RESP_ERR_NO_ERROR &&
                        rd_kafka_header_get_last(headers, "cdc.position", &position, &position_size) ==
                            RD_KAFKA_RESP_ERR_NO_ERROR;

    for (const cdc_feed *feed = check->session->feeds; feed != nullptr && !check->is_own;
         feed = feed->hh.next) {
        cdc_summary summary = {};
        cdc_error unreadable;

        if (feed->codec != nullptr && feed->topic == check->topic)
            check->is_own =
                record->payload == nullptr
                    ? has_position
                    : cdc_codec_summarize(feed->codec, cdc_record_value(record), &summary, &unreadable) &&
                          !summary.other_table;
    }
    return true;
}

/* Another producer's transaction, and one whose producer is unknown, may last as long as the broker allows.
 */
static void set_deadline(const cdc_session *session, tracked_transaction *transaction)
{
    record_check check = {.session = session, .topic = transaction->key.topic};
    cdc_error failure;

    if (!cdc_visit_first_record(session->sink, &transaction->key, check_record, &check, &failure))
        cdc_log_error(CDC_LOG_DEBUG, &failure);
    else
        transaction->deadline_ms =
            transaction->first_seen_at_ms +
            (check.is_own ? 0 : cdc_brokers_get_max_transaction_timeout_ms(session->sink) + ABORT_DELAY_MS);
}

/* The commit of the resync writes a new marker to each partition that gets a record. If the operator aborts
 * the transaction instead, the resync replaces its records. */
static void report_and_resync(cdc_session *session, const cdc_open_transaction *transaction)
{
    const char *topic_name = transaction->topic->name;
    bool has_tables = false;
    cdc_error problem;

    for (cdc_feed *feed = session->feeds; feed != nullptr; feed = feed->hh.next) {
        if (feed->codec == nullptr || feed->topic != transaction->topic)
            continue;
        has_tables = true;
        cdc_resync_want(session, feed, CDCSTATE__NEED__NEED_ALL);
    }
    cdc_fail(&problem, CDC_ERROR_RETRY,
             "topic %s has a hanging transaction: read_committed consumers of partition %" PRId64
             " stop at offset %" PRId64,
             topic_name, transaction->partition, transaction->offset);
    cdc_detail(&problem, "The broker has not written its marker, as with KAFKA-20734. %s",
               has_tables ? "The topic's tables are resynced, which ends it if the partition has rows."
                          : "If it is this pipeline's, its next record on that partition ends it.");
    cdc_hint(&problem,
             "If it stays open, discard its records: kafka-transactions.sh --bootstrap-server BROKER abort "
             "--topic %s --partition %" PRId64 " --start-offset %" PRId64,
             topic_name, transaction->partition, transaction->offset);
    cdc_monitor_error(&problem);
    cdc_log_error(CDC_LOG_WARNING, &problem);
}

bool cdc_transaction_monitor_poll(cdc_transaction_monitor *monitor, bool is_final, cdc_error *error)
{
    cdc_session *session = monitor->session;
    bool is_any_due = false;

    if (session->sink->kind != CDC_SINK_TRANSACTIONAL)
        return true;
    if (!scan_topics(monitor, is_final))
        return true;
    for (tracked_transaction *each = monitor->transactions; each != nullptr; each = each->hh.next) {
        if (each->deadline_ms == 0 && (is_final || each->first_scan < monitor->scan_count))
            set_deadline(session, each);
        each->is_due = !each->is_reported && each->deadline_ms != 0 && cdc_now_ms() >= each->deadline_ms;
        is_any_due |= each->is_due;
    }
    if (!is_any_due)
        return true;
    /* The first commit ends our open transaction. The coordinator accepts the second only once it considers
     * all markers of the first written, however long an outage has delayed them. */
    for (int i = 0; i < 2; i++)
        if (!cdc_checkpoint(session, error))
            return false;
    if (!scan_topics(monitor, is_final))
        return true;
    for (tracked_transaction *each = monitor->transactions; each != nullptr; each = each->hh.next) {
        if (each->is_due)
            report_and_resync(session, &each->key);
        each->is_reported |= each->is_due;
    }
    return true;
}
