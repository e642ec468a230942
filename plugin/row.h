/* row.h - encodes a change's tuples by their relation's plan. */
#ifndef CDC_ROW_H
#define CDC_ROW_H

#include "plan.h"

#include "access/htup_details.h"

typedef struct {
    Datum values[MaxHeapAttributeNumber];
    bool nulls[MaxHeapAttributeNumber];
} cdc_tuple;

typedef struct {
    /* The results, until the next change. */
    cdc_buffer new_row;
    cdc_buffer old_row;
    cdc_buffer notes;     /* the Change's caveats, unchanged and locator fields */
    uint64 omitted_bytes; /* if not 0, the rest is void: the change has at least this size */

    bool settings_pinned;
    bool unprintable; /* an output function refused the current value */
    cdc_charset *charset;
    cdc_buffer null_indexes;
    cdc_tuple new_tuple;
    cdc_tuple old_tuple;
} cdc_rows;

/* Lives as long as the current memory context. */
cdc_rows *cdc_rows_create(cdc_charset *charset);

/* Either tuple may be NULL. Leaves garbage in the current memory context. */
void cdc_rows_encode(cdc_rows *rows, const cdc_plan *plan, TupleDesc columns, HeapTuple new_tuple,
                     HeapTuple old_tuple);

#endif
