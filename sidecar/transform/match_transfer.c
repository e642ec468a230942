#include "transform/match_transfer.h"

#include "ops/log.h"

/* A column's position relative to the columns that both descriptions have. */
typedef struct {
    size_t common_before; /* common columns before it */
    size_t offset;        /* other columns between the last of those and it */
} relative_position;

static bool source_has_name(const cdc_history *source, const char *name)
{
    for (size_t i = 0; i < source->n_columns; i++)
        if (strcmp(source->columns[i]->name, name) == 0)
            return true;
    return false;
}

static void advance_position(relative_position *position, bool is_common)
{
    *position = is_common ? (relative_position){position->common_before + 1, 0}
                          : (relative_position){position->common_before, position->offset + 1};
}

static bool may_be_renamed(cdc_transfer_mode mode, relative_position old, relative_position new)
{
    if (mode >= CDC_TRANSFER_REORDERED)
        return true;
    return mode != CDC_TRANSFER_NAMES_ONLY && new.common_before == old.common_before &&
           (mode == CDC_TRANSFER_ALTERED ? new.offset <= old.offset : new.offset == old.offset);
}

static void add_inferred_match(const cdc_match_transfer *transfer, const cdc_column *column, const char *name)
{
    const cdc_table_options *options = transfer->options;
    cdc_mask mask = cdc_mask_by_name(options, name);

    if (mask > cdc_mask_by_name(options, column->name) &&
        mask > cdc_history_get_mask(transfer->target, options, column->number) &&
        !cdc_strings_have(&options->unmasked_columns, column->name))
        cdc_log(
            CDC_LOG_WARNING,
            "column \"%s\" of table %s is %s, since it may be \"%s\" under a new name; if it is not, list it "
            "in unmasked_columns",
            column->name, transfer->relation->name, mask == CDC_MASK_EXCLUDE ? "excluded" : "masked", name);
    cdc_history_add_match(transfer->target, column->number, name);
}

/* `old_column` is the matched column as the source history last saw it. */
static void infer_rename(const cdc_match_transfer *transfer, const Cdcpolicy__Column *old_column,
                         bool is_name_gone, const char *matched_name)
{
    const cdc_history *source = transfer->source;
    const cdc_table *table = transfer->relation->table;
    relative_position old = {}, new = {};

    for (size_t i = 0; source->columns[i] != old_column; i++)
        advance_position(&old, cdc_column_by_name(table, source->columns[i]->name) != nullptr);
    for (size_t i = 0; i < table->n_columns; i++) {
        const cdc_column *column = table->columns[i];
        bool is_common = source_has_name(source, column->name);
        bool is_at_position =
            new.common_before == old.common_before && (is_common || new.offset <= old.offset);
        /* PostgreSQL, whose columns have a type_oid, adds columns only at the end. */
        bool is_name_reused = transfer->mode == CDC_TRANSFER_ALTERED && !is_common && column->type_oid != 0;

        if (is_name_gone ? !is_common && may_be_renamed(transfer->mode, old, new)
                         : is_at_position && (is_name_reused || transfer->mode == CDC_TRANSFER_DETACHED))
            add_inferred_match(transfer, column, matched_name);
        advance_position(&new, is_common);
    }
}

static bool add_match_by_name(const cdc_match_transfer *transfer, const char *column_name,
                              const char *matched_name)
{
    const cdc_column *column = cdc_column_by_name(transfer->relation->table, column_name);

    if (column != nullptr)
        cdc_history_add_match(transfer->target, column->number, matched_name);
    return column != nullptr;
}

void cdc_transfer_matches(const cdc_match_transfer *transfer)
{
    for (size_t i = 0; i < transfer->source->n_matches; i++) {
        const Cdcpolicy__Match *match = transfer->source->matches[i];
        const Cdcpolicy__Column *old_column = cdc_history_find_column(transfer->source, match->number);
        const cdc_column *current_column = transfer->source_current != nullptr
                                               ? cdc_column_by_number(transfer->source_current, match->number)
                                               : nullptr;
        bool has_current_name =
            current_column != nullptr && add_match_by_name(transfer, current_column->name, match->name);

        if (old_column == nullptr)
            continue;
        bool has_old_name = add_match_by_name(transfer, old_column->name, match->name);
        if (has_old_name || !has_current_name)
            infer_rename(transfer, old_column, !has_old_name, match->name);
    }
}
