/* The one way to read a table: its rows beside the stream, and then a sweep. One table at a time. */
#include "base/clock.h"
#include "base/memory.h"
#include "ops/log.h"
#include "ops/progress.h"
#include "pipeline/session.h"
#include "sink/topics.h"

enum {
    COALESCE_MS = 500, /* a migration's statements come close together */
    LONGEST_REST_MS = 300000,
    RETRY_MS = 200,
    SCHEDULE_MS = 50,
};

void cdc_resync_cancel(cdc_session *session, const cdc_feed *feed)
{
    cdc_resync *resync = &session->resync;

    if (resync->feed == nullptr || (feed != nullptr && feed != resync->feed))
        return;
    if (resync->reading)
        session->source.ops->cancel_read(session->source.self);
    cdc_sweep_close(resync->sweep);
    cdc_groups_free(resync->keys);
    cdc_progress_clear();
    resync->feed = nullptr;
    resync->sweep = nullptr;
    resync->keys = nullptr;
    resync->reading = resync->in_chunk = false;
    resync->step_at_ms = 0;
}

static void reset(cdc_session *session, cdc_feed *feed, Cdcstate__Need need)
{
    cdc_stored *stored = feed->stored;

    cdc_resync_cancel(session, feed);
    stored->need = need;
    stored->n_parts = need == CDCSTATE__NEED__NEED_PARTS ? stored->n_parts : 0;
    stored->n_begun_at = stored->cursor.len = stored->rows_read = 0;
    stored->fraction_read = 0;
    stored->read = stored->repeats_resync = false;
    stored->has_retired_keys &= need != CDCSTATE__NEED__NEED_NOTHING;
    /* An empty topic needs no sweep, and no row that the stream gives it from now on needs reading again. */
    stored->begun = need != CDCSTATE__NEED__NEED_NOTHING && !stored->written && stored->partitions > 0;
    feed->salt += ++session->resync.salts;
    session->resync.pending = true;
    cdc_feed_changed(session, feed);
}

void cdc_resync_want(cdc_session *session, cdc_feed *feed, Cdcstate__Need need)
{
    const cdc_stored *stored = feed->stored;
    bool mixed = stored->need != CDCSTATE__NEED__NEED_NOTHING && stored->need != need;

    reset(session, feed, mixed || !stored->keyed || stored->repeats_resync ? CDCSTATE__NEED__NEED_ALL : need);
}

void cdc_resync_notice(cdc_session *session, cdc_feed *feed, const cdc_table_change *change)
{
    Cdcstate__Need need = change->scope == CDC_SCOPE_PARTITIONS ? CDCSTATE__NEED__NEED_PARTS
                          : change->scope == CDC_SCOPE_KEYS     ? CDCSTATE__NEED__NEED_SWEEP
                                                                : CDCSTATE__NEED__NEED_ALL;
    cdc_stored *stored = feed->stored;
    int64_t earliest = cdc_now_ms() + COALESCE_MS;

    if (cdc_config_table(session->config, stored->name)->resync == CDC_RESYNC_MANUAL &&
        stored->need != CDCSTATE__NEED__NEED_ALL) {
        if (!stored->stale)
            cdc_log(CDC_LOG_WARNING, "table %s is stale until `cdcproto resync`, since %s", stored->name,
                    change->reason);
        stored->stale = true;
        cdc_feed_changed(session, feed);
        return;
    }
    if (stored->need == CDCSTATE__NEED__NEED_NOTHING)
        cdc_log(CDC_LOG_INFO, "table %s is resynced, since %s", stored->name, change->reason);
    for (size_t i = 0; need == CDCSTATE__NEED__NEED_PARTS && i < change->partitions.count; i++) {
        stored->parts = cdc_reallocate(stored->parts, (stored->n_parts + 1) * sizeof *stored->parts);
        stored->parts[stored->n_parts++] = change->partitions.items[i];
    }
    cdc_resync_want(session, feed, need);
    if (feed->not_before_ms < earliest)
        feed->not_before_ms = earliest;
}

static void finish(cdc_session *session, cdc_feed *feed)
{
    cdc_stored *stored = feed->stored;
    int64_t now = cdc_now_ms(), took = now - session->resync.started_at_ms;

    if (stored->repeats_resync) {
        reset(session, feed, CDCSTATE__NEED__NEED_ALL);
        return;
    }
    cdc_progress_clear();
    feed->last_resync = (typeof(feed->last_resync)){true, stored->rows_read, took};
    if (stored->need == CDCSTATE__NEED__NEED_ALL)
        stored->stale = stored->damaged = false;
    feed->rest_ms = 0;
    feed->voided = false;
    if (stored->need == CDCSTATE__NEED__NEED_PARTS && --stored->n_parts > 0) {
        reset(session, feed, CDCSTATE__NEED__NEED_PARTS);
        return;
    }
    /* Resting as long as it worked keeps repeated DDL from having the table read without end. */
    feed->not_before_ms = now + (took < LONGEST_REST_MS ? took : LONGEST_REST_MS);
    reset(session, feed, CDCSTATE__NEED__NEED_NOTHING);
}

static bool sweep_on(cdc_session *session, bool to_the_end, cdc_error *error)
{
    cdc_resync *resync = &session->resync;
    bool done = false;

    do
        if (!cdc_sweep_step(session, resync->sweep, &done, error))
            return false;
    while (to_the_end && !done);
    if (done)
        finish(session, resync->feed);
    return true;
}

/* When keys move to other partitions, a record in the new one says nothing of the copy in the old. */
static uint64_t salt_of(const cdc_feed *feed, int32_t partition)
{
    return feed->salt + ((uint64_t)partition << 44);
}

bool cdc_resync_touched(const cdc_session *session, const cdc_feed *feed, int32_t partition, cdc_bytes key)
{
    return cdc_key_set_has(&session->resync.touched, salt_of(feed, partition), key);
}

bool cdc_resync_touch(cdc_session *session, cdc_feed *feed, const cdc_address *address, cdc_error *error)
{
    cdc_resync *resync = &session->resync;

    /* A sweep makes checkpoints, and one between the records of a change would repeat its first. */
    bool new_change = cdc_position_before(resync->touched_after, session->last);

    resync->touched_after = session->last;
    /* What relies on the set must end before it is emptied: a sweep now, and a read to resume at its cursor.
     */
    if (new_change && cdc_key_set_full(&resync->touched)) {
        if (resync->sweep != nullptr && !sweep_on(session, true, error))
            return false;
        if (!resync->exact && resync->keys == nullptr)
            cdc_resync_cancel(session, nullptr);
        cdc_key_set_clear(&resync->touched);
    }
    cdc_key_set_add(&resync->touched, salt_of(feed, address->partition), cdc_buffer_bytes(&address->key));
    return true;
}

static bool after_read(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    cdc_resync *resync = &session->resync;
    cdc_groups *keys = resync->keys;

    if (feed->stored->n_begun_at == 0) {
        finish(session, feed);
        return true;
    }
    feed->stored->read = keys == nullptr;
    cdc_feed_changed(session, feed);
    resync->keys = nullptr;
    resync->sweep = cdc_sweep_open(session, feed, keys, error);
    return resync->sweep != nullptr;
}

/* The sweep will spare the keys that have a record from these offsets on. */
static bool note_offsets(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    cdc_stored *stored = feed->stored;
    int64_t *ends = nullptr;

    if (stored->need != CDCSTATE__NEED__NEED_PARTS) {
        if (!cdc_checkpoint(session, error) ||
            (ends = cdc_topics_offsets(session->sink, &feed->topic, 1, RD_KAFKA_OFFSET_END, error)) ==
                nullptr)
            return false;
    }
    cdc_store_offsets(&stored->begun_at, &stored->n_begun_at, ends, (size_t)stored->partitions);
    stored->begun = true;
    cdc_feed_changed(session, feed);
    return true;
}

static bool begin(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    cdc_resync *resync = &session->resync;
    cdc_stored *stored = feed->stored;
    /* Standard output cannot be swept, so there a table is read again as an event log is. */
    bool exact = !stored->keyed || (session->sink->kind == CDC_SINK_STDOUT && !stored->begun);

    if (exact)
        reset(session, feed, CDCSTATE__NEED__NEED_ALL);
    else if (!stored->begun && !note_offsets(session, feed, error))
        return false;
    resync->feed = feed;
    resync->exact = exact;
    resync->started_at_ms = resync->reported_at_ms = cdc_now_ms();
    if (stored->read)
        return after_read(session, feed, error);
    if (stored->need == CDCSTATE__NEED__NEED_SWEEP) {
        resync->keys = cdc_sweep_keys_new();
        stored->cursor.len = stored->rows_read = 0;
    }
    cdc_read read = {.table_id = stored->id,
                     .cursor = cdc_stored_bytes(stored->cursor),
                     .part =
                         stored->need == CDCSTATE__NEED__NEED_PARTS ? stored->parts[stored->n_parts - 1] : 0,
                     .exact = exact};
    resync->reading = session->source.ops->open_read(session->source.self, &read, error);
    return resync->reading || cdc_feed_failed(session, feed, error);
}

static bool schedule(cdc_session *session, int64_t now_ms, cdc_error *error)
{
    cdc_resync *resync = &session->resync;
    bool waiting = false;

    for (cdc_feed *feed = session->feeds; feed != nullptr; feed = feed->hh.next) {
        const cdc_stored *stored = feed->stored;

        if (stored->need == CDCSTATE__NEED__NEED_NOTHING || feed->codec == nullptr)
            continue;
        if (stored->listed &&
            (now_ms >= feed->not_before_ms || (session->run->until_caught_up && !feed->voided)))
            return begin(session, feed, error);
        waiting = true;
    }
    resync->pending = waiting;
    resync->step_at_ms = now_ms + SCHEDULE_MS;
    if (!waiting)
        cdc_key_set_clear(&resync->touched);
    return true;
}

bool cdc_resync_step(cdc_session *session, int64_t now_ms, bool idle, cdc_error *error)
{
    cdc_resync *resync = &session->resync;

    if (resync->sweep != nullptr && (idle || now_ms >= resync->step_at_ms)) {
        if (!sweep_on(session, false, error))
            return false;
        resync->step_at_ms = 2 * cdc_now_ms() - now_ms + 1; /* a busy stream gets as much time */
    }
    return resync->feed != nullptr || !resync->pending || !session->listed || now_ms < resync->step_at_ms ||
           schedule(session, now_ms, error);
}

static bool try_later(cdc_session *session, cdc_feed *feed)
{
    cdc_resync_cancel(session, feed);
    feed->not_before_ms = cdc_now_ms() + RETRY_MS;
    feed->voided = true;
    return true;
}

static bool take_row(cdc_session *session, cdc_feed *feed, const cdc_event *event, cdc_error *error)
{
    if (event->relation->shape != feed->relation.shape) {
        if (strcmp(event->relation->name, feed->relation.name) != 0)
            return try_later(session, feed);
        if (!cdc_feed_for(session, event->relation, &feed, error))
            return false;
        if (session->resync.feed != feed)
            return true; /* the new description has started it again */
    }
    if (!cdc_note_origin(session, feed, event->relation->table, error))
        return false;
    session->resync.in_chunk = true;
    feed->stored->rows_read++;
    return cdc_deliver_read(session, feed, event, error);
}

static bool take(cdc_session *session, cdc_feed *feed, const cdc_event *event, cdc_error *error)
{
    cdc_resync *resync = &session->resync;
    cdc_stored *stored = feed->stored;
    cdc_record record = {.op = CDC_OP_TRUNCATE};

    if (event->type == CDC_EVENT_READ_ROW)
        return take_row(session, feed, event, error);
    resync->in_chunk = false;
    resync->reading = event->type == CDC_EVENT_READ_START || event->type == CDC_EVENT_READ_CHUNK;
    switch (event->type) {
    case CDC_EVENT_READ_START:
        if (!resync->exact || !stored->written)
            return true;
        cdc_place_record(session, &record);
        return cdc_deliver_truncate_marks(session, feed, &record, error);
    case CDC_EVENT_READ_CHUNK:
        cdc_store_bytes(&stored->cursor, event->cursor);
        stored->fraction_read = event->fraction_read;
        cdc_feed_changed(session, feed);
        cdc_progress_show(stored->name, stored->rows_read, stored->fraction_read, &resync->reported_at_ms);
        return true;
    case CDC_EVENT_READ_END:
        return after_read(session, feed, error);
    default:
        cdc_store_bytes(&stored->cursor, event->cursor);
        if (event->problem != nullptr)
            *error = *event->problem;
        return try_later(session, feed) && event->problem == nullptr;
    }
}

bool cdc_resync_take(cdc_session *session, const cdc_event *event, cdc_error *error)
{
    cdc_feed *feed = session->resync.feed;

    return feed == nullptr || take(session, feed, event, error) || cdc_feed_failed(session, feed, error);
}

bool cdc_truncate(cdc_session *session, cdc_feed *feed, const cdc_record *record, cdc_error *error)
{
    cdc_stored *stored = feed->stored;

    cdc_resync_cancel(session, feed);
    if (!stored->keyed || session->sink->kind == CDC_SINK_STDOUT
            ? !cdc_deliver_truncate_marks(session, feed, record, error)
            : stored->written && !cdc_sweep_all(session, feed, record, error))
        return false;
    cdc_feed_changed(session, feed);
    /* Table and topic are both empty now, unless no catalog has shown what else may change it. */
    if (stored->listed && record->transaction != nullptr) {
        stored->stale = stored->damaged = false;
        reset(session, feed, CDCSTATE__NEED__NEED_NOTHING);
    } else if (stored->need != CDCSTATE__NEED__NEED_NOTHING) {
        reset(session, feed, CDCSTATE__NEED__NEED_ALL);
    }
    return true;
}
