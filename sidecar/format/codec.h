/* codec.h - turns the rows of one description of a table into keys and values, and reads them back.
 * Opening one settles its schemas with the registry. Excluded and masked values never pass it. */
#ifndef CDC_CODEC_H
#define CDC_CODEC_H

#include "format/record.h"
#include "schema/registry.h"

typedef struct cdc_codec cdc_codec;

typedef enum {
    CDC_CODEC_REGISTER, /* look each schema up, and register it if it is new */
    CDC_CODEC_INSPECT,  /* register nothing: for check, schema and verify */
    CDC_CODEC_PRINT,    /* unframed JSON whatever the format, with no registry: for stdout */
} cdc_codec_mode;

typedef struct {
    cdc_codec_mode mode;
    const cdc_relation *relation; /* borrowed during the call only, like all but options and registry */
    const uint8_t *masks;         /* a cdc_mask for each of its columns, from the column policy */
    const cdc_table_options *options;
    const char *pipeline; /* its name */
    const char *topic;
    bool shared_topic;   /* other tables may write to it, so <topic>-value is not this table's alone */
    bool commits;        /* the codec is for commit records, which have counts and no rows */
    const char *origin;  /* the source's */
    const uint32_t *key; /* column numbers, those of distribute_by included; none for a keyless table */
    size_t key_count;
    const uint32_t *distribute_by;
    size_t distribute_count;
    cdc_registry *registry; /* NULL if none is configured */
    cdc_bytes memory;       /* cdc_codec_memory of the table's previous codec; empty if none, or lost */
    bool allow_key_change;  /* the topic has no records, so any key and partitioning will do */
    bool is_append_only;    /* the topic gets no tombstones, so the key's columns may change freely */
    bool has_retired_keys;  /* the topic may have records under keys that were replaced before this call */
    int32_t partition_count;
    size_t former_distribute_count; /* for memory that does not state its partitioning */
    cdc_report *report; /* with INSPECT, if not NULL: gets each new schema and the registry's verdict */
} cdc_codec_spec;

/* Refuses, by name, settings that cannot work together. */
bool cdc_codec_validate(const cdc_table_options *options, cdc_codec_mode mode, bool has_registry,
                        cdc_error *error);

cdc_codec *cdc_codec_open(const cdc_codec_spec *spec, cdc_error *error);
void cdc_codec_close(cdc_codec *codec); /* accepts NULL */

/* A versioned record of field numbers and the key's form, which the pipeline stores. */
cdc_bytes cdc_codec_memory(const cdc_codec *codec);
bool cdc_codec_key_changed(const cdc_codec *codec); /* from the one in spec->memory, if that had a key */
/* A name has moved to another column and taken its field along, so earlier records hold other values there.
 */
bool cdc_codec_has_rebound_fields(const cdc_codec *codec);
const char *cdc_codec_schema(const cdc_codec *codec, bool of_key); /* only with INSPECT; NULL if none */
/* Changes with the settings that change how existing rows' values read, so the table must be read again. */
uint64_t cdc_codec_settings_digest(const cdc_codec *codec);
const char *cdc_codec_op_name(const cdc_codec *codec, cdc_op op);

bool cdc_codec_has_migrated_key(const cdc_codec *codec); /* now or at any earlier time in this topic */
size_t cdc_codec_get_retired_key_count(const cdc_codec *codec);
/* Finds the columns of the key that `memory` has in a later description of the same table. Returns their
 * count, or 0 if one is gone. */
size_t cdc_codec_find_stored_key(cdc_bytes memory, const cdc_table *table, uint32_t *numbers,
                                 size_t capacity);

/* These append to `out`, and fail on a malformed row. `is_old` says which caveats concern the row. */
bool cdc_codec_key(cdc_codec *codec, cdc_bytes row, cdc_caveats caveats, bool is_old, cdc_buffer *out,
                   cdc_error *error);
/* The bytes that select the partition, where they are not the key's. With distribute_by, the values of those
 * columns alone: the same in every table, format and integer width. Else, once the key has been migrated, the
 * row's bytes under the topic's first key. */
bool cdc_codec_distribution(cdc_codec *codec, cdc_bytes row, cdc_caveats caveats, bool is_old,
                            cdc_buffer *out, cdc_error *error);
/* The row's bytes under a key that was replaced. Returns false if the row lacks one of its columns. */
bool cdc_codec_write_retired_key(cdc_codec *codec, size_t index, cdc_bytes row, cdc_caveats caveats,
                                 bool is_old, cdc_buffer *out);
/* For a table with no key: whether old_key has a field for each published column of `old_row`. */
bool cdc_codec_can_write_old_key(const cdc_codec *codec, cdc_bytes old_row);
bool cdc_codec_value(cdc_codec *codec, const cdc_record *record, cdc_buffer *out, cdc_error *error);

/* Digests cover today's columns, whichever version of the schema wrote the record. */
typedef struct {
    cdc_op op;        /* CDC_OP_COUNT if the layout leaves it out */
    bool other_table; /* on a shared topic */
    bool has_before, has_after;
    uint64_t before, after;
} cdc_summary;

/* What a record that holds this row as its after image would give. */
bool cdc_codec_digest_row(cdc_codec *codec, cdc_bytes row, cdc_caveats caveats, uint64_t *digest,
                          cdc_error *error);
/* A value that cannot be read is a table error. */
bool cdc_codec_summarize(cdc_codec *codec, cdc_bytes value, cdc_summary *summary, cdc_error *error);

#endif
