/* tree.h - a schema as data, in any format. ledger.proto defines the parts; all of them live in an arena. */
#ifndef CDC_TREE_H
#define CDC_TREE_H

#include "ledger.pb-c.h"
#include "schema/arena.h"

typedef Cdcledger__Tree cdc_tree;
typedef Cdcledger__Message cdc_tree_message;
typedef Cdcledger__Field cdc_tree_field;
typedef Cdcledger__Input cdc_tree_input;
typedef Cdcledger__Ledger cdc_ledger;

/* Stored, so only add at the end. Values are encoded as cdcproto.proto says for the kind of the same name. */
typedef enum {
    CDC_TYPE_INT32,
    CDC_TYPE_INT64,
    CDC_TYPE_FLOAT,
    CDC_TYPE_DOUBLE,
    CDC_TYPE_BOOL,
    CDC_TYPE_BYTES,
    CDC_TYPE_STRING,
    CDC_TYPE_DATE,
    CDC_TYPE_TIMESTAMP,
    CDC_TYPE_MESSAGE,
    /* Only Avro tells these from the ones above. */
    CDC_TYPE_DECIMAL,
    CDC_TYPE_WHOLE_DECIMAL,
    CDC_TYPE_TIME,
    CDC_TYPE_TIME_MILLIS,
    CDC_TYPE_TIMESTAMP_MILLIS,
    CDC_TYPE_COUNT
} cdc_type;

/* In rising order of what they hide. */
typedef enum { CDC_MASK_NONE, CDC_MASK_HASH, CDC_MASK_REDACT, CDC_MASK_EXCLUDE } cdc_mask;

enum {
    CDC_TREE_MAX_DEPTH = 64,
    CDC_TREE_MAX_FIELDS = 100000, /* counting a message's fields each time that it is used */
    CDC_MESSAGE_MAX_FIELDS = 25000,
    CDC_MAX_FIELD_NUMBER = (1 << 29) - 1,
    CDC_MAX_PRECISION = 1000,
    CDC_DIGITS_IN_A_LONG = 18
};

/* The source of a field that no column can be bound to by its number. */
constexpr uint32_t CDC_SOURCE_GONE = UINT32_MAX;

extern const char *const cdc_type_names[CDC_TYPE_COUNT];

static inline bool cdc_type_is_scalar(uint32_t type)
{
    return type <= CDC_TYPE_STRING;
}

cdc_tree *cdc_tree_new(cdc_arena *arena, const char *package);
/* The copy shares what evolution never edits in place: texts, inputs and reservations. */
cdc_tree *cdc_tree_copy(cdc_arena *arena, const cdc_tree *tree);

/* These return an index in tree->messages; find gives -1 if there is none. */
uint32_t cdc_tree_add_message(cdc_arena *arena, cdc_tree *tree, const char *name);
int cdc_tree_find_message(const cdc_tree *tree, const char *name);

/* `column` is the field's name too, until evolution gives it one. */
cdc_tree_field *cdc_tree_add_field(cdc_arena *arena, cdc_tree_message *message, const char *column,
                                   uint32_t number, cdc_type type);
cdc_tree_input *cdc_tree_add_input(cdc_arena *arena, cdc_tree_field *field);

/* The first field with that source, or NULL. */
const cdc_tree_field *cdc_tree_find_source(const cdc_tree_message *message, uint32_t source);

/* Sets `array` on a message that was read from a schema, if it has that form. */
void cdc_tree_recognize_array(cdc_tree_message *message);

bool cdc_tree_reserves(const cdc_tree_message *message, uint32_t number);

/* Whether a tree from outside is safe to walk: in range, within the limits, and with no cycle. */
bool cdc_tree_is_sound(const cdc_tree *tree);

#endif
