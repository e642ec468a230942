/* json_schema.c - writes a tree as a JSON Schema, and reads such a schema back. Objects are closed, nothing
 * is required and no property is ever removed, which is what Confluent's rules need to call a change
 * compatible. */
#include "schema/dialect.h"
#include "schema/json_text.h"

/* `required` is listed so that it is dropped: a record lacks the members of a dropped column. */
static const char *const object_keys[] = {"$schema",    "type",     "items",
                                          "deprecated", "title",    "additionalProperties",
                                          "properties", "required", nullptr};
static const char *const value_keys[] = {"type", "items", "deprecated", nullptr};

static const char *json_type_of(uint32_t type)
{
    switch (type) {
    case CDC_TYPE_INT32:
    case CDC_TYPE_INT64:
        return "integer";
    case CDC_TYPE_FLOAT:
    case CDC_TYPE_DOUBLE:
        return "number";
    case CDC_TYPE_BOOL:
        return "boolean";
    case CDC_TYPE_MESSAGE:
        return "object";
    default:
        return "string";
    }
}

static void print_object(const cdc_tree *tree, const cdc_tree_message *message, json_t *object);

static json_t *print_property(const cdc_tree *tree, const cdc_tree_field *field)
{
    json_t *types = json_pack("[s]", json_type_of(field->type));
    json_t *value = json_pack("{soss}", "type", types, "cdc.type", cdc_type_names[field->type]);

    if (field->type == CDC_TYPE_FLOAT || field->type == CDC_TYPE_DOUBLE)
        json_array_append_new(types, json_string("string")); /* NaN and the infinities */
    cdc_json_write_attributes(value, field->annotations,
                              field->repeated ? CDC_ATTRIBUTES_OF_TYPE : CDC_ATTRIBUTES_OWN);
    if (field->type == CDC_TYPE_MESSAGE)
        print_object(tree, tree->messages[field->message], value);
    if (field->repeated) {
        json_t *array = json_pack("{ssso}", "type", "array", "items", value);

        cdc_json_write_attributes(array, field->annotations, CDC_ATTRIBUTES_OWN);
        return array;
    }
    json_array_append_new(types, json_string("null"));
    return value;
}

static void print_object(const cdc_tree *tree, const cdc_tree_message *message, json_t *object)
{
    json_t *properties = json_object();

    for (size_t i = 0; i < message->n_fields; i++) {
        const cdc_tree_field *field = message->fields[i];
        json_t *property = print_property(tree, field);

        for (size_t j = 0; j < field->n_former_names; j++) {
            json_t *former = print_property(tree, field);

            json_object_set_new(former, "cdc.renamed", json_true());
            json_object_set_new(properties, field->former_names[j], former);
        }
        cdc_json_put_names(property, field, "cdc.aliases");
        if (field->deprecated)
            json_object_set_new(property, "deprecated", json_true());
        json_object_set_new(properties, field->name, property);
    }
    json_object_set_new(object, "title", json_string(message->name));
    json_object_set_new(object, "additionalProperties", json_false());
    json_object_set_new(object, "properties", properties);
}

static void print_schema(const cdc_tree *tree, cdc_buffer *out)
{
    json_t *root =
        json_pack("{ssss}", "$schema", "http://json-schema.org/draft-07/schema#", "type", "object");

    print_object(tree, tree->messages[0], root);
    cdc_json_write_attributes(root, tree->annotations, CDC_ATTRIBUTES_OWN);
    if (tree->records_order) {
        json_t *order = json_array();

        for (size_t i = 0; i < tree->messages[0]->n_fields; i++)
            json_array_append_new(order, json_string(tree->messages[0]->fields[i]->name));
        json_object_set_new(root, "cdc.order", order);
    }
    cdc_json_dump(root, out);
}

static bool read_object(cdc_arena *arena, cdc_tree *tree, const json_t *object);

static bool read_property(cdc_arena *arena, cdc_tree *tree, const json_t *property, cdc_tree_field *field)
{
    const json_t *items = json_object_get(property, "items"), *value = items != nullptr ? items : property;

    field->repeated = items != nullptr;
    field->optional = !field->repeated;
    field->deprecated = json_is_true(json_object_get(property, "deprecated"));
    cdc_json_take_names(arena, property, field, "cdc.aliases");
    while (field->type <= CDC_TYPE_MESSAGE &&
           strcmp(cdc_type_names[field->type], cdc_json_member(value, "cdc.type")) != 0)
        field->type++;
    cdc_json_read_attributes(arena, property,
                             field->type == CDC_TYPE_MESSAGE && !field->repeated ? object_keys : value_keys,
                             CDC_ATTRIBUTES_OWN, &field->annotations);
    cdc_json_read_attributes(arena, items, field->type == CDC_TYPE_MESSAGE ? object_keys : value_keys,
                             CDC_ATTRIBUTES_OF_TYPE, &field->annotations);
    if (field->type != CDC_TYPE_MESSAGE)
        return field->type < CDC_TYPE_MESSAGE;

    int known = cdc_tree_find_message(tree, cdc_json_member(value, "title"));
    field->message = known >= 0 ? (uint32_t)known : (uint32_t)tree->n_messages;
    return known >= 0 || read_object(arena, tree, value);
}

static bool read_object(cdc_arena *arena, cdc_tree *tree, const json_t *object)
{
    json_t *properties = json_object_get(object, "properties"), *property = nullptr;
    uint32_t index = cdc_tree_add_message(arena, tree, cdc_json_member(object, "title"));
    cdc_tree_message *message = tree->messages[index];
    const char *name = nullptr;

    json_object_foreach(properties, name, property)
    {
        if (json_is_true(json_object_get(property, "cdc.renamed")))
            continue;
        cdc_tree_field *field =
            cdc_tree_add_field(arena, message, name, (uint32_t)message->n_fields + 1, CDC_TYPE_INT32);
        if (!read_property(arena, tree, property, field))
            return false;
    }
    cdc_tree_recognize_array(message);
    return json_is_object(properties);
}

/* Returns a copy of `root` with its properties in the order that `order` lists. */
static json_t *copy_in_order(const json_t *root, const json_t *order)
{
    json_t *copy = json_copy((json_t *)root), *ordered = json_object();
    json_t *properties = json_object_get(root, "properties");

    for (size_t i = 0; i < json_array_size(order); i++) {
        const char *name = json_string_value(json_array_get(order, i));

        if (name != nullptr)
            json_object_set(ordered, name, json_object_get(properties, name));
    }
    json_object_update_missing(ordered, properties);
    json_object_set_new(copy, "properties", ordered);
    return copy;
}

/* print_schema writes "type" before "properties", and sorting reverses them. */
static bool has_sorted_keys(const json_t *root)
{
    void *iterator = json_object_iter_at((json_t *)root, "properties");

    while (iterator != nullptr && strcmp(json_object_iter_key(iterator), "type") != 0)
        iterator = json_object_iter_next((json_t *)root, iterator);
    return iterator != nullptr;
}

static bool read_root(cdc_arena *arena, cdc_tree *tree, const json_t *root)
{
    const json_t *order = json_object_get(root, "cdc.order");

    cdc_json_read_attributes(arena, root, object_keys, CDC_ATTRIBUTES_OWN, &tree->annotations);
    tree->records_order = json_is_array(order);
    tree->is_unordered = !tree->records_order && has_sorted_keys(root);
    if (!tree->records_order)
        return read_object(arena, tree, root);

    json_t *ordered = copy_in_order(root, order);
    bool is_valid = read_object(arena, tree, ordered);
    json_decref(ordered);
    return is_valid;
}

static cdc_tree *parse_schema(cdc_arena *arena, const char *text)
{
    return cdc_json_read_tree(arena, text, read_root);
}

const cdc_dialect cdc_dialect_json_schema = {
    .name = "JSON", .may_be_reordered = true, .print = print_schema, .parse = parse_schema};
const cdc_dialect cdc_dialect_untyped = {
    .name = "untyped", .untyped = true, .print = print_schema, .parse = parse_schema};
