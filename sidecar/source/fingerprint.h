/* fingerprint.h - how a source reports that DDL has changed a table with no row events. The pipeline stores
 * each table's fingerprint as opaque bytes, and has the source compare it with that of the next catalog. */
#ifndef CDC_SOURCE_FINGERPRINT_H
#define CDC_SOURCE_FINGERPRINT_H

#include "buffer.h"

typedef struct {
    uint64_t *items; /* in ascending order */
    size_t count;
} cdc_ids;

bool cdc_ids_contain(cdc_ids ids, uint64_t id);
void cdc_ids_add(cdc_ids *ids, uint64_t id); /* no effect if it is there */

typedef struct {
    cdc_bytes fingerprint;
    cdc_ids partitions; /* those of that fingerprint, and any whose rows were published since */
} cdc_table_history;

/* What must be read to make the topic equal the table again. */
typedef enum {
    CDC_SCOPE_NONE,
    CDC_SCOPE_PARTITIONS, /* the rows of some partitions */
    CDC_SCOPE_KEYS,       /* rows went and none changed, so the keys are enough */
    CDC_SCOPE_TABLE,
} cdc_resync_scope;

/* All zeros is no change. The caller frees partitions.items. */
typedef struct {
    cdc_resync_scope scope;
    cdc_ids partitions;
    char reason[256]; /* completes "table t is resynced, since" */
} cdc_table_change;

/* Widens the scope to cover this one too. The first reason for the widest scope is kept. */
[[gnu::format(printf, 3, 4)]] void cdc_table_change_require(cdc_table_change *change, cdc_resync_scope scope,
                                                            const char *reason_format, ...);
void cdc_table_change_require_partition(cdc_table_change *change, uint64_t partition_id);

#endif
