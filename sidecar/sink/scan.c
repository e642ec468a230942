#include "sink/scan.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ops/monitor.h"
#include "sink/topics.h"

enum {
    BATCH = 512,
    NUDGE_TIMEOUT_MS = 100,
    /* Longer than Kafka lets a dead producer's transaction stay open by default. */
    SILENCE_LIMIT_MS = 90000,
};

struct cdc_scan {
    cdc_client client;
    rd_kafka_topic_t *topic;
    rd_kafka_queue_t *queue;
    rd_kafka_topic_partition_list_t *unfinished;
    int32_t partitions;
    int64_t *to; /* -1 once a partition is done */
    bool *started;
    rd_kafka_message_t *batch[BATCH];
    ssize_t count, used;
    int64_t heard_at_ms;
    int32_t held_partition; /* where an open transaction last stopped the scan */
    int64_t held_offset;    /* -1 if something has come since */
    bool bounded, lazy, was_flowing;
};

static bool start_partitions(cdc_scan *scan, const char *name, const int64_t *from, cdc_error *error)
{
    scan->topic = rd_kafka_topic_new(scan->client.handle, name, nullptr);
    scan->queue = rd_kafka_queue_new(scan->client.handle);
    for (int i = 0; i < scan->unfinished->cnt; i++) {
        int32_t partition = scan->unfinished->elems[i].partition;

        /* Offset 0, unlike "the beginning", needs no request first; if it is gone, the consumer resets. */
        if (rd_kafka_consume_start_queue(scan->topic, partition, from != nullptr ? from[partition] : 0,
                                         scan->queue) != 0)
            return cdc_client_fail(&scan->client, rd_kafka_last_error(), "read a topic", error);
        scan->started[partition] = true;
    }
    return true;
}

cdc_scan *cdc_scan_open(const cdc_config *config, const cdc_topic *topic, const int64_t *from,
                        const int64_t *to, cdc_scan_pace pace, cdc_error *error)
{
    /* clang-format off */
    const char *const defaults[] = {
        "queued.min.messages", "8192",
        "queued.max.messages.kbytes", "2048",
        "fetch.max.bytes", "1048576",
        "fetch.error.backoff.ms", "20",
        nullptr};
    const char *const fixed[] = {
        "isolation.level", pace == CDC_SCAN_UNCOMMITTED ? "read_uncommitted" : "read_committed",
        "enable.partition.eof", "true",
        "enable.auto.commit", "false",
        "enable.auto.offset.store", "false",
        "auto.offset.reset", "earliest",
        "fetch.wait.max.ms", to != nullptr ? "5" : "500",
        "fetch.min.bytes", pace == CDC_SCAN_LAZY ? "1000000" : "1",
        nullptr};
    /* clang-format on */
    cdc_scan *scan = cdc_allocate(1, sizeof *scan);

    scan->partitions = topic->partitions;
    scan->bounded = to != nullptr;
    scan->lazy = pace == CDC_SCAN_LAZY;
    scan->heard_at_ms = cdc_now_ms();
    scan->held_offset = -1;
    scan->to = cdc_allocate((size_t)topic->partitions, sizeof *scan->to);
    scan->started = cdc_allocate((size_t)topic->partitions, sizeof *scan->started);
    scan->unfinished = rd_kafka_topic_partition_list_new(topic->partitions);
    for (int32_t partition = 0; partition < topic->partitions; partition++) {
        scan->to[partition] = to != nullptr ? to[partition] : INT64_MAX;
        if (scan->to[partition] > (from != nullptr ? from[partition] : 0))
            rd_kafka_topic_partition_list_add(scan->unfinished, topic->name, partition);
    }
    if (cdc_scan_done(scan) ||
        (cdc_client_open(&scan->client, RD_KAFKA_CONSUMER, config, defaults, fixed, error) &&
         start_partitions(scan, topic->name, from, error)))
        return scan;
    cdc_scan_close(scan);
    return nullptr;
}

static void drop_batch(cdc_scan *scan)
{
    while (scan->count > 0)
        rd_kafka_message_destroy(scan->batch[--scan->count]);
    scan->used = 0;
}

void cdc_scan_close(cdc_scan *scan)
{
    if (scan == nullptr)
        return;
    drop_batch(scan);
    for (int32_t partition = 0; partition < scan->partitions; partition++)
        if (scan->started[partition])
            rd_kafka_consume_stop(scan->topic, partition);
    if (scan->queue != nullptr) {
        rd_kafka_queue_destroy(scan->queue);
        rd_kafka_topic_destroy(scan->topic);
    }
    cdc_client_close(&scan->client);
    rd_kafka_topic_partition_list_destroy(scan->unfinished);
    free(scan->started);
    free(scan->to);
    free(scan);
}

bool cdc_scan_done(const cdc_scan *scan)
{
    return scan->unfinished->cnt == 0;
}

static void finish_partition(cdc_scan *scan, int32_t partition)
{
    scan->to[partition] = -1;
    scan->started[partition] = false;
    rd_kafka_consume_stop(scan->topic, partition);
    rd_kafka_topic_partition_list_del(scan->unfinished, rd_kafka_topic_name(scan->topic), partition);
}

/* Once its queue was full, librdkafka fetches again only after up to a second, or when a request wakes the
 * broker's thread. So ask for something cheap. */
static void nudge(cdc_scan *scan)
{
    for (int i = 0; i < scan->unfinished->cnt; i++)
        scan->unfinished->elems[i].offset = RD_KAFKA_OFFSET_END;
    rd_kafka_offsets_for_times(scan->client.handle, scan->unfinished, NUDGE_TIMEOUT_MS);
}

static bool give_up(cdc_scan *scan, cdc_error *error)
{
    cdc_client_fail(&scan->client, RD_KAFKA_RESP_ERR__TIMED_OUT, "read a topic to its end", error);
    if (scan->held_offset < 0)
        return false;
    cdc_detail(error, "A transaction seems to be open at offset %" PRId64 " of partition %d of %s.",
               scan->held_offset, scan->held_partition, rd_kafka_topic_name(scan->topic));
    return cdc_hint(error,
                    "If it stays open, `kafka-transactions.sh find-hanging` shows it, and `abort` ends it.");
}

static bool refill(cdc_scan *scan, int wait_ms, cdc_error *error)
{
    int64_t now = cdc_now_ms();

    drop_batch(scan);
    rd_kafka_poll(scan->client.handle, 0);
    while (scan->count < BATCH &&
           (scan->batch[scan->count] = rd_kafka_consume_queue(scan->queue, 0)) != nullptr)
        scan->count++;
    if (scan->count == 0 && scan->was_flowing)
        nudge(scan);
    if (scan->count == 0 && wait_ms > 0)
        scan->count = (scan->batch[0] = rd_kafka_consume_queue(scan->queue, wait_ms)) != nullptr;
    cdc_monitor.alive_at_ms = now;
    scan->was_flowing = scan->count > 0 && !scan->lazy;
    if (scan->count > 0)
        scan->heard_at_ms = now;
    if (scan->bounded && (now - scan->heard_at_ms > SILENCE_LIMIT_MS || cdc_stop_requested()))
        return give_up(scan, error);
    return true;
}

bool cdc_scan_next(cdc_scan *scan, int wait_ms, const rd_kafka_message_t **record, cdc_error *error)
{
    for (*record = nullptr; *record == nullptr && !cdc_scan_done(scan);) {
        if (scan->used == scan->count && !refill(scan, wait_ms, error))
            return false;
        if (scan->count == 0)
            break;
        const rd_kafka_message_t *next = scan->batch[scan->used++];
        bool at_end = next->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;

        if (next->err != RD_KAFKA_RESP_ERR_NO_ERROR && !at_end)
            return cdc_client_fail(&scan->client, next->err, "read a topic", error);
        int64_t to = scan->to[next->partition];
        if (!at_end && next->offset < to)
            *record = next;
        /* An end of partition short of `to` is only the start of an open transaction. */
        if (to >= 0 && next->offset + !at_end >= to)
            finish_partition(scan, next->partition);
        if (at_end && next->offset < to) {
            scan->held_partition = next->partition;
            scan->held_offset = next->offset;
        } else if (next->partition == scan->held_partition) {
            scan->held_offset = -1;
        }
    }
    return true;
}

int64_t *cdc_scan_to_end(cdc_sink *sink, cdc_topic *topic, const int64_t *from, cdc_record_visitor *visit,
                         void *context, cdc_error *error)
{
    int64_t *end = cdc_topics_offsets(sink, &topic, 1, RD_KAFKA_OFFSET_END, error);
    cdc_scan *scan =
        end != nullptr ? cdc_scan_open(sink->config, topic, from, end, CDC_SCAN_PROMPT, error) : nullptr;
    bool ok = scan != nullptr;

    for (const rd_kafka_message_t *record = nullptr; ok && !cdc_scan_done(scan);)
        ok = cdc_scan_next(scan, 50, &record, error) && (record == nullptr || visit(context, record, error));
    cdc_scan_close(scan);
    if (!ok)
        free(end);
    return ok ? end : nullptr;
}
