/* current_columns.h - reads attnums and column names by OID, whether or not the relation is captured. */
#ifndef CDC_PG_CURRENT_COLUMNS_H
#define CDC_PG_CURRENT_COLUMNS_H

#include "source/source.h"

/* Implements cdc_source_ops.list_columns. */
bool cdc_pg_list_columns(void *self, cdc_ids ids, cdc_catalog *catalog, cdc_error *error);

#endif
