/* name_history.h - the column names that a ledger's fields have carried, so that a field follows its name
 * when the name moves to another column of the same kind. No I/O. */
#ifndef CDC_NAME_HISTORY_H
#define CDC_NAME_HISTORY_H

#include "schema/evolve.h"

/* Whether a wanted column has a name that was recorded earlier but not last time. Without stable numbers,
 * that is the only sign that its field held another column's values. Call it before seeding. */
bool cdc_name_history_has_reused_name(const cdc_evolution *evolution, cdc_ledger *ledger);

/* Adds the names that only the ledger's tree has, as in state from release 0.1.0. Call it before rebinding.
 */
void cdc_name_history_seed(const cdc_evolution *evolution, cdc_ledger *ledger);

/* Rebinds the fields of a value whose names have moved. The ledger's sources must be those of the same table.
 * Returns whether any field now carries another column. */
bool cdc_name_history_rebind_value(const cdc_evolution *evolution, cdc_ledger *ledger);

/* The same for a key, bound or not. It rebinds only if every field then has a key column, so it never
 * removes a field from the key. */
bool cdc_name_history_rebind_key(const cdc_evolution *evolution, cdc_ledger *ledger);

/* Records the names of evolution->wanted, once the ledger's tree is bound to it. */
void cdc_name_history_record(const cdc_evolution *evolution, cdc_ledger *ledger, bool same_table);

/* Whether `name` last denoted another column than the one that `field` of `message` carries. */
bool cdc_name_history_is_other_column(const cdc_evolution *evolution, const cdc_ledger *ledger,
                                      const cdc_tree_message *message, const cdc_tree_field *field,
                                      const char *name);

#endif
