/* ddl.h - finds the DDL that neither a transaction's changes nor a later catalog would show. */
#ifndef CDC_DDL_H
#define CDC_DDL_H

#include "compat.h"

/* Lists of OIDs. */
typedef struct {
    List *returned; /* tables that were unlogged, a partition, or in a schema of another name */
    List *altered;  /* enum labels and composite types that may print differently, and detached partitions */
} cdc_ddl;

/* Allocates in the current memory context. Call it in the commit callback. */
cdc_ddl cdc_ddl_of(ReorderBufferTXN *txn);

#endif
