/* dialect.h - how each format writes a schema down, and what it allows a schema to become. */
#ifndef CDC_DIALECT_H
#define CDC_DIALECT_H

#include "schema/tree.h"

typedef struct {
    const char *name; /* a registry's schemaType, where there is one */
    /* Readers know a field by its number, and a dropped one stays in the schema. Otherwise they know it by
     * name, so no name is ever used twice. */
    bool numbered;
    bool identifiers;      /* names are [A-Za-z_][A-Za-z0-9_]* */
    bool untyped;          /* readers hold no schema, so a field's type may change freely */
    bool may_be_reordered; /* a registry that normalizes sorts the fields by name */
    void (*print)(const cdc_tree *tree, cdc_buffer *out);
    /* NULL for text that is malformed, or that uses what a tree cannot express. */
    cdc_tree *(*parse)(cdc_arena *arena, const char *text);
} cdc_dialect;

extern const cdc_dialect cdc_dialect_protobuf;
extern const cdc_dialect cdc_dialect_avro;
extern const cdc_dialect cdc_dialect_json_schema;
extern const cdc_dialect cdc_dialect_untyped; /* of plain JSON and CSV */

void cdc_proto_print(const cdc_tree *tree, cdc_buffer *out);
cdc_tree *cdc_proto_parse(cdc_arena *arena, const char *text);

/* The quoted paths that a field's type can need, in the order in which they are imported. */
enum { CDC_IMPORT_TIMESTAMP, CDC_IMPORT_WRAPPERS, CDC_IMPORT_DATE, CDC_IMPORT_COUNT };
extern const char *const cdc_proto_imports[CDC_IMPORT_COUNT];

/* The file option that is written, as true, unless the subject has another value for it. */
#define CDC_PROTO_FILE_OPTION "java_multiple_files"

/* Protobuf's spelling of a type that is not a message of the tree. */
const char *cdc_proto_type_name(uint32_t type, bool wrapped);

/* The name of a type as a branch of an Avro union; NULL for a message. */
const char *cdc_avro_type_name(uint32_t type);

/* NaN fits no decimal or long, so an Avro field of such a type has a string branch for it. */
static inline bool cdc_avro_has_text_branch(uint32_t type)
{
    return type == CDC_TYPE_DECIMAL || type == CDC_TYPE_WHOLE_DECIMAL;
}

#endif
