#include "transform/column_history.h"

#include <sys/param.h>

#include "base/memory.h"

#define APPEND(owner, member, item)                                                                          \
    do {                                                                                                     \
        (owner)->member = (typeof((owner)->member))cdc_reallocate(                                           \
            (void *)(owner)->member, ((owner)->n_##member + 1) * sizeof(void *));                            \
        (owner)->member[(owner)->n_##member++] = (item);                                                     \
    } while (0)

cdc_history *cdc_history_create(uint64_t identity)
{
    cdc_history *history = cdc_allocate(1, sizeof *history);

    cdcpolicy__history__init(history);
    history->identity = identity;
    return history;
}

cdc_history *cdc_history_copy(const cdc_history *history)
{
    cdc_buffer packed = {};

    cdc_pack(&history->base, &packed);
    cdc_history *copy = cdcpolicy__history__unpack(nullptr, packed.size, packed.data);
    if (copy == nullptr)
        abort(); /* out of memory: these bytes were just packed */
    cdc_buffer_free(&packed);
    return copy;
}

void cdc_history_free(cdc_history *history)
{
    cdcpolicy__history__free_unpacked(history, nullptr);
}

bool cdc_history_has_table_name(const cdc_history *history, const char *name)
{
    return cdc_strings_have(&(cdc_strings){history->table_names, history->n_table_names}, name);
}

void cdc_history_add_table_name(cdc_history *history, const char *name)
{
    if (!cdc_history_has_table_name(history, name))
        APPEND(history, table_names, cdc_copy_text(name));
}

const Cdcpolicy__Column *cdc_history_find_column(const cdc_history *history, uint32_t number)
{
    for (size_t i = 0; i < history->n_columns; i++)
        if (history->columns[i]->number == number)
            return history->columns[i];
    return nullptr;
}

void cdc_history_add_column(cdc_history *history, uint32_t number, const char *name, cdc_mask mask)
{
    Cdcpolicy__Column *column = cdc_allocate(1, sizeof *column);

    cdcpolicy__column__init(column);
    column->number = number;
    column->name = cdc_copy_text(name);
    column->mask = mask;
    APPEND(history, columns, column);
    history->last_number = MAX(history->last_number, number);
}

void cdc_history_set_columns(cdc_history *history, const cdc_table *table, const uint8_t *masks)
{
    while (history->n_columns > 0)
        cdcpolicy__column__free_unpacked(history->columns[--history->n_columns], nullptr);
    free((void *)history->columns);
    history->columns = nullptr;
    history->last_number = table->last_number;
    for (size_t i = 0; i < table->n_columns; i++)
        cdc_history_add_column(history, table->columns[i]->number, table->columns[i]->name, masks[i]);
}

void cdc_history_fill_names(cdc_history *history, const cdc_table *table)
{
    for (size_t i = 0; i < history->n_columns; i++) {
        Cdcpolicy__Column *column = history->columns[i];
        const cdc_column *described =
            column->name[0] == 0 ? cdc_column_by_number(table, column->number) : nullptr;

        if (described == nullptr)
            continue;
        if (column->name != protobuf_c_empty_string)
            free(column->name);
        column->name = cdc_copy_text(described->name);
    }
}

bool cdc_history_has_match(const cdc_history *history, uint32_t number, const char *name)
{
    for (size_t i = 0; i < history->n_matches; i++)
        if (history->matches[i]->number == number && strcmp(history->matches[i]->name, name) == 0)
            return true;
    return false;
}

void cdc_history_add_match(cdc_history *history, uint32_t number, const char *name)
{
    if (cdc_history_has_match(history, number, name))
        return;
    Cdcpolicy__Match *match = cdc_allocate(1, sizeof *match);

    cdcpolicy__match__init(match);
    match->number = number;
    match->name = cdc_copy_text(name);
    APPEND(history, matches, match);
}

static void add_column_matches(cdc_history *history, const cdc_table_options *options,
                               cdc_column *const *columns, size_t count, bool has_numbers)
{
    for (size_t i = 0; i < count; i++) {
        if (cdc_mask_by_name(options, columns[i]->name) != CDC_MASK_NONE)
            cdc_history_add_match(history, has_numbers ? columns[i]->number : 0, columns[i]->name);
        add_column_matches(history, options, columns[i]->children, columns[i]->n_children, false);
    }
}

void cdc_history_add_matches(cdc_history *history, const cdc_table_options *options, const cdc_table *table,
                             bool has_numbers)
{
    add_column_matches(history, options, table->columns, table->n_columns, has_numbers);
}

void cdc_history_clear_match_numbers(cdc_history *history)
{
    Cdcpolicy__Match **matches = history->matches;
    size_t count = history->n_matches;

    history->matches = nullptr;
    history->n_matches = 0;
    for (size_t i = 0; i < count; i++) {
        cdc_history_add_match(history, 0, matches[i]->name);
        cdcpolicy__match__free_unpacked(matches[i], nullptr);
    }
    free((void *)matches);
}

cdc_mask cdc_history_get_mask(const cdc_history *history, const cdc_table_options *options, uint32_t number)
{
    cdc_mask mask = CDC_MASK_NONE;

    for (size_t i = 0; i < history->n_matches; i++)
        if (history->matches[i]->number == number)
            mask = MAX(mask, cdc_mask_by_name(options, history->matches[i]->name));
    return mask;
}
