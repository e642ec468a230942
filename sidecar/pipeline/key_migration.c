#include "pipeline/key_migration.h"

#include "ops/log.h"

static bool has_same_key(const cdc_route *route, const cdc_table *table, const cdc_route *other_route,
                         const cdc_table *other_table)
{
    bool is_same = route->keyed == other_route->keyed && route->key_count == other_route->key_count;

    for (size_t i = 0; is_same && i < route->key_count; i++) {
        const cdc_column *column = cdc_column_by_number(table, route->key[i]);
        const cdc_column *other = cdc_column_by_name(other_table, column->name);

        is_same = other != nullptr && other->kind == column->kind &&
                  cdc_numbers_cover(other_route->key, other_route->key_count, &other->number, 1);
    }
    return is_same;
}

/* A new topic is the fix for a changed key, so it must not begin with the old key from the backlog. */
static bool check_backlog_key(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    cdc_catalog *catalog = &session->startup_catalog;

    if (catalog->count == 0 && !session->source.ops->list(session->source.self, catalog, error))
        return false;
    for (size_t i = 0; i < catalog->count; i++) {
        const cdc_relation *current = &catalog->entries[i].relation;
        cdc_route route;

        if (strcmp(current->name, feed->relation.name) == 0 &&
            cdc_route_plan(session->config, current, nullptr, &route, error) &&
            !has_same_key(&feed->route, feed->relation.table, &route, current->table)) {
            feed->awaits_key = true;
            return cdc_fail(error, CDC_ERROR_TABLE,
                            "its pending changes have a former key, which must not reach new topic %s",
                            feed->stored->topic);
        }
    }
    return true;
}

bool cdc_check_key_presence(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    const cdc_stored *stored = feed->stored;

    if (stored->partitions == 0)
        return session->listed || stored->codec.len == 0 || check_backlog_key(session, feed, error);
    if (cdc_route_check_form(&feed->route, stored, error))
        return true;
    feed->awaits_key = cdc_route_allows_keyed_topic(&feed->route);
    return false;
}

bool cdc_check_replica_identity(cdc_feed *feed, const cdc_relation *relation, cdc_error *error)
{
    const cdc_table_options *options = feed->route.options;

    if (cdc_route_check_identity(&feed->route, relation, error))
        return true;
    /* A resync cannot replace before images or the events of an append-only topic. */
    feed->awaits_key = feed->route.keyed && options->images == CDC_IMAGES_AFTER &&
                       options->distribute_by.count == 0 && relation->table->relation_sql[0] != 0;
    return false;
}

bool cdc_fail_missing_key_value(cdc_feed *feed, const cdc_table *table)
{
    /* pgoutput takes the key from the current catalog, and earlier changes may lack its values. */
    feed->awaits_key = feed->route.keyed && feed->route.named_count == 0 && !table->stable_numbers &&
                       table->relation_sql[0] != 0;
    return false;
}

void cdc_begin_key_migration(cdc_feed *feed)
{
    if (!cdc_codec_key_changed(feed->codec) || !cdc_codec_has_migrated_key(feed->codec))
        return;
    feed->stored->has_retired_keys = feed->stored->keyed;
    cdc_log(CDC_LOG_INFO,
            "table %s has a new key; its rows are published under it and stay in their partitions",
            feed->stored->name);
}

bool cdc_deliver_retired_tombstones(cdc_session *session, cdc_feed *feed, const cdc_address *address,
                                    cdc_bytes row, bool is_old, cdc_record tombstone, cdc_error *error)
{
    cdc_address *retired = &session->retired_address;

    tombstone.op = CDC_OP_DELETE;
    retired->partition = address->partition;
    for (size_t i = 0; i < cdc_codec_get_retired_key_count(feed->codec); i++) {
        retired->key.size = 0;
        /* The sweep removes a key that the row no longer has the values of. */
        if (!cdc_codec_write_retired_key(feed->codec, i, row, tombstone.caveats, is_old, &retired->key) ||
            cdc_bytes_equal(cdc_buffer_bytes(&retired->key), cdc_buffer_bytes(&address->key)))
            continue;
        /* A running sweep must not repeat the tombstone after the row's new record. */
        bool is_streamed = tombstone.transaction != nullptr;
        if ((is_streamed && feed->stored->begun && !cdc_resync_touch(session, feed, retired, error)) ||
            !cdc_deliver_tombstone(session, feed, retired->partition, cdc_buffer_bytes(&retired->key),
                                   &tombstone, error))
            return false;
    }
    return true;
}
