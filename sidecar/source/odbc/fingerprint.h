/* fingerprint.h - the facts about an ODBC table whose change requires a resync. */
#ifndef CDC_ODBC_FINGERPRINT_H
#define CDC_ODBC_FINGERPRINT_H

#include "source/source.h"

typedef struct {
    uint64_t id, value;
} cdc_odbc_fact;

enum {
    CDC_ODBC_START_FACT = 1
}; /* the id of the table's start in the stream; a column's is a digest of its name */

void cdc_odbc_fingerprint_pack(const cdc_odbc_fact *facts, size_t count, cdc_buffer *out);
void cdc_odbc_fingerprint_compare(void *self, const cdc_table_history *history,
                                  const cdc_catalog_entry *entry, cdc_table_change *change);

#endif
