/* Writes tombstones for the keys that a topic holds and its table does not. */
#include "base/memory.h"
#include "pipeline/session.h"
#include "pipeline/sweep_guard.h"
#include "sink/topics.h"

enum { STEP_RECORDS = 4096, SCAN_WAIT_MS = 2 };

/* Kinds of note, and a tally's flags. */
enum { GONE = 0, HELD = 1, KEPT = 2 };

struct cdc_sweep {
    cdc_feed *feed;
    cdc_groups *keys;       /* NULL once the tombstones are written */
    cdc_sweep_guard *guard; /* may be NULL */
    cdc_scan *scan;         /* NULL once the topic is read */
    int64_t *end;
    const cdc_record *cause; /* the TRUNCATE, or NULL in a resync */
};

static void fold(void *, cdc_tally *tally, cdc_note note)
{
    tally->flags = (tally->flags & KEPT) | note.kind;
}

cdc_groups *cdc_sweep_keys_new(void)
{
    return cdc_groups_new(fold, nullptr);
}

bool cdc_sweep_keys_keep(cdc_groups *keys, const cdc_address *address, cdc_error *error)
{
    return cdc_groups_add(keys, address->partition, cdc_buffer_bytes(&address->key), (cdc_note){.kind = KEPT},
                          error);
}

void cdc_sweep_close(cdc_sweep *sweep)
{
    if (sweep == nullptr)
        return;
    cdc_scan_close(sweep->scan);
    cdc_groups_free(sweep->keys);
    cdc_sweep_guard_close(sweep->guard);
    free(sweep->end);
    free(sweep);
}

/* Only what is committed can be read, so a checkpoint comes first. */
static cdc_sweep *open_from(cdc_session *session, cdc_feed *feed, cdc_groups *keys, const int64_t *from,
                            cdc_error *error)
{
    cdc_sweep *sweep = cdc_allocate(1, sizeof *sweep);
    cdc_topic used = *feed->topic, *topic = &used;

    used.partitions = feed->stored->partitions;
    *sweep = (cdc_sweep){.feed = feed, .keys = keys != nullptr ? keys : cdc_sweep_keys_new()};
    if (cdc_checkpoint(session, error) &&
        (sweep->end = cdc_topics_offsets(session->sink, &topic, 1, RD_KAFKA_OFFSET_END, error)) != nullptr &&
        (sweep->scan = cdc_scan_open(session->config, topic, from, sweep->end, CDC_SCAN_PROMPT, error)) !=
            nullptr)
        return sweep;
    cdc_sweep_close(sweep);
    return nullptr;
}

cdc_sweep *cdc_sweep_open(cdc_session *session, cdc_feed *feed, cdc_groups *keys, cdc_error *error)
{
    cdc_sweep *sweep = open_from(session, feed, keys, nullptr, error);

    if (sweep != nullptr)
        sweep->guard = cdc_sweep_guard_open(session, feed);
    return sweep;
}

static bool read_topic(cdc_sweep *sweep, cdc_error *error)
{
    const cdc_stored *stored = sweep->feed->stored;
    const rd_kafka_message_t *record = nullptr;

    for (int i = 0; i < STEP_RECORDS; i++) {
        if (!cdc_scan_next(sweep->scan, i == 0 ? SCAN_WAIT_MS : 0, &record, error))
            return false;
        if (record == nullptr)
            break;
        bool fresh = sweep->cause == nullptr && record->offset >= stored->begun_at[record->partition];
        cdc_note note = {.kind = fresh ? KEPT : record->payload != nullptr ? HELD : GONE};
        if (record->key != nullptr &&
            !cdc_groups_add(sweep->keys, record->partition, cdc_record_key(record), note, error))
            return false;
    }
    if (cdc_scan_done(sweep->scan)) {
        cdc_scan_close(sweep->scan);
        sweep->scan = nullptr;
    }
    return true;
}

static bool write_tombstones(cdc_session *session, cdc_sweep *sweep, bool *done, cdc_error *error)
{
    cdc_feed *feed = sweep->feed;
    const cdc_group *group = nullptr;

    for (int i = 0; i < STEP_RECORDS; i++) {
        if (!cdc_groups_next(sweep->keys, &group, error))
            return false;
        if (group == nullptr) {
            cdc_groups_free(sweep->keys);
            sweep->keys = nullptr;
            *done = sweep->guard == nullptr;
            break;
        }
        if (group->tally.flags != HELD ||
            (sweep->cause == nullptr && cdc_resync_touched(session, feed, group->partition, group->key))) {
            if (sweep->guard != nullptr && group->tally.flags != GONE &&
                !cdc_sweep_guard_add_live_key(sweep->guard, group, error))
                return false;
            continue;
        }
        if (sweep->guard != nullptr && !cdc_sweep_guard_add_stale_key(sweep->guard, group, error))
            return false;
        cdc_record record = {.op = CDC_OP_DELETE};
        if (sweep->cause == nullptr)
            cdc_place_record(session, &record);
        if (!cdc_deliver_tombstone(session, feed, group->partition, group->key,
                                   sweep->cause != nullptr ? sweep->cause : &record, error))
            return false;
    }
    return true;
}

bool cdc_sweep_step(cdc_session *session, cdc_sweep *sweep, bool *done, cdc_error *error)
{
    *done = false;
    if (!cdc_checkpoint_if_overdue(session, error))
        return false;
    if (sweep->keys == nullptr)
        return cdc_sweep_guard_compare_keys(sweep->guard, STEP_RECORDS, done, error);
    return sweep->scan != nullptr ? read_topic(sweep, error) : write_tombstones(session, sweep, done, error);
}

bool cdc_sweep_all(cdc_session *session, cdc_feed *feed, const cdc_record *cause, cdc_error *error)
{
    cdc_stored *stored = feed->stored;
    cdc_sweep *sweep =
        open_from(session, feed, nullptr, stored->n_emptied_at > 0 ? stored->emptied_at : nullptr, error);
    bool ok = sweep != nullptr, done = false;

    if (ok)
        sweep->cause = cause;
    while (ok && !done)
        ok = cdc_sweep_step(session, sweep, &done, error);
    if (ok) {
        cdc_store_offsets(&stored->emptied_at, &stored->n_emptied_at, sweep->end, (size_t)stored->partitions);
        sweep->end = nullptr;
    }
    cdc_sweep_close(sweep);
    return ok;
}
