/* property_order.h - a registry that normalizes JSON Schemas sorts their properties, but the order of a key's
 * members is part of its bytes. */
#ifndef CDC_PROPERTY_ORDER_H
#define CDC_PROPERTY_ORDER_H

#include "schema/evolve.h"

/* Puts the fields of a parsed version in the order of evolution->wanted, which is the order in which they
 * were first registered unless the table's columns have been reordered since. */
void cdc_restore_property_order(const cdc_evolution *evolution, cdc_tree *version);

#endif
