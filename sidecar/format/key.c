/* key.c - builds a codec's key, and decides whether a changed key can continue in its topic.
 *
 * A sink reads partitions in any order, so all records of a row must be in one partition. The topic's first
 * key therefore selects the partition permanently, and every later key must contain its columns. */
#include "format/opening.h"

static bool fail_key_change(const cdc_opening *o, const char *subject, const char *reason)
{
    cdc_fail(o->error, CDC_ERROR_TABLE, "the %s of table %s has changed", subject, o->codec->envelope.table);
    cdc_detail(o->error, "%s, so a sink that reads topic %s could lose rows or keep deleted ones.", reason,
               o->topic);
    return cdc_hint(o->error,
                    "Set a new `topic` for the table and load its sinks from there, or undo the change.");
}

static const cdc_tree_field *find_live_field(const cdc_tree *key, const char *name)
{
    const cdc_tree_message *message = key->messages[0];

    for (size_t i = 0; i < message->n_fields; i++)
        if (!message->fields[i]->deprecated && strcmp(message->fields[i]->name, name) == 0)
            return message->fields[i];
    return nullptr;
}

/* A key's field keeps its name through renames, and another kind of type gets another field. */
static bool contains_key(const cdc_tree *key, const cdc_tree *part)
{
    const cdc_tree_message *message = part->messages[0];

    for (size_t i = 0; i < message->n_fields; i++)
        if (!message->fields[i]->deprecated && find_live_field(key, message->fields[i]->name) == nullptr)
            return false;
    return true;
}

/* The result is stored and compared, so its format must not change. */
static char *describe_partitioning(cdc_opening *o, const cdc_tree *key)
{
    const cdc_tree_message *message = key->messages[0];
    char *text = cdc_arena_format(&o->scratch, "%d", o->spec->options->partition);

    for (size_t column = 0; column < o->spec->distribute_count; column++)
        for (size_t i = 0; i < message->n_fields; i++)
            if (!message->fields[i]->deprecated &&
                message->fields[i]->source == o->spec->distribute_by[column])
                text = cdc_arena_format(&o->scratch, "%s %s", text, message->fields[i]->name);
    return text;
}

static bool moves_partitions(cdc_opening *o, const cdc_tree *key)
{
    const char *stored = o->memory->partitioning;

    return o->spec->partition_count > 1 &&
           (stored[0] != 0 ? strcmp(stored, describe_partitioning(o, key)) != 0
                           : o->spec->former_distribute_count != o->spec->distribute_count);
}

static void remove_ledgers(Cdcledger__Memory *memory, cdc_role role)
{
    for (size_t i = memory->n_ledgers; i-- > 0;)
        if (memory->ledgers[i]->role == role)
            memory->ledgers[i] = memory->ledgers[--memory->n_ledgers];
}

static void add_former_key(cdc_opening *o, const cdc_ledger *key, cdc_role role)
{
    for (size_t i = 0; i < o->memory->n_ledgers; i++) {
        const cdc_ledger *other = o->memory->ledgers[i];

        if (other->role == role && other->id == key->id && strcmp(other->text, key->text) == 0 &&
            contains_key(other->tree, key->tree) && contains_key(key->tree, other->tree) &&
            other->tree->messages[0]->n_fields == key->tree->messages[0]->n_fields)
            return;
    }
    cdc_ledger *copy = cdc_arena_allocate(&o->scratch, 1, sizeof *copy);

    *copy = *key;
    copy->role = role;
    copy->n_name_bindings = 0;
    CDC_PUSH(&o->scratch, o->memory, ledgers, copy);
}

static const cdc_published *find_former_column(const cdc_opening *o, const cdc_tree *current_key,
                                               const cdc_tree_field *field)
{
    const cdc_tree_field *current = find_live_field(current_key, field->name);
    const cdc_column *named = cdc_column_by_name(o->table, field->column);

    return cdc_columns_find(&o->codec->envelope.columns, current != nullptr   ? current->source
                                                         : field->source != 0 ? field->source
                                                         : named != nullptr   ? named->number
                                                                              : 0);
}

/* Returns false if the table no longer has the former key's columns with their types. */
static bool open_former_key(cdc_opening *o, const cdc_tree *current_key, cdc_ledger *ledger, cdc_part *part)
{
    cdc_typing typing = cdc_opening_new_typing(o, "", o->format, CDC_USE_KEY);
    cdc_tree_message *desired = cdc_add_message(&typing, "Key");
    cdc_evolution evolution = cdc_opening_new_evolution(o, typing.tree);
    cdc_tree *tree = cdc_tree_copy(&o->scratch, ledger->tree);

    for (size_t i = 0; i < tree->messages[0]->n_fields; i++) {
        cdc_tree_field *field = tree->messages[0]->fields[i];
        const cdc_published *item = field->deprecated ? nullptr : find_former_column(o, current_key, field);

        field->source = item != nullptr ? item->column->number : 0;
        if (item != nullptr)
            cdc_add_column(&typing, desired, item->column, item->mask);
        else if (!field->deprecated)
            return false;
    }
    cdc_evolve_bind(&evolution, tree, (cdc_binding){});
    if (cdc_evolve_shape(&evolution, tree, CDC_EDITS_FROZEN))
        return false;
    ledger->tree = tree;
    cdc_opening_fill_part(o, part, &(cdc_settled){.tree = tree, .text = ledger->text, .id = ledger->id});
    part->schema = nullptr;
    return true;
}

static bool open_former_keys(cdc_opening *o, const cdc_tree *current_key)
{
    cdc_codec *codec = o->codec;
    cdc_ledger *first_key = cdc_find_ledger(o->memory, CDC_ROLE_FIRST_KEY);

    if (first_key == nullptr)
        return true;
    if (!open_former_key(o, current_key, first_key, &codec->first_key))
        return fail_key_change(o, "key", "It lacks a column of the topic's first key");
    codec->retired_keys =
        cdc_arena_allocate(&codec->arena, o->memory->n_ledgers, sizeof *codec->retired_keys);
    for (size_t i = 0; i < o->memory->n_ledgers; i++)
        if (o->memory->ledgers[i]->role == CDC_ROLE_RETIRED_KEY)
            codec->retired_key_count += open_former_key(o, current_key, o->memory->ledgers[i],
                                                        &codec->retired_keys[codec->retired_key_count]);
    return true;
}

/* Registers nothing for a key that it refuses. */
static bool resolve_key(cdc_opening *o, const cdc_subject *subject, bool has_records, cdc_settled *settled)
{
    const cdc_ledger previous = *subject->ledger, *first_key = cdc_find_ledger(o->memory, CDC_ROLE_FIRST_KEY);
    bool is_protected = has_records && !o->spec->is_append_only;
    cdc_key_change change = CDC_KEY_SAME;

    if (!cdc_subject_settle_key(subject, false, settled, &change, o->error))
        return false;
    bool migrates = has_records && change == CDC_KEY_OTHER_COLUMNS &&
                    contains_key(settled->tree, first_key != nullptr ? first_key->tree : previous.tree);
    if (has_records && change == CDC_KEY_OTHER_ID)
        return fail_key_change(o, "key", "The registry now has its schema under another id");
    if (is_protected && moves_partitions(o, settled->tree))
        return fail_key_change(
            o, "partitioning",
            "With these values of `partition` and `distribute_by`, keys move to other partitions");
    if (is_protected && change == CDC_KEY_OTHER_COLUMNS && !migrates)
        return fail_key_change(
            o, "key", "It lacks a column of the topic's first key, or has one with another kind of type");

    o->codec->key_changed |= change != CDC_KEY_SAME;
    if (!o->spec->has_retired_keys || (o->codec->key_changed && !migrates))
        remove_ledgers(o->memory, CDC_ROLE_RETIRED_KEY);
    if (o->codec->key_changed && !migrates)
        remove_ledgers(o->memory, CDC_ROLE_FIRST_KEY);
    if (migrates && first_key == nullptr)
        add_former_key(o, &previous, CDC_ROLE_FIRST_KEY);
    if (migrates && !o->spec->is_append_only)
        add_former_key(o, &previous, CDC_ROLE_RETIRED_KEY);
    return change != CDC_KEY_OTHER_COLUMNS ||
           cdc_subject_settle_key(subject, true, settled, &change, o->error);
}

static void detect_leading_integer(const cdc_opening *o)
{
    const cdc_tree_plan *plan = o->codec->key.plan;
    const cdc_member *first = &plan->members[0];

    if (o->format == CDC_FORMAT_PROTOBUF && plan->count == 1 && first->number == 1 &&
        first->type == CDC_TYPE_INT64 && !first->input_wrapped && !first->slot->repeated &&
        first->slot->tag < 0x80)
        o->codec->leading_key_tag = (uint8_t)first->slot->tag;
}

bool cdc_opening_open_key(cdc_opening *o)
{
    cdc_typing typing =
        cdc_opening_new_typing(o, cdc_opening_table_package(o, "_key"), o->format, CDC_USE_KEY);
    const cdc_ledger *earlier = cdc_find_ledger(o->memory, CDC_ROLE_KEY);
    bool has_records = earlier != nullptr && !o->spec->allow_key_change;
    char *name = o->spec->shared_topic ? cdc_opening_table_subject(o, "key")
                                       : cdc_arena_format(&o->scratch, "%s-key", o->topic);
    cdc_settled settled = {};

    o->codec->key_changed =
        earlier != nullptr && strcmp(earlier->dialect, cdc_opening_ledger_dialect(o, CDC_ROLE_KEY)) != 0;
    if (o->codec->key_changed && has_records)
        return fail_key_change(o, "key", "Its format is another");
    cdc_layout_key(&typing, &o->codec->envelope.columns);
    cdc_subject subject = cdc_opening_new_subject(o, CDC_ROLE_KEY, name, typing.tree);
    for (size_t i = 0; i < o->table->n_columns; i++)
        CDC_PUSH(&o->scratch, &subject, columns, o->table->columns[i]->name);
    if (!resolve_key(o, &subject, has_records, &settled))
        return false;
    o->memory->partitioning = describe_partitioning(o, settled.tree);
    cdc_opening_fill_part(o, &o->codec->key, &settled);
    o->codec->key.plan->stops_early = true;
    detect_leading_integer(o);
    return open_former_keys(o, settled.tree);
}

/* The column of a stored key field, or NULL if it is gone or its name and number now disagree. */
static const cdc_column *find_stored_column(const cdc_table *table, const cdc_tree_field *field)
{
    const cdc_column *named = cdc_column_by_name(table, field->column);
    const cdc_column *numbered = table->stable_numbers ? cdc_column_by_number(table, field->source) : named;

    return named == nullptr || named == numbered ? numbered : nullptr;
}

size_t cdc_codec_find_stored_key(cdc_bytes memory, const cdc_table *table, uint32_t *numbers, size_t capacity)
{
    cdc_arena arena = {};
    const Cdcledger__Memory *unpacked = cdc_arena_unpack(&arena, &cdcledger__memory__descriptor, memory);
    const cdc_ledger *key = unpacked != nullptr ? cdc_find_ledger(unpacked, CDC_ROLE_KEY) : nullptr;
    bool is_complete = key != nullptr && cdc_tree_is_sound(key->tree);
    size_t count = 0;

    for (size_t i = 0; is_complete && i < key->tree->messages[0]->n_fields; i++) {
        const cdc_tree_field *field = key->tree->messages[0]->fields[i];
        const cdc_column *column = find_stored_column(table, field);

        if (field->deprecated)
            continue;
        is_complete = column != nullptr && count < capacity;
        if (is_complete)
            numbers[count++] = column->number;
    }
    cdc_arena_free(&arena);
    return is_complete ? count : 0;
}
