/* Finds what would keep the adapter from working, each with the statement that fixes it. */
#include <strings.h>

#include "base/memory.h"
#include "source/postgres/pgoutput.h"

static bool names_us(char *standbys, const char *application)
{
    char *rest = nullptr;

    for (char *name = strtok_r(standbys, " \t,()\"", &rest); name != nullptr;
         name = strtok_r(nullptr, " \t,()\"", &rest))
        if (strcmp(name, "*") == 0 || strcasecmp(name, application) == 0)
            return true;
    return false;
}

bool cdc_pg_refuse_synchronous(cdc_pg *pg, cdc_error *error)
{
    PGresult *result = cdc_pg_query(
        &pg->sql,
        "SELECT current_setting('synchronous_standby_names'), current_setting('application_name')"
        " WHERE NOT pg_is_in_recovery()",
        nullptr, error);
    if (result == nullptr)
        return false;
    bool named = PQntuples(result) > 0 && names_us(PQgetvalue(result, 0, 0), PQgetvalue(result, 0, 1));
    PQclear(result);
    if (!named)
        return true;
    cdc_fail(error, CDC_ERROR_RETRY,
             "synchronous_standby_names would take cdcproto for a synchronous standby");
    cdc_detail(error, "Commits would wait for Kafka, and count as replicated with no standby holding them.");
    return cdc_hint(
        error,
        "Name the real standbys: ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (standby1, standby2)'; "
        "SELECT pg_reload_conf();");
}

void cdc_pg_explain_plugin(cdc_pg *pg, const cdc_pg_connection *failed, cdc_error *error)
{
    if (cdc_pg_failed_with(failed, "58P01") && strstr(error->message, "cdcproto") != nullptr) {
        cdc_hint(error,
                 "Install the plugin on the database server: make install PG_CONFIG=/path/to/pg_config. "
                 "On a managed server, set source.plugin: pgoutput.");
    } else if (cdc_pg_failed_with(failed, "42501") && strstr(error->message, cdc_pg_plugin(pg)) != nullptr) {
        PGresult *now = cdc_pg_query(&pg->sql, "SHOW output_plugin_libraries", nullptr, &(cdc_error){});
        const char *allowed = now != nullptr ? PQgetvalue(now, 0, 0) : "pgoutput, test_decoding";

        if (now == nullptr)
            cdc_detail(error, "This role cannot read the setting: keep any other plugin that it lists.");
        cdc_hint(error, "ALTER SYSTEM SET output_plugin_libraries = %s%s%s; SELECT pg_reload_conf();",
                 allowed, allowed[0] != 0 ? ", " : "", cdc_pg_plugin(pg));
        PQclear(now);
    }
}

/* Only making a slot shows whether the plugin loads. That comes before any wait, so a timeout is a yes. */
static void check_plugin(cdc_pg *pg, bool has_slot, cdc_report *report)
{
    cdc_error error;
    char *probe =
        cdc_format("SET LOCAL lock_timeout = 100; SET LOCAL statement_timeout = 500;"
                   " SELECT pg_drop_replication_slot(slot_name) FROM pg_create_logical_replication_slot("
                   "'cdcproto_check_' || pg_backend_pid(), '%s', true)",
                   cdc_pg_plugin(pg));
    bool loads = cdc_pg_command(&pg->sql, probe, &error) || cdc_pg_failed_with(&pg->sql, "55P03") ||
                 cdc_pg_failed_with(&pg->sql, "57014");

    free(probe);
    if (loads) {
        cdc_report_add(report, CDC_FINDING_OK, "the server loads the plugin");
    } else if (!cdc_pg_failed_with(&pg->sql, "53400")) {
        cdc_pg_explain_plugin(pg, &pg->sql, &error);
        cdc_report_error(report, &error);
    } else if (!has_slot) {
        cdc_hint(cdc_report_add(report, CDC_FINDING_PROBLEM, "every replication slot is in use"),
                 "Drop one that is not needed, or raise max_replication_slots with ALTER SYSTEM and restart "
                 "the server.");
    }
}

enum { VERSION, LOGICAL, ROLE, MAY_REPLICATE, UNLIMITED, FEEDBACK, HAS_SLOT };

static void check_settings(cdc_pg *pg, const PGresult *facts, cdc_report *report)
{
    cdc_pg_connection replication = {};
    cdc_error error;
    bool usable = true;

    cdc_report_add(report, CDC_FINDING_OK, "PostgreSQL %s%s", PQgetvalue(facts, 0, VERSION),
                   pg->standby ? ", a standby" : "");
    if (pg->standby && PQserverVersion(pg->sql.raw) < 160000)
        usable = cdc_hint(cdc_report_add(report, CDC_FINDING_PROBLEM,
                                         "a standby can be the source only from PostgreSQL 16"),
                          "Point source.url at the primary.");
    if (!cdc_pg_flag(facts, 0, LOGICAL))
        usable = cdc_hint(cdc_report_add(report, CDC_FINDING_PROBLEM, "wal_level is not logical"),
                          "ALTER SYSTEM SET wal_level = logical; then restart the server.");
    if (!cdc_pg_connect(&pg->server, true, &replication, &error)) {
        if (!cdc_pg_flag(facts, 0, MAY_REPLICATE)) {
            cdc_fail(&error, CDC_ERROR_FATAL, "role %s may not replicate", PQgetvalue(facts, 0, ROLE));
            cdc_hint(&error, "ALTER ROLE %s REPLICATION;", PQgetvalue(facts, 0, ROLE));
        }
        cdc_report_error(report, &error);
        usable = false;
    }
    cdc_pg_disconnect(&replication);
    if (usable)
        check_plugin(pg, cdc_pg_flag(facts, 0, HAS_SLOT), report);
    if (!cdc_pg_refuse_synchronous(pg, &error))
        cdc_report_error(report, &error);
    if (cdc_pg_flag(facts, 0, UNLIMITED))
        cdc_hint(cdc_report_add(
                     report, CDC_FINDING_WARNING,
                     "max_slot_wal_keep_size is unlimited, so a stopped pipeline can fill the server's disk"),
                 "ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();");
    if (pg->standby && !cdc_pg_flag(facts, 0, FEEDBACK))
        cdc_hint(
            cdc_report_add(report, CDC_FINDING_WARNING,
                           "without hot_standby_feedback, a vacuum on the primary can invalidate the slot"),
            "ALTER SYSTEM SET hot_standby_feedback = on; SELECT pg_reload_conf();");
}

/* Lists each relation that a read would name, with the columns that it would select. */
static void list_reads(const cdc_pg *pg, const cdc_pg_table *table, cdc_buffer *pairs)
{
    const cdc_relation *relation = &table->entry.relation;
    const cdc_table_options *options = cdc_config_table(pg->config, relation->name);

    for (size_t leaf = 0; leaf < table->leaf_count + table->partitioned; leaf++) {
        uint32_t root = (uint32_t)relation->table->id;

        cdc_buffer_format(pairs, "%s[%u,%u,[0", pairs->size > 1 ? "," : "",
                          leaf < table->leaf_count ? table->leaves[leaf].oid : root, root);
        for (size_t i = 0; i < relation->table->n_columns; i++)
            if (!cdc_config_captures_column(options, relation->table->columns[i]->name))
                cdc_buffer_format(pairs, ",%u", relation->table->columns[i]->number);
        cdc_buffer_append_text(pairs, "]]");
    }
}

static const char privileges_sql[] =
    "SELECT format('%s.%I', relnamespace::regnamespace, relname), quote_ident(current_user), CASE"
    "  WHEN NOT has_schema_privilege(relnamespace, 'USAGE')"
    "    THEN format('GRANT USAGE ON SCHEMA %s TO %I; ', relnamespace::regnamespace, current_user) END,"
    "  denied, row_security_active(c.oid)"
    " FROM jsonb_array_elements($1::jsonb) AS r (item) JOIN pg_class c ON c.oid = (item ->> 0)::oid,"
    "  LATERAL (SELECT NOT has_table_privilege(c.oid, 'SELECT') AND EXISTS (SELECT FROM pg_attribute"
    "    WHERE attrelid = (item ->> 1)::oid AND (attnum > 0 OR attname IN ('ctid', 'xmin'))"
    "      AND NOT attisdropped AND NOT item -> 2 @> to_jsonb(attnum)"
    "      AND NOT has_column_privilege(c.oid, attname::text, 'SELECT'))) AS p (denied)"
    " WHERE denied OR row_security_active(c.oid) OR NOT has_schema_privilege(relnamespace, 'USAGE')";

static bool check_tables(cdc_pg *pg, cdc_report *report, cdc_error *error)
{
    cdc_severity severity =
        pg->config->source.snapshot == CDC_SNAPSHOT_NEVER ? CDC_FINDING_WARNING : CDC_FINDING_PROBLEM;
    cdc_pg_tables tables;
    cdc_buffer reads = {};

    if (!cdc_pg_describe(&pg->sql, pg->text, pg->config, 0, &tables, error))
        return false;
    cdc_buffer_append_text(&reads, "[");
    for (size_t i = 0; i < tables.count; i++)
        if (!tables.items[i].entry.only_if_known && tables.items[i].published)
            list_reads(pg, &tables.items[i], &reads);
    cdc_buffer_append_text(&reads, "]");
    PGresult *result = cdc_pg_query(&pg->sql, privileges_sql, cdc_buffer_text(&reads), error);
    bool ok =
        result != nullptr && (pg->pgoutput == nullptr || cdc_pgoutput_check(pg, &tables, report, error));
    for (int row = 0; ok && row < PQntuples(result); row++) {
        const char *table = PQgetvalue(result, row, 0), *role = PQgetvalue(result, row, 1);
        cdc_error *finding = cdc_report_add(report, severity, "role %s cannot read all of %s", role, table);

        reads.size = 0;
        cdc_buffer_append_text(&reads, PQgetvalue(result, row, 2));
        if (cdc_pg_flag(result, row, 3))
            cdc_buffer_format(&reads, "GRANT SELECT ON %s TO %s; ", table, role);
        if (cdc_pg_flag(result, row, 4))
            cdc_buffer_format(&reads, "ALTER ROLE %s BYPASSRLS; ", role);
        finding->class = CDC_ERROR_TABLE;
        cdc_hint(finding, "%.*s", (int)reads.size - 1, cdc_buffer_text(&reads));
    }
    PQclear(result);
    cdc_buffer_free(&reads);
    cdc_pg_tables_free(&tables);
    return ok;
}

void cdc_pg_check(void *self, cdc_report *report)
{
    cdc_pg *pg = self;
    cdc_error error;
    PGresult *facts =
        cdc_pg_query(&pg->sql,
                     "SELECT current_setting('server_version'), current_setting('wal_level') = 'logical', "
                     "quote_ident(rolname),"
                     "  rolreplication OR rolsuper, current_setting('max_slot_wal_keep_size') = '-1',"
                     "  current_setting('hot_standby_feedback')::bool, EXISTS (SELECT FROM "
                     "pg_replication_slots WHERE slot_name = $1)"
                     " FROM pg_roles WHERE rolname = current_user",
                     pg->slot, &error);

    if (facts != nullptr)
        check_settings(pg, facts, report);
    if (facts == nullptr || !check_tables(pg, report, &error))
        cdc_report_error(report, &error);
    PQclear(facts);
}
