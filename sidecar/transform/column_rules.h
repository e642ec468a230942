/* column_rules.h - the part of the column policy that depends only on names and settings. */
#ifndef CDC_COLUMN_RULES_H
#define CDC_COLUMN_RULES_H

#include "base/error.h"
#include "config/config.h"
#include "schema/tree.h"
#include "source/table.h"

/* A setting that lists columns to mask or exclude. */
typedef struct {
    const char *option;
    cdc_mask mask;
    cdc_strings patterns;
} cdc_mask_rule;

enum { CDC_MASK_RULE_COUNT = 3 };

cdc_mask_rule cdc_get_mask_rule(const cdc_table_options *options, size_t index); /* strictest first */

/* The strictest rule that matches `name`. It ignores include_columns. */
cdc_mask cdc_mask_by_name(const cdc_table_options *options, const char *name);

/* Whether `own` masks or excludes a column that `other` may publish. */
bool cdc_rules_are_stricter(const cdc_table_options *own, const cdc_table_options *other);

/* Whether `defaults` or any section masks or excludes columns. */
bool cdc_rules_exist(const cdc_config *config);

/* Fails if a column would be published only because a rule names it in another letter case, or because a list
 * in the table's section replaces the list under `defaults` that names it. */
bool cdc_rules_check_columns(const cdc_config *config, const cdc_relation *relation, cdc_error *error);

#endif
