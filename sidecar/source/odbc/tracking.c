#include "source/odbc/tracking.h"

#include <time.h>

#include "base/memory.h"
#include "pattern.h"
#include "source/odbc/cell.h"
#include "source/odbc/sql.h"

/* The column that an entry of a setting names for this table, or NULL. */
static const char *entry_for(const char *entry, const char *table, bool by_pattern)
{
    const char *colon = strrchr(entry, ':');

    if (colon == nullptr || !by_pattern)
        return colon == nullptr && !by_pattern ? entry : nullptr;
    char *pattern = cdc_copy(entry, (size_t)(colon - entry));
    bool matches = cdc_pattern_matches(pattern, table);

    free(pattern);
    return matches ? colon + 1 : nullptr;
}

/* Entries with a pattern win over those without. `found` has room for them all. */
static bool choose(const cdc_odbc_table *table, const char *setting, const cdc_strings *entries,
                   const cdc_odbc_column **found, size_t *count, cdc_error *error)
{
    bool ok = true;

    for (int by_pattern = 1; by_pattern >= 0 && *count == 0; by_pattern--)
        for (size_t i = 0; ok && i < entries->count; i++) {
            const char *name = entry_for(entries->items[i], table->full_name, by_pattern);

            if (name == nullptr ||
                (found[(*count)++] = cdc_odbc_column_named(&table->columns, name)) != nullptr)
                continue;
            cdc_fail(error, CDC_ERROR_TABLE, "it has no column %s", name);
            ok = cdc_hint(error, "Add %s:COLUMN to %s, or put the table in source.exclude.", table->full_name,
                          setting);
        }
    return ok;
}

static bool choose_number(const cdc_odbc_table *table, const cdc_strings *entries,
                          const cdc_odbc_column **chosen, cdc_error *error)
{
    const cdc_odbc_column **found = cdc_allocate(entries->count + 1, sizeof(cdc_odbc_column *));
    size_t count = 0;
    bool ok = choose(table, "source.incrementing_column", entries, found, &count, error);

    *chosen = found[0];
    free(found);
    for (size_t i = 0; *chosen == nullptr && i < table->columns.count; i++)
        if (table->columns.items[i].automatic)
            *chosen = &table->columns.items[i];
    /* Not every driver knows an identity column, or SQLite's rowid, for automatic. */
    if (*chosen == nullptr && table->key_count == 1)
        *chosen = &table->columns.items[table->key[0]];
    return ok;
}

static bool track_number(const cdc_odbc_table *table, const cdc_odbc_options *options,
                         cdc_odbc_tracking *tracking, cdc_error *error)
{
    if (!choose_number(table, &options->incrementing_column, &tracking->column, error))
        return false;
    const cdc_odbc_column *column = tracking->column;
    Cdcproto__Kind kind = column != nullptr ? column->type->kind : CDCPROTO__KIND__KIND_UNSPECIFIED;

    if (column == nullptr || (kind != CDCPROTO__KIND__KIND_INT32 && kind != CDCPROTO__KIND__KIND_INT64 &&
                              kind != CDCPROTO__KIND__KIND_DECIMAL)) {
        cdc_fail(error, CDC_ERROR_TABLE, "it has no rising number to poll by");
        return cdc_hint(error,
                        "Name a column of integers in source.incrementing_column, or use source.mode: bulk.");
    }
    tracking->sql = cdc_format("t.%s", column->quoted);
    tracking->is_column = true;
    tracking->nullable = column->nullable;
    return true;
}

static bool track_times(const cdc_odbc_column **columns, size_t count, cdc_odbc_tracking *tracking,
                        cdc_error *error)
{
    cdc_buffer list = {};

    if (count == 0)
        return cdc_fail(error, CDC_ERROR_TABLE, "source.timestamp_column names no column for it");
    const cdc_odbc_type *type = columns[0]->type;
    for (size_t i = 0; i < count; i++)
        if (columns[i]->type->kind != CDCPROTO__KIND__KIND_TIMESTAMP ||
            ((columns[i]->type->flags ^ type->flags) & CDC_ODBC_ZONED))
            return cdc_fail(error, CDC_ERROR_TABLE,
                            "column %s of source.timestamp_column is not a timestamp%s", columns[i]->name,
                            i > 0 ? " like the first" : "");
    tracking->column = columns[0];
    tracking->is_time = tracking->nullable = true;
    tracking->is_column = count == 1 && type->compare == nullptr;
    for (size_t i = 0; i < count; i++) {
        cdc_odbc_join(&list, ", ", cdc_format("t.%s", columns[i]->quoted));
        tracking->nullable &= columns[i]->nullable || type->compare != nullptr;
    }
    char *first = cdc_odbc_wrap(count > 1 ? "COALESCE(@)" : nullptr, cdc_buffer_text(&list));
    tracking->sql = cdc_odbc_wrap(type->compare, first);
    free(first);
    cdc_buffer_free(&list);
    return true;
}

static bool track_time(const cdc_odbc_table *table, const cdc_odbc_options *options,
                       cdc_odbc_tracking *tracking, cdc_error *error)
{
    const cdc_odbc_column **found =
        cdc_allocate(options->timestamp_column.count + 1, sizeof(cdc_odbc_column *));
    size_t count = 0;
    bool ok = choose(table, "source.timestamp_column", &options->timestamp_column, found, &count, error) &&
              track_times(found, count, tracking, error);

    free(found);
    return ok && (options->mode == CDC_ODBC_TIMESTAMP ||
                  choose_number(table, &options->incrementing_column, &tracking->second, error));
}

bool cdc_odbc_tracking_of(const cdc_odbc_link *link, const cdc_config *config, const cdc_odbc_table *table,
                          cdc_odbc_tracking *tracking, cdc_error *error)
{
    const cdc_odbc_options *options = &config->source.odbc;

    *tracking = (cdc_odbc_tracking){};
    if (!(options->mode == CDC_ODBC_INCREMENTING ? track_number : track_time)(table, options, tracking,
                                                                              error))
        return false;
    tracking->indexed = tracking->is_column && (tracking->column->indexed || table->derived);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it cannot see that cdc_fail returns false. */
    uint64_t kind = tracking->is_time + (tracking->column->type->flags & CDC_ODBC_ZONED);
    tracking->method = cdc_odbc_digest(cdc_odbc_digest(kind, link->database), tracking->sql);
    return true;
}

void cdc_odbc_tracking_compare(const cdc_odbc_tracking *tracking, const cdc_odbc_dialect *dialect,
                               const char *comparison, const char *limit, cdc_buffer *conditions)
{
    if (limit == nullptr)
        return;
    char *literal = cdc_odbc_literal(dialect, tracking->column->type, limit);

    cdc_odbc_join(conditions, " AND ", cdc_format("%s %s %s", tracking->sql, comparison, literal));
    free(literal);
}

bool cdc_odbc_tracking_clock(const cdc_odbc_tracking *tracking, cdc_odbc_link *link, const cdc_config *config,
                             int64_t *ms, cdc_error *error)
{
    bool utc =
        (tracking->column->type->flags & CDC_ODBC_ZONED) || config->source.odbc.clock == CDC_ODBC_CLOCK_UTC;
    char *text = nullptr;
    bool ok =
        cdc_odbc_scalar(link, utc ? link->dialect->utc_clock : link->dialect->local_clock, &text, error) &&
        (cdc_odbc_parse_ms(text, ms) ||
         cdc_fail(error, CDC_ERROR_FATAL, "the server's clock gives no timestamp"));

    free(text);
    return ok;
}

void cdc_odbc_format_seconds(int64_t seconds, char text[CDC_ODBC_TIME_TEXT])
{
    time_t moment = (time_t)seconds;
    struct tm parts = {};

    gmtime_r(&moment, &parts);
    strftime(text, CDC_ODBC_TIME_TEXT, "%Y-%m-%d %H:%M:%S", &parts);
}
