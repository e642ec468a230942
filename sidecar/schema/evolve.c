#include "schema/evolve.h"

#include "schema/annotations.h"
#include "schema/names.h"

/* One message on its way to carrying the wanted one. */
typedef struct {
    const cdc_evolution *evolution;
    cdc_edits edits;
    cdc_tree *tree;
    cdc_tree_message *message;
    const cdc_tree_message *wanted;
    uint32_t since; /* for new fields */
    bool changed;
} shaping;

static bool is_wider(uint32_t type, uint32_t other)
{
    return (type == CDC_TYPE_INT64 && other == CDC_TYPE_INT32) ||
           (type == CDC_TYPE_DOUBLE && other == CDC_TYPE_FLOAT);
}

bool cdc_evolve_is_same_kind(const cdc_evolution *evolution, const cdc_tree *tree,
                             const cdc_tree_field *field, const cdc_tree_field *column)
{
    bool is_same_type =
        field->type == column->type && field->scale == column->scale &&
        (field->type != CDC_TYPE_MESSAGE || strcmp(tree->messages[field->message]->name,
                                                   evolution->wanted->messages[column->message]->name) == 0);

    return field->repeated == column->repeated &&
           (is_same_type || is_wider(field->type, column->type) || is_wider(column->type, field->type));
}

cdc_field_fit cdc_evolve_check_fit(const cdc_evolution *evolution, const cdc_tree *tree,
                                   const cdc_tree_field *field, const cdc_tree_field *column)
{
    bool holds_null = field->optional || field->wrapped ||
                      (evolution->dialect->numbered && !cdc_type_is_scalar(field->type));

    if (!cdc_evolve_is_same_kind(evolution, tree, field, column))
        return CDC_FIT_OTHER_KIND;
    if (is_wider(column->type, field->type) || field->precision < column->precision)
        return CDC_FIT_TOO_NARROW;
    return holds_null || !column->optional ? CDC_FIT_OK : CDC_FIT_NOT_NULLABLE;
}

static bool holds(const shaping *s, const cdc_tree_field *field, const cdc_tree_field *column)
{
    return cdc_evolve_check_fit(s->evolution, s->tree, field, column) == CDC_FIT_OK &&
           !cdc_tree_reserves(s->message, field->number);
}

static bool edit_in_place(shaping *s, cdc_tree_field *field, const cdc_tree_field *column)
{
    const cdc_dialect *dialect = s->evolution->dialect;
    bool widens = is_wider(column->type, field->type);

    if (s->edits != CDC_EDITS_ALL)
        return false;
    if (dialect->untyped) {
        cdc_evolve_copy_type(s->tree, field, s->evolution->wanted, column);
        return true;
    }
    /* Each wrapper is a type of its own, and a float's bytes are not a double's. */
    if (!cdc_evolve_is_same_kind(s->evolution, s->tree, field, column) ||
        (dialect->numbered && widens && (field->wrapped || field->type == CDC_TYPE_FLOAT)))
        return false;
    if (widens)
        field->type = column->type;
    if (column->precision > field->precision)
        field->precision = column->precision;
    field->optional |= column->optional;
    return true;
}

static void retire(shaping *s, cdc_tree_field *field)
{
    field->deprecated = true;
    s->changed = true;
}

/* Where readers go by name, records from before a field arrived lack it. */
static void mark_arrival(const shaping *s, cdc_tree_field *field)
{
    field->optional |=
        !s->evolution->dialect->numbered && s->since > 0 && !field->repeated && s->edits != CDC_EDITS_FROZEN;
}

/* The field that the column lost when its name moved to another column, or NULL. */
static const cdc_tree_field *find_lost_field(const cdc_tree_message *message, uint32_t source)
{
    for (size_t i = message->n_fields; i-- > 0;)
        if (message->fields[i]->previous_source == source)
            return message->fields[i];
    return nullptr;
}

static cdc_tree_field *append(shaping *s, const cdc_tree_field *column, const cdc_tree_field *earlier)
{
    bool keeps_number = earlier == nullptr && cdc_evolve_number_is_free(s->message, column->number);
    uint32_t number = keeps_number ? column->number : cdc_evolve_next_number(s->message);
    const cdc_tree_field *previous =
        earlier != nullptr ? earlier : find_lost_field(s->message, column->source);
    cdc_tree_field *field =
        cdc_tree_add_field(s->evolution->arena, s->message, column->column, number, column->type);

    if (previous != nullptr)
        cdc_annotations_inherit(s->evolution->arena, field, previous);
    cdc_evolve_copy_type(s->tree, field, s->evolution->wanted, column);
    field->name = "";
    field->source = column->source;
    field->lineage = earlier != nullptr ? earlier->lineage : number;
    field->since = s->since;
    mark_arrival(s, field);
    s->changed = true;
    return field;
}

/* The field that will carry the column: the one in use, an earlier one that suits again, or a new one. */
static cdc_tree_field *find_carrier(shaping *s, const cdc_tree_field *column)
{
    cdc_tree_field *earlier = nullptr, *suitable = nullptr;

    for (size_t i = 0; i < s->message->n_fields; i++) {
        cdc_tree_field *field = s->message->fields[i];

        if (field->source != column->source)
            continue;
        earlier = field;
        if (field->deprecated) {
            if (holds(s, field, column) ||
                (s->evolution->dialect->untyped && edit_in_place(s, field, column)))
                suitable = field;
        } else if (holds(s, field, column)) {
            return field;
        } else if (edit_in_place(s, field, column)) {
            s->changed = true;
            return field;
        } else {
            retire(s, field);
        }
    }
    if (suitable == nullptr)
        return append(s, column, earlier);
    suitable->deprecated = false;
    mark_arrival(s, suitable);
    s->changed = true;
    return suitable;
}

static void follow_rename(shaping *s, cdc_tree_field *field, const cdc_tree_field *column)
{
    if (strcmp(field->column, column->column) == 0)
        return;
    field->column = column->column;
    s->changed |= s->edits != CDC_EDITS_FROZEN;
    if (s->edits <= CDC_EDITS_RENAMES) {
        char *former = field->name;

        field->name = "";
        cdc_evolve_keep_name(s->evolution, field, former);
    }
}

/* Columns whose own names are valid choose first. */
static void name_fields(const shaping *s)
{
    const cdc_evolution *evolution = s->evolution;

    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < s->message->n_fields; i++) {
            cdc_tree_field *field = s->message->fields[i];

            if (field->name[0] != 0)
                continue;
            bool valid = !evolution->dialect->identifiers ||
                         strcmp(cdc_identifier(evolution->arena, field->column), field->column) == 0;
            bool renamed = field->since != s->since;
            if (valid && (renamed || field->lineage == field->number) &&
                cdc_name_is_free(evolution->dialect, s->message, field, field->column))
                field->name = field->column;
            else if (pass == 1)
                cdc_name_field(evolution->arena, evolution->dialect, s->message, field);
        }
    }
}

static bool is_unborn(const cdc_evolution *evolution, uint32_t source)
{
    return evolution->last_column > 0 && source != CDC_SOURCE_GONE && source / evolution->stride != 1 &&
           source % evolution->stride > evolution->last_column;
}

bool cdc_evolve_is_row(const cdc_tree *tree, const cdc_tree_message *message)
{
    return strcmp(message->name, cdc_tree_find_message(tree, "Row") < 0 ? tree->messages[0]->name : "Row") ==
           0;
}

static void settle_unused(shaping *s, cdc_tree_field *field)
{
    const cdc_tree_field *column = cdc_tree_find_source(s->wanted, field->source);
    bool numbered = s->evolution->dialect->numbered;

    if (field->deprecated) {
        /* Old consumers read on from the old field, as long as values fit it. */
        if (numbered && column != nullptr && s->edits != CDC_EDITS_FROZEN &&
            cdc_evolve_is_same_kind(s->evolution, s->tree, field, column) && !field->repeated &&
            !cdc_tree_reserves(s->message, field->number))
            field->input = column->input;
        return;
    }
    if (cdc_evolve_is_row(s->evolution->wanted, s->wanted) && is_unborn(s->evolution, field->source) &&
        (numbered || field->optional))
        return;
    retire(s, field);
    field->optional |= numbered && s->edits == CDC_EDITS_ALL && !field->repeated;
}

static void shape_message(shaping *s)
{
    for (size_t i = 0; i < s->wanted->n_fields; i++) {
        const cdc_tree_field *column = s->wanted->fields[i];
        cdc_tree_field *field = find_carrier(s, column);

        field->input = column->input;
        follow_rename(s, field, column);
    }
    for (size_t i = 0; i < s->message->n_fields; i++)
        if (s->message->fields[i]->input == nullptr)
            settle_unused(s, s->message->fields[i]);
    name_fields(s);
    s->message->drops_input = s->wanted->drops_input;
}

bool cdc_evolve_shape(const cdc_evolution *evolution, cdc_tree *held, cdc_edits edits)
{
    const cdc_tree *wanted = evolution->wanted;
    size_t old_messages = held->n_messages;
    bool changed = cdc_evolve_add_messages(evolution->arena, held, wanted);

    if (changed || edits != CDC_EDITS_FROZEN) {
        changed |= held->docs != wanted->docs || held->defaults != wanted->defaults;
        held->docs = wanted->docs;
        held->defaults = wanted->defaults;
    }
    for (size_t m = 0; m < held->n_messages; m++)
        for (size_t i = 0; i < held->messages[m]->n_fields; i++)
            held->messages[m]->fields[i]->input = nullptr;
    for (size_t m = 0; m < wanted->n_messages; m++) {
        shaping s = {evolution,           edits, held, cdc_evolve_counterpart(held, wanted, m),
                     wanted->messages[m], 0,     false};

        s.since = cdc_evolve_place(held, wanted, m) < old_messages ? held->generation + 1 : 0;
        shape_message(&s);
        changed |= s.changed;
    }
    if (changed)
        held->records_order = edits == CDC_EDITS_FROZEN && evolution->dialect->may_be_reordered &&
                              held->messages[0]->n_fields > 1;
    held->generation += changed;
    return changed;
}

/* A version from before a column came must not serve the table after that column has gone again. */
static bool misses_dropped_column(const cdc_evolution *evolution, const cdc_tree_message *held,
                                  const cdc_tree_message *version)
{
    if (!evolution->dialect->numbered || evolution->last_column == 0 ||
        !cdc_evolve_is_row(evolution->wanted, held))
        return false;
    for (size_t i = 0; i < held->n_fields; i++) {
        const cdc_tree_field *field = held->fields[i];

        if (field->source != 0 && field->source <= evolution->last_column &&
            field->lineage == field->number &&
            cdc_evolve_same_field(evolution->dialect, version, field) == nullptr &&
            !cdc_tree_reserves(version, field->number))
            return true;
    }
    return false;
}

cdc_tree *cdc_evolve_fit(const cdc_evolution *evolution, const cdc_tree *held, const cdc_tree *version,
                         cdc_edits edits)
{
    cdc_tree *fitted = cdc_tree_copy(evolution->arena, version);

    for (size_t m = 0; m < fitted->n_messages; m++) {
        const cdc_tree_message *known = cdc_evolve_counterpart(held, fitted, m);
        cdc_tree_message *message = fitted->messages[m];

        if (misses_dropped_column(evolution, known, message))
            return nullptr;
        for (size_t i = 0; i < message->n_fields; i++) {
            const cdc_tree_field *same = cdc_evolve_same_field(evolution->dialect, known, message->fields[i]);

            if (same == nullptr)
                return nullptr;
            message->fields[i]->source = same->source;
            message->fields[i]->lineage = same->lineage;
        }
    }
    return cdc_evolve_shape(evolution, fitted, edits) ? nullptr : fitted;
}
