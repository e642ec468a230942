/* visibility.h - relates the stream to what queries see. A commit can be decoded before it is visible,
 * for as long as it waits for a synchronous standby, and visible before it is flushed and decoded. */
#ifndef CDC_PG_VISIBILITY_H
#define CDC_PG_VISIBILITY_H

#include "bookmark.pb-c.h"
#include "source/postgres/connection.h"

typedef Cdcpg__Cut cdc_pg_cut;

/* Reads pg_current_snapshot()'s text. The caller frees cut->running. */
void cdc_pg_cut_parse(const char *snapshot, cdc_pg_cut *cut);
bool cdc_pg_cut_sees(const cdc_pg_cut *cut, uint32_t xid);

/* The streamed transactions that no query has been seen to see. All zeros is empty. */
typedef struct {
    cdc_buffer entries;
    uint64_t count;   /* of all that were ever added */
    uint32_t earlier; /* not 0: an earlier run streamed this xid, and unknown older ones */
} cdc_pg_unseen;

void cdc_pg_unseen_add(cdc_pg_unseen *unseen, uint32_t xid);
uint32_t cdc_pg_unseen_newest(const cdc_pg_unseen *unseen); /* 0 if there is none */
/* Forgets those that are visible now. */
bool cdc_pg_unseen_prune(cdc_pg_unseen *unseen, cdc_pg_connection *sql, cdc_error *error);
/* Whether the first `count` that were added have all been pruned. */
bool cdc_pg_unseen_cleared(const cdc_pg_unseen *unseen, uint64_t count);

/* A point that the stream has passed once it has handed over all that a query saw. */
typedef struct {
    uint64_t lsn;
    /* lsn may lie inside a record. So a walsender that is found waiting for WAL after this time, with lsn
     * flushed, has passed it too. */
    int64_t idle_after_ms;
    uint64_t flushed_lsn;
    uint64_t ended_xid_count; /* if known: while it stays equal, nothing is committed */
} cdc_pg_barrier;

/* The expression for the position that a walsender can read up to. */
#define CDC_PG_FLUSHED_LSN                                                                                   \
    "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END"

cdc_pg_barrier cdc_pg_barrier_at_flush(uint64_t lsn);
/* Also covers asynchronous commits, which are visible before they are flushed. */
bool cdc_pg_barrier_now(cdc_pg_connection *sql, cdc_pg_barrier *barrier, cdc_error *error);

#endif
