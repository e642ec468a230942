/* annotations.h - options and attributes that others add to a registered schema, such as a PII tag. They are
 * opaque text, which each later version repeats. */
#ifndef CDC_ANNOTATIONS_H
#define CDC_ANNOTATIONS_H

#include "schema/dialect.h"

typedef Cdcledger__Annotations cdc_annotations;

/* Returns empty annotations for NULL. */
const cdc_annotations *cdc_annotations_get(const cdc_annotations *annotations);

/* For a tree that is being parsed: creates *annotations if it is NULL. Copies of a tree share them. */
cdc_annotations *cdc_annotations_ensure(cdc_arena *arena, cdc_annotations **annotations);

/* Replaces the annotations in `held` with those of a version that it has absorbed. */
void cdc_annotations_absorb(const cdc_dialect *dialect, cdc_tree *held, const cdc_tree *version);

/* Gives a column's new field those annotations of its previous field that do not depend on the type. */
void cdc_annotations_inherit(cdc_arena *arena, cdc_tree_field *field, const cdc_tree_field *previous);

#endif
