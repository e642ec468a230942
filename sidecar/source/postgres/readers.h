/* readers.h - threads that read a table's chunks in parallel, and give them back in order.
 * They work only a few chunks ahead, and hold no lock while they wait. */
#ifndef CDC_PG_READERS_H
#define CDC_PG_READERS_H

#include "source/postgres/chunk.h"

typedef struct cdc_pg_readers cdc_pg_readers;

typedef struct {
    const cdc_pg_leaf *leaf;
    uint64_t from, to;
} cdc_pg_range;

cdc_pg_readers *cdc_pg_readers_open(cdc_pg_server *server);
void cdc_pg_readers_close(cdc_pg_readers *readers); /* accepts NULL */

/* Plan and ranges must last until cdc_pg_readers_stop. */
void cdc_pg_readers_start(cdc_pg_readers *readers, const cdc_pg_plan *plan, const cdc_pg_range *ranges,
                          size_t count);
void cdc_pg_readers_stop(cdc_pg_readers *readers);

/* The next chunk, which stays so until it is released; NULL if it is not ready, or if all are done. */
const cdc_pg_chunk *cdc_pg_readers_peek(cdc_pg_readers *readers, bool *done);
void cdc_pg_readers_release(cdc_pg_readers *readers);

/* Becomes readable when a chunk may be ready. */
int cdc_pg_readers_fd(const cdc_pg_readers *readers);

#endif
