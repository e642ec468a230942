/* trigger.h - the profile whose changes are written by triggers, and the statements that make them.
 *
 * One log table numbers the changes of all a pipeline's tables. Each table has a change table of its own,
 * with the same columns, that holds the rows under those numbers. */
#ifndef CDC_ODBC_TRIGGER_H
#define CDC_ODBC_TRIGGER_H

#include "source/odbc/profile.h"

const cdc_odbc_profile *cdc_odbc_trigger_profile(const cdc_odbc_dialect *dialect);

/* Defines {log}. With a table, also {changes}, {changes_text}, {body}, {old}, {new}, {picked}, and for each
 * trigger {on_i} and {on_i_text}, and so on with u, d and t; x is the index. */
void cdc_odbc_trigger_define(const cdc_odbc_link *link, const cdc_config *config, const cdc_odbc_table *table,
                             cdc_pairs *variables);

#endif
