/* state.h - the compacted topic <name>.state, which holds all that a pipeline remembers. */
#ifndef CDC_STATE_H
#define CDC_STATE_H

#include "ownership.pb-c.h"
#include "sink/scan.h"
#include "state.pb-c.h"
#include "transform/column_policy.h"

enum { CDC_STATE_VERSION = 1 };

typedef Cdcstate__Table cdc_stored;

typedef struct {
    char *name;
    cdc_stored *stored; /* NULL if there is only a request */
    int64_t requested;  /* one past the offset of the last resync request */
    void *owner;        /* for the user of the state */
    UT_hash_handle hh;
} cdc_state_table;

/* All zeros is the state of a pipeline that has never run. */
typedef struct {
    cdc_topic *topic;
    Cdcstate__Position *position;
    Cdcstate__Stop *stop; /* NULL unless the last run ended at an error */
    Cdcown__Lease *lease; /* NULL if no instance has stored one */
    cdc_state_table *tables;
    cdc_policy *policy; /* NULL until it is needed */
    int64_t end;        /* the offset up to which it was read */
} cdc_state;

cdc_topic *cdc_state_topic(cdc_sink *sink);

/* Reads on to the topic's end, if there is such a topic. */
bool cdc_state_load(cdc_state *state, cdc_sink *sink, cdc_error *error);
bool cdc_state_apply(cdc_state *state, cdc_bytes key, cdc_bytes value, int64_t offset, cdc_error *error);
bool cdc_state_is_position(cdc_bytes key);
bool cdc_state_is_table(cdc_bytes key);
bool cdc_state_is_request(cdc_bytes key);
void cdc_state_free(cdc_state *state);

cdc_state_table *cdc_state_find(const cdc_state *state, const char *name); /* NULL if unknown */
/* Finds or adds the table, and gives it an empty record if it has none. */
cdc_state_table *cdc_state_add(cdc_state *state, const char *name);

cdc_policy *cdc_state_get_policy(cdc_state *state); /* creates it at the first call */

/* These send; the caller commits. */
bool cdc_state_send_policy(cdc_sink *sink, cdc_state *state, cdc_error *error); /* the changed histories */
bool cdc_state_send_position(cdc_sink *sink, cdc_topic *topic, Cdcstate__Position *position,
                             cdc_error *error);
bool cdc_state_send_table(cdc_sink *sink, cdc_topic *topic, const cdc_stored *stored, cdc_error *error);
bool cdc_state_send_request(cdc_sink *sink, cdc_topic *topic, const char *table, cdc_error *error);

/* Stores why a run ended, through a producer of its own, so that nothing of that run is committed with it. */
bool cdc_state_store_stop(const cdc_config *config, const char *table, const cdc_error *cause,
                          cdc_error *error);

/* Replace a member of a stored record with a copy. */
void cdc_store_text(char **member, const char *text);
void cdc_store_bytes(ProtobufCBinaryData *member, cdc_bytes bytes);
/* Takes over `offsets`, which may be NULL. */
void cdc_store_offsets(int64_t **member, size_t *member_count, int64_t *offsets, size_t count);

/* Whether that table's rows are or were under this name: as its own, or as a partition's. Of partitions that
 * have left it knows only if it hid columns. */
bool cdc_stored_held(const cdc_stored *stored, uint64_t id);

static inline cdc_bytes cdc_stored_bytes(ProtobufCBinaryData member)
{
    return (cdc_bytes){member.data, member.len};
}

#endif
