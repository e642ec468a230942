/* object.h - finds a value in a message that was read back, as Protobuf or as JSON, under any name it has
 * had. */
#ifndef CDC_FORMAT_OBJECT_H
#define CDC_FORMAT_OBJECT_H

#include "format/internal.h"
#include "format/scan.h"

typedef struct {
    cdc_bytes name; /* as a record spells it */
    size_t place;   /* of its field, in the message */
} cdc_field_name;

/* Where to look for one value, best first. */
typedef struct {
    cdc_field_name *items;
    size_t n_items;
    uint32_t types; /* of those fields, a bit for each */
} cdc_field_names;

/* The members of one message: a loaded plan, or else named parts. All zeros has none. */
typedef struct {
    const cdc_tree_plan *plan;
    const cdc_json_part *parts;
    size_t count, next;
} cdc_object;

cdc_object cdc_object_of_message(cdc_tree_plan *plan, cdc_bytes message);
cdc_object cdc_object_of_json(cdc_bytes text, cdc_buffer *parts);
cdc_object cdc_object_of_parts(const cdc_buffer *parts);

/* The first of those fields that is present. NULL for JSON. */
const cdc_member *cdc_object_member(const cdc_object *in, const cdc_field_names *candidates);

/* Both give bytes with no data for a null. */
cdc_bytes cdc_object_value(const cdc_codec *codec, cdc_object *in, const cdc_field_names *candidates);
cdc_bytes cdc_member_string(const cdc_member *member);

#endif
