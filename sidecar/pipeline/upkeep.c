/* What the pipeline does now and then: it watches its topics, and serves requests and parked tables. */
#include "base/memory.h"
#include "ops/log.h"
#include "pipeline/session.h"
#include "sink/topics.h"

static bool lose_topic(cdc_session *session, cdc_feed *feed, bool starting, cdc_error *error)
{
    cdc_topic *topic = cdc_sink_topic(session->sink, feed->stored->topic);

    if (!starting)
        return cdc_fail(error, CDC_ERROR_RETRY, "topic %s was deleted, or has lost records", topic->name);
    if (!feed->stored->absent)
        cdc_log(CDC_LOG_WARNING, "topic %s was deleted, or has lost records; table %s is read again",
                topic->name, feed->stored->name);
    cdc_feed_forget_topic(feed->stored);
    cdc_feed_changed(session, feed);
    return true;
}

/* A topic that was deleted and made again shows only by its offsets, which never fall otherwise. */
static bool audit(cdc_session *session, cdc_feed **feeds, cdc_topic **topics, size_t count, bool starting,
                  cdc_error *error)
{
    int64_t *ends = nullptr;
    bool ok =
        (starting ? cdc_topics_look_up : cdc_topics_count_partitions)(session->sink, topics, count, error) &&
        (ends = cdc_topics_offsets(session->sink, topics, count, RD_KAFKA_OFFSET_END, error)) != nullptr;
    const int64_t *next = ends;

    for (size_t i = 0; ok && i < count; next += topics[i++]->partitions) {
        cdc_stored *stored = feeds[i]->stored;
        int64_t extent = cdc_offsets_sum(next, topics[i]->partitions);

        if (topics[i]->partitions < stored->partitions || extent < stored->extent) {
            ok = lose_topic(session, feeds[i], starting, error);
        } else if (extent > stored->extent) {
            /* With no transactions, records can reach the topic and the state that tells of them not. */
            stored->written |= starting && session->sink->kind == CDC_SINK_PLAIN;
            stored->extent = extent;
            cdc_feed_changed(session, feeds[i]);
        }
    }
    free(ends);
    return ok;
}

bool cdc_audit_topics(cdc_session *session, bool starting, cdc_error *error)
{
    cdc_feed **feeds = cdc_allocate(HASH_COUNT(session->state.tables), sizeof(cdc_feed *));
    cdc_topic **topics = cdc_allocate(HASH_COUNT(session->state.tables), sizeof(cdc_topic *));
    size_t count = 0;

    for (cdc_state_table *entry = session->state.tables; entry != nullptr; entry = entry->hh.next) {
        if (entry->stored == nullptr || entry->stored->partitions == 0 ||
            (entry->stored->absent && !starting))
            continue;
        feeds[count] = cdc_feed_of_entry(entry);
        topics[count++] = cdc_sink_topic(session->sink, entry->stored->topic);
    }
    bool ok = session->sink->kind == CDC_SINK_STDOUT || audit(session, feeds, topics, count, starting, error);
    free(topics);
    free(feeds);
    return ok;
}

static bool read_requests(cdc_session *session, cdc_error *error)
{
    const rd_kafka_message_t *record = nullptr;

    while (session->requests != nullptr) {
        if (!cdc_scan_next(session->requests, 0, &record, error))
            return false;
        if (record == nullptr)
            break;
        if (cdc_state_is_request(cdc_record_key(record)) &&
            !cdc_state_apply(&session->state, cdc_record_key(record), cdc_record_value(record),
                             record->offset, error))
            return false;
    }
    return true;
}

bool cdc_serve_tables(cdc_session *session, int64_t now_ms, cdc_error *error)
{
    if (!read_requests(session, error))
        return false;
    for (cdc_feed *feed = session->listed ? session->feeds : nullptr; feed != nullptr; feed = feed->hh.next) {
        cdc_stored *stored = feed->stored;
        bool requested = feed->entry->requested > stored->requests_before;

        if (requested) {
            stored->requests_before = feed->entry->requested;
            cdc_resync_want(session, feed, CDCSTATE__NEED__NEED_ALL);
            feed->not_before_ms = 0;
        }
        if (stored->parked[0] == 0 || feed->unusable || now_ms < feed->not_before_ms)
            continue;
        if (!cdc_feed_unpark(session, feed, error))
            return false;
    }
    return true;
}
