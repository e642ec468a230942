#include "format/columns.h"

#include "base/memory.h"

/* Of a table or of one group. The flat layout may give each four fields. */
enum { MAX_COLUMNS = CDC_MESSAGE_MAX_FIELDS / 5 };

static bool loses_values(const cdc_table_options *options, const cdc_column *column, cdc_mask mask)
{
    for (size_t i = 0; mask == CDC_MASK_NONE && i < column->n_children; i++)
        if (loses_values(options, column->children[i], cdc_mask_by_name(options, column->children[i]->name)))
            return true;
    return mask >= CDC_MASK_REDACT;
}

static bool is_well_described(cdc_column *const *columns, size_t count, int depth)
{
    for (size_t i = 0; i < count; i++) {
        const cdc_column *column = columns[i];

        if (column->number <= (i > 0 ? columns[i - 1]->number : 0) || column->number > CDC_TREE_MAX_FIELDS ||
            column->name[0] == 0 || column->kind < CDCPROTO__KIND__KIND_INT32 ||
            column->kind > CDCPROTO__KIND__KIND_GROUP ||
            (column->kind == CDCPROTO__KIND__KIND_GROUP && column->shape == CDCPROTO__SHAPE__SHAPE_ARRAY) ||
            depth + 3 > CDC_TREE_MAX_DEPTH ||
            !is_well_described(column->children, column->n_children, depth + 1))
            return false;
    }
    return count <= MAX_COLUMNS;
}

static bool check_table(const cdc_codec_spec *spec, const cdc_table *table, cdc_error *error)
{
    if (!is_well_described(table->columns, table->n_columns, 0)) {
        cdc_fail(error, CDC_ERROR_TABLE, "no schema can describe the columns of table %s",
                 spec->relation->name);
        return cdc_detail(error,
                          "Each needs a name, a known kind and a rising number. There may be %d side by "
                          "side, and %d levels of groups.",
                          MAX_COLUMNS, CDC_TREE_MAX_DEPTH - 3);
    }
    for (size_t i = 0; i < spec->key_count; i++)
        if (cdc_column_by_number(table, spec->key[i]) == nullptr)
            return cdc_fail(error, CDC_ERROR_TABLE, "the key of table %s names a column that it lacks",
                            spec->relation->name);
    return true;
}

bool cdc_columns_choose(cdc_arena *arena, const cdc_codec_spec *spec, const cdc_table *table,
                        cdc_columns *columns, cdc_error *error)
{
    *columns = (cdc_columns){.options = spec->options,
                             .items = cdc_arena_allocate(arena, table->n_columns, sizeof *columns->items)};
    if (!check_table(spec, table, error))
        return false;
    for (size_t i = 0; i < table->n_columns; i++) {
        const cdc_column *column = table->columns[i];
        cdc_mask mask = spec->masks[i];
        bool in_key = cdc_numbers_cover(spec->key, spec->key_count, &column->number, 1);

        if ((in_key || cdc_numbers_cover(spec->distribute_by, spec->distribute_count, &column->number, 1)) &&
            loses_values(spec->options, column, mask)) {
            cdc_fail(error, CDC_ERROR_TABLE, "column \"%s\" of table %s is in its key, so it cannot be %s",
                     column->name, spec->relation->name, mask == CDC_MASK_EXCLUDE ? "excluded" : "redacted");
            return cdc_hint(
                error, "List it in mask.hash instead, which keeps keys distinct, or choose another `key`.");
        }
        columns->key_count += in_key;
        if (mask == CDC_MASK_EXCLUDE)
            columns->excludes_some = true;
        else
            columns->items[columns->count++] = (cdc_published){column, mask, in_key};
    }
    return true;
}

static int compare_with_number(const void *number, const void *item)
{
    uint32_t left = *(const uint32_t *)number, right = ((const cdc_published *)item)->column->number;

    return (left > right) - (left < right);
}

const cdc_published *cdc_columns_find(const cdc_columns *columns, uint32_t number)
{
    return columns->count > 0
               ? bsearch(&number, columns->items, columns->count, sizeof *columns->items, compare_with_number)
               : nullptr;
}

static bool hides_any_child(const cdc_table_options *options, const cdc_column *column)
{
    for (size_t i = 0; i < column->n_children; i++)
        if (cdc_mask_by_name(options, column->children[i]->name) != CDC_MASK_NONE ||
            hides_any_child(options, column->children[i]))
            return true;
    return false;
}

bool cdc_column_is_masked(const cdc_columns *columns, const cdc_published *item)
{
    return item->mask != CDC_MASK_NONE || hides_any_child(columns->options, item->column);
}
