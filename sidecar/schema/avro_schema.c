/* avro_schema.c - writes a tree as an Avro schema, and reads such a schema back. */
#include "base/memory.h"
#include "schema/dialect.h"
#include "schema/json_text.h"

static const struct {
    const char *name, *logical;
} avro_types[CDC_TYPE_COUNT] = {
    [CDC_TYPE_INT32] = {"int", ""},
    [CDC_TYPE_INT64] = {"long", ""},
    [CDC_TYPE_FLOAT] = {"float", ""},
    [CDC_TYPE_DOUBLE] = {"double", ""},
    [CDC_TYPE_BOOL] = {"boolean", ""},
    [CDC_TYPE_BYTES] = {"bytes", ""},
    [CDC_TYPE_STRING] = {"string", ""},
    [CDC_TYPE_DATE] = {"int", "date"},
    [CDC_TYPE_TIMESTAMP] = {"long", "timestamp-micros"},
    [CDC_TYPE_DECIMAL] = {"bytes", "decimal"},
    [CDC_TYPE_WHOLE_DECIMAL] = {"long", ""},
    [CDC_TYPE_TIME] = {"long", "time-micros"},
    [CDC_TYPE_TIME_MILLIS] = {"int", "time-millis"},
    [CDC_TYPE_TIMESTAMP_MILLIS] = {"long", "timestamp-millis"},
};

const char *cdc_avro_type_name(uint32_t type)
{
    return avro_types[type].name;
}

static json_t *print_record(const cdc_tree *tree, uint32_t index, bool *defined);

static json_t *print_value_type(const cdc_tree *tree, const cdc_tree_field *field, bool *defined)
{
    const char *name = avro_types[field->type].name, *logical = avro_types[field->type].logical;

    if (field->type == CDC_TYPE_MESSAGE)
        return print_record(tree, field->message, defined);
    if (logical[0] == 0 && cdc_annotations_get(field->annotations)->type_attributes[0] == 0)
        return json_string(name);

    json_t *type = json_pack("{ssss*}", "type", name, "logicalType", logical[0] != 0 ? logical : nullptr);
    if (field->type == CDC_TYPE_DECIMAL) {
        json_object_set_new(type, "precision", json_integer(field->precision));
        json_object_set_new(type, "scale", json_integer(field->scale));
    }
    cdc_json_write_attributes(type, field->annotations, CDC_ATTRIBUTES_OF_TYPE);
    return type;
}

static json_t *print_type(const cdc_tree *tree, const cdc_tree_field *field, bool *defined)
{
    json_t *type = print_value_type(tree, field, defined);

    if (field->optional || cdc_avro_has_text_branch(field->type)) {
        type = field->optional ? json_pack("[so]", "null", type) : json_pack("[o]", type);
        if (cdc_avro_has_text_branch(field->type))
            json_array_append_new(type, json_string("string"));
    }
    return field->repeated ? json_pack("{ssso}", "type", "array", "items", type) : type;
}

/* NULL for a record, which has no zero. */
static json_t *print_default(const cdc_tree_field *field)
{
    if (field->repeated)
        return json_array();
    if (field->optional)
        return json_null();
    switch (field->type) {
    case CDC_TYPE_MESSAGE:
        return nullptr;
    case CDC_TYPE_BOOL:
        return json_false();
    case CDC_TYPE_FLOAT:
    case CDC_TYPE_DOUBLE:
        return json_real(0);
    case CDC_TYPE_BYTES:
    case CDC_TYPE_STRING:
        return json_string("");
    case CDC_TYPE_DECIMAL:
        return json_stringn("", 1);
    default:
        return json_integer(0);
    }
}

static json_t *generate_doc(const cdc_tree *tree, const cdc_tree_field *field)
{
    const char *type =
        field->type == CDC_TYPE_MESSAGE ? tree->messages[field->message]->name : cdc_type_names[field->type];

    return json_sprintf("%s (%s%s)", field->column, field->repeated ? "list of " : "", type);
}

static json_t *print_field(const cdc_tree *tree, const cdc_tree_field *field, bool *defined)
{
    json_t *object = json_pack("{ssso}", "name", field->name, "type", print_type(tree, field, defined));

    if (tree->docs)
        json_object_set_new(object, "doc", generate_doc(tree, field));
    /* Without a default, a field that came later could not be read from the records before it. */
    if (tree->defaults || field->since > 0)
        json_object_set_new(object, "default", print_default(field));
    cdc_json_put_names(object, field, "aliases");
    cdc_json_write_attributes(object, field->annotations, CDC_ATTRIBUTES_OWN);
    return object;
}

static json_t *print_record(const cdc_tree *tree, uint32_t index, bool *defined)
{
    const cdc_tree_message *message = tree->messages[index];

    if (defined[index])
        return json_string(message->name);
    defined[index] = true;

    json_t *fields = json_array();
    for (size_t i = 0; i < message->n_fields; i++)
        if (!message->fields[i]->deprecated)
            json_array_append_new(fields, print_field(tree, message->fields[i], defined));
    json_t *record =
        json_pack("{ssssss*so}", "type", "record", "name", message->name, "namespace",
                  index == 0 && tree->package[0] != 0 ? tree->package : nullptr, "fields", fields);
    cdc_json_write_attributes(record, message->annotations, CDC_ATTRIBUTES_OWN);
    return record;
}

static void print_schema(const cdc_tree *tree, cdc_buffer *out)
{
    bool *defined = cdc_allocate(tree->n_messages, sizeof *defined);

    cdc_json_dump(print_record(tree, 0, defined), out);
    free(defined);
}

static const char *type_name_of(const json_t *type)
{
    return json_is_string(type) ? json_string_value(type) : cdc_json_member(type, "type");
}

static const char *without_namespace(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot != nullptr ? dot + 1 : name;
}

static bool read_record(cdc_arena *arena, cdc_tree *tree, const json_t *record);

static bool read_value_type(cdc_arena *arena, cdc_tree *tree, const json_t *type, cdc_tree_field *field)
{
    static const char *const known_keys[] = {"type", "logicalType", "precision", "scale", nullptr};
    const char *name = type_name_of(type), *logical = cdc_json_member(type, "logicalType");

    for (uint32_t i = 0; i < CDC_TYPE_COUNT; i++) {
        if (i != CDC_TYPE_MESSAGE && strcmp(avro_types[i].name, name) == 0 &&
            strcmp(avro_types[i].logical, logical) == 0) {
            field->type = i;
            field->precision = (uint32_t)json_integer_value(json_object_get(type, "precision"));
            field->scale = (uint32_t)json_integer_value(json_object_get(type, "scale"));
            cdc_json_read_attributes(arena, type, known_keys, CDC_ATTRIBUTES_OF_TYPE, &field->annotations);
            return true;
        }
    }
    bool defines = strcmp(name, "record") == 0;
    int index = defines ? (int)tree->n_messages : cdc_tree_find_message(tree, without_namespace(name));
    field->message = (uint32_t)index;
    return defines ? read_record(arena, tree, type) : index >= 0;
}

static bool read_type(cdc_arena *arena, cdc_tree *tree, const json_t *type, cdc_tree_field *field)
{
    field->repeated = strcmp(type_name_of(type), "array") == 0;
    if (field->repeated)
        type = json_object_get(type, "items");
    if (!json_is_array(type))
        return read_value_type(arena, tree, type, field) && !cdc_avro_has_text_branch(field->type);

    field->optional = strcmp(type_name_of(json_array_get(type, 0)), "null") == 0;
    size_t first = field->optional ? 1 : 0;
    bool has_text = strcmp(type_name_of(json_array_get(type, first + 1)), "string") == 0;
    if (!read_value_type(arena, tree, json_array_get(type, first), field))
        return false;
    if (has_text && field->type == CDC_TYPE_INT64)
        field->type = CDC_TYPE_WHOLE_DECIMAL;
    return has_text == cdc_avro_has_text_branch(field->type) && (has_text || field->optional) &&
           json_array_size(type) == first + 1 + has_text && !(field->repeated && field->optional);
}

/* A doc other than the generated one is an attribute. */
static void read_field_attributes(cdc_arena *arena, cdc_tree *tree, const json_t *object,
                                  cdc_tree_field *field)
{
    json_t *generated_doc = generate_doc(tree, field);
    bool is_generated = json_equal(generated_doc, json_object_get(object, "doc"));
    const char *const known_keys[] = {"name", "type", "default", "aliases", is_generated ? "doc" : nullptr,
                                      nullptr};

    tree->docs |= is_generated;
    cdc_json_read_attributes(arena, object, known_keys, CDC_ATTRIBUTES_OWN, &field->annotations);
    json_decref(generated_doc);
}

static bool read_record(cdc_arena *arena, cdc_tree *tree, const json_t *record)
{
    static const char *const known_keys[] = {"type", "name", "namespace", "fields", nullptr};
    const char *name = without_namespace(cdc_json_member(record, "name"));
    const json_t *fields = json_object_get(record, "fields");

    if (!json_is_array(fields) || cdc_tree_find_message(tree, name) >= 0)
        return false;

    uint32_t index = cdc_tree_add_message(arena, tree, name);
    cdc_tree_message *message = tree->messages[index];
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *object = json_array_get(fields, i);
        cdc_tree_field *field = cdc_tree_add_field(arena, message, cdc_json_member(object, "name"),
                                                   (uint32_t)i + 1, CDC_TYPE_MESSAGE);

        if (!read_type(arena, tree, json_object_get(object, "type"), field))
            return false;
        cdc_json_take_names(arena, object, field, "aliases");
        read_field_attributes(arena, tree, object, field);
        /* Only a field that is not nullable shows that defaults are on: later ones always have theirs. */
        tree->defaults |= json_object_get(object, "default") != nullptr &&
                          ((index == 0 && i == 0) || !(field->optional || field->repeated));
    }
    cdc_json_read_attributes(arena, record, known_keys, CDC_ATTRIBUTES_OWN, &message->annotations);
    cdc_tree_recognize_array(message);
    return true;
}

static bool read_root(cdc_arena *arena, cdc_tree *tree, const json_t *root)
{
    tree->package = cdc_arena_text(arena, cdc_text_bytes(cdc_json_member(root, "namespace")));
    return read_record(arena, tree, root);
}

static cdc_tree *parse_schema(cdc_arena *arena, const char *text)
{
    return cdc_json_read_tree(arena, text, read_root);
}

const cdc_dialect cdc_dialect_avro = {
    .name = "AVRO", .identifiers = true, .print = print_schema, .parse = parse_schema};
