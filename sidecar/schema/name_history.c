#include "schema/name_history.h"

#include <xxhash.h>

#include "schema/names.h"

typedef Cdcledger__NameBinding name_binding;

/* The assignment of the lineages of one message to the wanted columns. */
typedef struct {
    const cdc_evolution *evolution;
    cdc_ledger *ledger;
    cdc_tree_message *message;
    const cdc_tree_message *wanted;
    uint32_t *lineages; /* by index in `wanted`; 0 if the column has none assigned */
} assignment;

typedef enum { MATCH_FIELD_NAME, MATCH_COLUMN_NAME, MATCH_SOURCE, MATCH_FORMER_NAME } key_criterion;

static bool has_column_fields(const cdc_tree *tree, const cdc_tree_message *message)
{
    return cdc_evolve_is_row(tree, message) || strcmp(message->name, "Key") == 0;
}

/* The flat layout derives fields such as x_before from column x, each kind in its own range of sources. */
static uint32_t get_source_range(const cdc_evolution *evolution, uint32_t source)
{
    return evolution->stride > 0 && source != CDC_SOURCE_GONE ? source / evolution->stride : 0;
}

/* Stored, so its input must not change. */
static uint64_t compute_name_digest(const cdc_evolution *evolution, const cdc_tree_message *message,
                                    const char *name, uint32_t source)
{
    uint64_t seed = XXH3_64bits(message->name, strlen(message->name)) + get_source_range(evolution, source);

    return XXH3_64bits_withSeed(name, strlen(name), seed);
}

static name_binding *find_binding(const cdc_ledger *ledger, uint64_t digest)
{
    for (size_t i = 0; i < ledger->n_name_bindings; i++)
        if (ledger->name_bindings[i]->digest == digest)
            return ledger->name_bindings[i];
    return nullptr;
}

static name_binding *find_column_binding(const assignment *a, const cdc_tree_field *column)
{
    return find_binding(a->ledger,
                        compute_name_digest(a->evolution, a->message, column->column, column->source));
}

static void set_binding(cdc_arena *arena, cdc_ledger *ledger, uint64_t digest, const cdc_tree_field *field,
                        bool is_current)
{
    name_binding *binding = find_binding(ledger, digest);

    if (binding == nullptr) {
        binding = cdc_arena_allocate(arena, 1, sizeof *binding);
        cdcledger__name_binding__init(binding);
        binding->digest = digest;
        CDC_PUSH(arena, ledger, name_bindings, binding);
    }
    binding->lineage = field->lineage;
    binding->source = field->source;
    binding->is_current = is_current;
}

static void seed_message(const cdc_evolution *evolution, cdc_ledger *ledger, const cdc_tree_message *message,
                         bool deprecated, bool is_current)
{
    for (size_t i = message->n_fields; i-- > 0;) {
        const cdc_tree_field *field = message->fields[i];
        uint64_t digest = compute_name_digest(evolution, message, field->column, field->source);

        if (field->deprecated == deprecated && field->ahead == 0 && find_binding(ledger, digest) == nullptr)
            set_binding(evolution->arena, ledger, digest, field, is_current);
    }
}

void cdc_name_history_seed(const cdc_evolution *evolution, cdc_ledger *ledger)
{
    bool was_empty = ledger->n_name_bindings == 0;

    for (size_t m = 0; m < ledger->tree->n_messages; m++) {
        const cdc_tree_message *message = ledger->tree->messages[m];

        if (!has_column_fields(ledger->tree, message))
            continue;
        /* A field in use takes precedence over a deprecated one with the same column name. */
        seed_message(evolution, ledger, message, false, was_empty);
        seed_message(evolution, ledger, message, true, false);
    }
}

/* Returns false if message `index` of the wanted tree has no column fields, or is not in the ledger. */
static bool open_assignment(const cdc_evolution *evolution, cdc_ledger *ledger, size_t index, assignment *a)
{
    const cdc_tree_message *wanted = evolution->wanted->messages[index];

    *a = (assignment){evolution, ledger, cdc_evolve_counterpart(ledger->tree, evolution->wanted, index),
                      wanted, nullptr};
    if (a->message == nullptr || !has_column_fields(evolution->wanted, wanted))
        return false;
    a->lineages = cdc_arena_allocate(evolution->arena, wanted->n_fields + 1, sizeof *a->lineages);
    return true;
}

bool cdc_name_history_has_reused_name(const cdc_evolution *evolution, cdc_ledger *ledger)
{
    assignment a;

    for (size_t m = 0; m < evolution->wanted->n_messages; m++) {
        if (!open_assignment(evolution, ledger, m, &a) || !cdc_evolve_is_row(evolution->wanted, a.wanted))
            continue;
        for (size_t i = 0; i < a.wanted->n_fields; i++) {
            const cdc_tree_field *column = a.wanted->fields[i];
            const name_binding *binding = find_column_binding(&a, column);

            if (binding != nullptr && !binding->is_current &&
                get_source_range(evolution, column->source) == 0)
                return true;
        }
    }
    return false;
}

/* The wanted column that `lineage` is assigned to, or NULL. */
static const cdc_tree_field *find_assignee(const assignment *a, uint32_t lineage)
{
    for (size_t i = 0; lineage != 0 && i < a->wanted->n_fields; i++)
        if (a->lineages[i] == lineage)
            return a->wanted->fields[i];
    return nullptr;
}

static bool is_source_assigned(const assignment *a, uint32_t source)
{
    const cdc_tree_field *column = cdc_tree_find_source(a->wanted, source);

    for (size_t i = 0; column != nullptr && i < a->wanted->n_fields; i++)
        if (a->wanted->fields[i] == column)
            return a->lineages[i] != 0;
    return false;
}

static bool is_same_kind(const assignment *a, const cdc_tree_field *field, const cdc_tree_field *column)
{
    return cdc_evolve_is_same_kind(a->evolution, a->ledger->tree, field, column);
}

static bool can_take_lineage(const assignment *a, const cdc_tree_field *column, const name_binding *binding)
{
    uint32_t stride = a->evolution->stride;

    if (find_assignee(a, binding->lineage) != nullptr ||
        (get_source_range(a->evolution, column->source) != 0 &&
         !is_source_assigned(a, column->source % stride)))
        return false;
    for (size_t i = 0; i < a->message->n_fields; i++) {
        const cdc_tree_field *field = a->message->fields[i];

        if (field->lineage != binding->lineage || !is_same_kind(a, field, column))
            continue;
        /* ADD COLUMN must not take the field of a column that consumers already read under its new name. */
        return binding->is_current || cdc_tree_find_source(a->message, column->source) != nullptr ||
               cdc_tree_find_source(a->wanted, field->source) == nullptr;
    }
    return false;
}

static void assign_moved_names(const assignment *a, bool is_current)
{
    for (size_t i = 0; i < a->wanted->n_fields; i++) {
        const cdc_tree_field *column = a->wanted->fields[i];
        const name_binding *binding = find_column_binding(a, column);

        if (binding != nullptr && binding->is_current == is_current &&
            !(is_current && binding->source == column->source) && can_take_lineage(a, column, binding))
            a->lineages[i] = binding->lineage;
    }
}

/* When the current name of a field moves, its former names go with it. */
static void move_former_names(const assignment *a, const cdc_tree_field *column, uint32_t lineage,
                              uint32_t old_source)
{
    const name_binding *moved = find_column_binding(a, column);

    for (size_t i = 0; moved != nullptr && moved->is_current && i < a->ledger->n_name_bindings; i++) {
        name_binding *binding = a->ledger->name_bindings[i];

        if (!binding->is_current && binding->lineage == lineage && binding->source == old_source)
            binding->source = column->source;
    }
}

static bool apply_assignment(const assignment *a)
{
    bool has_rebound = false;

    for (size_t i = 0; i < a->message->n_fields; i++) {
        cdc_tree_field *field = a->message->fields[i];
        const cdc_tree_field *column = find_assignee(a, field->lineage);

        if (column == nullptr) {
            if (is_source_assigned(a, field->source))
                field->source = CDC_SOURCE_GONE;
        } else if (field->source != column->source) {
            move_former_names(a, column, field->lineage, field->source);
            field->previous_source = field->source;
            field->source = column->source;
            has_rebound = true;
        }
    }
    return has_rebound;
}

bool cdc_name_history_rebind_value(const cdc_evolution *evolution, cdc_ledger *ledger)
{
    bool has_rebound = false;
    assignment a;

    for (size_t m = 0; m < evolution->wanted->n_messages; m++) {
        if (!open_assignment(evolution, ledger, m, &a))
            continue;
        assign_moved_names(&a, true);
        assign_moved_names(&a, false);
        has_rebound |= apply_assignment(&a);
    }
    return has_rebound;
}

static bool matches_key_field(const assignment *a, const cdc_tree_field *field, const cdc_tree_field *column,
                              key_criterion criterion)
{
    const name_binding *binding = nullptr;

    switch (criterion) {
    case MATCH_FIELD_NAME:
        return strcmp(field->name, a->evolution->dialect->identifiers
                                       ? cdc_identifier(a->evolution->arena, column->column)
                                       : column->column) == 0;
    case MATCH_COLUMN_NAME:
        return strcmp(field->column, column->column) == 0;
    case MATCH_SOURCE:
        return field->source == column->source;
    default:
        binding = find_column_binding(a, column);
        return binding != nullptr && binding->lineage == field->lineage;
    }
}

/* Tries the criteria from `first` to `last`. Returns whether every field in use has a column. */
static bool assign_key_fields(const assignment *a, key_criterion first, key_criterion last)
{
    size_t field_count = 0, assigned_count = 0;

    memset(a->lineages, 0, a->wanted->n_fields * sizeof *a->lineages);
    for (size_t f = 0; f < a->message->n_fields; f++)
        field_count += !a->message->fields[f]->deprecated;
    for (key_criterion criterion = first; criterion <= last; criterion++) {
        for (size_t i = 0; i < a->wanted->n_fields; i++) {
            for (size_t f = 0; a->lineages[i] == 0 && f < a->message->n_fields; f++) {
                const cdc_tree_field *field = a->message->fields[f], *column = a->wanted->fields[i];

                if (field->deprecated || find_assignee(a, field->lineage) != nullptr ||
                    !is_same_kind(a, field, column) || !matches_key_field(a, field, column, criterion))
                    continue;
                a->lineages[i] = field->lineage;
                assigned_count++;
            }
        }
    }
    return assigned_count == field_count;
}

/* An unbound field is bound later, by its column name. */
static bool rename_unbound_fields(const assignment *a)
{
    bool has_renamed = false;

    for (size_t i = 0; i < a->message->n_fields; i++) {
        cdc_tree_field *field = a->message->fields[i];
        const cdc_tree_field *column = find_assignee(a, field->lineage);

        if (column != nullptr && !field->deprecated) {
            has_renamed |= strcmp(field->column, column->column) != 0;
            field->column = column->column;
        }
    }
    return has_renamed;
}

static bool has_bound_field(const cdc_tree_message *message)
{
    for (size_t i = 0; i < message->n_fields; i++)
        if (message->fields[i]->source != 0)
            return true;
    return false;
}

static bool has_unassigned_column(const assignment *a)
{
    for (size_t i = 0; i < a->wanted->n_fields; i++)
        if (a->lineages[i] == 0)
            return true;
    return false;
}

bool cdc_name_history_rebind_key(const cdc_evolution *evolution, cdc_ledger *ledger)
{
    assignment a;

    /* A key that only gains columns keeps its fields as they are. A key field keeps its first name, so that
     * name counts only if the current names do not match. */
    if (!open_assignment(evolution, ledger, 0, &a) ||
        (assign_key_fields(&a, MATCH_SOURCE, MATCH_SOURCE) && has_unassigned_column(&a)) ||
        !(assign_key_fields(&a, MATCH_COLUMN_NAME, MATCH_COLUMN_NAME) ||
          assign_key_fields(&a, MATCH_FIELD_NAME, MATCH_FORMER_NAME) ||
          assign_key_fields(&a, MATCH_COLUMN_NAME, MATCH_FORMER_NAME)))
        return false;
    return has_bound_field(a.message) ? apply_assignment(&a) : rename_unbound_fields(&a);
}

void cdc_name_history_record(const cdc_evolution *evolution, cdc_ledger *ledger, bool same_table)
{
    assignment a;

    for (size_t i = 0; i < ledger->n_name_bindings; i++) {
        ledger->name_bindings[i]->is_current = false;
        if (!same_table)
            ledger->name_bindings[i]->source = 0;
    }
    for (size_t m = 0; m < evolution->wanted->n_messages; m++) {
        if (!open_assignment(evolution, ledger, m, &a))
            continue;
        for (size_t i = 0; i < a.wanted->n_fields; i++) {
            const cdc_tree_field *column = a.wanted->fields[i];
            const cdc_tree_field *field = cdc_tree_find_source(a.message, column->source);

            if (field != nullptr)
                set_binding(evolution->arena, ledger,
                            compute_name_digest(evolution, a.message, column->column, column->source), field,
                            true);
        }
    }
}

bool cdc_name_history_is_other_column(const cdc_evolution *evolution, const cdc_ledger *ledger,
                                      const cdc_tree_message *message, const cdc_tree_field *field,
                                      const char *name)
{
    const name_binding *binding =
        find_binding(ledger, compute_name_digest(evolution, message, name, field->source));

    return binding != nullptr && binding->source != 0 && binding->source != field->source;
}
