/* session.h - one attempt at running the pipeline, from the stored state until a stop or an error.
 * Nothing is repaired in place: after an outage a new session starts from what was committed. */
#ifndef CDC_SESSION_H
#define CDC_SESSION_H

#include "ops/monitor.h"
#include "pipeline/checkpointer.h"
#include "pipeline/groups.h"
#include "pipeline/key_set.h"
#include "pipeline/masking.h"
#include "pipeline/omission_report.h"
#include "pipeline/pipeline.h"
#include "pipeline/route.h"
#include "source/source.h"

/* A table on its way to its topic. */
typedef struct cdc_feed {
    cdc_state_table *entry;
    cdc_stored *stored;
    cdc_relation relation; /* its latest description */
    cdc_route route;
    cdc_resolution columns; /* the masks of that description */
    cdc_codec *codec;       /* NULL while it is parked, or before it is described */
    cdc_topic *topic;
    cdc_table_monitor *monitor;
    int32_t own_partition, next_partition; /* for `partition: table` and round-robin */
    uint64_t salt;                         /* of its keys in `touched` */
    int64_t not_before_ms;                 /* of its next resync, or try at unparking */
    int64_t rest_ms;                       /* between those tries */
    uint64_t sent_digest;                  /* of `stored` as last sent */
    uint64_t transaction_rows;
    struct {
        bool untold; /* it is logged once the checkpoint has made it true for consumers */
        uint64_t rows;
        int64_t took_ms;
    } last_resync;
    bool changed, in_catalog;
    bool awaits_key;     /* its current table error parks it, whatever on_table_error says */
    bool awaits_catalog; /* likewise: its masks are uncertain until the next catalog */
    bool polled;         /* reading it again is how its source is followed */
    bool voided;         /* its last read had to be given up */
    bool unusable;       /* the last catalog had a problem with it */
    UT_hash_handle hh;   /* by relation.shape */
} cdc_feed;

typedef struct cdc_sweep cdc_sweep;

typedef struct {
    cdc_feed *feed; /* NULL if no table is being read or swept */
    bool reading, in_chunk, exact;
    cdc_groups *keys; /* those of the table, for a sweep alone */
    cdc_sweep *sweep;
    /* The keys that the stream has delivered while their table's resync was under way. The topic is right
     * about them already, and a row read earlier must not overwrite them. */
    cdc_key_set touched;
    cdc_position touched_after; /* what `last` was at the latest of them */
    uint64_t salts;
    bool pending; /* some table may need one */
    int64_t step_at_ms, started_at_ms, reported_at_ms;
} cdc_resync;

typedef struct cdc_session {
    const cdc_config *config;
    cdc_run *run;
    cdc_source source;
    cdc_sink *sink;
    cdc_checkpointer *checkpointer;
    cdc_registry *registry;
    cdc_state state;
    cdc_scan *requests;

    cdc_catalog startup_catalog; /* listed on demand, until the stream's first catalog */

    cdc_feed *feeds, *latest_feed;
    cdc_feed *failed_feed;    /* whose error ends the session */
    cdc_buffer changed_feeds; /* pointers */
    bool listed, caught_up;   /* the source's first catalog, and its CAUGHT_UP, have come */
    cdc_logged_omissions logged_omissions;
    bool has_finished; /* all was delivered, and the run fails only because a table is parked */
    cdc_resync resync;

    cdc_position last;   /* of the last event or record handled */
    cdc_position resume; /* events up to it were delivered by an earlier session */
    bool temporary, in_transaction;
    uint64_t sent, sent_at_boundary, sent_at_checkpoint; /* counts of records */

    cdc_address address, old_address, retired_address;
    cdc_buffer value;
    cdc_buffer transaction_feeds; /* pointers to those with rows, for commit records */
    cdc_feed *last_counted;
    cdc_buffer counts;
    cdc_codec *commit_codec;
    cdc_topic *commit_topic;
} cdc_session;

static inline cdc_codec_spec cdc_session_codec_spec(const cdc_session *session)
{
    return (cdc_codec_spec){.mode =
                                session->sink->kind == CDC_SINK_STDOUT ? CDC_CODEC_PRINT : CDC_CODEC_REGISTER,
                            .origin = session->source.ops->origin(session->source.self),
                            .registry = session->registry};
}

/* loop.c and events.c */
bool cdc_run_loop(cdc_session *session, cdc_error *error);
bool cdc_take_event(cdc_session *session, const cdc_event *event, cdc_error *error);

/* checkpoint.c */
cdc_checkpointer *cdc_open_session_checkpointer(cdc_session *session);
bool cdc_has_uncommitted_changes(const cdc_session *session); /* records, or the state of a table */
/* Makes all that was sent durable together with the state, and then confirms it to the source. */
bool cdc_checkpoint(cdc_session *session, cdc_error *error);
/* For each step of a long job: keeps its progress, and its Kafka transaction from timing out. */
bool cdc_checkpoint_if_overdue(cdc_session *session, cdc_error *error);
void cdc_feed_changed(cdc_session *session, cdc_feed *feed); /* its record goes into the next checkpoint */
/* The position for a record that no event of the stream caused. */
void cdc_place_record(cdc_session *session, cdc_record *record);

/* feed.c */
cdc_feed *cdc_feed_of_entry(cdc_state_table *entry);
/* Finds the relation's feed and sets it up for that description. Even after a table error there is a feed. */
bool cdc_feed_for(cdc_session *session, const cdc_relation *relation, cdc_feed **feed, cdc_error *error);
/* The steps of that, apart so that many topics can be created between them at once. */
cdc_feed *cdc_feed_describe(cdc_session *session, const cdc_relation *relation);
bool cdc_feed_prepare(cdc_session *session, cdc_feed *feed, cdc_error *error);
bool cdc_feed_open(cdc_session *session, cdc_feed *feed, cdc_error *error);
/* Takes any error about a feed. Returns true if the table is parked and the rest can go on. */
bool cdc_feed_failed(cdc_session *session, cdc_feed *feed, cdc_error *error);
bool cdc_feed_unpark(cdc_session *session, cdc_feed *feed, cdc_error *error);
/* The table is no longer captured. If it comes back, it joins again. */
void cdc_feed_leave(cdc_session *session, cdc_feed *feed);
void cdc_feed_forget_topic(cdc_stored *stored);
void cdc_feeds_free(cdc_session *session);

/* catalog.c */
bool cdc_is_known(const cdc_session *session, const char *name); /* it has joined, and not left */
bool cdc_take_catalog(cdc_session *session, const cdc_catalog *catalog, cdc_error *error);

/* fingerprints.c */
void cdc_update_fingerprint(cdc_session *session, cdc_feed *feed, const cdc_catalog_entry *entry);
void cdc_clear_fingerprint(const cdc_session *session,
                           cdc_stored *stored); /* as another table takes the name */
bool cdc_note_part(cdc_session *session, cdc_feed *feed, uint64_t part, cdc_error *error);

/* Remembers the partition that a row came from, which may be gone again before any catalog shows it. */
static inline bool cdc_note_origin(cdc_session *session, cdc_feed *feed, const cdc_table *table,
                                   cdc_error *error)
{
    return table->relation == 0 || table->relation == (uint32_t)table->id ||
           cdc_note_part(session, feed, table->relation, error);
}

/* upkeep.c */
/* Finds topics that were deleted. At the start their tables are resynced; later the session starts again. */
bool cdc_audit_topics(cdc_session *session, bool starting, cdc_error *error);
/* Takes resync requests, and tries parked tables again. */
bool cdc_serve_tables(cdc_session *session, int64_t now_ms, cdc_error *error);

/* deliver.c */
/* partition_identity.c. Reopens the codec of a table with no key if its old_key lacks a column of the
 * event's. */
bool cdc_extend_old_key(cdc_session *session, cdc_feed *feed, const cdc_event *event, cdc_error *error);
bool cdc_deliver_change(cdc_session *session, cdc_feed *feed, const cdc_event *event, cdc_error *error);
bool cdc_deliver_read(cdc_session *session, cdc_feed *feed, const cdc_event *event, cdc_error *error);
bool cdc_deliver_tombstone(cdc_session *session, cdc_feed *feed, int32_t partition, cdc_bytes key,
                           const cdc_record *cause, cdc_error *error);
bool cdc_deliver_truncate_marks(cdc_session *session, cdc_feed *feed, const cdc_record *record,
                                cdc_error *error);
bool cdc_deliver(cdc_session *session, const cdc_message *message, cdc_error *error);

/* side_topics.c */
void cdc_count_row(cdc_session *session, cdc_feed *feed);
bool cdc_deliver_commit(cdc_session *session, const cdc_event *boundary, cdc_error *error);
bool cdc_deliver_message(cdc_session *session, const cdc_event *event, cdc_error *error);
/* Keeps a message that is too large in pieces, and appends the letter's name to *name. */
bool cdc_deliver_dead_letter(cdc_session *session, const cdc_message *message, cdc_bytes position,
                             cdc_buffer *name, cdc_error *error);

/* resync.c */
void cdc_resync_want(cdc_session *session, cdc_feed *feed, Cdcstate__Need need);
/* For a change that the source noticed: `resync: manual` only marks the table stale. */
void cdc_resync_notice(cdc_session *session, cdc_feed *feed, const cdc_table_change *change);
void cdc_resync_cancel(cdc_session *session,
                       const cdc_feed *feed); /* if it is that feed's, or any with NULL */
bool cdc_resync_touch(cdc_session *session, cdc_feed *feed, const cdc_address *address, cdc_error *error);
bool cdc_resync_touched(const cdc_session *session, const cdc_feed *feed, int32_t partition, cdc_bytes key);
/* Between transactions: starts the next resync, or sweeps for a moment. */
bool cdc_resync_step(cdc_session *session, int64_t now_ms, bool idle, cdc_error *error);
bool cdc_resync_take(cdc_session *session, const cdc_event *event, cdc_error *error);
bool cdc_truncate(cdc_session *session, cdc_feed *feed, const cdc_record *record, cdc_error *error);

/* sweep.c */
cdc_groups *cdc_sweep_keys_new(void);
bool cdc_sweep_keys_keep(cdc_groups *keys, const cdc_address *address, cdc_error *error);
/* Starts writing tombstones for the feed's keys that have no record since its resync began and are not
 * among `keys`, which it takes over and which may be NULL. */
cdc_sweep *cdc_sweep_open(cdc_session *session, cdc_feed *feed, cdc_groups *keys, cdc_error *error);
bool cdc_sweep_step(cdc_session *session, cdc_sweep *sweep, bool *done, cdc_error *error);
void cdc_sweep_close(cdc_sweep *sweep); /* accepts NULL */
/* Writes a tombstone for every key of the feed's topic, at the record's position. */
bool cdc_sweep_all(cdc_session *session, cdc_feed *feed, const cdc_record *cause, cdc_error *error);

#endif
