/* typing.h - the field that a column wants. */
#ifndef CDC_TYPING_H
#define CDC_TYPING_H

#include "format/columns.h"

typedef enum {
    CDC_USE_ROW,
    CDC_USE_OLD_KEY, /* within a value */
    CDC_USE_KEY,     /* whose types no setting and no widening may change */
} cdc_column_use;

/* A tree being built. */
typedef struct {
    cdc_arena *arena;
    cdc_tree *tree;
    const cdc_table_options *options;
    cdc_format_kind format;
    cdc_column_use use;
} cdc_typing;

/* The type of a field that holds one value of the column, which is not a group. */
cdc_type cdc_column_type(const cdc_typing *typing, const cdc_column *column, bool in_row);

/* Adds the column's field, numbered as the column is, and the messages that it needs. */
cdc_tree_field *cdc_add_column(const cdc_typing *typing, cdc_tree_message *message, const cdc_column *column,
                               cdc_mask mask);

void cdc_make_nullable(const cdc_typing *typing, cdc_tree_field *field);

/* Adds a field whose value arrives just as it is written. */
cdc_tree_field *cdc_add_plain(const cdc_typing *typing, cdc_tree_message *message, const char *name,
                              uint32_t number, cdc_type type);
cdc_tree_message *cdc_add_message(const cdc_typing *typing, const char *name);

#endif
