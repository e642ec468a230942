/* catalog.h - every option there is, gathered from the tables of the modules that read them. */
#ifndef CDC_CONFIG_CATALOG_H
#define CDC_CONFIG_CATALOG_H

#include "config/option.h"

typedef struct {
    const char *title;
    const cdc_option *rows;
    size_t base;    /* of the rows' struct: in cdc_table_options if per_table, else in cdc_config */
    bool per_table; /* its keys follow `defaults.` or `tables.NAME.` */
} cdc_option_group;

/* All zeros is before the first option. */
typedef struct {
    const cdc_option_group *group;
    const cdc_option *option;
} cdc_option_cursor;

bool cdc_option_next(cdc_option_cursor *cursor);

/* What to write before the option's key to name it from the top of a file. */
const char *cdc_option_prefix(const cdc_option_cursor *cursor);

/* The option that the user most likely meant; `distance`, if given, receives the number of edits. */
cdc_option_cursor cdc_option_nearest(const char *key, bool per_table_only, size_t *distance);

/* The choices separated by commas. The caller frees it. */
char *cdc_option_choices(const cdc_option *option);

#endif
