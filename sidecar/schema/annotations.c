#include "schema/annotations.h"

#include "schema/evolve.h"
#include "schema/json_text.h"

const cdc_annotations *cdc_annotations_get(const cdc_annotations *annotations)
{
    static const cdc_annotations empty = CDCLEDGER__ANNOTATIONS__INIT;

    return annotations != nullptr ? annotations : &empty;
}

cdc_annotations *cdc_annotations_ensure(cdc_arena *arena, cdc_annotations **annotations)
{
    if (*annotations == nullptr) {
        *annotations = cdc_arena_allocate(arena, 1, sizeof **annotations);
        cdcledger__annotations__init(*annotations);
    }
    return *annotations;
}

void cdc_annotations_absorb(const cdc_dialect *dialect, cdc_tree *held, const cdc_tree *version)
{
    held->annotations = version->annotations;
    for (size_t m = 0; m < version->n_messages; m++) {
        const cdc_tree_message *models = version->messages[m];
        cdc_tree_message *message = cdc_evolve_counterpart(held, version, m);

        message->annotations = models->annotations;
        for (size_t i = 0; i < models->n_fields; i++) {
            cdc_tree_field *field = cdc_evolve_same_field(dialect, message, models->fields[i]);

            if (field != nullptr)
                field->annotations = models->fields[i]->annotations;
        }
    }
}

/* Protobuf's other built-in options, such as packed and jstype, are valid for some types only. */
static bool is_type_independent(const char *option)
{
    return option[0] == '(' || strncmp(option, "debug_redact", strlen("debug_redact")) == 0;
}

void cdc_annotations_inherit(cdc_arena *arena, cdc_tree_field *field, const cdc_tree_field *previous)
{
    static const char *const typed_keywords[] = {"const", "default", "enum", "examples", nullptr};

    if (previous->annotations == nullptr)
        return;
    cdc_annotations *inherited = cdc_annotations_ensure(arena, &field->annotations);
    for (size_t i = 0; i < previous->annotations->n_options; i++)
        if (is_type_independent(previous->annotations->options[i]))
            CDC_PUSH(arena, inherited, options, previous->annotations->options[i]);

    json_t *attributes = json_loads(previous->annotations->attributes, JSON_ALLOW_NUL, nullptr);
    cdc_json_read_attributes(arena, attributes, typed_keywords, CDC_ATTRIBUTES_OWN, &field->annotations);
    json_decref(attributes);
}
