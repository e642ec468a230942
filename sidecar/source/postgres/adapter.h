/* adapter.h - the state that the parts of the PostgreSQL adapter share, and what each does with it. */
#ifndef CDC_PG_ADAPTER_H
#define CDC_PG_ADAPTER_H

#include <uthash.h>

#include "source/postgres/catalog.h"
#include "source/postgres/frame.h"
#include "source/postgres/link.h"
#include "source/postgres/observations.h"
#include "source/postgres/visibility.h"

typedef struct {
    uint32_t oid;
    cdc_relation relation;
    bool described_since_poll;
    UT_hash_handle hh;
} cdc_pg_relation;

/* See bookmark.proto. */
typedef struct {
    uint64_t lsn;
    int64_t time;
} cdc_pg_witness;

typedef struct {
    cdc_pg_inbox inbox;
    cdc_bytes unread; /* the end of inbox.frames */
    cdc_pg_relation *relations, *latest_relation;
    uint64_t reached;   /* every commit that starts before it has been handed over */
    uint64_t announced; /* the `reached` of the last idle boundary */
    bool in_transaction, has_rows, skipping, behind;
    bool look_aside; /* at the next boundary, see whether a read or a catalog is due */
    uint64_t commit_lsn;
    uint32_t xid;
    cdc_transaction transaction;
    cdc_pg_witness witness;
    cdc_pg_unseen unseen;
    cdc_pg_cut *cuts;
    size_t cut_count;
    int64_t upkeep_at_ms;
    /* Probes of whether the walsender waits for WAL. */
    int64_t idle_wanted_ms, probed_at_ms, seemed_idle_at_ms, idle_at_ms;
    uint64_t awaited_lsn;                      /* the highest of a barrier that has not been passed */
    uint64_t probed_flush_lsn, idle_flush_lsn; /* the flush positions at those two times */
    int idle_probes;                           /* in a row that found it waiting */
    int64_t probe_clock;                       /* the server's, at the last of them */
} cdc_pg_stream;

typedef struct cdc_pg_watch cdc_pg_watch;
typedef struct cdc_pg_read cdc_pg_read;
typedef struct cdc_pg_refetch cdc_pg_refetch;
typedef struct cdc_pgoutput cdc_pgoutput;

typedef struct {
    const cdc_config *config;
    cdc_pg_server server;
    cdc_pg_connection sql;
    cdc_pg_text *text;
    char *origin;
    char *server_id; /* the postmaster's start time */
    uint64_t system_id;
    bool standby;

    char *slot;
    uint64_t options_digest;
    cdc_pg_witness options_since;        /* see bookmark.proto */
    atomic_bool publication_was_missing; /* at a change that the link has reached */
    uint32_t timeline;
    char *history;              /* of that timeline */
    uint64_t wal_end;           /* when the slot was claimed */
    cdc_pg_connection identity; /* on a standby, to follow its timeline */
    cdc_pg_link *link;          /* NULL until the slot is claimed */

    bool read_unsettled; /* values read over SQL were handed over since the last settling */
    struct {
        uint64_t requested_lsn, request_count;
        uint64_t durable_xid_count; /* the ended_xid_count of the last barrier that was waited for */
    } flush;

    cdc_pg_stream stream;
    cdc_pg_watch *watch;
    cdc_pg_observations *observations;
    cdc_pg_read *read;
    cdc_pg_refetch *refetch;
    cdc_pgoutput *pgoutput; /* NULL with our own plugin */
    cdc_buffer caveats;     /* the cdc_caveats of the event handed over */
    cdc_error problem;      /* and its problem */
} cdc_pg;

static inline cdc_caveats cdc_pg_caveats(const cdc_pg *pg)
{
    return (cdc_caveats){(const cdc_caveat *)pg->caveats.data, pg->caveats.size / sizeof(cdc_caveat)};
}

static inline const char *cdc_pg_plugin(const cdc_pg *pg)
{
    return pg->pgoutput != nullptr ? "pgoutput" : "cdcproto";
}

/* check.c */
void cdc_pg_check(void *self, cdc_report *report);
bool cdc_pg_refuse_synchronous(cdc_pg *pg, cdc_error *error);
/* Adds the cure to a failure to load the plugin. */
void cdc_pg_explain_plugin(cdc_pg *pg, const cdc_pg_connection *failed, cdc_error *error);

/* bookmark.c */
bool cdc_pg_check_bookmark(void *self, cdc_bytes bookmark, cdc_error *error);
bool cdc_pg_start(void *self, cdc_start *start, cdc_error *error);
void cdc_pg_bookmark(void *self, cdc_buffer *out);
bool cdc_pg_confirm(void *self, cdc_bytes bookmark, cdc_error *error);

/* slot.c */
bool cdc_pg_claim(void *self, bool *held, cdc_error *error);
bool cdc_pg_status(void *self, cdc_source_status *status, cdc_error *error);
bool cdc_pg_drop(void *self, cdc_error *error);

/* stream.c */
bool cdc_pg_next(void *self, int wait_ms, cdc_event *event, cdc_error *error);
/* Reads on to stream.reached, and calls `inspect` after each event of the transactions before it. */
bool cdc_pg_skip_delivered(cdc_pg *pg, void (*inspect)(void *context, const cdc_pg_event *event),
                           void *context, cdc_error *error);
/* Waits until queries see the transaction in hand. The caller frees snapshot->running. */
bool cdc_pg_await_commit(cdc_pg *pg, cdc_pg_cut *snapshot, cdc_error *error);
bool cdc_pg_passed(cdc_pg *pg, cdc_pg_barrier barrier);
void cdc_pg_add_cut(cdc_pg *pg, const cdc_pg_cut *cut); /* copies it */
cdc_pg_relation *cdc_pg_find_relation(cdc_pg *pg, uint32_t oid);
void cdc_pg_stream_free(cdc_pg_stream *stream);

/* wal_flush.c */
bool cdc_pg_request_flush(cdc_pg *pg, uint64_t lsn, cdc_error *error); /* does not wait */
/* As cdc_pg_barrier_now, but its ended_xid_count omits the transactions of cdc_pg_request_flush. */
bool cdc_pg_capture_barrier(cdc_pg *pg, cdc_pg_barrier *barrier, cdc_error *error);
bool cdc_pg_get_current_position(void *self, cdc_position *position, cdc_error *error);
bool cdc_pg_wait_until_durable(void *self, cdc_error *error);

/* read.c */
bool cdc_pg_read_open(void *self, const cdc_read *request, cdc_error *error);
void cdc_pg_read_cancel(void *self);
void cdc_pg_read_free(cdc_pg *pg);
/* Sets the event if one of the read's is due. */
bool cdc_pg_read_next(cdc_pg *pg, cdc_event *event, cdc_error *error);
/* Whether an exact read must be handed over ahead of this transaction. */
bool cdc_pg_read_precedes(cdc_pg *pg, uint64_t commit_lsn, uint32_t xid);
bool cdc_pg_read_holds_stream(const cdc_pg *pg);
/* What to wait on for the read's sake: a descriptor or -1, and at most *wait_ms. */
int cdc_pg_read_wait(const cdc_pg *pg, int *wait_ms);

/* refetch.c: completes event->new_row with the change's unchanged columns, and adds their caveats. */
bool cdc_pg_refetch_row(cdc_pg *pg, const cdc_pg_event *change, cdc_event *event, cdc_error *error);
/* Call when the frames that it looked ahead through are gone. Both accept NULL. */
void cdc_pg_refetch_forget(cdc_pg_refetch *refetch);
void cdc_pg_refetch_free(cdc_pg_refetch *refetch);

#endif
