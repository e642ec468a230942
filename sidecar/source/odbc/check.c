#include "source/odbc/check.h"

#include <errno.h>
#include <stdio.h>

#include "base/memory.h"
#include "source/odbc/fence.h"
#include "source/odbc/scan.h"
#include "source/odbc/sql.h"
#include "source/odbc/survey.h"
#include "source/odbc/tracking.h"

static void check_future_rows(const cdc_odbc_capture *capture, const cdc_odbc_table *table,
                              const cdc_odbc_tracking *tracking, cdc_report *report)
{
    enum { LEEWAY_S = 120 };
    char limit[CDC_ODBC_TIME_TEXT], *found = nullptr;
    cdc_buffer ahead = {};
    int64_t clock = 0;
    cdc_error error;

    if (!cdc_odbc_tracking_clock(tracking, capture->link, capture->config, &clock, &error)) {
        cdc_report_error(report, &error);
        return;
    }
    cdc_odbc_format_seconds(clock / 1000 + LEEWAY_S, limit);
    cdc_odbc_tracking_compare(tracking, capture->link->dialect, ">", limit, &ahead);
    char *sql = cdc_odbc_select(capture->link->dialect, 1,
                                cdc_format("1 FROM %s t WHERE %s", table->from, cdc_buffer_text(&ahead)));

    if (cdc_odbc_scalar(capture->link, sql, &found, &error) && found != nullptr)
        cdc_hint(cdc_report_add(report, CDC_FINDING_WARNING,
                                "%s has rows dated after the server's clock, which wait until it passes them",
                                table->relation.name),
                 "If the column holds UTC, set source.clock: utc.");
    free(found);
    free(sql);
    cdc_buffer_free(&ahead);
}

static void check_polled(const cdc_odbc_capture *capture, const cdc_odbc_table *table, cdc_report *report)
{
    const char *name = table->relation.name;
    cdc_odbc_tracking tracking = {};
    cdc_error error;

    if (!cdc_odbc_is_tracked(capture)) {
        if (capture->link->dialect->buffers && !cdc_odbc_can_page(table))
            cdc_hint(cdc_report_add(report, CDC_FINDING_WARNING,
                                    "the driver holds all of %s in memory while it is read", name),
                     "A primary key, or for a view or query the setting `key`, lets it be read in pages.");
    } else if (cdc_odbc_tracking_of(capture->link, capture->config, table, &tracking, &error)) {
        if (!tracking.indexed)
            cdc_report_add(report, CDC_FINDING_WARNING,
                           "no index serves %s of %s, so every poll scans the table", tracking.column->name,
                           name);
        if (tracking.column->nullable && tracking.nullable && !table->derived)
            cdc_hint(cdc_report_add(report, CDC_FINDING_WARNING,
                                    "every poll reads all rows of %s whose %s is NULL", name,
                                    tracking.column->name),
                     "Make the column NOT NULL to save that work.");
        if (tracking.is_time)
            check_future_rows(capture, table, &tracking, report);
    }
    free(tracking.sql);
}

/* The user may lack the right to ask, which is no fault. */
static void report_flaws(const cdc_odbc_capture *capture, const char *text, const cdc_odbc_table *table,
                         cdc_report *report)
{
    cdc_odbc_grid flaws = {};
    cdc_error error;

    if (text == nullptr)
        return;
    char *sql = cdc_odbc_capture_sql(capture, text, table, (cdc_odbc_range){});

    cdc_odbc_grid_query(capture->link, sql, &flaws, &error);
    for (size_t row = 0; row < flaws.rows; row++)
        cdc_report_add(report, CDC_FINDING_WARNING, "%s", cdc_odbc_cell(&flaws, row, 0));
    cdc_odbc_grid_free(&flaws);
    free(sql);
}

static void check_captured(const cdc_odbc_capture *capture, const cdc_odbc_table *table, cdc_report *report)
{
    if (table->left_out != nullptr)
        cdc_hint(cdc_report_add(report, CDC_FINDING_WARNING,
                                "the changes of %s lack these columns, which are not published: %s",
                                table->relation.name, table->left_out),
                 "%s",
                 capture->profile->table_ddl != nullptr ? capture->profile->enable
                                                        : "Capture the table anew to add a new column.");
    if (table->key_count == 0)
        cdc_report_add(report, CDC_FINDING_WARNING,
                       "%s has no key, so a change made while it is read may be published twice",
                       table->relation.name);
    report_flaws(capture, capture->profile->table_flaws, table, report);
}

static void put_statements(const cdc_odbc_capture *capture, const char *text, const cdc_odbc_table *table,
                           FILE *file)
{
    char *sql = cdc_odbc_capture_sql(capture, text, table, (cdc_odbc_range){});

    fprintf(file, "%s\n", sql);
    free(sql);
}

static void write_ddl(const cdc_odbc_capture *capture, const cdc_odbc_tables *tables, cdc_report *report)
{
    const char *path = capture->config->source.odbc.ddl_file;
    FILE *file = fopen(path, "we");
    size_t count = 0;

    if (file != nullptr) {
        put_statements(capture, capture->profile->ddl, nullptr, file);
        for (size_t i = 0; i < tables->count; i++) {
            const cdc_odbc_table *table = tables->items[i];

            if (table->variables.count > 0 && (table->problem != nullptr || table->left_out != nullptr)) {
                put_statements(capture, capture->profile->table_ddl, table, file);
                count++;
            }
        }
    }
    if (file == nullptr || fclose(file) != 0)
        cdc_report_add(report, CDC_FINDING_PROBLEM, "could not write %s: %s", path, strerror(errno));
    else
        cdc_report_add(report, CDC_FINDING_OK, "wrote the statements for %zu of %zu tables to %s", count,
                       tables->count, path);
}

void cdc_odbc_check(const cdc_odbc_capture *capture, cdc_report *report)
{
    const cdc_odbc_profile *profile = capture->profile;
    const cdc_odbc_options *options = &capture->config->source.odbc;
    cdc_odbc_tables tables = {};
    cdc_error error;

    cdc_report_add(report, CDC_FINDING_OK, "connected to %s through ODBC", capture->link->dialect->name);
    if (capture->link->dialect->experimental || (profile != nullptr && profile->experimental))
        cdc_hint(cdc_report_add(report, CDC_FINDING_WARNING,
                                "support for %s is experimental: it has never run against the real server",
                                capture->link->dialect->name),
                 "docs/source-odbc-changes.md describes a conformance test to run first.");
    if (cdc_odbc_is_tracked(capture) || (profile != nullptr && profile->fenced))
        cdc_odbc_fence_check(capture->link, capture->config,
                             profile != nullptr || options->mode == CDC_ODBC_INCREMENTING, report);
    if (cdc_odbc_is_tracked(capture))
        cdc_report_add(report, CDC_FINDING_WARNING, "this mode does not see %s; bulk and changes do",
                       options->mode == CDC_ODBC_INCREMENTING ? "updates or deletes" : "deletes");
    if (profile != nullptr)
        report_flaws(capture, profile->flaws, nullptr, report);
    if (cdc_odbc_survey(capture, &tables, &error)) {
        for (size_t i = 0; i < tables.count; i++)
            if (tables.items[i]->problem == nullptr)
                (profile != nullptr ? check_captured : check_polled)(capture, tables.items[i], report);
        if (profile != nullptr && profile->ddl != nullptr && options->ddl_file != nullptr)
            write_ddl(capture, &tables, report);
    } else {
        cdc_report_error(report, &error);
    }
    cdc_odbc_tables_release(&tables);
}
