/* fingerprint_build.h - builds a table's fingerprint from its rows in the results of catalog_sql.h. */
#ifndef CDC_PG_FINGERPRINT_BUILD_H
#define CDC_PG_FINGERPRINT_BUILD_H

#include "source/postgres/connection.h"
#include "source/table.h"

/* One table's run of rows in a result that is ordered by table. */
typedef struct {
    PGresult *result;
    int first, end;
} cdc_pg_rows;

typedef struct {
    const PGresult *tables;
    int table_row;
    cdc_pg_rows columns, leaves, types;
    cdc_pg_rows members; /* no result unless the plugin is pgoutput */
} cdc_pg_fingerprint_input;

void cdc_pg_fingerprint_build(const cdc_pg_fingerprint_input *input, const cdc_table *table, cdc_buffer *out);

#endif
