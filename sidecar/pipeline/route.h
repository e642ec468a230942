/* route.h - decides, from a table's description and settings, its key, its topic and each record's partition.
 * `run`, `check`, `schema` and `verify` all go through it, so they agree. */
#ifndef CDC_ROUTE_H
#define CDC_ROUTE_H

#include "format/codec.h"
#include "pipeline/state.h"
#include "source/source.h"

enum { CDC_KEY_LIMIT = 64 };

typedef struct {
    const cdc_table_options *options;
    uint32_t key[CDC_KEY_LIMIT]; /* column numbers, with those of distribute_by last */
    size_t key_count;
    uint32_t named[2 * CDC_KEY_LIMIT]; /* the columns of the options key, then distribute_by */
    size_t named_count;
    bool shared; /* other tables may write to the topic */
    bool keyed;  /* the topic holds a record for each key; else it is an event log */
} cdc_route;

/* `stored` is NULL, or the state of this very table, through which renamed columns are followed. */
bool cdc_route_plan(const cdc_config *config, const cdc_relation *relation, const cdc_stored *stored,
                    cdc_route *route, cdc_error *error);

/* Whether the settings give the table a keyed topic, if it has a unique key. */
bool cdc_route_allows_keyed_topic(const cdc_route *route);

/* Fails, with the cure, if the relation's updates and deletes would tell too little for this route. */
bool cdc_route_check_identity(const cdc_route *route, const cdc_relation *relation, cdc_error *error);

/* Fails if the topic holds a record for each key, and this route would make it an event log. */
bool cdc_route_check_form(const cdc_route *route, const cdc_stored *stored, cdc_error *error);

/* Fails if the source has a problem with the table, another table has its name, or a partition fails
 * cdc_masking_check_lineage. */
bool cdc_route_check_entry(const cdc_config *config, const cdc_state *state, const cdc_catalog *catalog,
                           const cdc_catalog_entry *entry, cdc_error *error);

/* Sets stored->topic, unless it is already the one for that configuration. Returns whether it did. */
bool cdc_route_name_topic(const cdc_config *config, const cdc_relation *relation, const cdc_route *route,
                          const cdc_state *state, cdc_stored *stored);

/* Fills a template's {name}, and `count` more pairs of placeholder and text. Text that a topic's name cannot
 * hold is replaced, and a digest of it keeps the result distinct. For free(). */
char *cdc_topic_from_template(const cdc_config *config, const char *template, const char *const *pairs,
                              size_t count);

/* The caller sets the spec's mode, registry, origin and the like; this adds the table's. */
cdc_codec *cdc_route_open_codec(const cdc_config *config, const cdc_relation *relation,
                                const cdc_route *route, const cdc_stored *stored, cdc_codec_spec spec,
                                cdc_error *error);

/* A record's key and partition. All zeros is empty. */
typedef struct {
    cdc_buffer key, scratch;
    int32_t partition;
} cdc_address;

/* Sets the key of a row that has one, and its partition under `partition: key`. */
bool cdc_route_address(const cdc_route *route, cdc_codec *codec, int32_t partitions, cdc_bytes row,
                       cdc_caveats caveats, bool is_old, cdc_address *address, cdc_error *error);
void cdc_address_free(cdc_address *address);

#endif
