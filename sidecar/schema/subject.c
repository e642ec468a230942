#include "schema/subject.h"

#include "ops/log.h"
#include "schema/annotations.h"
#include "schema/consumers.h"
#include "schema/name_history.h"
#include "schema/property_order.h"

typedef struct {
    cdc_tree *tree;
    char *text;
    uint32_t id;
    bool deleted;
    uint32_t number;
} version;

/* The subject's versions in our dialect, and the ledger's tree with all of them absorbed. */
typedef struct {
    version *versions;
    size_t n_versions;
    cdc_tree *held;
    bool from_cache;
} past;

static char *print(const cdc_evolution *evolution, const cdc_tree *tree)
{
    cdc_buffer text = {};

    evolution->dialect->print(tree, &text);
    char *copy = cdc_arena_text(evolution->arena, cdc_buffer_bytes(&text));
    cdc_buffer_free(&text);
    return copy;
}

static bool remembers(const cdc_subject *subject)
{
    return subject->ledger->tree->n_messages > 0;
}

static bool has_name(char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0)
            return true;
    return false;
}

static bool carries(const cdc_tree_message *message, const char *column)
{
    for (size_t i = 0; i < message->n_fields; i++)
        if (!message->fields[i]->deprecated && strcmp(message->fields[i]->column, column) == 0)
            return true;
    return false;
}

/* With only names to go by, a key column that the table no longer has was renamed to the one that is new. */
static void follow_key_renames(const cdc_subject *subject, cdc_tree *held)
{
    const cdc_tree_message *wanted = subject->evolution.wanted->messages[0];
    size_t next = 0;

    for (size_t i = 0; subject->n_columns > 0 && held->n_messages > 0 && i < held->messages[0]->n_fields;
         i++) {
        cdc_tree_field *field = held->messages[0]->fields[i];

        if (field->deprecated || field->source != 0 ||
            has_name(subject->columns, subject->n_columns, field->column))
            continue;
        while (next < wanted->n_fields && carries(held->messages[0], wanted->fields[next]->column))
            next++;
        if (next < wanted->n_fields)
            field->column = wanted->fields[next]->column;
    }
}

static void bind_columns(const cdc_subject *subject, cdc_tree *held, cdc_binding how)
{
    how.revive = (remembers(subject) && !subject->same_table) || !subject->evolution.stable_numbers;
    if (how.version == nullptr)
        follow_key_renames(subject, held);
    cdc_evolve_bind(&subject->evolution, held, how);
}

static cdc_tree *remembered_tree(const cdc_subject *subject)
{
    return cdc_tree_copy(subject->evolution.arena, subject->ledger->tree);
}

static bool fail_foreign(const cdc_subject *subject, cdc_error *error)
{
    cdc_fail(error, CDC_ERROR_TABLE, "subject \"%s\" holds a schema that cdcproto cannot extend",
             subject->ledger->subject);
    cdc_detail(error,
               "It uses constructs that cdcproto never writes, so the meaning of its fields is not known.");
    return cdc_hint(error, "Give the table another `topic` or `subject`, or delete the subject.");
}

/* Apicurio would take the schema, and then tell consumers that it is of the subject's first type. */
static bool fail_other_type(const cdc_subject *subject, const char *type, cdc_error *error)
{
    cdc_fail(error, CDC_ERROR_TABLE, "subject \"%s\" holds %s schemas, not %s", subject->ledger->subject,
             type, subject->evolution.dialect->name);
    return cdc_hint(error, "Set `format` back, or give the table another `topic`.");
}

static bool fail_unreadable(const cdc_subject *subject, cdc_error *error)
{
    cdc_fail(error, CDC_ERROR_TABLE, "the field numbers of subject \"%s\" are not known",
             subject->ledger->subject);
    cdc_detail(error,
               "Its latest version is soft-deleted, the registry does not show it, and the state topic has "
               "no record of it. A new schema could give an old number to another column.");
    return cdc_hint(error,
                    "Restore that version. Or, if the topic holds no old records, delete the subject with "
                    "?permanent=true.");
}

static cdc_tree *parse_version(const cdc_evolution *evolution, const cdc_registered *registered)
{
    cdc_tree *tree = evolution->dialect->parse(evolution->arena, registered->text);

    if (tree != nullptr && tree->is_unordered)
        cdc_restore_property_order(evolution, tree);
    if (tree != nullptr && registered->references != nullptr && registered->references[0] != 0)
        cdc_annotations_ensure(evolution->arena, &tree->annotations)->references =
            cdc_arena_text(evolution->arena, cdc_text_bytes(registered->references));
    return tree;
}

static bool read_past(const cdc_subject *subject, bool refresh, past *out, cdc_error *error)
{
    const cdc_evolution *evolution = &subject->evolution;
    bool has_live_version = false;
    cdc_history history;

    if (!cdc_registry_history(subject->registry, subject->ledger->subject, refresh, &history, error))
        return false;
    *out = (past){.held = remembered_tree(subject), .from_cache = history.from_cache};
    if (history.ends_unreadable && !remembers(subject) && evolution->dialect->numbered &&
        subject->n_columns == 0)
        return fail_unreadable(subject, error);
    /* Remembered names are those of the table that was last seen, so they are matched before history's. */
    if (remembers(subject))
        bind_columns(subject, out->held, (cdc_binding){});
    for (size_t i = 0; i < history.count; i++) {
        const cdc_registered *registered = &history.versions[i];

        bool same_type = strcmp(registered->type, evolution->dialect->name) == 0;
        if (!same_type && !registered->deleted)
            return fail_other_type(subject, registered->type, error);
        cdc_tree *tree = same_type ? parse_version(evolution, registered) : nullptr;
        if (tree == nullptr && !registered->deleted)
            return fail_foreign(subject, error);
        if (tree == nullptr)
            continue;
        char *text = cdc_arena_text(evolution->arena, cdc_text_bytes(registered->text));
        CDC_PUSH(evolution->arena, out, versions,
                 ((version){tree, text, registered->id, registered->deleted, registered->version}));
        cdc_evolve_absorb(evolution, out->held, tree, (uint32_t)out->n_versions);
        /* Deleting a version withdraws its annotations, unless no version is left. */
        if (!registered->deleted || !has_live_version)
            cdc_annotations_absorb(evolution->dialect, out->held, tree);
        has_live_version |= !registered->deleted;
    }
    if (out->n_versions > 0 && !cdc_tree_is_sound(out->held))
        return fail_foreign(subject, error);
    return true;
}

static bool find_fit(const cdc_subject *subject, const past *known, cdc_edits edits, cdc_settled *settled)
{
    for (size_t i = known->n_versions; i-- > 0;) {
        const version *candidate = &known->versions[i];
        cdc_tree *fitted = candidate->deleted
                               ? nullptr
                               : cdc_evolve_fit(&subject->evolution, known->held, candidate->tree, edits);

        if (fitted != nullptr) {
            *settled = (cdc_settled){.tree = fitted, .text = candidate->text, .id = candidate->id};
            subject->ledger->tree = known->held;
            return true;
        }
    }
    return false;
}

/* Ties columns to the fields that only the registry knows, by the names in a version that suits the table. A
 * stream that is behind its memory meets the versions in order; with no memory, the latest is likeliest. */
static void bind_to_history(const cdc_subject *subject, past *known, cdc_edits edits)
{
    const cdc_evolution *evolution = &subject->evolution;
    bool replaying = remembers(subject) && subject->same_table;

    for (size_t i = 0; i < known->n_versions; i++) {
        size_t index = replaying ? i : known->n_versions - 1 - i;
        const cdc_tree *candidate = known->versions[index].tree;

        if (!cdc_evolve_names_match(evolution, candidate))
            continue;
        cdc_tree *trial = cdc_tree_copy(evolution->arena, known->held);
        bind_columns(subject, trial, (cdc_binding){.version = candidate, .replaying = replaying});
        if (cdc_evolve_fit(evolution, trial, candidate, edits) != nullptr) {
            cdc_evolve_reach(trial, (uint32_t)index + 1);
            known->held = trial;
            return;
        }
    }
    if (!replaying)
        cdc_evolve_reach(known->held, UINT32_MAX);
    bind_columns(subject, known->held, (cdc_binding){.replaying = replaying});
}

static void report_verdict(const cdc_subject *subject, const cdc_error *refusal)
{
    if (refusal != nullptr) {
        cdc_report_error(subject->report, refusal);
        return;
    }
    cdc_report_add(subject->report, CDC_FINDING_OK,
                   "subject \"%s\" would get a new schema, which the registry finds compatible",
                   subject->ledger->subject);
}

static cdc_registered make_request(const cdc_subject *subject, const cdc_settled *settled)
{
    return (cdc_registered){.type = subject->evolution.dialect->name,
                            .text = settled->text,
                            .references = cdc_annotations_get(settled->tree->annotations)->references};
}

/* Sets settled->id, to 0 if the subject lacks the schema. */
static bool find(const cdc_subject *subject, cdc_settled *settled, cdc_error *error)
{
    cdc_registered schema = make_request(subject, settled);
    bool answered = cdc_registry_find(subject->registry, subject->ledger->subject, &schema, error);

    settled->id = schema.id;
    return answered;
}

static cdc_verdict offer(const cdc_subject *subject, bool has_versions, cdc_settled *settled,
                         cdc_error *error)
{
    cdc_registered schema = make_request(subject, settled);
    cdc_verdict verdict = CDC_VERDICT_ACCEPTED;

    if (subject->may_register)
        verdict = cdc_registry_register(subject->registry, subject->ledger->subject, &schema, error);
    else if (has_versions)
        verdict = cdc_registry_test(subject->registry, subject->ledger->subject, &schema, error);
    settled->id = schema.id;
    return verdict;
}

static bool shape(const cdc_subject *subject, cdc_tree *held, cdc_edits edits, cdc_settled *settled,
                  bool *changed, cdc_error *error)
{
    *changed = cdc_evolve_shape(&subject->evolution, held, edits);
    if (!cdc_tree_is_sound(held))
        return fail_foreign(subject, error);
    *settled = (cdc_settled){.tree = held, .text = print(&subject->evolution, held)};
    return true;
}

static bool add_version(const cdc_subject *subject, const past *known, cdc_edits edits, cdc_settled *settled,
                        cdc_error *error)
{
    cdc_edits last = edits == CDC_EDITS_FROZEN ? edits : CDC_EDITS_NONE;
    cdc_verdict verdict = CDC_VERDICT_INCOMPATIBLE;
    const char *refused = "";
    bool changed = false;

    for (; edits <= last && verdict == CDC_VERDICT_INCOMPATIBLE; edits++) {
        subject->ledger->tree = cdc_tree_copy(subject->evolution.arena, known->held);
        if (!shape(subject, subject->ledger->tree, edits, settled, &changed, error))
            return false;
        if (known->n_versions > 0 && !find(subject, settled, error))
            return false;
        if (settled->id != 0)
            return true;
        if (strcmp(settled->text, refused) != 0)
            verdict = offer(subject, known->n_versions > 0, settled, error);
        refused = settled->text;
    }
    if (subject->may_register || verdict == CDC_VERDICT_FAILED)
        return verdict == CDC_VERDICT_ACCEPTED;
    if (subject->report != nullptr)
        report_verdict(subject, verdict == CDC_VERDICT_ACCEPTED ? nullptr : error);
    return true;
}

static bool settle_from_history(const cdc_subject *subject, cdc_edits edits, cdc_settled *settled,
                                past *known, cdc_error *error)
{
    for (bool refresh = false;; refresh = true) {
        if (!read_past(subject, refresh, known, error))
            return false;
        bind_to_history(subject, known, edits);
        if (find_fit(subject, known, edits, settled))
            return true;
        /* Numbers are handed out only on a fresh view of the subject. */
        if (!known->from_cache || !subject->may_register)
            return add_version(subject, known, edits, settled, error);
    }
}

static bool resolve_value_schema(const cdc_subject *subject, cdc_settled *settled, past *known,
                                 cdc_error *error)
{
    cdc_tree *held = remembered_tree(subject);
    bool changed = false;

    bind_columns(subject, held, (cdc_binding){});
    if (!shape(subject, held, CDC_EDITS_ALL, settled, &changed, error))
        return false;
    if (subject->registry != nullptr && !changed && !find(subject, settled, error))
        return false;
    if (subject->registry != nullptr && settled->id == 0)
        return settle_from_history(subject, CDC_EDITS_ALL, settled, known, error);
    subject->ledger->tree = held;
    /* A report covers earlier changes too, of which a tree of the first generation has had none. A version
     * that cannot be parsed is no error while the schema in use still fits. */
    return subject->registry == nullptr || subject->report == nullptr || held->generation <= 1 ||
           read_past(subject, false, known, error) || error->class == CDC_ERROR_TABLE;
}

static void warn_of_outdated_consumers(const cdc_subject *subject, const past *known,
                                       const cdc_settled *settled)
{
    cdc_consumer_check check = {
        .evolution = &subject->evolution, .ledger = subject->ledger, .written = settled->tree};
    cdc_error warning;

    for (size_t i = 0; i < known->n_versions; i++)
        if (!known->versions[i].deleted && known->versions[i].id != settled->id)
            cdc_consumer_check_add_version(&check, known->versions[i].tree, known->versions[i].number);
    if (!cdc_consumer_check_finish(&check, &warning))
        return;
    if (subject->report != nullptr)
        *cdc_report_add(subject->report, CDC_FINDING_WARNING, "%s", warning.message) = warning;
    else if (subject->may_register)
        cdc_log_error(CDC_LOG_WARNING, &warning);
}

bool cdc_subject_settle(const cdc_subject *subject, cdc_settled *settled, cdc_error *error)
{
    bool has_rebound = !subject->evolution.stable_numbers &&
                       cdc_name_history_has_reused_name(&subject->evolution, subject->ledger);
    past known = {};

    cdc_name_history_seed(&subject->evolution, subject->ledger);
    has_rebound |= subject->same_table && cdc_name_history_rebind_value(&subject->evolution, subject->ledger);
    if (!resolve_value_schema(subject, settled, &known, error))
        return false;
    cdc_name_history_record(&subject->evolution, subject->ledger, subject->same_table);
    settled->has_rebound_fields = has_rebound;
    warn_of_outdated_consumers(subject, &known, settled);
    return true;
}

static bool same_schema(const cdc_evolution *evolution, const char *text, const char *other)
{
    cdc_tree *a = evolution->dialect->parse(evolution->arena, text);
    cdc_tree *b = evolution->dialect->parse(evolution->arena, other);

    if (a == nullptr || b == nullptr)
        return false;
    if (a->is_unordered || b->is_unordered) {
        cdc_restore_property_order(evolution, a);
        cdc_restore_property_order(evolution, b);
    }
    return strcmp(print(evolution, a), print(evolution, b)) == 0;
}

/* Keeps the remembered id if it still stands for the key's schema, as it does after a soft delete. */
static bool confirm_key_id(const cdc_subject *subject, cdc_settled *settled, cdc_error *error)
{
    cdc_registered by_id;
    uint32_t remembered = subject->ledger->id;

    if (!find(subject, settled, error))
        return false;
    if (settled->id == remembered)
        return true;
    if (!cdc_registry_fetch(subject->registry, remembered, &by_id, error))
        return false;
    bool stands = by_id.id != 0 && same_schema(&subject->evolution, by_id.text, settled->text);
    /* Kafka Connect also looks the schema up under its subject. */
    if (settled->id == 0 && subject->may_register &&
        offer(subject, true, settled, error) != CDC_VERDICT_ACCEPTED &&
        !(stands && error->class == CDC_ERROR_TABLE))
        return false;
    if (stands || (settled->id == 0 && by_id.id == 0))
        settled->id = remembered;
    return true;
}

bool cdc_subject_settle_key(const cdc_subject *subject, bool allow_change, cdc_settled *settled,
                            cdc_key_change *change, cdc_error *error)
{
    cdc_ledger *ledger = subject->ledger;

    cdc_name_history_seed(&subject->evolution, ledger);
    bool has_rebound = cdc_name_history_rebind_key(&subject->evolution, ledger);
    cdc_tree *held = remembered_tree(subject);
    bool changed = false;

    bind_columns(subject, held, (cdc_binding){});
    if (!shape(subject, held, CDC_EDITS_FROZEN, settled, &changed, error))
        return false;
    *change = changed && remembers(subject) ? CDC_KEY_OTHER_COLUMNS : CDC_KEY_SAME;
    if (*change != CDC_KEY_SAME && !allow_change)
        return true;
    if (!changed)
        settled->text = ledger->text;

    if (subject->registry == nullptr) {
        ledger->tree = held;
    } else if (changed || ledger->id == 0) {
        if (!settle_from_history(subject, CDC_EDITS_FROZEN, settled, &(past){}, error))
            return false;
        ledger->tree = cdc_tree_copy(subject->evolution.arena, settled->tree);
    } else {
        if (!confirm_key_id(subject, settled, error))
            return false;
        *change = settled->id != ledger->id ? CDC_KEY_OTHER_ID : CDC_KEY_SAME;
        ledger->tree = held;
    }
    ledger->text = cdc_arena_text(subject->evolution.arena, cdc_text_bytes(settled->text));
    ledger->id = settled->id;
    cdc_name_history_record(&subject->evolution, ledger, subject->same_table);
    settled->has_rebound_fields = has_rebound;
    return true;
}
