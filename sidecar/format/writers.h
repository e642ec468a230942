/* writers.h - each format encodes any loaded plan, and turns what it wrote into JSON. */
#ifndef CDC_WRITERS_H
#define CDC_WRITERS_H

#include "format/plan.h"

void cdc_protobuf_write(const cdc_tree_plan *plan, cdc_buffer *out);
void cdc_protobuf_write_key(const cdc_tree_plan *plan,
                            cdc_buffer *out); /* omits zeros, as standard encoders do */

void cdc_json_write(const cdc_tree_plan *plan, cdc_buffer *out);
void cdc_json_write_key(const cdc_tree_plan *plan, cdc_buffer *out); /* an absent scalar is a zero */
void cdc_json_write_member(const cdc_member *member, cdc_buffer *out);
void cdc_json_write_scalar(cdc_type type, cdc_value value, cdc_buffer *out);

static inline void cdc_json_put_label(const cdc_member *member, cdc_buffer *out)
{
    uint8_t *at = cdc_buffer_reserve(out, member->label_size + CDC_LABEL_STEP);
    size_t size = member->label_size, done = 0;

    out->size += size;
    do
        memcpy(at + done, member->label + done, CDC_LABEL_STEP);
    while ((done += CDC_LABEL_STEP) < size);
}

/* Makes an object of the members from `start` on, each of which begins with its label. */
static inline void cdc_json_close_object(cdc_buffer *out, size_t start)
{
    if (out->size == start)
        cdc_buffer_append_byte(out, ',');
    out->data[start] = '{';
    cdc_buffer_append_byte(out, '}');
}

/* The member's value as text, which is JSON for a message or a list. False for NULL. */
static inline bool cdc_text_write_member(const cdc_member *member, cdc_buffer *out)
{
    cdc_value value;

    if (!member->slot->present)
        return false;
    if (member->child != nullptr || member->repeated)
        cdc_json_write_member(member, out);
    else if (cdc_member_get(member, &value))
        cdc_text_of_value(out, member->type, value);
    else
        return false;
    return true;
}

void cdc_avro_write(const cdc_tree_plan *plan, cdc_buffer *out);

typedef enum {
    CDC_AVRO_FOR_PEOPLE,   /* as the JSON format would show it */
    CDC_AVRO_JSON_ENCODING /* as Avro's specification has it */
} cdc_avro_style;

/* False unless `binary` is exactly one record of the plan's schema. */
bool cdc_avro_to_json(const cdc_tree_plan *plan, cdc_bytes binary, cdc_avro_style style, cdc_buffer *out);

/* The cells of a plan: its leaves, in the order in which they arrived. `tree` is the plan's. */
typedef struct cdc_csv cdc_csv;
cdc_csv *cdc_csv_new(const cdc_tree_plan *plan, const cdc_tree *tree, char delimiter);
void cdc_csv_free(cdc_csv *csv); /* accepts NULL */
void cdc_csv_write(cdc_csv *csv, cdc_buffer *out);
void cdc_csv_write_header(cdc_csv *csv, const cdc_tree *tree, cdc_buffer *out);
bool cdc_csv_to_json(cdc_csv *csv, cdc_bytes line, cdc_buffer *out);

#endif
