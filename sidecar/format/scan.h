/* scan.h - splits JSON text into its parts without building a tree, since `verify` reads every record. */
#ifndef CDC_SCAN_H
#define CDC_SCAN_H

#include "buffer.h"

typedef struct {
    cdc_bytes name; /* with its quotes; empty for an item of an array */
    cdc_bytes value;
} cdc_json_part;

/* Takes the next part from the front of an object or array. `*rest` starts as the whole text. */
bool cdc_json_take_part(cdc_bytes *rest, cdc_json_part *part);

/* The value of an object's member, by its quoted name; empty if there is none. */
cdc_bytes cdc_json_find(cdc_bytes object, cdc_bytes quoted_name);

/* Avro's JSON encoding puts a union's value in an object named for its type; this takes it out. */
cdc_bytes cdc_json_union_value(cdc_bytes value);

/* Appends the bytes of a JSON string, decoding it from base64 too if asked. */
bool cdc_json_unquote(cdc_bytes quoted, bool base64, cdc_buffer *out);

static inline bool cdc_json_is_null(cdc_bytes value)
{
    return value.size == 0 || value.data[0] == 'n';
}

#endif
