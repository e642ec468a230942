/* describe.h - a relation's keys and its Table message. Results are in the current memory context. */
#ifndef CDC_DESCRIBE_H
#define CDC_DESCRIBE_H

#include "plan.h"

/* A key is a list of column numbers, in its index's order. */
typedef struct {
    cdc_column_list key;
    cdc_column_list *unique_keys;
    size_t unique_key_count;
} cdc_keys;

cdc_keys cdc_keys_of(Relation root);

/* In the database's encoding. */
const char *cdc_schema_name(Relation relation);

cdc_bytes cdc_describe(const cdc_plan *plan, Relation relation, Relation root, const cdc_keys *keys,
                       cdc_charset *charset);

#endif
