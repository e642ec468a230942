/* The commands verify and resync. */
#include <inttypes.h>

#include "base/memory.h"
#include "cli/commands.h"
#include "pipeline/await.h"
#include "pipeline/table_status.h"
#include "pipeline/verify.h"

static bool choose_tables(const cdc_view *view, cdc_strings operands, cdc_strings *names, cdc_error *error)
{
    for (size_t i = 0; i < operands.count; i++) {
        const cdc_catalog_entry *entry = cdc_view_find_table(view, operands.items[i], error);

        if (entry == nullptr)
            return false;
        cdc_strings_add(names, entry->relation.name);
    }
    for (size_t i = 0; operands.count == 0 && i < view->catalog.count; i++) {
        const cdc_catalog_entry *entry = &view->catalog.entries[i];

        if (!entry->only_if_known || cdc_strings_have(&view->config->source.include, entry->relation.name) ||
            cdc_has_joined(cdc_state_find(&view->state, entry->relation.name)))
            cdc_strings_add(names, entry->relation.name);
    }
    return true;
}

int cdc_command_resync(const cdc_config *config, const cdc_arguments *arguments)
{
    cdc_view view = {.config = config};
    cdc_strings names = {};
    cdc_error error;
    bool ok = cdc_view_open_source(&view, &error) && cdc_view_open_kafka(&view, &error) &&
              choose_tables(&view, arguments->operands, &names, &error) &&
              cdc_view_request_resync(&view, names, &error);

    for (size_t i = 0; ok && i < names.count; i++)
        printf("%s: resync requested; `cdcproto status` shows its progress\n", names.items[i]);
    cdc_strings_free(&names);
    cdc_view_close(&view);
    return ok ? 0 : cdc_exit_with(&error);
}

static void print_outcome(const cdc_catalog_entry *entry, cdc_outcome *outcome)
{
    const char *name = entry->relation.name;
    const cdc_strings *omitted = &entry->omitted_relations;
    const uint64_t *differences = outcome->differences;

    if (outcome->impossible != nullptr) {
        printf("%s: not compared: it is an event log, and %s\n", name, outcome->impossible);
    } else if (cdc_outcome_differences(outcome) == 0 && omitted->count > 0) {
        printf("%s: incomplete: the %" PRIu64 " rows that are captured match\n", name, outcome->rows);
    } else if (cdc_outcome_differences(outcome) == 0) {
        printf("%s: equal, %" PRIu64 " rows", name, outcome->rows);
        printf(outcome->rewritten > 0 ? " (%" PRIu64 " written meanwhile)\n" : "\n", outcome->rewritten);
    } else {
        printf("%s: differs: %" PRIu64 " missing, %" PRIu64 " extra, %" PRIu64 " altered, of %" PRIu64
               " rows\n%s",
               name, differences[CDC_DIFFERENCE_MISSING], differences[CDC_DIFFERENCE_EXTRA],
               differences[CDC_DIFFERENCE_ALTERED], outcome->rows, cdc_buffer_text(&outcome->named));
        if (outcome->pipeline_behind)
            puts("  No pipeline has caught up, so these may be changes that are yet to be delivered.");
    }
    for (size_t i = 0; i < omitted->count; i++)
        printf("  The topic omits the rows of %s.\n", omitted->items[i]);
}

typedef enum { RESULT_EQUAL, RESULT_NEEDS_RESYNC, RESULT_NOT_COMPARED } verify_result;

static bool verify_table(cdc_view *view, const char *name, verify_result *result, cdc_error *error)
{
    const cdc_catalog_entry *entry = cdc_view_find_table(view, name, error);
    cdc_outcome outcome = {};
    bool settled = false;

    *result = RESULT_NEEDS_RESYNC;
    if (entry == nullptr || !cdc_await_resync(view, name, &settled, error))
        return false;
    const cdc_state_table *known = cdc_state_add(&view->state, name);
    cdc_table_status status = cdc_get_table_status(known, nullptr);
    if (!settled)
        printf("%s: a resync is due, and no pipeline is running to do it\n", name);
    if (cdc_is_table_degraded(status)) {
        printf("%s: %s%s%s\n", name, cdc_get_table_status_name(status, true),
               known->stored->parked[0] != 0 ? ": " : "", known->stored->parked);
        return true;
    }
    bool ok = cdc_route_check_entry(view->config, &view->state, &view->catalog, entry, error) &&
              ((!known->stored->absent && known->stored->partitions > 0) ||
               cdc_fail(error, CDC_ERROR_TABLE, "the pipeline does not publish it yet")) &&
              cdc_verify_table(view, &entry->relation, &outcome, error);
    if (ok)
        print_outcome(entry, &outcome);
    else if (error->class == CDC_ERROR_TABLE)
        printf("%s: cannot be compared: %s\n", name, error->message);
    if (ok && outcome.impossible != nullptr)
        *result = RESULT_NOT_COMPARED;
    else if (ok && cdc_outcome_differences(&outcome) == 0)
        *result = entry->omitted_relations.count > 0 ? RESULT_NOT_COMPARED : RESULT_EQUAL;
    cdc_buffer_free(&outcome.named);
    (void)fflush(stdout);
    return ok || error->class == CDC_ERROR_TABLE;
}

static bool verify_tables(cdc_view *view, cdc_strings names, cdc_strings *differing, size_t *uncompared_count,
                          cdc_error *error)
{
    for (size_t i = 0; i < names.count; i++) {
        verify_result result = RESULT_NOT_COMPARED;

        if (!verify_table(view, names.items[i], &result, error))
            return false;
        *uncompared_count += result == RESULT_NOT_COMPARED;
        if (result == RESULT_NEEDS_RESYNC)
            cdc_strings_add(differing, names.items[i]);
    }
    return true;
}

/* With no operands, fails if the tables that were compared are not all that the configuration selects. */
static bool check_coverage(cdc_view *view, size_t table_count, cdc_error *error)
{
    cdc_strings unpublished = {};
    bool ok = cdc_view_list_unpublished(view, &unpublished, error);

    for (size_t i = 0; ok && i < unpublished.count; i++)
        printf("%s: not compared: it is not in the publication\n", unpublished.items[i]);
    (void)fflush(stdout);
    if (ok && unpublished.count > 0) {
        ok = cdc_fail_unpublished(unpublished.items[0], error);
    } else if (ok && table_count == 0) {
        cdc_fail(error, CDC_ERROR_FATAL, "no table is captured, so nothing was compared");
        ok = cdc_hint(error, "`cdcproto check` says why.");
    }
    cdc_strings_free(&unpublished);
    return ok;
}

int cdc_command_verify(const cdc_config *config, const cdc_arguments *arguments)
{
    cdc_view view = {.config = config};
    cdc_strings names = {}, differing = {};
    size_t uncompared_count = 0;
    cdc_error error;
    bool ok = cdc_view_open_source(&view, &error) && cdc_view_open_kafka(&view, &error) &&
              cdc_view_open_registry(&view, &error) &&
              choose_tables(&view, arguments->operands, &names, &error) &&
              verify_tables(&view, names, &differing, &uncompared_count, &error);

    if (ok && arguments->repair && differing.count > 0) {
        cdc_strings_free(&names);
        names = differing;
        differing = (cdc_strings){};
        printf("resync requested for %zu table(s); comparing again once a running pipeline has done it\n",
               names.count);
        ok = cdc_view_request_resync(&view, names, &error) && cdc_view_open_kafka(&view, &error) &&
             verify_tables(&view, names, &differing, &uncompared_count, &error);
    }
    ok = ok && (arguments->operands.count > 0 || check_coverage(&view, names.count, &error));
    int code = ok ? differing.count + uncompared_count > 0 : cdc_exit_with(&error);
    cdc_strings_free(&differing);
    cdc_strings_free(&names);
    cdc_view_close(&view);
    return code;
}
