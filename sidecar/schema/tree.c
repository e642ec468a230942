#include "schema/tree.h"

const char *const cdc_type_names[CDC_TYPE_COUNT] = {
    "int32",     "int64",   "float",   "double",        "bool", "bytes",       "string",          "date",
    "timestamp", "message", "decimal", "whole decimal", "time", "time millis", "timestamp millis"};

cdc_tree *cdc_tree_new(cdc_arena *arena, const char *package)
{
    cdc_tree *tree = cdc_arena_allocate(arena, 1, sizeof *tree);

    cdcledger__tree__init(tree);
    tree->package = cdc_arena_text(arena, cdc_text_bytes(package));
    return tree;
}

static void *duplicate(cdc_arena *arena, const void *items, size_t count, size_t size)
{
    return count > 0 ? memcpy(cdc_arena_allocate(arena, count, size), items, count * size) : nullptr;
}

#define DUPLICATE(arena, items, count)                                                                       \
    ((typeof(items))duplicate(arena, (const void *)(items), count, sizeof(typeof(*(items)))))

cdc_tree *cdc_tree_copy(cdc_arena *arena, const cdc_tree *tree)
{
    cdc_tree *copy = duplicate(arena, tree, 1, sizeof *tree);

    copy->messages = DUPLICATE(arena, tree->messages, tree->n_messages);
    for (size_t m = 0; m < tree->n_messages; m++) {
        cdc_tree_message *message = copy->messages[m] = DUPLICATE(arena, tree->messages[m], 1);

        message->fields = DUPLICATE(arena, message->fields, message->n_fields);
        for (size_t i = 0; i < message->n_fields; i++) {
            cdc_tree_field *field = message->fields[i] = DUPLICATE(arena, message->fields[i], 1);

            field->former_names = DUPLICATE(arena, field->former_names, field->n_former_names);
        }
    }
    return copy;
}

uint32_t cdc_tree_add_message(cdc_arena *arena, cdc_tree *tree, const char *name)
{
    cdc_tree_message *message = cdc_arena_allocate(arena, 1, sizeof *message);

    cdcledger__message__init(message);
    message->name = cdc_arena_text(arena, cdc_text_bytes(name));
    CDC_PUSH(arena, tree, messages, message);
    return (uint32_t)tree->n_messages - 1;
}

int cdc_tree_find_message(const cdc_tree *tree, const char *name)
{
    for (size_t i = 0; i < tree->n_messages; i++)
        if (strcmp(tree->messages[i]->name, name) == 0)
            return (int)i;
    return -1;
}

cdc_tree_field *cdc_tree_add_field(cdc_arena *arena, cdc_tree_message *message, const char *column,
                                   uint32_t number, cdc_type type)
{
    cdc_tree_field *field = cdc_arena_allocate(arena, 1, sizeof *field);

    cdcledger__field__init(field);
    field->name = field->column = cdc_arena_text(arena, cdc_text_bytes(column));
    field->number = number;
    field->type = type;
    CDC_PUSH(arena, message, fields, field);
    return field;
}

cdc_tree_input *cdc_tree_add_input(cdc_arena *arena, cdc_tree_field *field)
{
    field->input = cdc_arena_allocate(arena, 1, sizeof *field->input);
    cdcledger__input__init(field->input);
    field->input->type = field->type;
    field->source = field->number;
    return field->input;
}

const cdc_tree_field *cdc_tree_find_source(const cdc_tree_message *message, uint32_t source)
{
    for (size_t i = 0; i < message->n_fields; i++)
        if (message->fields[i]->source == source)
            return message->fields[i];
    return nullptr;
}

void cdc_tree_recognize_array(cdc_tree_message *message)
{
    message->array = message->n_fields == 4 && strcmp(message->fields[1]->name, "null_indexes") == 0 &&
                     strstr(message->name, "Array") != nullptr;
}

bool cdc_tree_reserves(const cdc_tree_message *message, uint32_t number)
{
    for (size_t i = 0; i + 1 < message->n_reserved; i += 2)
        if (number >= message->reserved[i] && number <= message->reserved[i + 1])
            return true;
    return false;
}

static bool message_is_sound(const cdc_tree *tree, size_t index, int depth, size_t *budget)
{
    if (index >= tree->n_messages || tree->messages[index]->n_fields > CDC_MESSAGE_MAX_FIELDS ||
        depth > CDC_TREE_MAX_DEPTH)
        return false;

    const cdc_tree_message *message = tree->messages[index];
    for (size_t i = 0; i < message->n_fields; i++) {
        const cdc_tree_field *field = message->fields[i];

        if ((*budget)-- == 0 || field->type >= CDC_TYPE_COUNT || field->number == 0 ||
            field->number > CDC_MAX_FIELD_NUMBER || field->precision > CDC_MAX_PRECISION ||
            field->scale > field->precision || (field->wrapped && !cdc_type_is_scalar(field->type)))
            return false;
        if (field->type == CDC_TYPE_MESSAGE && !message_is_sound(tree, field->message, depth + 1, budget))
            return false;
    }
    return true;
}

bool cdc_tree_is_sound(const cdc_tree *tree)
{
    size_t budget = CDC_TREE_MAX_FIELDS;

    if (tree == nullptr || tree->n_messages == 0)
        return false;
    for (size_t i = 0; i < tree->n_messages; i++)
        if (!message_is_sound(tree, i, 0, &budget))
            return false;
    return true;
}
