#include "transform/column_positions.h"

#include <sys/param.h>

cdc_index_range cdc_get_index_range(const cdc_position_bounds *bounds, uint32_t attnum)
{
    const cdc_history *earlier = bounds->earlier;
    int64_t min_before = 0, max_before = 0, min_after = 0, max_after = 0;
    int64_t last_index = (int64_t)bounds->column_count - 1;
    bool is_present = false, is_possible = false;

    for (uint32_t number = 1; number <= MAX(bounds->later->last_number, earlier->last_number); number++) {
        bool in_earlier = cdc_history_find_column(earlier, number) != nullptr;
        bool in_later = cdc_column_by_number(bounds->later, number) != nullptr;
        bool is_new = number > earlier->last_number;
        /* A column that only the later catalog has, and that is not new, was a generated column. */
        bool may_exist = in_earlier || in_later || is_new;

        if (number < attnum) {
            min_before += in_later && (in_earlier || is_new);
            max_before += may_exist;
        } else if (number > attnum) {
            min_after += in_later && in_earlier;
            max_after += may_exist;
        } else {
            is_possible = may_exist;
            /* A new column exists if the description has more columns than it could have without it. */
            is_present = in_later && (in_earlier || (is_new && max_before <= last_index));
        }
    }
    if (!is_possible)
        return (cdc_index_range){.first = 0, .last = -1};
    return (cdc_index_range){.first = MAX(min_before, last_index - max_after),
                             .last = MIN(max_before, last_index - min_after),
                             .is_present = is_present};
}

static bool can_be_at(const cdc_position_bounds *bounds, uint32_t attnum, size_t index)
{
    cdc_index_range range = cdc_get_index_range(bounds, attnum);

    return range.first <= (int64_t)index && (int64_t)index <= range.last;
}

/* A new column ranks first, since the values of an earlier one have been published. An earlier one ranks by
 * the number of columns that keep their names if it is at `index`. */
static size_t rank_candidate(const cdc_history *history, uint32_t attnum, const cdc_table *described,
                             size_t index)
{
    size_t earlier_index = 0, same_name_count = 0;

    while (earlier_index < history->n_columns && history->columns[earlier_index]->number != attnum)
        earlier_index++;
    if (earlier_index == history->n_columns)
        return SIZE_MAX;
    for (size_t i = 0; i < history->n_columns; i++)
        same_name_count +=
            i + index >= earlier_index && i + index - earlier_index < described->n_columns &&
            strcmp(history->columns[i]->name, described->columns[i + index - earlier_index]->name) == 0;
    return same_name_count;
}

void cdc_match_position(cdc_history *history, const cdc_table *current, const cdc_table *described,
                        size_t index)
{
    const cdc_position_bounds bounds = {history, current, described->n_columns};
    const char *name = described->columns[index]->name;
    size_t best_rank = 0;

    for (uint32_t attnum = 1; attnum <= current->last_number; attnum++) {
        if (!can_be_at(&bounds, attnum, index))
            continue;
        if (cdc_history_has_match(history, attnum, name))
            return;
        size_t rank = rank_candidate(history, attnum, described, index);
        best_rank = MAX(best_rank, rank);
    }
    for (uint32_t attnum = 1; attnum <= current->last_number; attnum++)
        if (can_be_at(&bounds, attnum, index) &&
            rank_candidate(history, attnum, described, index) == best_rank)
            cdc_history_add_match(history, attnum, name);
}
