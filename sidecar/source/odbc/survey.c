#include "source/odbc/survey.h"

#include "base/memory.h"
#include "source/odbc/fingerprint.h"
#include "source/odbc/listing.h"
#include "source/odbc/tracking.h"

bool cdc_odbc_is_tracked(const cdc_odbc_capture *capture)
{
    return capture->profile == nullptr && capture->config->source.odbc.mode != CDC_ODBC_BULK;
}

static bool has_distinct_names(const cdc_odbc_table *table, cdc_error *error)
{
    for (const cdc_odbc_column *column = table->columns.items;
         column < table->columns.items + table->columns.count; column++)
        if (cdc_odbc_column_named(&table->columns, column->name) != column) {
            cdc_fail(error, CDC_ERROR_TABLE, "two of its columns are named %s", column->name);
            return cdc_hint(error, "Name them apart with AS.");
        }
    return table->columns.count > 0 || cdc_fail(error, CDC_ERROR_TABLE, "it has no columns");
}

bool cdc_odbc_survey(const cdc_odbc_capture *capture, cdc_odbc_tables *tables, cdc_error *error)
{
    bool ok = cdc_odbc_find_tables(capture->link, capture->config, tables, error);

    for (size_t i = 0; ok && i < tables->count; i++) {
        cdc_odbc_table *table = tables->items[i];
        cdc_odbc_tracking tracking = {};

        if (table->problem == nullptr &&
            (!has_distinct_names(table, error) ||
             (cdc_odbc_is_tracked(capture) &&
              !cdc_odbc_tracking_of(capture->link, capture->config, table, &tracking, error))))
            cdc_odbc_table_blame(table, error);
        free(tracking.sql);
        if (capture->profile != nullptr)
            ok = cdc_odbc_capture_table(capture, table, error);
        else
            cdc_odbc_table_seal(table, false);
    }
    return ok;
}

cdc_odbc_table *cdc_odbc_table_with_id(const cdc_odbc_tables *tables, uint64_t id)
{
    for (size_t i = 0; i < tables->count; i++)
        if (tables->items[i]->id == id)
            return tables->items[i];
    return nullptr;
}

bool cdc_odbc_tables_hold(const cdc_odbc_tables *tables, const cdc_odbc_table *table)
{
    const cdc_odbc_table *same = cdc_odbc_table_with_id(tables, table->id);

    return same != nullptr && same->digest == table->digest;
}

bool cdc_odbc_tables_equal(const cdc_odbc_tables *a, const cdc_odbc_tables *b)
{
    for (size_t i = 0; i < b->count; i++)
        if (!cdc_odbc_tables_hold(a, b->items[i]))
            return false;
    return a->count == b->count;
}

bool cdc_odbc_survey_again(const cdc_odbc_capture *capture, const cdc_odbc_tables *known,
                           cdc_odbc_tables *tables, cdc_error *error)
{
    enum { MOST_REPEATS = 5 };
    bool ok = cdc_odbc_survey(capture, tables, error);
    bool settled = !ok || known == nullptr || cdc_odbc_tables_equal(known, tables);

    for (int repeats = 0; !settled && repeats < MOST_REPEATS; repeats++) {
        cdc_odbc_tables previous = *tables;

        ok = cdc_odbc_survey(capture, tables, error);
        settled = !ok || cdc_odbc_tables_equal(&previous, tables);
        cdc_odbc_tables_release(&previous);
    }
    return ok;
}

/* Polling cannot see DDL change values, so a new or retyped column has the table read again. Changes see to
 * that themselves, and need it only where a table's place in the stream was set anew. */
static void add_fingerprint(const cdc_odbc_capture *capture, const cdc_odbc_table *table,
                            const cdc_odbc_bookmark *bookmark, cdc_catalog_entry *entry)
{
    const cdc_odbc_progress *start =
        bookmark != nullptr ? cdc_odbc_bookmark_find(bookmark, table->id) : nullptr;
    cdc_odbc_fact *facts = cdc_allocate(table->columns.count + 1, sizeof *facts);
    size_t count = 0;

    for (size_t i = 0; cdc_odbc_is_tracked(capture) && i < table->columns.count; i++) {
        const cdc_odbc_column *column = &table->columns.items[i];

        facts[count++] = (cdc_odbc_fact){cdc_odbc_digest(0, column->name),
                                         column->type->kind + ((uint64_t)column->scale << 32)};
    }
    if (capture->profile != nullptr && start != nullptr && start->mark != nullptr)
        facts[count++] = (cdc_odbc_fact){CDC_ODBC_START_FACT, cdc_odbc_digest(start->method, start->mark)};
    cdc_odbc_fingerprint_pack(facts, count, &entry->fingerprint);
    free(facts);
}

void cdc_odbc_catalog(const cdc_odbc_capture *capture, const cdc_odbc_tables *tables,
                      const cdc_odbc_bookmark *bookmark, cdc_catalog *catalog)
{
    *catalog = (cdc_catalog){cdc_allocate(tables->count, sizeof(cdc_catalog_entry)), tables->count};
    for (size_t i = 0; i < tables->count; i++) {
        const cdc_odbc_table *table = tables->items[i];

        cdc_relation_set(&catalog->entries[i].relation, table->relation.table);
        add_fingerprint(capture, table, bookmark, &catalog->entries[i]);
        catalog->entries[i].only_if_known = table->problem != nullptr && bookmark != nullptr;
        if (table->problem != nullptr)
            catalog->entries[i].problem = cdc_copy(table->problem, sizeof *table->problem);
    }
}
