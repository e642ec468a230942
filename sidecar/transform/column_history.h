/* column_history.h - which columns of one table the settings have matched. Private to the column policy. */
#ifndef CDC_COLUMN_HISTORY_H
#define CDC_COLUMN_HISTORY_H

#include "column_policy.pb-c.h"
#include "transform/column_rules.h"

/* Every member is allocated separately, as by cdcpolicy__history__unpack. */
typedef Cdcpolicy__History cdc_history;

cdc_history *cdc_history_create(uint64_t identity);
cdc_history *cdc_history_copy(const cdc_history *history);
void cdc_history_free(cdc_history *history);

bool cdc_history_has_table_name(const cdc_history *history, const char *name);
void cdc_history_add_table_name(cdc_history *history, const char *name);

const Cdcpolicy__Column *cdc_history_find_column(const cdc_history *history, uint32_t number); /* or NULL */
void cdc_history_add_column(cdc_history *history, uint32_t number, const char *name, cdc_mask mask);
/* `masks` has a cdc_mask for each of the table's columns. */
void cdc_history_set_columns(cdc_history *history, const cdc_table *table, const uint8_t *masks);
/* Names the columns that were imported without a name after those of `table` with the same numbers. */
void cdc_history_fill_names(cdc_history *history, const cdc_table *table);

bool cdc_history_has_match(const cdc_history *history, uint32_t number, const char *name);
void cdc_history_add_match(cdc_history *history, uint32_t number, const char *name);
/* Adds a match for each column of `table` that a rule names. Without `has_numbers`, only the names are kept.
 */
void cdc_history_add_matches(cdc_history *history, const cdc_table_options *options, const cdc_table *table,
                             bool has_numbers);
/* Keeps the names of all matches, but detaches them from their columns. */
void cdc_history_clear_match_numbers(cdc_history *history);

/* The strictest mask that `options` give to any matched name of column `number`. */
cdc_mask cdc_history_get_mask(const cdc_history *history, const cdc_table_options *options, uint32_t number);

#endif
