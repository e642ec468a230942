/* Loads the column policy, and checks the settings' section and column names before anything is written. */
#include "ops/log.h"
#include "pipeline/session.h"
#include "transform/name_validation.h"

static void import_codec_states(const cdc_state *state, bool is_absent)
{
    for (const cdc_state_table *table = state->tables; table != nullptr; table = table->hh.next)
        if (table->stored != nullptr && table->stored->absent == is_absent)
            cdc_policy_import_codec_state(state->policy, table->stored->origin, table->stored->id,
                                          table->name, cdc_stored_bytes(table->stored->codec));
}

static void configure_policy(const cdc_config *config, cdc_state *state)
{
    cdc_policy_configure(cdc_state_get_policy(state), config);
    /* A renamed table's former names are absent, and their states are outdated. */
    import_codec_states(state, false);
    import_codec_states(state, true);
}

static void observe_tables(const cdc_config *config, cdc_policy *policy, const cdc_source *source,
                           const cdc_catalog *catalog, cdc_report *report)
{
    for (size_t i = 0; i < catalog->count; i++) {
        const cdc_relation *relation = &catalog->entries[i].relation;
        cdc_policy_table table = cdc_masking_describe_table(source, relation);
        cdc_error error;

        cdc_policy_observe_table(policy, &table);
        if (cdc_rules_check_columns(config, relation, &error))
            continue;
        cdc_error *finding =
            cdc_report_add(report, CDC_FINDING_PROBLEM, "table %s: %s", relation->name, error.message);
        finding->class = CDC_ERROR_CONFIG;
        cdc_hint(finding, "%s", error.hint);
    }
}

static void check_section(const cdc_table_section *section, const cdc_config *config, const cdc_state *state,
                          cdc_report *report)
{
    const cdc_state_table *known = cdc_state_find(state, section->name);

    if ((known != nullptr && known->stored != nullptr) ||
        cdc_policy_has_seen_table(state->policy, section->name)) {
        cdc_validate_column_names(state->policy, config, section->name, report);
    } else if (!section->options.optional) {
        cdc_error *finding = cdc_report_add(report, CDC_FINDING_PROBLEM,
                                            "the section tables.%s names no captured table", section->name);

        finding->class = CDC_ERROR_CONFIG;
        cdc_hint(finding,
                 "Write schema.table with no quotes; letter case counts. If the table does not exist yet, "
                 "set `optional: true` in the section.");
    }
}

/* `catalog` is the source's current list of tables, or NULL to read it. */
static bool check_names(const cdc_config *config, cdc_state *state, const cdc_source *source,
                        const cdc_catalog *catalog, cdc_report *report, cdc_error *error)
{
    cdc_config unsharded = *config;
    cdc_view all = {.config = &unsharded};
    bool ok = true;

    configure_policy(config, state);
    if (config->table_count == 0 && !cdc_rules_exist(config))
        return true;
    /* Shards have one configuration, whose names may be those of another shard's tables. */
    unsharded.source.odbc.shard = nullptr;
    if (config->source.odbc.shard != nullptr)
        ok = cdc_view_open_source(&all, error);
    else if (catalog == nullptr)
        ok = source->ops->list(source->self, &all.catalog, error);
    if (ok) {
        observe_tables(config, state->policy, source,
                       catalog == nullptr || config->source.odbc.shard != nullptr ? &all.catalog : catalog,
                       report);
        cdc_validate_column_names(state->policy, config, nullptr, report);
        for (size_t i = 0; i < config->table_count; i++)
            check_section(&config->tables[i], config, state, report);
    }
    cdc_view_close(&all);
    return ok;
}

/* Logs every finding but the last, which becomes the error. */
static bool fail_with_findings(const cdc_report *report, cdc_error *error)
{
    for (size_t i = 0; i + 1 < report->count; i++)
        cdc_log_error(CDC_LOG_ERROR, &report->findings[i].text);
    if (report->count > 0)
        *error = report->findings[report->count - 1].text;
    return report->count == 0;
}

bool cdc_masking_start_session(cdc_session *session, cdc_error *error)
{
    cdc_report report = {};
    /* An earlier session of this process has accepted the same settings. */
    bool ok = check_names(session->config, &session->state, &session->source, nullptr, &report, error) &&
              (session->run->started || fail_with_findings(&report, error));

    cdc_report_free(&report);
    return ok;
}

bool cdc_masking_start_view(cdc_view *view, cdc_error *error)
{
    cdc_report report = {};
    bool ok = cdc_policy_is_configured(view->state.policy) ||
              (check_names(view->config, &view->state, &view->source, &view->catalog, &report, error) &&
               fail_with_findings(&report, error));

    cdc_report_free(&report);
    return ok;
}

void cdc_masking_check_settings(cdc_view *view, bool resuming, bool kafka_answers, cdc_check_mode mode,
                                cdc_report *report)
{
    bool is_kafka_unavailable = view->config->kafka.brokers != nullptr && !kafka_answers;
    size_t first = report->count;
    cdc_error error;

    if (mode == CDC_CHECK_BEFORE_RUN && (resuming || is_kafka_unavailable))
        return;
    bool ok = check_names(view->config, &view->state, &view->source, &view->catalog, report, &error);
    /* The state that could not be read may show that a name was valid. */
    for (size_t i = first; is_kafka_unavailable && i < report->count; i++)
        report->findings[i].severity = CDC_FINDING_WARNING;
    if (!ok)
        cdc_report_error(report, &error);
}
