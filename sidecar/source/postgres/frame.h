/* frame.h - reads the plugin's events in place. cdcproto.proto defines them. */
#ifndef CDC_PG_FRAME_H
#define CDC_PG_FRAME_H

#include "base/error.h"
#include "source/table.h"

/* The members that the event's type has are set, and the rest are zero. */
typedef struct {
    Cdcproto__Event__EventCase type;
    cdc_bytes body;
    uint32_t relation;
    uint64_t ordinal;
    uint64_t lsn;
    uint32_t xid;
    int64_t commit_time;
    bool catalog_changed, partial;
    cdc_bytes altered_types; /* packed */
    Cdcproto__Op op;
    Cdcproto__OldRow old_kind;
    cdc_bytes new_row, old_row;
    cdc_bytes prefix; /* of a message, whose content is in new_row */
    bool has_caveats, has_unchanged;
    uint64_t omitted_bytes;
} cdc_pg_event;

/* Consumes one event from the front of frames that are not empty. */
bool cdc_pg_take_event(cdc_bytes *frames, cdc_pg_event *event, cdc_error *error);

/* Appends a cdc_caveat to `list` for each caveat among a Change's fields. */
bool cdc_pg_collect_caveats(cdc_bytes fields, cdc_buffer *list, cdc_error *error);

/* Consumes a Change's fields up to its next unchanged column. */
bool cdc_pg_take_unchanged(cdc_bytes *fields, uint32_t *column, uint64_t *size);

/* Sets a relation from a Table event. */
bool cdc_pg_read_table(cdc_bytes body, cdc_relation *relation, cdc_error *error);

bool cdc_pg_malformed(cdc_error *error, const char *what);

#endif
