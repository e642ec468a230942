/* plan.h - a schema tree made ready for rows. Loading Protobuf bytes into a plan notes where each field is;
 * a writer then asks for the values in the schema's order, already masked and converted. Nothing is
 * allocated for a row. */
#ifndef CDC_FORMAT_PLAN_H
#define CDC_FORMAT_PLAN_H

#include "format/options.h"
#include "format/record.h"
#include "format/scalar.h"

/* What the plans of one codec share. */
typedef struct {
    bool malformed; /* set by any step; the caller clears it */
    cdc_binary binary;
    struct evp_mac_ctx_st *hasher;
    struct cdc_csv *csv;  /* the line being written */
    cdc_buffer converted; /* holds the last converted value */
    struct {
        const void *member;      /* the metadata's, or NULL */
        const uint8_t *position; /* of the record in hand, as text; NULL if it has none */
        bool recurs;             /* all else in its metadata is as in the record before */
        cdc_buffer output;       /* empty if nothing is kept */
        size_t position_at;
    } meta;
} cdc_tree_plan_context;

/* Every table has dozens of slots and members, so both are kept small. */
typedef struct {
    uint64_t tag;
    uint32_t number;
    uint8_t wire;  /* cdc_wire_type */
    bool repeated; /* value.bytes then runs from the first occurrence to the end of the last */
    bool present;
    bool unwrapped; /* the value was put here bare, though its input is wrapped */
    cdc_value value;
    cdc_bytes field; /* as it was loaded, with its tag; not of one that is repeated */
} cdc_slot;

enum { CDC_LABEL_STEP = 16 };

/* What a writer needs of a field of the tree. */
typedef struct {
    cdc_tree_plan_context *context;
    cdc_slot *slot;
    struct cdc_tree_plan *child; /* of a message */
    const uint8_t *label;        /* ,"name": padded to a multiple of CDC_LABEL_STEP */
    uint32_t label_size, number;
    uint16_t precision, scale;
    uint8_t type, input_type; /* cdc_type */
    uint8_t mask;             /* cdc_mask */
    bool repeated, optional, wrapped, deprecated;
    bool input_wrapped, converts;
    bool verbatim; /* its input is already its Protobuf output */
} cdc_member;

typedef struct cdc_tree_plan {
    cdc_tree_plan_context *context;
    const char *full_name;
    cdc_member *members; /* one for each field, written or not */
    size_t count;
    cdc_slot *slots; /* in rising order of number */
    size_t slot_count;
    bool array;
    bool verbatim;    /* its input is already its Protobuf output */
    bool stops_early; /* its input is in rising order, and nothing after the last slot matters */
} cdc_tree_plan;

typedef enum {
    CDC_PLAN_FROM_INPUTS, /* for rows: each field's input says where its value is */
    CDC_PLAN_AS_WRITTEN,  /* for records that were written with the tree */
} cdc_tree_plan_source;

/* The tree must be sound. The plan does not refer to it. */
cdc_tree_plan *cdc_tree_plan_new(cdc_arena *arena, const cdc_tree *tree, cdc_tree_plan_source source,
                                 cdc_tree_plan_context *context);

bool cdc_tree_plan_is_verbatim_without(const cdc_tree_plan *plan, uint32_t source);

bool cdc_tree_plan_context_set_key(cdc_tree_plan_context *context, const char *key);
void cdc_tree_plan_context_free(cdc_tree_plan_context *context);

/* The bytes must stay as they are while values are taken. */
void cdc_tree_plan_load(cdc_tree_plan *plan, cdc_bytes message);

bool cdc_member_convert(const cdc_member *member, cdc_value *value);

/* The value in a wrapper, which is a zero if the wrapper is empty. */
cdc_value cdc_member_unwrap(const cdc_member *member);

/* False for NULL, and for a value that does not fit the field. Valid until the next value is taken. */
[[gnu::always_inline]] static inline bool cdc_member_get(const cdc_member *member, cdc_value *value)
{
    if (!member->slot->present)
        return false;
    *value =
        member->input_wrapped && !member->slot->unwrapped ? cdc_member_unwrap(member) : member->slot->value;
    return !member->converts || cdc_member_convert(member, value);
}

/* Loads a message's value and has `write` append it. Records of one transaction differ in their
 * metadata only by position, so that is copied from the record before instead. */
void cdc_member_write_message(const cdc_member *member, cdc_bytes value,
                              void (*write)(const cdc_tree_plan *plan, cdc_buffer *out), cdc_buffer *out);

typedef struct {
    const cdc_member *member;
    cdc_bytes fields, packed;
} cdc_elements;

static inline cdc_elements cdc_member_elements(const cdc_member *member)
{
    return (cdc_elements){member, member->slot->present ? member->slot->value.bytes : (cdc_bytes){}, {}};
}

bool cdc_elements_next(cdc_elements *elements, cdc_value *value);

#endif
