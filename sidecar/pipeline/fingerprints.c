/* Stores each table's fingerprint and partitions, and requests the resync that a change to them requires. */
#include <inttypes.h>

#include "base/memory.h"
#include "pipeline/masking.h"
#include "pipeline/session.h"

static cdc_ids get_partitions(const cdc_stored *stored)
{
    return (cdc_ids){stored->partition_ids, stored->n_partition_ids};
}

static void set_partitions(cdc_stored *stored, cdc_ids partitions)
{
    stored->partition_ids = partitions.items;
    stored->n_partition_ids = partitions.count;
}

static bool is_former_partition(const cdc_stored *stored, uint64_t id)
{
    for (size_t i = 0; i < stored->n_former_parts; i++)
        if (stored->former_parts[i] == id)
            return true;
    return false;
}

bool cdc_stored_held(const cdc_stored *stored, uint64_t id)
{
    return stored->id == id || stored->former_id == id || cdc_ids_contain(get_partitions(stored), id) ||
           is_former_partition(stored, id);
}

bool cdc_note_part(cdc_session *session, cdc_feed *feed, uint64_t part, cdc_error *error)
{
    cdc_ids partitions = get_partitions(feed->stored);

    if (cdc_ids_contain(partitions, part))
        return true;
    if (!cdc_masking_add_partition(session, feed, part, error))
        return false;
    cdc_ids_add(&partitions, part);
    set_partitions(feed->stored, partitions);
    cdc_feed_changed(session, feed);
    return true;
}

static void record_former_partition(const cdc_session *session, cdc_stored *stored, uint64_t id)
{
    if (!cdc_config_hides_columns(cdc_config_table(session->config, stored->name)) ||
        is_former_partition(stored, id))
        return;
    stored->former_parts = cdc_reallocate(stored->former_parts, (stored->n_former_parts + 1) * sizeof id);
    stored->former_parts[stored->n_former_parts++] = id;
}

void cdc_clear_fingerprint(const cdc_session *session, cdc_stored *stored)
{
    for (size_t i = 0; i < stored->n_partition_ids; i++)
        record_former_partition(session, stored, stored->partition_ids[i]);
    stored->listed = false;
    stored->n_partition_ids = stored->fingerprint.len = 0;
}

void cdc_update_fingerprint(cdc_session *session, cdc_feed *feed, const cdc_catalog_entry *entry)
{
    const cdc_source *source = &session->source;
    cdc_stored *stored = feed->stored;
    cdc_table_history history = {cdc_stored_bytes(stored->fingerprint), get_partitions(stored)};
    cdc_table_change change = {};

    if (stored->listed && source->ops->compare_fingerprint != nullptr)
        source->ops->compare_fingerprint(source->self, &history, entry, &change);
    /* The rows that were streamed before the first fingerprint may be outdated. */
    if (!stored->listed && !entry->plain && stored->need != CDCSTATE__NEED__NEED_NOTHING)
        cdc_resync_want(session, feed, CDCSTATE__NEED__NEED_ALL);
    for (size_t i = 0; i < history.partitions.count; i++) {
        uint64_t id = history.partitions.items[i];

        if (!cdc_ids_contain(entry->partitions, id)) {
            cdc_table_change_require(&change, CDC_SCOPE_KEYS,
                                     "a partition (OID %" PRIu64 ") was detached or dropped", id);
            record_former_partition(session, stored, id);
        }
    }
    if (change.scope != CDC_SCOPE_NONE)
        cdc_resync_notice(session, feed, &change);
    free(change.partitions.items);

    free(stored->partition_ids);
    set_partitions(stored,
                   (cdc_ids){cdc_copy(entry->partitions.items, entry->partitions.count * sizeof(uint64_t)),
                             entry->partitions.count});
    cdc_store_bytes(&stored->fingerprint, cdc_buffer_bytes(&entry->fingerprint));
    stored->listed = true;
    cdc_feed_changed(session, feed);
}
