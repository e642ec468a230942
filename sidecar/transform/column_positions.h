/* column_positions.h - bounds the position of an attnum in a description that has only names, as pgoutput's
 * does. Private to the column policy.
 *
 * Columns keep their order and are added only at the end. So a description has every column that both an
 * earlier and a later catalog have, and no column that was dropped before the earlier one. */
#ifndef CDC_COLUMN_POSITIONS_H
#define CDC_COLUMN_POSITIONS_H

#include "transform/column_history.h"

typedef struct {
    const cdc_history *earlier; /* with no columns if nothing earlier is known */
    const cdc_table *later;     /* with attnums and last_number */
    size_t column_count;        /* of the description */
} cdc_position_bounds;

/* Indexes in the description. `first` is above `last` if the description cannot have the column. */
typedef struct {
    int64_t first, last;
    bool is_present; /* the description must have the column; otherwise it may lack it */
} cdc_index_range;

cdc_index_range cdc_get_index_range(const cdc_position_bounds *bounds, uint32_t attnum);

/* Adds a match for the name at `index` of `described` to the attnums that are likeliest to be there, unless
 * one that can be there has that match. */
void cdc_match_position(cdc_history *history, const cdc_table *current, const cdc_table *described,
                        size_t index);

#endif
