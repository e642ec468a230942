/* Tests everything that a run needs, and changes nothing. */
#include <inttypes.h>

#include "base/memory.h"
#include "pattern.h"
#include "pipeline/masking.h"
#include "pipeline/omission_report.h"
#include "pipeline/existing_keys.h"
#include "pipeline/pipeline.h"
#include "pipeline/side_topics.h"
#include "pipeline/topic_admission.h"
#include "pipeline/view.h"
#include "sink/topics.h"

static void report_table(cdc_report *report, cdc_severity severity, const char *table, const cdc_error *error)
{
    cdc_error *finding = cdc_report_add(report, severity, "table %s: %s", table, error->message);

    finding->class = error->class;
    cdc_detail(finding, "%s", error->detail);
    cdc_hint(finding, "%s", error->hint);
}

static bool check_settings(const cdc_config *config, cdc_report *report)
{
    cdc_codec_mode mode = config->kafka.brokers != nullptr ? CDC_CODEC_REGISTER : CDC_CODEC_PRINT;
    size_t before = report->count;
    cdc_error error;

    if (!cdc_codec_validate(&config->defaults, mode, config->registry.url != nullptr, &error))
        cdc_report_error(report, &error);
    for (size_t i = 0; i < config->table_count && report->count == before; i++)
        if (!cdc_codec_validate(&config->tables[i].options, mode, config->registry.url != nullptr, &error))
            report_table(report, CDC_FINDING_PROBLEM, config->tables[i].name, &error);
    return report->count == before;
}

static void check_patterns(const char *option, cdc_strings patterns, const cdc_catalog *tables,
                           cdc_report *report)
{
    for (size_t i = 0; i < patterns.count; i++) {
        const char *pattern = patterns.items[i], *meant = nullptr;
        bool matches = false;

        for (size_t at = 0; at < tables->count && !matches; at++) {
            const cdc_relation *relation = &tables->entries[at].relation;

            matches = cdc_pattern_matches(pattern, relation->name);
            meant = cdc_pattern_matches(pattern, relation->table->name) ? relation->name : meant;
        }
        if (matches)
            continue;
        cdc_error *finding =
            cdc_report_add(report, meant != nullptr ? CDC_FINDING_PROBLEM : CDC_FINDING_WARNING,
                           "%s has %s, which matches no table that could be captured", option, pattern);
        finding->class = CDC_ERROR_CONFIG;
        cdc_hint(
            finding,
            "Patterns match schema.table%s%s, and letter case counts. A partition goes by its root's name.",
            meant != nullptr ? ", as in " : "", meant != nullptr ? meant : "");
    }
}

/* A slip in an exclusion would publish the table. */
static void check_selection(const cdc_view *view, cdc_report *report)
{
    cdc_config unexcluded = *view->config;
    cdc_view all = {.config = &unexcluded};
    cdc_strings exclude = view->config->source.exclude;
    cdc_error error;

    unexcluded.source.exclude = (cdc_strings){};
    if (exclude.count == 0 || cdc_view_open_source(&all, &error)) {
        check_patterns("source.include", unexcluded.source.include,
                       exclude.count > 0 ? &all.catalog : &view->catalog, report);
        check_patterns("source.exclude", exclude, &all.catalog, report);
    } else {
        cdc_report_error(report, &error);
    }
    cdc_view_close(&all);
}

/* A description has the identity of only one partition, and the others may need the same cure. */
static void cure_all_parts(const cdc_catalog_entry *entry, cdc_error *error)
{
    if (entry->partitions.count > 1)
        cdc_hint(error,
                 "DO $$ DECLARE p regclass; BEGIN FOR p IN SELECT relid FROM pg_partition_tree(%" PRIu64
                 ") WHERE isleaf LOOP EXECUTE format('ALTER TABLE %%s REPLICA IDENTITY FULL', p); END LOOP; "
                 "END $$;",
                 entry->relation.table->id);
}

static bool check_identity(const cdc_catalog_entry *entry, const cdc_route *route, cdc_report *report,
                           cdc_error *error)
{
    const cdc_table *table = entry->relation.table;

    if (table->relation_sql[0] == 0)
        return true;
    if (!cdc_route_check_identity(route, &entry->relation, error)) {
        cure_all_parts(entry, error);
        return false;
    }
    if (!table->identity_full && table->n_identity == 0) {
        cdc_error *finding =
            cdc_report_add(report, CDC_FINDING_WARNING,
                           "table %s has no replica identity, so its updates and deletes name no old row",
                           entry->relation.name);

        cdc_hint(finding,
                 "Give it a primary key that is not deferrable, or: ALTER TABLE %s REPLICA IDENTITY FULL;",
                 table->relation_sql);
        cure_all_parts(entry, finding);
    }
    return true;
}

static bool check_route(cdc_view *view, const cdc_catalog_entry *entry, cdc_report *report,
                        cdc_table_view *table, cdc_error *error)
{
    const cdc_relation *relation = &entry->relation;

    return cdc_route_check_entry(view->config, &view->state, &view->catalog, entry, error) &&
           cdc_masking_check_lineage(view->config, &view->state, relation, relation->table->id, nullptr,
                                     error) &&
           cdc_view_route(view, relation, table, error) &&
           cdc_route_check_form(&table->route, table->stored, error) &&
           check_identity(entry, &table->route, report, error);
}

static bool check_schemas(cdc_view *view, const cdc_relation *relation, cdc_check_mode mode,
                          cdc_report *report, cdc_table_view *table, cdc_error *error)
{
    if (mode == CDC_CHECK_BEFORE_RUN ||
        (view->sink != nullptr && view->config->registry.url != nullptr && view->registry == nullptr))
        return true;
    cdc_codec_mode codec_mode = view->config->kafka.brokers == nullptr && view->registry == nullptr
                                    ? CDC_CODEC_PRINT
                                : mode == CDC_CHECK_REGISTER ? CDC_CODEC_REGISTER
                                                             : CDC_CODEC_INSPECT;
    if (!cdc_view_codec(view, relation, codec_mode, report, table, error))
        return false;
    bool ok = view->sink == nullptr || table->stored->partitions > 0 ||
              cdc_check_existing_keys(view->sink, cdc_sink_topic(view->sink, table->stored->topic),
                                      &table->route, table->codec, error);
    cdc_codec_close(table->codec);
    if (!ok)
        return false;
    cdc_report_add(
        report, CDC_FINDING_OK, "table %s goes to %s as %s%s", relation->name, table->stored->topic,
        table->route.keyed ? "a record for each key" : "an event log",
        codec_mode == CDC_CODEC_REGISTER && view->registry != nullptr ? "; its schemas are registered" : "");
    return true;
}

static void report_table_problem(const cdc_view *view, const char *name, bool kafka_answers, cdc_error *error,
                                 cdc_report *report)
{
    /* That other tables may be parked does not let a first run start with this one. */
    if (error->class == CDC_ERROR_TABLE && kafka_answers &&
        cdc_config_table(view->config, name)->on_table_error == CDC_TABLE_ERROR_STOP)
        error->class = CDC_ERROR_FATAL;
    report_table(report, CDC_FINDING_PROBLEM, name, error);
}

static void check_tables(cdc_view *view, cdc_check_mode mode, bool kafka_answers, cdc_report *report)
{
    cdc_table_view *tables = cdc_allocate(view->catalog.count, sizeof *tables);
    const cdc_relation **relations = cdc_allocate(view->catalog.count, sizeof(cdc_relation *));
    size_t count = 0;
    cdc_error error;

    for (size_t i = 0; i < view->catalog.count; i++) {
        const cdc_catalog_entry *entry = &view->catalog.entries[i];
        const cdc_state_table *known = cdc_state_find(&view->state, entry->relation.name);

        if (entry->only_if_known && !cdc_strings_have(&view->config->source.include, entry->relation.name) &&
            !cdc_has_joined(known))
            continue;
        if (!check_route(view, entry, report, &tables[count], &error)) {
            report_table_problem(view, entry->relation.name, kafka_answers, &error, report);
            continue;
        }
        relations[count++] = &entry->relation;
    }
    if (view->catalog.count == 0)
        cdc_hint(cdc_report_add(report, CDC_FINDING_WARNING, "no table is captured yet"),
                 view->config->source.plugin == CDC_PLUGIN_PGOUTPUT
                     ? "A table must be in the publication, and pass source.include and source.exclude."
                     : "Check source.include and source.exclude.");
    if (kafka_answers && !cdc_look_up_table_topics(view, tables, count, &error)) {
        cdc_report_error(report, &error);
        count = 0;
    }
    /* The topic comes first, so that no schema is registered for one that is refused. */
    for (size_t i = 0; i < count; i++)
        if ((kafka_answers && !cdc_check_topic(view, &tables[i], report, &error)) ||
            !check_schemas(view, relations[i], mode, report, &tables[i], &error))
            report_table_problem(view, relations[i]->name, kafka_answers, &error, report);
    free(relations);
    free(tables);
}

static bool has_problem_since(const cdc_report *report, size_t first)
{
    for (size_t i = first; i < report->count; i++)
        if (report->findings[i].severity == CDC_FINDING_PROBLEM)
            return true;
    return false;
}

static bool has_problem_beyond_tables(const cdc_report *report)
{
    for (size_t i = 0; i < report->count; i++)
        if (report->findings[i].severity == CDC_FINDING_PROBLEM &&
            report->findings[i].text.class != CDC_ERROR_TABLE)
            return true;
    return false;
}

static void check_registry(cdc_view *view, cdc_report *report)
{
    size_t first = report->count;
    cdc_error error;

    if (!cdc_view_open_registry(view, &error))
        cdc_report_error(report, &error);
    if (view->registry != nullptr)
        cdc_registry_check(view->registry, report);
    if (has_problem_since(report, first)) {
        cdc_registry_close(view->registry);
        view->registry = nullptr;
    }
}

static void check_log_topic(cdc_view *view, const char *template, const char *prefix, cdc_report *report)
{
    cdc_topic *topic = cdc_side_topic(view->sink, template, prefix);
    cdc_error error;

    if (!cdc_topics_look_up(view->sink, &topic, 1, &error) || !cdc_side_topic_check(topic, &error))
        cdc_report_error(report, &error);
}

static void check_side_topics(cdc_view *view, cdc_report *report)
{
    const cdc_config *config = view->config;

    if (config->commits.records != CDC_COMMITS_NONE)
        check_log_topic(view, config->commits.topic, "", report);
    for (size_t i = 0; i < config->messages.prefixes.count; i++)
        check_log_topic(view, config->messages.topic, config->messages.prefixes.items[i], report);
}

/* Before a run the state is not read, since a dead instance's open transaction hides its end until the fence.
 */
static bool check_kafka(cdc_view *view, cdc_check_mode mode, bool *resuming, bool *is_name_taken,
                        cdc_report *report)
{
    cdc_error error;

    view->sink = cdc_sink_open(view->config, CDC_SINK_PLAIN, &error);
    if (view->sink != nullptr && !cdc_brokers_check(view->sink, report))
        return false;
    cdc_topic *state = view->sink != nullptr ? cdc_state_topic(view->sink) : nullptr;
    if (state == nullptr || !(mode == CDC_CHECK_BEFORE_RUN ? cdc_topics_look_up(view->sink, &state, 1, &error)
                                                           : cdc_view_open_kafka(view, &error))) {
        cdc_report_error(report, &error);
        return false;
    }
    *resuming = state->partitions > 0;
    if (mode != CDC_CHECK_BEFORE_RUN && view->source.self != nullptr &&
        !cdc_lease_check(view->sink, &view->source, CDC_LEASE_OTHER_SERVER, &error)) {
        cdc_report_error(report, &error);
        *is_name_taken = true;
    }
    check_side_topics(view, report);
    return true;
}

void cdc_pipeline_check(const cdc_config *config, cdc_check_mode mode, cdc_report *report, bool *resuming)
{
    cdc_view view = {.config = config};
    cdc_error error;

    *resuming = false;
    if (!check_settings(config, report))
        return;
    bool listed = cdc_view_open_source(&view, &error);
    if (!listed)
        cdc_report_error(report, &error);
    if (view.source.self != nullptr)
        view.source.ops->check(view.source.self, report);
    /* A source that is not set up, as with no publication, may list nothing whatever the configuration says.
     */
    bool tables_known = listed && (view.catalog.count > 0 || !has_problem_beyond_tables(report));
    bool is_name_taken = false;
    bool kafka_answers =
        config->kafka.brokers != nullptr && check_kafka(&view, mode, resuming, &is_name_taken, report);
    if (config->kafka.brokers != nullptr || mode != CDC_CHECK_BEFORE_RUN)
        check_registry(&view, report);
    /* The state is then another instance's: neither --recover nor a new schema would be right. */
    tables_known = tables_known && !is_name_taken;
    if (listed && !is_name_taken && !cdc_view_check_position(&view, &error))
        cdc_report_error(report, &error);
    if (tables_known) {
        check_selection(&view, report);
        cdc_masking_check_settings(&view, *resuming, kafka_answers, mode, report);
    }
    if (tables_known && mode != CDC_CHECK_BEFORE_RUN) /* a run logs them with each catalog */
        cdc_report_omitted_relations(&view.catalog, report);
    /* A pipeline that resumes meets its tables' errors in stream order. */
    if (tables_known && !(mode == CDC_CHECK_BEFORE_RUN && *resuming))
        check_tables(&view, mode, kafka_answers, report);
    cdc_view_close(&view);
}
