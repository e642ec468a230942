#include "transform/column_policy.h"

#include <sys/param.h>
#include <xxhash.h>

#include "base/hash.h"
#include "base/memory.h"
#include "pattern.h"
#include "transform/codec_state_import.h"
#include "transform/column_positions.h"
#include "transform/match_transfer.h"

typedef struct {
    uint64_t identity;
    cdc_history *history;
    uint64_t stored_digest; /* of the record as last loaded or taken */
    bool is_queued;
    UT_hash_handle hh;
} table_entry;

struct cdc_policy {
    const cdc_config *config;
    table_entry *tables;
    cdc_buffer queue; /* pointers to the entries that may have changed */
};

cdc_policy *cdc_policy_create(void)
{
    return cdc_allocate(1, sizeof(cdc_policy));
}

void cdc_policy_configure(cdc_policy *policy, const cdc_config *config)
{
    policy->config = config;
}

bool cdc_policy_is_configured(const cdc_policy *policy)
{
    return policy != nullptr && policy->config != nullptr;
}

void cdc_policy_free(cdc_policy *policy)
{
    if (policy == nullptr)
        return;
    CDC_HASH_DRAIN(entry, policy->tables)
    {
        cdc_history_free(entry->history);
        free(entry);
    }
    cdc_buffer_free(&policy->queue);
    free(policy);
}

static uint64_t get_identity(const char *origin, uint64_t table_id)
{
    return XXH3_64bits_withSeed(origin, strlen(origin), table_id);
}

static table_entry *find_entry(const cdc_policy *policy, uint64_t identity)
{
    table_entry *entry = nullptr;

    HASH_FIND(hh, policy->tables, &identity, sizeof identity, entry);
    return entry;
}

static const cdc_history *find_history(const cdc_policy *policy, const char *origin, uint64_t table_id)
{
    const table_entry *entry = find_entry(policy, get_identity(origin, table_id));

    return entry != nullptr ? entry->history : nullptr;
}

static table_entry *get_or_add_entry(cdc_policy *policy, uint64_t identity)
{
    table_entry *entry = find_entry(policy, identity);

    if (entry == nullptr) {
        entry = cdc_allocate(1, sizeof *entry);
        *entry = (table_entry){.identity = identity, .history = cdc_history_create(identity)};
        HASH_ADD(hh, policy->tables, identity, sizeof identity, entry);
    }
    return entry;
}

static cdc_history *edit_history(cdc_policy *policy, const char *origin, uint64_t table_id)
{
    table_entry *entry = get_or_add_entry(policy, get_identity(origin, table_id));

    if (!entry->is_queued)
        cdc_buffer_append(&policy->queue, (const void *)&entry, sizeof(table_entry *));
    entry->is_queued = true;
    return entry->history;
}

bool cdc_policy_load_record(cdc_policy *policy, cdc_bytes record)
{
    cdc_history *history = cdcpolicy__history__unpack(nullptr, record.size, record.data);

    if (history == nullptr)
        return false;
    table_entry *entry = get_or_add_entry(policy, history->identity);
    cdc_history_free(entry->history);
    entry->history = history;
    entry->stored_digest = XXH3_64bits(record.data, record.size);
    return true;
}

static void merge_matches(cdc_history *target, const cdc_history *source)
{
    bool has_same_numbers = target->has_attnums && source->has_attnums;

    for (size_t i = 0; i < source->n_matches; i++)
        cdc_history_add_match(target, has_same_numbers ? source->matches[i]->number : 0,
                              source->matches[i]->name);
}

void cdc_policy_import_codec_state(cdc_policy *policy, const char *origin, uint64_t table_id,
                                   const char *name, cdc_bytes codec_state)
{
    cdc_history *imported = cdc_import_codec_state(codec_state);

    if (imported == nullptr)
        return;
    bool has_history = find_history(policy, origin, table_id) != nullptr;
    cdc_history *history = edit_history(policy, origin, table_id);

    if (has_history) {
        merge_matches(history, imported);
    } else {
        cdc_history empty = *history;

        *history = *imported;
        *imported = empty;
        history->identity = empty.identity;
        history->has_attnums |= policy->config->source.plugin == CDC_PLUGIN_PGOUTPUT;
    }
    cdc_history_add_table_name(history, name);
    cdc_history_free(imported);
}

bool cdc_policy_take_record(cdc_policy *policy, uint64_t *key, cdc_buffer *record)
{
    while (policy->queue.size > 0) {
        policy->queue.size -= sizeof(table_entry *);
        table_entry *entry = *(table_entry **)(policy->queue.data + policy->queue.size);

        entry->is_queued = false;
        record->size = 0;
        cdc_pack(&entry->history->base, record);
        uint64_t digest = XXH3_64bits(record->data, record->size);
        if (digest != entry->stored_digest) {
            entry->stored_digest = digest;
            *key = entry->identity;
            return true;
        }
    }
    return false;
}

static const cdc_table_options *get_options(const cdc_policy *policy, const cdc_policy_table *table)
{
    return cdc_config_table(policy->config, table->relation->name);
}

/* Moves the matches of `history` to the numbers of `described`, by name. */
static void renumber_matches(const cdc_policy *policy, const cdc_policy_table *table, cdc_history *history,
                             const cdc_table *described, bool has_attnums)
{
    cdc_history_fill_names(history, described);
    cdc_history *previous = cdc_history_copy(history);
    uint8_t *masks = cdc_allocate(described->n_columns, 1);

    cdc_history_clear_match_numbers(history);
    cdc_transfer_matches(&(cdc_match_transfer){
        .source = previous,
        .target = history,
        .relation = &(cdc_relation){.table = (cdc_table *)described, .name = table->relation->name},
        .options = get_options(policy, table),
        .mode = CDC_TRANSFER_ALTERED});
    /* Attnums from the current catalog may be ahead of the stream, and so are no bound for its descriptions.
     */
    cdc_history_set_columns(history, has_attnums ? &(cdc_table){} : described, masks);
    history->has_attnums = has_attnums;
    cdc_history_free(previous);
    free(masks);
}

/* The description whose numbers the table's history is to use. */
static const cdc_table *get_numbered_table(const cdc_policy_table *table)
{
    return table->numbering == CDC_NUMBERING_POSITIONS && table->current != nullptr ? table->current
                                                                                    : table->relation->table;
}

static bool has_attnums(const cdc_policy_table *table)
{
    return table->numbering == CDC_NUMBERING_ATTNUMS || table->current != nullptr;
}

static bool is_dropped(const cdc_policy_table *table)
{
    return table->numbering == CDC_NUMBERING_POSITIONS && table->current == nullptr;
}

static cdc_history *open_history(cdc_policy *policy, const cdc_policy_table *table)
{
    cdc_history *history = edit_history(policy, table->origin, table->relation->table->id);

    cdc_history_add_table_name(history, table->relation->name);
    if (has_attnums(table) && !history->has_attnums)
        renumber_matches(policy, table, history, get_numbered_table(table), true);
    if (has_attnums(table))
        cdc_history_fill_names(history, get_numbered_table(table));
    return history;
}

static bool needs_history(const cdc_policy *policy, const cdc_policy_table *table)
{
    const cdc_table_options *options = get_options(policy, table);

    return options != &policy->config->defaults || cdc_config_hides_columns(options) ||
           find_history(policy, table->origin, table->relation->table->id) != nullptr;
}

void cdc_policy_observe_table(cdc_policy *policy, const cdc_policy_table *table)
{
    if (needs_history(policy, table))
        cdc_history_add_matches(open_history(policy, table), get_options(policy, table),
                                get_numbered_table(table), has_attnums(table));
}

/* The mask of a column named `name` whose earlier or later names give `history_mask`. */
static cdc_mask choose_mask(const cdc_table_options *options, const char *name, cdc_mask history_mask)
{
    if (!cdc_config_captures_column(options, name))
        return CDC_MASK_EXCLUDE;
    return MAX(cdc_mask_by_name(options, name),
               cdc_strings_have(&options->unmasked_columns, name) ? CDC_MASK_NONE : history_mask);
}

static void resolve_by_number(cdc_history *history, const cdc_table_options *options, const cdc_table *table,
                              cdc_resolution *resolution)
{
    uint8_t *masks = resolution->masks.data;

    cdc_history_add_matches(history, options, table, true);
    for (size_t i = 0; i < table->n_columns; i++) {
        const cdc_column *column = table->columns[i];
        const Cdcpolicy__Column *previous = cdc_history_find_column(history, column->number);

        masks[i] = choose_mask(options, column->name, cdc_history_get_mask(history, options, column->number));
        resolution->has_changed |= history->has_attnums && previous != nullptr && previous->mask != masks[i];
    }
    cdc_history_set_columns(history, table, masks);
}

static void resolve_by_position(cdc_history *history, const cdc_table_options *options,
                                const cdc_policy_table *described, cdc_resolution *resolution)
{
    const cdc_table *table = described->relation->table;
    cdc_position_bounds bounds = {history, described->current, table->n_columns};
    uint8_t *masks = resolution->masks.data;

    for (size_t i = 0; i < history->n_columns; i++)
        if (cdc_mask_by_name(options, history->columns[i]->name) != CDC_MASK_NONE)
            cdc_history_add_match(history, history->columns[i]->number, history->columns[i]->name);
    for (size_t i = 0; i < table->n_columns; i++)
        if (cdc_mask_by_name(options, table->columns[i]->name) != CDC_MASK_NONE)
            cdc_match_position(history, described->current, table, i);
    for (size_t m = 0; m < history->n_matches; m++) {
        cdc_mask mask = cdc_mask_by_name(options, history->matches[m]->name);
        cdc_index_range range = cdc_get_index_range(&bounds, history->matches[m]->number);

        if (mask == CDC_MASK_NONE)
            continue;
        if (range.is_present && range.first == range.last) {
            masks[range.first] =
                MAX(masks[range.first], choose_mask(options, table->columns[range.first]->name, mask));
            continue;
        }
        /* An empty range for a present column means that `current` is older than the description. */
        resolution->is_ambiguous |= range.is_present && range.first > range.last;
        for (int64_t i = range.first; i <= range.last; i++)
            resolution->is_ambiguous |= choose_mask(options, table->columns[i]->name, mask) > masks[i];
    }
}

static bool masks_any_column(const cdc_history *history, const cdc_table_options *options)
{
    for (size_t i = 0; i < history->n_matches; i++)
        if (history->matches[i]->number != 0 &&
            cdc_mask_by_name(options, history->matches[i]->name) != CDC_MASK_NONE)
            return true;
    return false;
}

static bool starts_with_known_columns(const cdc_history *history, const cdc_table *table)
{
    for (size_t i = 0; i < history->n_columns; i++) {
        const char *name = history->columns[i]->name;

        if (i >= table->n_columns || (name[0] != 0 && strcmp(name, table->columns[i]->name) != 0))
            return false;
    }
    return history->n_columns > 0;
}

void cdc_policy_resolve(cdc_policy *policy, const cdc_policy_table *table, cdc_resolution *resolution)
{
    const cdc_table_options *options = get_options(policy, table);
    const cdc_table *described = table->relation->table;

    *resolution = (cdc_resolution){.masks = resolution->masks};
    resolution->masks.size = 0;
    cdc_buffer_reserve(&resolution->masks, described->n_columns + 1);
    for (size_t i = 0; i < described->n_columns; i++)
        cdc_buffer_append_byte(&resolution->masks,
                               choose_mask(options, described->columns[i]->name, CDC_MASK_NONE));
    if (!needs_history(policy, table))
        return;
    cdc_history *history = open_history(policy, table);
    if (table->current != nullptr)
        cdc_history_add_matches(history, options, table->current, true);
    if (table->numbering == CDC_NUMBERING_POSITIONS && table->current != nullptr) {
        resolve_by_position(history, options, table, resolution);
        return;
    }
    /* No catalog bounds the positions of a dropped table, so only added columns are accepted. */
    resolution->is_ambiguous = is_dropped(table) && masks_any_column(history, options) &&
                               !starts_with_known_columns(history, described);
    if (resolution->is_ambiguous)
        return;
    if (!has_attnums(table))
        renumber_matches(policy, table, history, described, false);
    resolve_by_number(history, options, described, resolution);
}

bool cdc_policy_has_matches(const cdc_policy *policy, const char *origin, uint64_t table_id)
{
    const cdc_history *history = find_history(policy, origin, table_id);

    return history != nullptr && history->n_matches > 0;
}

/* A table that has been published or linked has reliable matches of its own. */
static cdc_transfer_mode choose_transfer_mode(cdc_lineage lineage, const cdc_history *target)
{
    if (lineage == CDC_LINEAGE_ATTACHED)
        return CDC_TRANSFER_REORDERED;
    if (target->n_columns > 0 || target->root_digest != 0)
        return CDC_TRANSFER_NAMES_ONLY;
    return lineage == CDC_LINEAGE_REPLACED ? CDC_TRANSFER_RECREATED : CDC_TRANSFER_DETACHED;
}

void cdc_policy_inherit(cdc_policy *policy, const cdc_policy_table *table, const cdc_policy_source *source)
{
    const cdc_history *source_history = find_history(policy, source->origin, source->id);

    if (source_history == nullptr || source_history->n_matches == 0)
        return;
    cdc_history *history = open_history(policy, table);
    cdc_transfer_mode mode = choose_transfer_mode(source->lineage, history);
    const cdc_table *numbered = get_numbered_table(table);

    if (history == source_history || (is_dropped(table) && history->has_attnums))
        return;
    if (!has_attnums(table))
        renumber_matches(policy, table, history, numbered, false);
    cdc_transfer_matches(&(cdc_match_transfer){
        .source = source_history,
        .source_current = source_history->has_attnums ? source->current : nullptr,
        .target = history,
        .relation = &(cdc_relation){.table = (cdc_table *)numbered, .name = table->relation->name},
        .options = get_options(policy, table),
        .mode = mode});
}

static uint64_t get_matches_digest(const cdc_history *history)
{
    uint64_t digest = history != nullptr ? history->identity : 0;

    for (size_t i = 0; history != nullptr && i < history->n_matches; i++)
        digest = XXH3_64bits_withSeed(history->matches[i]->name, strlen(history->matches[i]->name),
                                      digest + history->matches[i]->number);
    return digest;
}

bool cdc_policy_needs_link(const cdc_policy *policy, const char *origin, uint64_t root_id,
                           uint64_t partition_id)
{
    const cdc_history *partition = find_history(policy, origin, partition_id);

    if (!cdc_policy_has_matches(policy, origin, root_id))
        return cdc_policy_has_matches(policy, origin, partition_id);
    return partition == nullptr ||
           partition->root_digest != get_matches_digest(find_history(policy, origin, root_id));
}

static void copy_matches(const cdc_history *source, const cdc_table *source_table, cdc_history *target,
                         const cdc_table *target_table)
{
    for (size_t i = 0; i < source->n_matches; i++) {
        const cdc_column *source_column = cdc_column_by_number(source_table, source->matches[i]->number);
        const cdc_column *target_column =
            source_column != nullptr ? cdc_column_by_name(target_table, source_column->name) : nullptr;

        cdc_history_add_match(target, target_column != nullptr ? target_column->number : 0,
                              source->matches[i]->name);
    }
}

void cdc_policy_link_partition(cdc_policy *policy, const char *origin, const cdc_table *root,
                               const cdc_table *partition)
{
    cdc_history *root_history = edit_history(policy, origin, root->id);
    cdc_history *partition_history = edit_history(policy, origin, partition->relation);

    root_history->has_attnums = partition_history->has_attnums = true;
    copy_matches(partition_history, partition, root_history, root);
    copy_matches(root_history, root, partition_history, partition);
    partition_history->root_digest = get_matches_digest(root_history);
}

bool cdc_policy_has_seen_table(const cdc_policy *policy, const char *name)
{
    for (const table_entry *entry = policy->tables; entry != nullptr; entry = entry->hh.next)
        if (cdc_history_has_table_name(entry->history, name))
            return true;
    return false;
}

bool cdc_policy_has_matched(const cdc_policy *policy, const char *table, const char *pattern)
{
    for (const table_entry *entry = policy->tables; entry != nullptr; entry = entry->hh.next) {
        const cdc_history *history = entry->history;

        if (table != nullptr && !cdc_history_has_table_name(history, table))
            continue;
        for (size_t i = 0; i < history->n_matches; i++)
            if (cdc_pattern_matches(pattern, history->matches[i]->name))
                return true;
    }
    return false;
}
