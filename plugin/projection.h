/* projection.h - the options that select the columns whose values are sent. All text is in UTF-8. */
#ifndef CDC_PLUGIN_PROJECTION_H
#define CDC_PLUGIN_PROJECTION_H

#include "options.h"

typedef struct {
    const char *table; /* schema.table; NULL for the tables that no other projection names */
    cdc_pattern_list include, exclude;
} cdc_projection;

/* Applies a columns_of, include_column or exclude_column option to a list of cdc_projection. */
bool cdc_is_projection_option(const char *name);
List *cdc_add_projection_option(List *projections, const char *name, char *value);

/* NULL if every column of the table is sent. */
const cdc_projection *cdc_find_projection(const List *projections, const char *table);

#endif
