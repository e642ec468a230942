#include "schema/consumers.h"

#include "base/memory.h"
#include "schema/name_history.h"

static const char *describe_misfit(const cdc_dialect *dialect, cdc_field_fit fit)
{
    switch (fit) {
    case CDC_FIT_OTHER_KIND:
        return "has another type now, so they get no value";
    case CDC_FIT_TOO_NARROW:
        return dialect->numbered
                   ? "is wider now, so they get the low 32 bits or no value where it does not fit"
                   : "is wider now than the type that they expect";
    case CDC_FIT_NOT_NULLABLE:
        return dialect->numbered ? "is nullable now, so they read NULL as zero or empty"
                                 : "is nullable now, so they fail on NULL";
    default:
        return nullptr;
    }
}

/* Why a consumer misreads `field` of message `index` of `version`; NULL if it does not. */
static const char *find_reason(const cdc_consumer_check *check, const cdc_tree *version, size_t index,
                               const cdc_tree_field *field)
{
    const cdc_evolution *evolution = check->evolution;
    const cdc_tree_message *wanted = cdc_evolve_counterpart(evolution->wanted, version, index);
    const cdc_tree_message *held = cdc_evolve_counterpart(check->ledger->tree, version, index);
    const cdc_tree_message *written = cdc_evolve_counterpart(check->written, version, index);

    if (field->deprecated || wanted == nullptr || held == nullptr || written == nullptr)
        return nullptr;
    const cdc_tree_field *bound = cdc_evolve_same_field(evolution->dialect, held, field);
    const cdc_tree_field *column =
        bound != nullptr && bound->ahead == 0 ? cdc_tree_find_source(wanted, bound->source) : nullptr;
    if (column == nullptr)
        return nullptr; /* it was dropped, or the stream has not reached it */
    if (strcmp(field->column, column->column) != 0 &&
        cdc_name_history_is_other_column(evolution, check->ledger, held, bound, field->column))
        return "no longer has that field, so they read another column's value";

    const char *misfit =
        describe_misfit(evolution->dialect, cdc_evolve_check_fit(evolution, version, field, column));
    const cdc_tree_field *current = cdc_evolve_same_field(evolution->dialect, written, field);
    if (misfit == nullptr && (current == nullptr || current->input == nullptr ||
                              (!evolution->dialect->numbered && strcmp(current->name, field->name) != 0)))
        return "has another field now, so they get no value";
    return misfit;
}

static void add_reason(cdc_consumer_check *check, const char *column, const char *reason)
{
    const char *sentence = cdc_arena_format(check->evolution->arena, "Column \"%s\" %s.", column, reason);

    if (check->reasons.size == 0 ||
        memmem(check->reasons.data, check->reasons.size, sentence, strlen(sentence)) == nullptr)
        cdc_buffer_format(&check->reasons, "%s%s", check->reasons.size > 0 ? " " : "", sentence);
}

void cdc_consumer_check_add_version(cdc_consumer_check *check, const cdc_tree *version,
                                    uint32_t version_number)
{
    bool is_affected = false;

    for (size_t m = 0; m < version->n_messages; m++) {
        for (size_t i = 0; i < version->messages[m]->n_fields; i++) {
            const cdc_tree_field *field = version->messages[m]->fields[i];
            const char *reason = find_reason(check, version, m, field);

            if (reason != nullptr)
                add_reason(check, field->column, reason);
            is_affected |= reason != nullptr;
        }
    }
    if (is_affected)
        cdc_buffer_format(&check->versions, "%s%u", check->version_count++ > 0 ? ", " : "", version_number);
}

bool cdc_consumer_check_finish(cdc_consumer_check *check, cdc_error *warning)
{
    if (check->version_count > 0) {
        cdc_fail(
            warning, CDC_ERROR_TABLE, "consumers of subject \"%s\" must be rebuilt if they use version%s %s",
            check->ledger->subject, check->version_count > 1 ? "s" : "", cdc_buffer_text(&check->versions));
        cdc_detail(warning, "%s", cdc_buffer_text(&check->reasons));
        cdc_hint(warning,
                 "Build them from the schema that `cdcproto schema TABLE` prints. Soft-delete a version "
                 "to end this warning for it.");
    }
    cdc_buffer_free(&check->versions);
    cdc_buffer_free(&check->reasons);
    return check->version_count > 0;
}
