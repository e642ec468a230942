/* record.h - one change, as the pipeline hands it to a codec. */
#ifndef CDC_RECORD_H
#define CDC_RECORD_H

#include "source/table.h"

typedef enum {
    CDC_OP_INSERT,
    CDC_OP_UPDATE,
    CDC_OP_DELETE,
    CDC_OP_BEFORE,
    CDC_OP_READ,
    CDC_OP_TRUNCATE,
    CDC_OP_COMMIT,
    CDC_OP_PARTIAL, /* an insert, update or read whose after image lacks a value */
    CDC_OP_COUNT
} cdc_op;

typedef struct {
    const char *table;
    uint64_t rows;
} cdc_table_count;

/* A row that the record lacks is NULL. */
typedef struct {
    cdc_op op;
    cdc_position position;
    uint8_t sub_ordinal;                /* orders the records of one change; at most 15 */
    const cdc_transaction *transaction; /* NULL for a read */
    const cdc_bytes *before;            /* only ever a whole row */
    const cdc_bytes *after;
    const cdc_bytes *old_key;      /* an old row, of which the key's columns are written */
    cdc_caveats caveats;           /* of the change: the codec keeps those about what it writes */
    const cdc_table_count *counts; /* of a commit record */
    size_t count_count;
} cdc_record;

enum { CDC_POSITION_WIDTH = 27 };

/* Upper-case hex: 16 digits of commit, 10 of ordinal, 1 of sub-ordinal. Writes no terminator. */
void cdc_position_write(cdc_position position, uint8_t sub_ordinal, char out[CDC_POSITION_WIDTH]);

#endif
