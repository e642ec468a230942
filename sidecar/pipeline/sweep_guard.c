#include "pipeline/sweep_guard.h"

#include "base/memory.h"
#include "format/key_bytes.h"

enum { LIVE = 1, STALE = 2 };

struct cdc_sweep_guard {
    cdc_session *session;
    cdc_feed *feed;
    cdc_groups *first_keys;
    bool has_stale_key;
    bool has_overlap; /* or it is unknown, because a crash interrupted an earlier sweep */
};

static void merge_kinds(void *, cdc_tally *tally, cdc_note note)
{
    tally->flags |= note.kind;
}

cdc_sweep_guard *cdc_sweep_guard_open(cdc_session *session, cdc_feed *feed)
{
    if (!cdc_codec_has_migrated_key(feed->codec))
        return nullptr;
    cdc_sweep_guard *guard = cdc_allocate(1, sizeof *guard);

    *guard = (cdc_sweep_guard){.session = session,
                               .feed = feed,
                               .first_keys = cdc_groups_new(merge_kinds, nullptr),
                               .has_overlap = feed->stored->repeats_resync};
    return guard;
}

void cdc_sweep_guard_close(cdc_sweep_guard *guard)
{
    if (guard != nullptr)
        cdc_groups_free(guard->first_keys);
    free(guard);
}

bool cdc_sweep_guard_add_live_key(cdc_sweep_guard *guard, const cdc_group *key, cdc_error *error)
{
    return cdc_groups_add(guard->first_keys, key->partition,
                          cdc_key_find_first_columns(guard->feed->codec, key->key), (cdc_note){.kind = LIVE},
                          error);
}

/* In the set of changed keys, a negative partition tells the first key's columns from a whole key. */
static int32_t get_pseudo_partition(int32_t partition)
{
    return -1 - partition;
}

bool cdc_sweep_guard_note_upsert(cdc_session *session, cdc_feed *feed, const cdc_address *address,
                                 cdc_error *error)
{
    if (!cdc_codec_has_migrated_key(feed->codec))
        return true;
    cdc_bytes columns = cdc_key_find_first_columns(feed->codec, cdc_buffer_bytes(&address->key));
    cdc_address *scratch = &session->retired_address;

    scratch->partition = get_pseudo_partition(address->partition);
    scratch->key.size = 0;
    cdc_buffer_append(&scratch->key, columns.data, columns.size);
    return cdc_resync_touch(session, feed, scratch, error);
}

bool cdc_sweep_guard_add_stale_key(cdc_sweep_guard *guard, const cdc_group *key, cdc_error *error)
{
    cdc_session *session = guard->session;
    cdc_feed *feed = guard->feed;
    cdc_bytes columns = cdc_key_find_first_columns(feed->codec, key->key);

    guard->has_stale_key = true;
    guard->has_overlap |= cdc_resync_touched(session, feed, get_pseudo_partition(key->partition), columns);
    /* An overlap is assumed until the comparison ends, so that a crash cannot hide one. */
    if (!feed->stored->repeats_resync) {
        feed->stored->repeats_resync = true;
        cdc_feed_changed(session, feed);
        if (session->sink->kind != CDC_SINK_TRANSACTIONAL && !cdc_checkpoint(session, error))
            return false;
    }
    return cdc_groups_add(guard->first_keys, key->partition, columns, (cdc_note){.kind = STALE}, error);
}

bool cdc_sweep_guard_compare_keys(cdc_sweep_guard *guard, int key_count, bool *done, cdc_error *error)
{
    const cdc_group *group = nullptr;

    *done = !guard->has_stale_key || guard->has_overlap;
    for (int i = 0; i < key_count && !*done; i++) {
        if (!cdc_groups_next(guard->first_keys, &group, error))
            return false;
        guard->has_overlap = group != nullptr && group->tally.flags == (LIVE | STALE);
        *done = group == nullptr || guard->has_overlap;
    }
    if (*done)
        guard->feed->stored->repeats_resync = guard->has_overlap;
    return true;
}
