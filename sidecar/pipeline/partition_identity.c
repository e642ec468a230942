/* Adds a partition's replica identity to the old_key of a table that has no key. */
#include "base/memory.h"
#include "pipeline/session.h"
#include "wire.h"

/* pgoutput does not describe a partition's identity, so the old row's own fields stand for it. */
bool cdc_extend_old_key(cdc_session *session, cdc_feed *feed, const cdc_event *event, cdc_error *error)
{
    if (cdc_codec_can_write_old_key(feed->codec, event->old_row))
        return true;
    cdc_table table = *event->relation->table;
    cdc_relation relation = *event->relation;
    cdc_bytes fields = event->old_row;

    table.identity = cdc_allocate(table.n_columns, sizeof *table.identity);
    table.n_identity = 0;
    table.identity_full = false;
    for (cdc_field field; table.n_identity < table.n_columns && cdc_take_field(&fields, &field);)
        table.identity[table.n_identity++] = field.number;
    relation.table = &table;
    cdc_feed_describe(session, &relation);
    free(table.identity);
    cdc_codec_close(feed->codec);
    feed->codec = nullptr;
    return cdc_feed_prepare(session, feed, error) && cdc_feed_open(session, feed, error);
}
