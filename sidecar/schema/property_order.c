#include "schema/property_order.h"

static bool has_column(const cdc_tree_message *message, const char *column)
{
    for (size_t i = 0; i < message->n_fields; i++)
        if (strcmp(message->fields[i]->column, column) == 0)
            return true;
    return false;
}

/* The index, from `first` on, of the field in use for `column`; n_fields if there is none. */
static size_t find_field(const cdc_tree_message *message, size_t first, const cdc_tree_message *wanted,
                         const char *column)
{
    bool was_renamed = !has_column(message, column);

    for (size_t i = first; i < message->n_fields; i++) {
        const cdc_tree_field *field = message->fields[i];

        /* A key field keeps its first name, so that of a renamed column matches no column. */
        if (!field->deprecated &&
            (was_renamed ? !has_column(wanted, field->column) : strcmp(field->column, column) == 0))
            return i;
    }
    return message->n_fields;
}

static void reorder_fields(cdc_tree_message *message, const cdc_tree_message *wanted)
{
    size_t ordered_count = 0;

    for (size_t w = 0; w < wanted->n_fields; w++) {
        size_t index = find_field(message, ordered_count, wanted, wanted->fields[w]->column);

        if (index == message->n_fields)
            continue;
        cdc_tree_field *field = message->fields[index];
        for (; index > ordered_count; index--)
            message->fields[index] = message->fields[index - 1];
        message->fields[ordered_count++] = field;
    }
    for (size_t i = 0; i < message->n_fields; i++)
        message->fields[i]->number = (uint32_t)i + 1;
    cdc_tree_recognize_array(message);
}

void cdc_restore_property_order(const cdc_evolution *evolution, cdc_tree *version)
{
    for (size_t m = 0; m < version->n_messages; m++) {
        const cdc_tree_message *wanted = cdc_evolve_counterpart(evolution->wanted, version, m);

        if (wanted != nullptr)
            reorder_fields(version->messages[m], wanted);
    }
}
