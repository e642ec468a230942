/* internal.h - what the parts of the codec share. */
#ifndef CDC_FORMAT_INTERNAL_H
#define CDC_FORMAT_INTERNAL_H

#include "format/envelope.h"
#include "format/printer.h"
#include "format/writers.h"
#include "schema/dialect.h"

/* What a ledger is for. Stored, so only add at the end. */
typedef enum {
    CDC_ROLE_KEY,
    CDC_ROLE_VALUE, /* of a wrapper, its payload */
    CDC_ROLE_WRAPPER,
    CDC_ROLE_COLUMNS,     /* the names that a generic layout has given the columns */
    CDC_ROLE_FIRST_KEY,   /* the topic's first key, once it has been replaced: it selects the partition */
    CDC_ROLE_RETIRED_KEY, /* each replaced key under which the topic may still have records */
} cdc_role;

/* A format, as the settings have it written. */
typedef enum { CDC_AS_PROTOBUF, CDC_AS_AVRO, CDC_AS_AVRO_JSON, CDC_AS_JSON, CDC_AS_CSV } cdc_encoding;

enum { CDC_FRAME_SIZE = 5 }; /* Confluent's: a zero, then the schema's id */

/* One schema of a codec. All zeros if the codec does not have it. */
typedef struct {
    cdc_tree_plan *plan;
    cdc_csv *csv;
    const char *schema;
    uint8_t frame[8]; /* with Protobuf's message index */
    size_t frame_size;
} cdc_part;

struct cdc_codec {
    cdc_encoding encoding;
    cdc_part key, value, wrapper;
    cdc_part first_key, *retired_keys;
    size_t retired_key_count;
    bool rows_are_verbatim;  /* in a nested value, all but the old key is */
    uint8_t leading_key_tag; /* in rows, of a Protobuf key that is one plain integer; else 0 */
    cdc_tree_plan *distribution;
    cdc_tree_plan_context context;
    cdc_envelope envelope;
    cdc_buffer input, payload, binary;

    cdc_arena arena;
    cdc_registry *registry; /* NULL if records are not framed */
    cdc_buffer memory;
    uint64_t settings_digest;
    bool key_changed;
    bool has_rebound_fields;
    struct cdc_digester *digester; /* made when first needed */
};

cdc_encoding cdc_encoding_of(const cdc_format_options *options, cdc_codec_mode mode);

static inline bool cdc_encoding_is_binary(cdc_encoding encoding)
{
    return encoding == CDC_AS_PROTOBUF || encoding == CDC_AS_AVRO;
}

uint64_t cdc_settings_digest(const cdc_codec *codec, const cdc_table_options *options, const cdc_tree *names);

cdc_ledger *cdc_find_ledger(const Cdcledger__Memory *memory, cdc_role role); /* NULL if none */

void cdc_digester_free(struct cdc_digester *digester); /* accepts NULL */

/* Turns a framed record into JSON by the schema that its id names. Sets *read to false if it cannot be. */
bool cdc_printer_print_framed(cdc_printer *printer, cdc_bytes data, bool is_key, cdc_buffer *out, bool *read,
                              cdc_error *error);

#endif
