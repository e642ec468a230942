#include "source/odbc/capture.h"

#include "base/clock.h"
#include "base/memory.h"
#include "source/odbc/fence.h"
#include "source/odbc/record_image.h"
#include "source/odbc/sql.h"
#include "source/odbc/trigger.h"

#define GAP "changes are missing"

enum { FOUND_SCHEMA, FOUND_TABLE, FOUND_PREFIX, FOUND_VALUES = 4 };

static void define_settings(const cdc_odbc_capture *capture, cdc_pairs *variables)
{
    const cdc_odbc_options *options = &capture->config->source.odbc;
    const cdc_odbc_dialect *dialect = capture->link->dialect;
    char *library = cdc_copy_text(options->journal != nullptr ? options->journal : ""), *journal = library;

    strsep(&journal, "/");
    cdc_odbc_define(variables, "library", cdc_odbc_string(dialect, library));
    cdc_odbc_define(variables, "journal", cdc_odbc_string(dialect, journal != nullptr ? journal : ""));
    cdc_odbc_define(variables, "control", cdc_odbc_name(capture->link, "", options->control_schema));
    cdc_odbc_define(variables, "pipeline", cdc_odbc_string(dialect, capture->config->name));
    cdc_odbc_trigger_define(capture->link, capture->config, nullptr, variables);
    free(library);
}

char *cdc_odbc_capture_sql(const cdc_odbc_capture *capture, const char *text, const cdc_odbc_table *table,
                           cdc_odbc_range range)
{
    const char *const positions[][2] = {
        {"from", range.from}, {"to", range.to}, {"reach", range.reach != nullptr ? range.reach : range.from}};
    const cdc_odbc_type *type = cdc_odbc_type_of(capture->profile->order[0].sql_type, false);
    cdc_pairs variables = {};

    define_settings(capture, &variables);
    for (size_t i = 0; table != nullptr && i < table->variables.count; i++)
        cdc_pairs_add(&variables, table->variables.keys[i], table->variables.values[i]);
    for (size_t i = 0; i < CDC_COUNT_OF(positions); i++)
        if (positions[i][1] != nullptr)
            cdc_odbc_define(&variables, positions[i][0],
                            cdc_odbc_literal(capture->link->dialect, type, positions[i][1]));
    char *sql = cdc_odbc_expand(text, &variables);

    cdc_pairs_free(&variables);
    return sql;
}

static bool gap(cdc_error *error, const char *whose, const char *why)
{
    char *detail = cdc_copy_text(why);

    cdc_fail(error, CDC_ERROR_FATAL, GAP " from %s", whose);
    cdc_detail(error, "%s", detail);
    free(detail);
    return cdc_hint(error, "`cdcproto run --recover` goes on from the present and reads every table again.");
}

bool cdc_odbc_is_gap(const cdc_error *error)
{
    return strncmp(error->message, GAP, strlen(GAP)) == 0;
}

void cdc_odbc_capture_interpret(const cdc_odbc_capture *capture, const cdc_odbc_table *table,
                                cdc_error *error)
{
    for (const char *const *code = capture->profile->lost_errors; table != nullptr && *code != nullptr;
         code++)
        if (strstr(error->detail, *code) != nullptr)
            gap(error, table->relation.name, error->detail);
}

bool cdc_odbc_capture_value(const cdc_odbc_capture *capture, const char *text, const cdc_odbc_table *table,
                            cdc_odbc_range range, char **value, cdc_error *error)
{
    char *sql = cdc_odbc_capture_sql(capture, text, table, range);
    bool ok = cdc_odbc_scalar(capture->link, sql, value, error);

    if (!ok)
        cdc_odbc_capture_interpret(capture, table, error);
    free(sql);
    return ok;
}

static bool query(const cdc_odbc_capture *capture, const char *text, const cdc_odbc_table *table,
                  cdc_odbc_grid *grid, cdc_error *error)
{
    if (text == nullptr)
        return true;
    char *sql = cdc_odbc_capture_sql(capture, text, table, (cdc_odbc_range){});
    bool ok = cdc_odbc_grid_query(capture->link, sql, grid, error);

    free(sql);
    return ok;
}

static void define_table(const cdc_odbc_capture *capture, cdc_odbc_table *table)
{
    const cdc_odbc_dialect *dialect = capture->link->dialect;
    cdc_buffer columns = {}, same_key = {};

    for (size_t i = 0; i < table->columns.count; i++) {
        const cdc_odbc_column *column = &table->columns.items[i];

        cdc_odbc_join(&columns, ", ", cdc_copy_text(column->quoted));
        if (column->in_key && capture->profile->key_test != nullptr)
            cdc_odbc_join(&same_key, "", cdc_odbc_wrap(capture->profile->key_test, column->quoted));
    }
    cdc_odbc_define(&table->variables, "columns", cdc_odbc_take(&columns));
    cdc_odbc_define(&table->variables, "same_key", cdc_odbc_take(&same_key));
    cdc_odbc_define(&table->variables, "source", cdc_copy_text(table->from));
    cdc_odbc_define(&table->variables, "source_text", cdc_odbc_string(dialect, table->from));
    cdc_odbc_define(&table->variables, "schema", cdc_odbc_string(dialect, table->schema));
    cdc_odbc_define(&table->variables, "table", cdc_odbc_string(dialect, table->name));
    if (capture->profile->table_ddl != nullptr)
        cdc_odbc_trigger_define(capture->link, capture->config, table, &table->variables);
}

static bool locate(const cdc_odbc_capture *capture, cdc_odbc_table *table, cdc_error *error)
{
    const cdc_odbc_profile *profile = capture->profile;
    cdc_odbc_grid found = {};
    bool ok = query(capture, profile->locate, table, &found, error) &&
              (found.rows == profile->located_rows ||
               cdc_fail(error, CDC_ERROR_TABLE, "its changes are not being kept"));

    for (size_t i = 0; i < found.rows * found.columns; i++)
        table->stamp =
            cdc_odbc_digest(table->stamp, cdc_odbc_cell(&found, i / found.columns, i % found.columns));
    for (size_t i = 0; i < FOUND_VALUES; i++) {
        char key[] = {'f', 'o', 'u', 'n', 'd', (char)('1' + i), 0};

        cdc_odbc_define(&table->variables, key,
                        cdc_odbc_string(capture->link->dialect, cdc_odbc_cell(&found, 0, i)));
    }
    if (ok && profile->names_table) {
        cdc_odbc_define(&table->variables, "changes",
                        cdc_odbc_name(capture->link, cdc_odbc_cell(&found, 0, FOUND_SCHEMA),
                                      cdc_odbc_cell(&found, 0, FOUND_TABLE)));
        if (*cdc_odbc_cell(&found, 0, FOUND_PREFIX) != 0)
            table->before_prefix = cdc_copy_text(cdc_odbc_cell(&found, 0, FOUND_PREFIX));
    }
    cdc_odbc_grid_free(&found);
    return ok;
}

static bool is_held(const cdc_odbc_columns *held, const char *prefix, const char *name)
{
    char *full = cdc_format("%s%s", prefix, name);
    bool found = cdc_odbc_column_named(held, full) != nullptr;

    free(full);
    return found;
}

/* A column that the change table lacks would look NULL in every change, so it is not published at all. */
static bool keep_held_columns(const cdc_odbc_capture *capture, cdc_odbc_table *table, cdc_error *error)
{
    char *changes = cdc_odbc_capture_sql(capture, "{changes}", table, (cdc_odbc_range){});
    cdc_odbc_columns held = {};
    cdc_odbc_grid computed = {};
    cdc_buffer left_out = {};
    bool ok = cdc_odbc_probe(capture->link, changes, &held, error) &&
              query(capture, capture->profile->computed, table, &computed, error);

    for (size_t i = 0; ok && i < table->columns.count;) {
        const cdc_odbc_column *column = &table->columns.items[i];

        if (is_held(&held, "", column->name) &&
            (table->before_prefix == nullptr || is_held(&held, table->before_prefix, column->name)) &&
            !cdc_odbc_grid_has(&computed, column->name) &&
            !(column->large && capture->profile->lobs_lack_values)) {
            i++;
        } else if (column->in_key) {
            ok = cdc_fail(error, CDC_ERROR_TABLE, "its changes lack the key's column %s", column->name);
        } else {
            cdc_odbc_join(&left_out, ", ", cdc_copy_text(column->name));
            cdc_odbc_column_remove(table, i);
        }
    }
    table->left_out = (char *)(left_out.size > 0 ? cdc_buffer_text(&left_out) : nullptr);
    cdc_odbc_grid_free(&computed);
    cdc_odbc_columns_free(&held);
    free(changes);
    return ok;
}

static bool fit(const cdc_odbc_capture *capture, cdc_odbc_table *table, cdc_error *error)
{
    const cdc_odbc_profile *profile = capture->profile;

    define_table(capture, table);
    if (!locate(capture, table, error) || ((profile->names_table || profile->table_ddl != nullptr) &&
                                           !keep_held_columns(capture, table, error))) {
        char *cure = cdc_odbc_capture_sql(capture, profile->enable, table, (cdc_odbc_range){});

        if (error->class == CDC_ERROR_TABLE)
            cdc_hint(error, "%s", cure);
        free(cure);
        return false;
    }
    return profile->layout == nullptr || (query(capture, profile->layout, table, &table->layout, error) &&
                                          cdc_odbc_image_readable(table, error));
}

bool cdc_odbc_capture_table(const cdc_odbc_capture *capture, cdc_odbc_table *table, cdc_error *error)
{
    bool ok = table->problem != nullptr || fit(capture, table, error) || cdc_odbc_table_blame(table, error);
    bool whole = capture->profile->whole_old_rows;

    for (size_t i = 0; i < table->columns.count; i++) {
        cdc_odbc_column *column = &table->columns.items[i];

        whole &= !(column->large && capture->profile->lobs_lack_old_values);
        /* A change that waits to be read may be older than the column, or than its NOT NULL. */
        column->nullable |= !column->in_key;
        table->stamp = cdc_odbc_digest(table->stamp + column->type->kind, column->name);
    }
    cdc_odbc_table_seal(table, whole);
    return ok;
}

int cdc_odbc_compare_positions(const char *a, const char *b)
{
    size_t a_length = strlen(a), b_length = strlen(b);

    return a_length != b_length ? (a_length > b_length) - (a_length < b_length) : strcmp(a, b);
}

const char *cdc_odbc_table_from(const cdc_odbc_bookmark *bookmark, const cdc_odbc_table *table)
{
    const char *stream = cdc_odbc_bookmark_find(bookmark, 0)->mark,
               *own = cdc_odbc_bookmark_find(bookmark, table->id)->mark;

    return cdc_odbc_compare_positions(own, stream) > 0 ? own : stream;
}

bool cdc_odbc_capture_head(const cdc_odbc_capture *capture, const char *from, char **head, cdc_error *error)
{
    if (!cdc_odbc_capture_value(capture, capture->profile->head, nullptr, (cdc_odbc_range){}, head, error))
        return false;
    if (*head == nullptr)
        return cdc_fail(error, CDC_ERROR_RETRY, "the database has not yet captured any change");
    return from == nullptr || cdc_odbc_compare_positions(*head, from) >= 0 ||
           gap(error, "the database",
               "Its latest change is older than the stored position: it was restored, or its changes were "
               "emptied.");
}

bool cdc_odbc_capture_intact(const cdc_odbc_capture *capture, const cdc_odbc_table *table,
                             cdc_odbc_range range, cdc_error *error)
{
    char *floor = nullptr;
    bool ok =
        cdc_odbc_capture_value(capture, capture->profile->floor, table, range, &floor, error) &&
        ((floor != nullptr && cdc_odbc_compare_positions(floor, range.from) <= 0) ||
         gap(error, table->relation.name, "The database has let go of changes that were not yet delivered."));

    free(floor);
    return ok;
}

static uint64_t method_of(const cdc_odbc_capture *capture)
{
    return cdc_odbc_digest(
        cdc_odbc_digest(capture->config->source.odbc.profile, capture->link->dialect->name),
        capture->link->database);
}

static bool has_joined(const cdc_odbc_capture *capture, const cdc_odbc_bookmark *bookmark, uint64_t table)
{
    const cdc_odbc_progress *progress = cdc_odbc_bookmark_find(bookmark, table);

    return progress != nullptr && progress->mark != nullptr && progress->method == method_of(capture);
}

bool cdc_odbc_capture_resumable(const cdc_odbc_capture *capture, const cdc_odbc_tables *tables,
                                const cdc_odbc_bookmark *bookmark, cdc_error *error)
{
    const cdc_odbc_progress *stream = cdc_odbc_bookmark_find(bookmark, 0);
    char *head = nullptr, *reach = nullptr;

    if (stream == nullptr)
        return true;
    if (!has_joined(capture, bookmark, 0))
        return gap(error, "the database", "The stored position is of another database or profile.");
    bool ok = cdc_odbc_capture_head(capture, stream->mark, &head, error);

    /* Asking how far back the range reaches fails if its start is gone, so that is looked at first. */
    for (int round = 0; ok && round < (capture->profile->reach != nullptr ? 2 : 1); round++) {
        if (round > 0)
            ok = cdc_odbc_capture_value(capture, capture->profile->reach, nullptr,
                                        (cdc_odbc_range){stream->mark, head, nullptr}, &reach, error);
        for (size_t i = 0; ok && i < tables->count; i++)
            if (tables->items[i]->problem == nullptr && has_joined(capture, bookmark, tables->items[i]->id))
                ok = cdc_odbc_capture_intact(
                    capture, tables->items[i],
                    (cdc_odbc_range){cdc_odbc_table_from(bookmark, tables->items[i]), head, reach}, error);
    }
    free(reach);
    free(head);
    return ok;
}

static bool settled_head(const cdc_odbc_capture *capture, char **head, cdc_error *error)
{
    cdc_odbc_fence fence = {};
    bool ok = cdc_odbc_capture_head(capture, nullptr, head, error);

    if (capture->profile->fenced)
        cdc_odbc_fence_raise(&fence, true);
    while (ok && fence.raised)
        ok = cdc_odbc_fence_try(&fence, capture->link, capture->config, error) &&
             (!fence.raised || cdc_sleep_ms(CDC_ODBC_FENCE_RETRY_MS) ||
              cdc_fail(error, CDC_ERROR_RETRY, "stopped while waiting for open transactions"));
    cdc_odbc_fence_free(&fence);
    return ok;
}

bool cdc_odbc_capture_join(const cdc_odbc_capture *capture, const cdc_odbc_tables *tables,
                           cdc_odbc_bookmark *bookmark, cdc_error *error)
{
    char *head = nullptr, *floor = nullptr;
    bool ok = true;

    for (size_t i = 0; ok && i < tables->count; i++) {
        const cdc_odbc_table *table = tables->items[i];

        if (table->problem != nullptr || has_joined(capture, bookmark, table->id))
            continue;
        ok = (head != nullptr || settled_head(capture, &head, error)) &&
             cdc_odbc_capture_value(capture, capture->profile->floor, table,
                                    (cdc_odbc_range){head, head, nullptr}, &floor, error);
        if (!ok)
            break;
        cdc_odbc_progress start = {.method = method_of(capture), .mark = head};

        if (!has_joined(capture, bookmark, 0))
            cdc_odbc_bookmark_put(bookmark, &start);
        start.table = table->id;
        start.digest = table->stamp;
        start.mark = floor != nullptr && cdc_odbc_compare_positions(floor, head) > 0 ? floor : head;
        cdc_odbc_bookmark_put(bookmark, &start);
    }
    free(floor);
    free(head);
    return ok;
}

static bool run(const cdc_odbc_capture *capture, const char *text, const cdc_odbc_table *table,
                const char *from, cdc_error *error)
{
    if (text == nullptr)
        return true;
    char *sql = cdc_odbc_capture_sql(capture, text, table, (cdc_odbc_range){from, nullptr, nullptr});
    bool ok = cdc_odbc_execute(capture->link, sql, error);

    cdc_odbc_finish(capture->link);
    free(sql);
    return ok;
}

bool cdc_odbc_capture_prune(const cdc_odbc_capture *capture, const cdc_odbc_tables *tables,
                            const char *confirmed, cdc_error *error)
{
    /* The log goes first: an entry of it that has lost its rows is a gap to whoever reads from before it. */
    bool ok = run(capture, capture->profile->prune, nullptr, confirmed, error);

    for (size_t i = 0; ok && i < tables->count; i++)
        ok = tables->items[i]->problem != nullptr ||
             run(capture, capture->profile->prune_table, tables->items[i], confirmed, error);
    return ok;
}
