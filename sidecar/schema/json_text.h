/* json_text.h - what the Avro and JSON Schema dialects share. */
#ifndef CDC_SCHEMA_JSON_TEXT_H
#define CDC_SCHEMA_JSON_TEXT_H

#include <jansson.h>

#include "schema/annotations.h"

/* Appends the document, indented, and releases it. */
void cdc_json_dump(json_t *document, cdc_buffer *out);

/* "" if the member is missing or is not a string. */
const char *cdc_json_member(const json_t *object, const char *name);

/* Write and read a field's column, where its name does not imply it, and its former names. */
void cdc_json_put_names(json_t *object, const cdc_tree_field *field, const char *former_key);
void cdc_json_take_names(cdc_arena *arena, const json_t *object, cdc_tree_field *field,
                         const char *former_key);

typedef enum { CDC_ATTRIBUTES_OWN, CDC_ATTRIBUTES_OF_TYPE } cdc_attribute_scope;

/* Stores the members of `object` that are neither in `known_keys`, which ends with NULL, nor named cdc.*. */
void cdc_json_read_attributes(cdc_arena *arena, const json_t *object, const char *const *known_keys,
                              cdc_attribute_scope scope, cdc_annotations **annotations);
void cdc_json_write_attributes(json_t *object, const cdc_annotations *annotations, cdc_attribute_scope scope);

/* Parses `text` and hands its root to `read`. NULL unless that gives a sound tree. */
cdc_tree *cdc_json_read_tree(cdc_arena *arena, const char *text,
                             bool (*read)(cdc_arena *arena, cdc_tree *tree, const json_t *root));

#endif
