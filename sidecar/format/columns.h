/* columns.h - which of a table's columns are published, and how each is masked. */
#ifndef CDC_COLUMNS_H
#define CDC_COLUMNS_H

#include "format/codec.h"
#include "transform/column_rules.h"

typedef struct {
    const cdc_column *column;
    cdc_mask mask;
    bool in_key; /* or, if key_count is 0, in old_key alone */
} cdc_published;

typedef struct {
    const cdc_table_options *options;
    cdc_published *items; /* in rising order of number; excluded columns are not among them */
    size_t count;
    bool excludes_some;
    size_t key_count;
} cdc_columns;

/* Applies spec->masks. `table` must outlive the result. */
bool cdc_columns_choose(cdc_arena *arena, const cdc_codec_spec *spec, const cdc_table *table,
                        cdc_columns *columns, cdc_error *error);

const cdc_published *cdc_columns_find(const cdc_columns *columns, uint32_t number); /* NULL if none */

bool cdc_column_is_masked(const cdc_columns *columns, const cdc_published *item); /* even in part */

#endif
