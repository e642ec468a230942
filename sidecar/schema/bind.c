/* bind.c - works out which column each field of a subject's history belongs to. */
#include "schema/evolve.h"
#include "schema/names.h"

enum { FIRST_FORBIDDEN_NUMBER = 19000, LAST_FORBIDDEN_NUMBER = 19999 };

size_t cdc_evolve_place(const cdc_tree *tree, const cdc_tree *other, size_t index)
{
    return index == 0 ? 0 : (size_t)cdc_tree_find_message(tree, other->messages[index]->name);
}

cdc_tree_message *cdc_evolve_counterpart(const cdc_tree *tree, const cdc_tree *other, size_t index)
{
    size_t place = cdc_evolve_place(tree, other, index);

    return place < tree->n_messages ? tree->messages[place] : nullptr;
}

cdc_tree_field *cdc_evolve_same_field(const cdc_dialect *dialect, const cdc_tree_message *message,
                                      const cdc_tree_field *field)
{
    for (size_t i = 0; i < message->n_fields; i++) {
        cdc_tree_field *held = message->fields[i];

        if (dialect->numbered
                ? held->number == field->number
                : cdc_field_was_named(held, field->name) || cdc_field_was_named(field, held->name))
            return held;
    }
    return nullptr;
}

bool cdc_evolve_add_messages(cdc_arena *arena, cdc_tree *tree, const cdc_tree *other)
{
    size_t before = tree->n_messages;

    if (before == 0)
        tree->package = other->package;
    for (size_t i = 0; i < other->n_messages; i++) {
        if (cdc_evolve_counterpart(tree, other, i) == nullptr) {
            uint32_t index = cdc_tree_add_message(arena, tree, other->messages[i]->name);

            tree->messages[index]->array = other->messages[i]->array;
        }
    }
    return tree->n_messages > before;
}

void cdc_evolve_copy_type(const cdc_tree *tree, cdc_tree_field *field, const cdc_tree *other,
                          const cdc_tree_field *model)
{
    field->type = model->type;
    field->precision = model->precision;
    field->scale = model->scale;
    field->repeated = model->repeated;
    field->optional = model->optional;
    field->wrapped = model->wrapped;
    if (model->type == CDC_TYPE_MESSAGE)
        field->message = (uint32_t)cdc_tree_find_message(tree, other->messages[model->message]->name);
}

static bool is_forbidden(uint32_t number)
{
    return number >= FIRST_FORBIDDEN_NUMBER && number <= LAST_FORBIDDEN_NUMBER;
}

bool cdc_evolve_number_is_free(const cdc_tree_message *message, uint32_t number)
{
    for (size_t i = 0; i < message->n_fields; i++)
        if (message->fields[i]->number == number)
            return false;
    return !is_forbidden(number) && !cdc_tree_reserves(message, number);
}

uint32_t cdc_evolve_next_number(const cdc_tree_message *message)
{
    uint32_t highest = 0;

    for (size_t i = 0; i < message->n_fields; i++)
        if (message->fields[i]->number > highest)
            highest = message->fields[i]->number;
    for (size_t i = 0; i < message->n_reserved; i++)
        if (message->reserved[i] > highest)
            highest = message->reserved[i];
    return is_forbidden(highest + 1) ? LAST_FORBIDDEN_NUMBER + 1 : highest + 1;
}

void cdc_evolve_keep_name(const cdc_evolution *evolution, cdc_tree_field *field, char *name)
{
    if (!evolution->dialect->numbered && !cdc_field_was_named(field, name))
        CDC_PUSH(evolution->arena, field, former_names, name);
}

/* The field in use for a column of this name, else the latest that was. */
static cdc_tree_field *field_for_column(const cdc_tree_message *message, const char *column,
                                        bool unbound_only)
{
    cdc_tree_field *found = nullptr;

    for (size_t i = 0; i < message->n_fields; i++) {
        cdc_tree_field *field = message->fields[i];

        if ((!unbound_only || field->source == 0) && strcmp(field->column, column) == 0 &&
            (found == nullptr || found->deprecated))
            found = field;
    }
    return found;
}

static bool is_successor(const cdc_tree_field *field)
{
    return cdc_implied_column(field->name).size < strlen(field->name) &&
           strcmp(field->name, field->column) != 0;
}

/* Goes before the version's other changes, so that the field that one succeeds is still the one in use. */
static void absorb_new_fields(const cdc_evolution *evolution, cdc_tree_message *message,
                              const cdc_tree_message *models, uint32_t since, uint32_t place)
{
    for (size_t i = 0; i < models->n_fields; i++) {
        const cdc_tree_field *model = models->fields[i];

        if (cdc_evolve_same_field(evolution->dialect, message, model) != nullptr)
            continue;
        const cdc_tree_field *earlier =
            is_successor(model) ? field_for_column(message, model->column, false) : nullptr;
        uint32_t number = evolution->dialect->numbered ? model->number : cdc_evolve_next_number(message);
        cdc_tree_field *field =
            cdc_tree_add_field(evolution->arena, message, model->name, number, model->type);

        field->column = model->column;
        field->lineage = earlier != nullptr ? earlier->lineage : number;
        field->source = earlier != nullptr ? earlier->source : 0;
        field->since = since;
        field->ahead = place;
    }
}

void cdc_evolve_absorb(const cdc_evolution *evolution, cdc_tree *held, const cdc_tree *version,
                       uint32_t place)
{
    size_t old_messages = held->n_messages;

    cdc_evolve_add_messages(evolution->arena, held, version);
    held->package = version->package;
    held->docs = version->docs;
    held->defaults = version->defaults;
    held->records_order = version->records_order;
    held->generation++;
    for (size_t m = 0; m < version->n_messages; m++) {
        const cdc_tree_message *models = version->messages[m];
        cdc_tree_message *message = cdc_evolve_counterpart(held, version, m);
        uint32_t since = cdc_evolve_place(held, version, m) < old_messages ? held->generation : 0;

        absorb_new_fields(evolution, message, models, since, place);

        for (size_t i = 0; i < models->n_fields; i++) {
            const cdc_tree_field *model = models->fields[i];
            cdc_tree_field *field = cdc_evolve_same_field(evolution->dialect, message, model);

            if (field == nullptr)
                continue; /* its names are those of two fields */
            char *former = field->name;
            field->name = model->name;
            cdc_evolve_keep_name(evolution, field, former);
            field->column = model->column;
            field->deprecated = model->deprecated;
            cdc_evolve_copy_type(held, field, version, model);
        }
        for (size_t i = 0; i < message->n_fields; i++)
            if (cdc_evolve_same_field(evolution->dialect, models, message->fields[i]) == nullptr)
                message->fields[i]->deprecated = true;
        message->n_reserved = models->n_reserved;
        message->reserved = models->reserved;
        message->n_reserved_names = models->n_reserved_names;
        message->reserved_names = models->reserved_names;
    }
}

void cdc_evolve_unbind(cdc_tree *held)
{
    for (size_t m = 0; m < held->n_messages; m++)
        for (size_t i = 0; i < held->messages[m]->n_fields; i++) {
            cdc_tree_field *field = held->messages[m]->fields[i];

            field->source = field->previous_source = field->ahead = 0;
        }
}

void cdc_evolve_reach(cdc_tree *held, uint32_t place)
{
    for (size_t m = 0; m < held->n_messages; m++)
        for (size_t i = 0; i < held->messages[m]->n_fields; i++)
            if (held->messages[m]->fields[i]->ahead <= place)
                held->messages[m]->fields[i]->ahead = 0;
}

/* Whether the field's column lives on in another field, under a name that it has since been given. */
static bool is_superseded(const cdc_tree_message *message, const cdc_tree_field *field)
{
    for (size_t i = 0; i < message->n_fields; i++)
        if (message->fields[i]->lineage == field->lineage && !message->fields[i]->deprecated)
            return field->deprecated;
    return false;
}

/* The unbound field that the column may take, or NULL. */
static const cdc_tree_field *find_unbound(const cdc_evolution *evolution, const cdc_tree_message *message,
                                          const cdc_tree_message *names, const cdc_tree_field *column,
                                          cdc_binding how)
{
    const cdc_tree_field *named = field_for_column(names, column->column, true), *field = named;
    bool bound = cdc_tree_find_source(message, column->source) != nullptr;

    if (named != nullptr && names != message)
        field = cdc_evolve_same_field(evolution->dialect, message, named);
    if (field == nullptr || field->source != 0)
        return nullptr;
    /* A column that was renamed and retyped at once has a later field that no name ties to its first. */
    if (field->ahead != 0 && how.replaying && how.version != nullptr)
        return !bound || is_successor(named) ? field : nullptr;
    if (bound || (field->ahead != 0 && !how.replaying && how.version == nullptr))
        return nullptr;
    /* The registry does not say whether a deprecated field was this column's or a dropped one's. */
    return !field->deprecated || is_superseded(message, field) || how.revive ||
                   field->number == column->number
               ? field
               : nullptr;
}

void cdc_evolve_bind(const cdc_evolution *evolution, cdc_tree *held, cdc_binding how)
{
    const cdc_tree *wanted = evolution->wanted;

    for (size_t m = 0; m < wanted->n_messages; m++) {
        cdc_tree_message *message = cdc_evolve_counterpart(held, wanted, m);
        const cdc_tree_message *names =
            how.version != nullptr ? cdc_evolve_counterpart(how.version, wanted, m) : message;

        if (message == nullptr || names == nullptr)
            continue;
        for (size_t w = 0; w < wanted->messages[m]->n_fields; w++) {
            const cdc_tree_field *column = wanted->messages[m]->fields[w];
            const cdc_tree_field *field = find_unbound(evolution, message, names, column, how);

            for (size_t i = 0; field != nullptr && i < message->n_fields; i++)
                if (message->fields[i]->lineage == field->lineage)
                    message->fields[i]->source = column->source;
        }
        for (size_t i = 0; how.revive && evolution->stable_numbers && i < message->n_fields; i++)
            if (message->fields[i]->source == 0 && message->fields[i]->deprecated &&
                message->fields[i]->ahead == 0)
                message->fields[i]->source = CDC_SOURCE_GONE;
    }
}

bool cdc_evolve_names_match(const cdc_evolution *evolution, const cdc_tree *version)
{
    for (size_t m = 0; m < evolution->wanted->n_messages; m++) {
        const cdc_tree_message *wanted = evolution->wanted->messages[m];
        const cdc_tree_message *message = cdc_evolve_counterpart(version, evolution->wanted, m);
        size_t in_use = 0;

        if (message == nullptr)
            return false;
        for (size_t i = 0; i < message->n_fields; i++) {
            if (message->fields[i]->deprecated)
                continue;
            if (field_for_column(wanted, message->fields[i]->column, false) == nullptr)
                return false;
            in_use++;
        }
        if (in_use != wanted->n_fields)
            return false;
    }
    return true;
}
