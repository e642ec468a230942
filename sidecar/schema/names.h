/* names.h - turns the names of columns into valid, distinct names of fields. */
#ifndef CDC_NAMES_H
#define CDC_NAMES_H

#include "schema/dialect.h"

/* The text itself if it is an identifier, else the nearest one. */
char *cdc_identifier(cdc_arena *arena, const char *text);

/* Whether `field` may be called this. */
bool cdc_name_is_free(const cdc_dialect *dialect, const cdc_tree_message *message,
                      const cdc_tree_field *field, const char *name);

/* Names a field after its column: x, else x_2, x_3...; or x_v2, x_v3... for a column's later fields. */
void cdc_name_field(cdc_arena *arena, const cdc_dialect *dialect, const cdc_tree_message *message,
                    cdc_tree_field *field);

/* The column that a field's name stands for when the schema does not say: the name without any _v2. */
cdc_bytes cdc_implied_column(const char *name);

static inline bool cdc_name_implies_column(const cdc_tree_field *field)
{
    return cdc_bytes_equal(cdc_implied_column(field->name), cdc_text_bytes(field->column));
}

/* Whether protoc would take these for the same name: it ignores case and underscores. */
bool cdc_names_fold_together(const char *a, const char *b);

bool cdc_field_was_named(const cdc_tree_field *field, const char *name); /* now or formerly */

#endif
