/* Resolves each description's masks, and follows rows that move between tables. */
#include "pipeline/masking.h"

#include <inttypes.h>

#include "base/memory.h"
#include "pipeline/session.h"
#include "transform/name_validation.h"

cdc_policy_table cdc_masking_describe_table(const cdc_source *source, const cdc_relation *relation)
{
    const cdc_table *table = relation->table;
    cdc_numbering numbering = table->stable_numbers                  ? CDC_NUMBERING_ATTNUMS
                              : source->ops->list_columns == nullptr ? CDC_NUMBERING_NAMES
                              : table->last_number > 0               ? CDC_NUMBERING_ATTNUMS
                                                                     : CDC_NUMBERING_POSITIONS;

    return (cdc_policy_table){
        .origin = source->ops->origin(source->self), .relation = relation, .numbering = numbering};
}

static bool list_columns(const cdc_source *source, cdc_ids ids, cdc_catalog *catalog, cdc_error *error)
{
    return source->ops->list_columns == nullptr ||
           source->ops->list_columns(source->self, ids, catalog, error);
}

static const cdc_relation *find_relation(const cdc_catalog *catalog, uint64_t id)
{
    for (size_t i = 0; i < catalog->count; i++)
        if (catalog->entries[i].relation.table->relation == id)
            return &catalog->entries[i].relation;
    return nullptr;
}

static const cdc_table *find_table(const cdc_catalog *catalog, uint64_t id)
{
    const cdc_relation *relation = find_relation(catalog, id);

    return relation != nullptr ? relation->table : nullptr;
}

bool cdc_masking_check_lineage(const cdc_config *config, const cdc_state *state, const cdc_relation *relation,
                               uint64_t id, const cdc_relation *current, cdc_error *error)
{
    const cdc_table_options *options = cdc_config_table(config, relation->name);

    for (size_t i = 0; i < config->table_count; i++) {
        const cdc_table_section *section = &config->tables[i];

        if (&section->options == options || !cdc_rules_are_stricter(&section->options, options))
            continue;
        const cdc_state_table *known = cdc_state_find(state, section->name);

        if ((known != nullptr && known->stored != nullptr && cdc_stored_held(known->stored, id)) ||
            (current != nullptr && strcmp(current->name, section->name) == 0)) {
            cdc_fail(error, CDC_ERROR_TABLE,
                     "it has rows of %s, and would publish the columns that are masked or excluded there",
                     section->name);
            return cdc_hint(
                error,
                "Copy the section tables.%s to tables.%s and keep both, or add the table to source.exclude. "
                "To publish a column, list it in unmasked_columns there instead.",
                section->name, relation->name);
        }
    }
    return true;
}

static bool inherit_matches(cdc_policy *policy, const cdc_source *source, const cdc_policy_table *table,
                            cdc_policy_source from, cdc_error *error)
{
    cdc_catalog current = {};

    if (!cdc_policy_has_matches(policy, from.origin, from.id))
        return true;
    if (strcmp(from.origin, table->origin) == 0 &&
        !list_columns(source, (cdc_ids){&from.id, 1}, &current, error))
        return false;
    from.current = find_table(&current, from.id);
    cdc_policy_inherit(policy, table, &from);
    cdc_catalog_free(&current);
    return true;
}

/* A table that joins inherits from the table that had its name, and from any that it was a partition of. */
static bool inherit_at_join(const cdc_state *state, const cdc_source *source, const cdc_policy_table *table,
                            const cdc_stored *stored, cdc_error *error)
{
    uint64_t id = table->relation->table->id;

    if (stored->id == id && strcmp(stored->origin, table->origin) == 0 && !stored->absent)
        return true;
    for (const cdc_state_table *entry = state->tables; entry != nullptr; entry = entry->hh.next) {
        const cdc_stored *other = entry->stored;

        if (other != nullptr && other->id != id && other->former_id != id && cdc_stored_held(other, id) &&
            strcmp(other->origin, table->origin) == 0 &&
            !inherit_matches(state->policy, source, table,
                             (cdc_policy_source){
                                 .lineage = CDC_LINEAGE_DETACHED, .origin = other->origin, .id = other->id},
                             error))
            return false;
    }
    return inherit_matches(
        state->policy, source, table,
        (cdc_policy_source){.lineage = CDC_LINEAGE_REPLACED, .origin = stored->origin, .id = stored->id},
        error);
}

bool cdc_masking_resolve_view(cdc_view *view, const cdc_relation *relation, const cdc_stored *stored,
                              cdc_resolution *columns, cdc_error *error)
{
    cdc_policy_table table = cdc_masking_describe_table(&view->source, relation);

    if (!cdc_masking_start_view(view, error) ||
        !inherit_at_join(&view->state, &view->source, &table, stored, error))
        return false;
    cdc_policy_resolve(view->state.policy, &table, columns);
    return true;
}

static void resolve_columns(cdc_session *session, cdc_feed *feed, const cdc_policy_table *table)
{
    cdc_policy_resolve(session->state.policy, table, &feed->columns);
    if (feed->columns.has_changed && feed->stored->codec.len > 0)
        cdc_resync_want(session, feed, CDCSTATE__NEED__NEED_ALL);
}

/* The settings name the current columns, and the stream may be at a time when they had other names. Sets
 * *current to a catalog of the feed's table if the description came from the stream. */
static bool resolve_feed(cdc_session *session, cdc_feed *feed, cdc_catalog *current, cdc_error *error)
{
    cdc_policy_table table = cdc_masking_describe_table(&session->source, &feed->relation);
    uint64_t id = feed->relation.table->id;

    if (cdc_rules_exist(session->config)) {
        if ((session->in_transaction || table.numbering == CDC_NUMBERING_POSITIONS) &&
            !list_columns(&session->source, (cdc_ids){&id, 1}, current, error))
            return false;
        table.current = find_table(current, id);
        if (!inherit_at_join(&session->state, &session->source, &table, feed->stored, error))
            return false;
    }
    resolve_columns(session, feed, &table);
    return true;
}

bool cdc_masking_observe_table(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    cdc_catalog current = {};
    bool ok = resolve_feed(session, feed, &current, error);

    cdc_catalog_free(&current);
    return ok;
}

/* An optional section's names could not be checked while its table did not exist. */
static bool check_section_names(const cdc_session *session, const cdc_feed *feed, cdc_error *error)
{
    const cdc_table_options *options = cdc_config_table(session->config, feed->relation.name);
    cdc_report report = {};

    if (options != &session->config->defaults && feed->stored->codec.len == 0)
        cdc_validate_column_names(session->state.policy, session->config, feed->relation.name, &report);
    bool ok = report.count == 0;
    if (!ok) {
        *error = report.findings[0].text;
        error->class = CDC_ERROR_TABLE;
    }
    cdc_report_free(&report);
    return ok;
}

bool cdc_masking_prepare_table(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    const cdc_relation *relation = &feed->relation;
    cdc_catalog current = {};
    bool ok = resolve_feed(session, feed, &current, error) &&
              cdc_masking_check_lineage(session->config, &session->state, relation, relation->table->id,
                                        find_relation(&current, relation->table->id), error) &&
              cdc_rules_check_columns(session->config, relation, error) &&
              check_section_names(session, feed, error);

    cdc_catalog_free(&current);
    if (!ok || !feed->columns.is_ambiguous)
        return ok;
    feed->awaits_catalog = true;
    cdc_fail(error, CDC_ERROR_TABLE,
             "pgoutput's description of pending changes does not prove which columns are masked or excluded");
    cdc_detail(error, "A column was dropped since the catalog was last read, and pgoutput sends no attnums.");
    return cdc_hint(
        error, "No action is needed: the table is resynced once the stream reaches the current catalog.");
}

/* Shares matches between the feed's table and those of `partitions` that it has not shared them with. */
static bool link_partitions(cdc_session *session, const cdc_feed *feed, cdc_ids partitions, cdc_error *error)
{
    cdc_policy *policy = session->state.policy;
    cdc_policy_table root = cdc_masking_describe_table(&session->source, &feed->relation);
    uint64_t root_id = feed->relation.table->id;
    cdc_catalog current = {};
    cdc_ids ids = {};

    for (size_t i = 0; i < partitions.count; i++)
        if (cdc_policy_needs_link(policy, root.origin, root_id, partitions.items[i]))
            cdc_ids_add(&ids, partitions.items[i]);
    if (ids.count == 0)
        return true;
    cdc_ids_add(&ids, root_id);
    bool ok = list_columns(&session->source, ids, &current, error);
    root.current = find_table(&current, root_id);
    for (size_t i = 0; ok && i < ids.count; i++) {
        const cdc_table *partition = find_table(&current, ids.items[i]);

        if (ids.items[i] == root_id)
            continue;
        if (root.current != nullptr && partition != nullptr && partition->id == root.current->id)
            cdc_policy_link_partition(policy, root.origin, root.current, partition);
        else
            cdc_policy_inherit(
                policy, &root,
                &(cdc_policy_source){CDC_LINEAGE_ATTACHED, root.origin, ids.items[i], partition});
    }
    cdc_catalog_free(&current);
    free(ids.items);
    return ok;
}

/* Resolves the description of a feed whose codec is open again, and sets *has_changed if the masks differ. */
static bool refresh_masks(cdc_session *session, cdc_feed *feed, bool *has_changed, cdc_error *error)
{
    cdc_buffer previous = feed->columns.masks;

    feed->columns.masks = (cdc_buffer){};
    bool ok = cdc_masking_observe_table(session, feed, error);
    *has_changed =
        ok && (feed->columns.is_ambiguous ||
               !cdc_bytes_equal(cdc_buffer_bytes(&previous), cdc_buffer_bytes(&feed->columns.masks)));
    cdc_buffer_free(&previous);
    if (*has_changed)
        cdc_resync_want(session, feed, CDCSTATE__NEED__NEED_ALL);
    return ok;
}

bool cdc_masking_observe_entry(cdc_session *session, cdc_feed *feed, const cdc_catalog_entry *entry,
                               cdc_error *error)
{
    cdc_policy_table table = cdc_masking_describe_table(&session->source, &feed->relation);
    bool has_changed = false;

    if (!cdc_rules_exist(session->config))
        return true;
    cdc_policy_observe_table(session->state.policy, &table);
    if (!link_partitions(session, feed, entry->partitions, error) ||
        (feed->codec != nullptr && !refresh_masks(session, feed, &has_changed, error)))
        return false;
    if (has_changed) {
        cdc_codec_close(feed->codec);
        feed->codec = nullptr;
    }
    return true;
}

bool cdc_masking_add_partition(cdc_session *session, cdc_feed *feed, uint64_t partition_id, cdc_error *error)
{
    const char *origin = session->source.ops->origin(session->source.self);
    bool adds_matches = cdc_policy_has_matches(session->state.policy, origin, partition_id),
         has_changed = false;

    if (!cdc_rules_exist(session->config))
        return true;
    if (!link_partitions(session, feed, (cdc_ids){&partition_id, 1}, error))
        return false;
    if (feed->codec == nullptr)
        return true;
    if (!cdc_masking_check_lineage(session->config, &session->state, &feed->relation, partition_id, nullptr,
                                   error) ||
        (adds_matches && !refresh_masks(session, feed, &has_changed, error)))
        return false;
    if (!has_changed)
        return true;
    /* The caller has a row for the open codec, so that cannot be replaced here. */
    feed->awaits_catalog = true;
    cdc_fail(error, CDC_ERROR_TABLE,
             "an attached partition (OID %" PRIu64 ") has a renamed column that is masked or excluded",
             partition_id);
    return cdc_hint(error, "No action is needed: the table is resynced with that column masked or excluded.");
}
