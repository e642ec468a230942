/* source.h - the adapter interface. Nothing after it knows which database a row came from.
 *
 * `run` calls open, check, list, claim and start, then next until it stops. After an error of class RETRY it
 * closes the source and begins again from the stored bookmark, so an adapter never reconnects by itself.
 * Other commands do not call claim or start. One thread makes all calls. */
#ifndef CDC_SOURCE_H
#define CDC_SOURCE_H

#include "base/report.h"
#include "config/config.h"
#include "source/fingerprint.h"
#include "source/table.h"

typedef struct {
    cdc_relation relation;
    cdc_buffer fingerprint; /* see compare_fingerprint */
    cdc_ids partitions; /* each can be read alone, and takes its rows when it goes; as in Table.relation */
    cdc_error *problem; /* a table error, or NULL */
    /* "name, reason" for each relation whose rows a query on the table returns, and no topic has. */
    cdc_strings omitted_relations;
    bool plain;         /* the fingerprint cannot change unless the description does */
    bool only_if_known; /* the table cannot be captured, which is a problem only if it was before */
    bool unsettled;     /* the stream may be ahead of this entry; another catalog will follow */
} cdc_catalog_entry;

/* Every captured table. */
typedef struct {
    cdc_catalog_entry *entries;
    size_t count;
} cdc_catalog;

/* Frees the entries and all they point to. */
void cdc_catalog_free(cdc_catalog *catalog);

typedef enum {
    CDC_EVENT_NONE, /* nothing came within wait_ms */

    /* The stream. Positions rise. */
    CDC_EVENT_INSERT,
    CDC_EVENT_UPDATE,
    CDC_EVENT_DELETE,
    CDC_EVENT_TRUNCATE,
    CDC_EVENT_STALE,     /* the table changed without row events; see `stale` */
    CDC_EVENT_MESSAGE,   /* for the outbox: `prefix`, with its content in new_row */
    CDC_EVENT_BAD_TABLE, /* in place of a change that cannot be had; see `problem` */
    CDC_EVENT_BOUNDARY,  /* a transaction or batch ended, or the idle position moved: the bookmark is new */

    /* These come only directly after a boundary, or after each other. */
    CDC_EVENT_CATALOG,    /* the tables as of this point in the stream; once after start, then on a change */
    CDC_EVENT_CAUGHT_UP,  /* once, after the first settled catalog: all that was there at start is handed over
                           */
    CDC_EVENT_READ_START, /* the first event of a read */
    CDC_EVENT_READ_ROW,
    CDC_EVENT_READ_CHUNK, /* a chunk of rows ended: `cursor` resumes the read here, and the stream may go on
                           */
    CDC_EVENT_READ_END,   /* the read is over and closed */
    CDC_EVENT_READ_VOID,  /* it is closed, and must start again at `cursor`; or it failed, with `problem` */
} cdc_event_type;

typedef enum {
    CDC_STALE_VALUES, /* read it again, unless `resync: manual` */
    CDC_STALE_ROWS,   /* rows went and none changed: a sweep is enough */
    CDC_STALE_POLL,   /* read it again now: this is how the source is followed */
} cdc_staleness;

/* Whether an insert's or update's new_row has a value for each captured column and, if not, why. The missing
 * columns have `unavailable` caveats. */
typedef enum {
    CDC_ROW_COMPLETE,
    CDC_ROW_SUPERSEDED,    /* a later event replaces or removes the row */
    CDC_ROW_UNREADABLE,    /* only reading the table again yields the row */
    CDC_ROW_TABLE_DROPPED, /* nothing yields it any more */
} cdc_row_status;

/* Borrowed until the next call of next or close. */
typedef struct {
    cdc_event_type type;
    cdc_position position; /* of stream events */
    const cdc_transaction *transaction;
    const cdc_relation *relation; /* of the events that concern a table, those of a read included */
    cdc_bytes new_row;
    cdc_bytes old_row;
    Cdcproto__OldRow old_kind; /* an update with none has not changed the columns of table->identity */
    cdc_caveats caveats;
    cdc_row_status row_status;
    cdc_staleness stale;
    cdc_bytes prefix;
    const cdc_error *problem;
    const cdc_catalog *catalog;
    cdc_bytes cursor;
    double fraction_read; /* with READ_CHUNK; 0 if unknown */
    bool behind;          /* with BOUNDARY: more is known to be waiting, so delivery may be batched */
} cdc_event;

/* A read runs beside the stream, and next hands over its events. Its rows are never older than what the
 * stream had handed over when it was opened. The pipeline drops those whose key the stream has changed since.
 */
typedef struct {
    uint64_t table_id;
    cdc_bytes cursor; /* empty: from the beginning */
    uint64_t part;    /* the id of a partition; 0: the whole table */
    /* For an event log: one snapshot, with no stream event from READ_START to READ_END. The table's
     * changes that follow are exactly those that the snapshot lacks. */
    bool exact;
} cdc_read;

typedef struct {
    cdc_bytes bookmark; /* empty: the first start */
    bool recover;       /* pass over a gap, and set `gap` */
    bool temporary;     /* leave nothing behind in the database */
    bool once;          /* the run ends at CAUGHT_UP, so do not wait for input that is incomplete */
    bool gap;           /* out: changes were lost, so every table must be read again */
    /* Optional. Whether the pipeline was capturing the table with this name when it stored the bookmark. */
    bool (*was_captured)(const void *context, const char *table);
    const void *context;
} cdc_start;

typedef struct {
    bool active;            /* an instance holds the claim */
    int64_t lag_bytes;      /* -1 if unknown */
    int64_t retained_bytes; /* -1 if unknown */
} cdc_source_status;

/* Members marked optional may be NULL. */
typedef struct {
    const char *const *schemes; /* the prefixes of source.url; ends with NULL */
    /* After a restart the stream repeats the same events at the same positions, so the pipeline may cut
     * inside a large transaction. Other sources must give a boundary at least every few thousand rows. */
    bool replays;

    void *(*open)(const cdc_config *config, cdc_error *error); /* the config outlives the source */
    void (*close)(void *self);
    const char *(*origin)(
        void *self); /* names the server: table ids are comparable while it stays the same */
    /* Optional. Tells apart the servers that have one origin, such as a server and its physical copy. */
    const char *(*get_server_id)(void *self);
    /* Optional. True if the stream itself brings the rows that tables hold when they join. */
    bool (*streams_existing_rows)(void *self);
    void (*check)(void *self, cdc_report *report);                    /* changes nothing */
    bool (*list)(void *self, cdc_catalog *catalog, cdc_error *error); /* as of now; the caller frees it */
    /* Optional, for a source whose tables have attnums. Lists those of the tables and partitions `ids` that
     * exist, captured or not, no earlier than the last event. Each has only names, column numbers,
     * last_number, its id as Table.relation and its root's as Table.id. */
    bool (*list_columns)(void *self, cdc_ids ids, cdc_catalog *catalog, cdc_error *error);
    /* Optional. Compares an entry of the CATALOG event in hand with the fingerprint that was stored for it.
     */
    void (*compare_fingerprint)(void *self, const cdc_table_history *history, const cdc_catalog_entry *entry,
                                cdc_table_change *change);

    /* Optional. Fails as start would at a gap, but changes nothing and needs no claim. */
    bool (*check_bookmark)(void *self, cdc_bytes bookmark, cdc_error *error);

    /* Optional. Takes the sole right to stream, or sets *held if another instance has it. */
    bool (*claim)(void *self, bool *held, cdc_error *error);
    bool (*start)(void *self, cdc_start *start, cdc_error *error); /* a gap is a fatal error */
    bool (*next)(void *self, int wait_ms, cdc_event *event, cdc_error *error);
    /* Optional. Comes before each commit to the sink: waits until the source cannot lose what was handed
     * over. */
    bool (*settle)(void *self, cdc_error *error);
    /* Appends a versioned record that resumes the stream after the last boundary handed over. */
    void (*bookmark)(void *self, cdc_buffer *out);
    /* Optional. The sink holds everything up to that bookmark. */
    bool (*confirm)(void *self, cdc_bytes bookmark, cdc_error *error);

    /* One read at a time. It is opened between transactions, or with no start at all. Reading a table that
     * has gone ends in READ_VOID. */
    bool (*open_read)(void *self, const cdc_read *read, cdc_error *error);
    void (*cancel_read)(void *self);

    /* Optional. A position that a boundary reaches once all that is committed now has been handed over. */
    bool (*now)(void *self, cdc_position *position, cdc_error *error);
    bool (*status)(void *self, cdc_source_status *status, cdc_error *error); /* optional */
    bool (*drop)(void *self, cdc_error *error); /* optional: removes what start made */
} cdc_source_ops;

typedef struct {
    const cdc_source_ops *ops;
    void *self;
} cdc_source;

/* Picks the adapter by source.url. */
bool cdc_source_open(cdc_source *source, const cdc_config *config, cdc_error *error);
void cdc_source_close(cdc_source *source); /* accepts all zeros */

#endif
