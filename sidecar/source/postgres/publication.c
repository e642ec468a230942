/* Checks the publication that pgoutput reads. cdcproto only ever prints the statements that change one. */
#include "base/memory.h"
#include "source/postgres/pgoutput.h"

/* A hint that was cut short would be another statement. This leaves room for one more name and the rest. */
enum { LISTED_BYTES = 512 };

/* Publishing a table with no replica identity would make the application's updates and deletes fail. */
static bool can_publish(const cdc_pg_table *table)
{
    const cdc_table *described = table->entry.relation.table;

    return described->identity_full || described->n_identity > 0;
}

static size_t list_unpublished(const cdc_pg_tables *tables, cdc_report *report, cdc_buffer *list)
{
    size_t count = 0;

    for (const cdc_pg_table *table = tables->items; table < tables->items + tables->count; table++) {
        if (table->published || table->entry.problem != nullptr)
            continue;
        if (!can_publish(table))
            cdc_hint(
                cdc_report_add(report, CDC_FINDING_WARNING,
                               "table %s is not captured: with no replica identity it cannot be published",
                               table->entry.relation.name),
                "ALTER TABLE %s REPLICA IDENTITY FULL; and run check again.",
                table->entry.relation.table->relation_sql);
        else if (list->size < LISTED_BYTES)
            cdc_buffer_format(list, "%s%s", count > 0 ? ", " : "", table->sql);
        count += can_publish(table);
    }
    return count;
}

enum { NAME, EXISTS, HAS_ALL_ACTIONS, VIA_ROOT, HAS_GENERATED };

static void check_options(const PGresult *facts, cdc_report *report)
{
    const char *name = PQgetvalue(facts, 0, NAME);

    if (!cdc_pg_flag(facts, 0, HAS_ALL_ACTIONS))
        cdc_hint(cdc_report_add(report, CDC_FINDING_PROBLEM, "publication %s leaves out some kinds of change",
                                name),
                 "ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate');", name);
    if (!cdc_pg_flag(facts, 0, VIA_ROOT))
        cdc_hint(cdc_report_add(
                     report, CDC_FINDING_PROBLEM,
                     "publication %s does not send the changes of partitions under their table's name", name),
                 "ALTER PUBLICATION %s SET (publish_via_partition_root = true);", name);
    if (cdc_pg_flag(facts, 0, HAS_GENERATED))
        cdc_hint(cdc_report_add(report, CDC_FINDING_PROBLEM,
                                "publication %s sends generated columns, which a snapshot leaves out", name),
                 "ALTER PUBLICATION %s SET (publish_generated_columns = none);", name);
}

bool cdc_pgoutput_check(cdc_pg *pg, const cdc_pg_tables *tables, cdc_report *report, cdc_error *error)
{
    PGresult *facts = cdc_pg_query(
        &pg->sql,
        "SELECT quote_ident(name), p.oid IS NOT NULL, pubinsert AND pubupdate AND pubdelete AND pubtruncate,"
        "  pubviaroot, to_jsonb(p) ->> 'pubgencols' <> 'n'"
        " FROM (SELECT $1::text) AS given (name) LEFT JOIN pg_publication p ON pubname = name",
        cdc_pg_publication(pg->config), error);
    if (facts == nullptr)
        return false;

    const char *name = PQgetvalue(facts, 0, NAME);
    cdc_buffer list = {};
    size_t count = list_unpublished(tables, report, &list);
    if (!cdc_pg_flag(facts, 0, EXISTS))
        cdc_hint(cdc_report_add(report, CDC_FINDING_PROBLEM, "there is no publication %s", name),
                 "CREATE PUBLICATION %s%s%s WITH (publish_via_partition_root = true);", name,
                 count > 0 ? " FOR TABLE " : "", cdc_buffer_text(&list));
    else if (count > 0)
        cdc_hint(cdc_report_add(report, CDC_FINDING_WARNING,
                                "%zu table(s) are not captured, since publication %s lacks them", count,
                                name),
                 "ALTER PUBLICATION %s ADD TABLE %s;", name, cdc_buffer_text(&list));
    if (cdc_pg_flag(facts, 0, EXISTS))
        check_options(facts, report);
    cdc_buffer_free(&list);
    PQclear(facts);
    return true;
}
