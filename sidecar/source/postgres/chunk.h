/* chunk.h - reads the rows in one range of a table's pages, in one short transaction.
 * Ranges of pages need no key, and a row that an update moves between them is in the stream. */
#ifndef CDC_PG_CHUNK_H
#define CDC_PG_CHUNK_H

#include "source/postgres/catalog.h"
#include "source/postgres/visibility.h"

/* A place is block * CDC_PG_BLOCK_PLACES + offset. */
enum { CDC_PG_BLOCK_PLACES = 2048 };

/* What all chunks of a read share. */
typedef struct {
    const cdc_pg_table *table;
    size_t *selected; /* indexes of the captured columns */
    size_t selected_count;
    char *names;       /* theirs, each after a comma */
    char *select_list; /* for a binary COPY */
    char *snapshot;    /* an exported one; NULL: each chunk takes its own */
} cdc_pg_plan;

typedef enum {
    CDC_PG_CHUNK_READ,
    CDC_PG_CHUNK_TOO_LARGE, /* try a shorter range */
    CDC_PG_CHUNK_OUTDATED,  /* DDL came between the plan and the read */
    CDC_PG_CHUNK_FAILED,
} cdc_pg_chunk_outcome;

typedef struct {
    const cdc_pg_leaf *leaf;
    uint64_t from, to;
    cdc_pg_chunk_outcome outcome;
    cdc_buffer rows; /* for cdc_pg_chunk_take_row */
    cdc_pg_barrier barrier;
    cdc_error error;
} cdc_pg_chunk;

/* Unless the outcome is READ, the connection is left unusable. */
void cdc_pg_chunk_read(cdc_pg_connection *sql, cdc_pg_text *text, const cdc_pg_plan *plan,
                       cdc_pg_chunk *chunk);

/* Consumes a row, and its caveats as a Change's fields, from rows that are not empty. */
void cdc_pg_chunk_take_row(cdc_bytes *rows, cdc_bytes *row, cdc_bytes *caveats);

#endif
