#include "schema/json_text.h"

#include "schema/names.h"

static int append_chunk(const char *text, size_t size, void *out)
{
    cdc_buffer_append(out, text, size);
    return 0;
}

void cdc_json_dump(json_t *document, cdc_buffer *out)
{
    json_dump_callback(document, append_chunk, out, JSON_INDENT(2));
    cdc_buffer_append_byte(out, '\n');
    json_decref(document);
}

const char *cdc_json_member(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));

    return text != nullptr ? text : "";
}

void cdc_json_put_names(json_t *object, const cdc_tree_field *field, const char *former_key)
{
    json_t *former = json_array();

    for (size_t i = 0; i < field->n_former_names; i++)
        if (strcmp(field->former_names[i], field->name) != 0)
            json_array_append_new(former, json_string(field->former_names[i]));
    if (json_array_size(former) > 0)
        json_object_set(object, former_key, former);
    json_decref(former);
    if (!cdc_name_implies_column(field))
        json_object_set_new(object, "cdc.column", json_string(field->column));
}

void cdc_json_take_names(cdc_arena *arena, const json_t *object, cdc_tree_field *field,
                         const char *former_key)
{
    const char *column = cdc_json_member(object, "cdc.column");
    const json_t *former = json_object_get(object, former_key);

    field->column =
        cdc_arena_text(arena, column[0] != 0 ? cdc_text_bytes(column) : cdc_implied_column(field->name));
    for (size_t i = 0; i < json_array_size(former); i++) {
        const char *name = json_string_value(json_array_get(former, i));

        if (name != nullptr)
            CDC_PUSH(arena, field, former_names, cdc_arena_text(arena, cdc_text_bytes(name)));
    }
}

static bool is_known_key(const char *key, const char *const *known_keys)
{
    while (*known_keys != nullptr && strcmp(*known_keys, key) != 0)
        known_keys++;
    return *known_keys != nullptr || strncmp(key, "cdc.", strlen("cdc.")) == 0;
}

void cdc_json_read_attributes(cdc_arena *arena, const json_t *object, const char *const *known_keys,
                              cdc_attribute_scope scope, cdc_annotations **annotations)
{
    json_t *attributes = json_object(), *value = nullptr;
    const char *key = nullptr;
    cdc_buffer text = {};

    json_object_foreach((json_t *)object, key, value)
    {
        if (!is_known_key(key, known_keys))
            json_object_set(attributes, key, value);
    }
    if (json_object_size(attributes) > 0) {
        cdc_annotations *target = cdc_annotations_ensure(arena, annotations);

        json_dump_callback(attributes, append_chunk, &text, JSON_COMPACT);
        *(scope == CDC_ATTRIBUTES_OWN ? &target->attributes : &target->type_attributes) =
            cdc_arena_text(arena, cdc_buffer_bytes(&text));
    }
    cdc_buffer_free(&text);
    json_decref(attributes);
}

void cdc_json_write_attributes(json_t *object, const cdc_annotations *annotations, cdc_attribute_scope scope)
{
    if (annotations == nullptr)
        return;
    json_t *attributes =
        json_loads(scope == CDC_ATTRIBUTES_OWN ? annotations->attributes : annotations->type_attributes,
                   JSON_ALLOW_NUL, nullptr);
    json_object_update(object, attributes);
    json_decref(attributes);
}

cdc_tree *cdc_json_read_tree(cdc_arena *arena, const char *text,
                             bool (*read)(cdc_arena *arena, cdc_tree *tree, const json_t *root))
{
    json_t *root = json_loads(text, JSON_ALLOW_NUL, nullptr);
    cdc_tree *tree = cdc_tree_new(arena, "");
    bool sound = root != nullptr && read(arena, tree, root) && cdc_tree_is_sound(tree);

    json_decref(root);
    return sound ? tree : nullptr;
}
