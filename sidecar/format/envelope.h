/* envelope.h - lays a record out as Protobuf, numbered as layout.h says, with its rows copied in untouched.
 * That is the finished value if the registered schema agrees; otherwise it is a plan's input. */
#ifndef CDC_ENVELOPE_H
#define CDC_ENVELOPE_H

#include "format/layout.h"
#include "format/plan.h"

typedef struct {
    const cdc_format_options *options;
    cdc_columns columns;
    cdc_layout layout; /* of a wrapper, its payload's */
    bool commits;
    bool both_images;
    bool hides_any; /* column, even in part */
    uint32_t stride;
    const char *table;
    const char *ops[CDC_OP_COUNT];
    bool has[CDC_META_END];
    cdc_type *rounded; /* by place in `columns`: the types of the fields, if any can lose part of a value */
    cdc_tree_plan *old_key;        /* flat: for its JSON */
    cdc_tree_plan *old_row;        /* flat with no key: for the JSON of a whole old row in its place */
    cdc_tree_plan *after, *before; /* generic: for the columns' text */

    /* The metadata that the last record shares with others of its op and transaction. */
    struct {
        cdc_buffer fields;
        size_t position_at;
        cdc_op op;
        cdc_transaction transaction;
        bool recurs; /* the last record had just these fields, and so had the one before it */
    } head;
    cdc_buffer extras, text, caveat_name, caveat_exact;
} cdc_envelope;

/* Returns where in `out` the position is, if the metadata has one. */
size_t cdc_envelope_write(cdc_envelope *envelope, const cdc_record *record, cdc_buffer *out);
void cdc_envelope_wrap(const cdc_envelope *envelope, const cdc_record *record, cdc_bytes payload,
                       cdc_buffer *out);
void cdc_envelope_free(cdc_envelope *envelope);

/* The number of a metadata field. */
static inline uint32_t cdc_envelope_number(const cdc_envelope *envelope, cdc_meta meta)
{
    return (envelope->layout == CDC_LAYOUT_FLAT ? CDC_BAND_META * envelope->stride : 0) + meta;
}

/* Appends the metadata's field for the caveats that concern what the record shows. */
void cdc_envelope_put_caveats(cdc_envelope *envelope, const cdc_record *record, cdc_buffer *out);

#endif
