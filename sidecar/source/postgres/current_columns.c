#include "source/postgres/current_columns.h"

#include <inttypes.h>

#include "base/memory.h"
#include "source/postgres/adapter.h"

enum { RELATION_OID, ROOT_OID, SCHEMA_NAME, TABLE_NAME, LAST_ATTNUM, ATTNUM, COLUMN_NAME, IS_GENERATED };

static const char columns_sql[] =
    "SELECT c.oid, coalesce(pg_partition_root(c.oid)::oid, c.oid), nspname, relname, relnatts, attnum, "
    "attname,"
    "  attgenerated <> ''"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid"
    " WHERE c.oid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped ORDER BY c.oid, attnum";

static char *copy_name(cdc_pg *pg, const PGresult *result, int row, int field)
{
    cdc_buffer name = {};

    cdc_pg_text_to_utf8(pg->text, cdc_text_bytes(PQgetvalue(result, row, field)), &name);
    return (char *)cdc_buffer_text(&name);
}

static void read_relation(cdc_pg *pg, const PGresult *result, int first_row, int end_row,
                          cdc_relation *relation)
{
    cdc_table table = CDCPROTO__TABLE__INIT;
    cdc_column *columns = cdc_allocate((size_t)(end_row - first_row), sizeof *columns);

    table.id = cdc_pg_number(result, first_row, ROOT_OID);
    table.relation = (uint32_t)cdc_pg_number(result, first_row, RELATION_OID);
    table.schema = copy_name(pg, result, first_row, SCHEMA_NAME);
    table.name = copy_name(pg, result, first_row, TABLE_NAME);
    table.last_number = (uint32_t)cdc_pg_number(result, first_row, LAST_ATTNUM);
    table.columns = (cdc_column **)cdc_allocate((size_t)(end_row - first_row), sizeof(cdc_column *));
    for (int row = first_row; row < end_row; row++) {
        if (pg->pgoutput != nullptr && cdc_pg_flag(result, row, IS_GENERATED))
            continue; /* pgoutput does not send it */
        cdc_column *column = table.columns[table.n_columns] = &columns[table.n_columns];

        table.n_columns++;
        cdcproto__column__init(column);
        column->number = (uint32_t)cdc_pg_number(result, row, ATTNUM);
        column->name = copy_name(pg, result, row, COLUMN_NAME);
    }
    cdc_relation_set(relation, &table);
    for (size_t i = 0; i < table.n_columns; i++)
        free(columns[i].name);
    free(table.schema);
    free(table.name);
    free((void *)table.columns);
    free(columns);
}

bool cdc_pg_list_columns(void *self, cdc_ids ids, cdc_catalog *catalog, cdc_error *error)
{
    cdc_pg *pg = self;
    cdc_pg_cut snapshot = {};
    cdc_buffer oids = {};

    if (pg->stream.in_transaction && !cdc_pg_await_commit(pg, &snapshot, error))
        return false;
    free(snapshot.running);
    cdc_buffer_append_text(&oids, "{0");
    for (size_t i = 0; i < ids.count; i++)
        cdc_buffer_format(&oids, ",%" PRIu64, ids.items[i]);
    cdc_buffer_append_text(&oids, "}");
    PGresult *result = cdc_pg_query(&pg->sql, columns_sql, cdc_buffer_text(&oids), error);
    cdc_buffer_free(&oids);
    if (result == nullptr)
        return false;

    *catalog = (cdc_catalog){.entries = cdc_allocate(ids.count, sizeof *catalog->entries)};
    for (int first_row = 0, end_row = 0; first_row < PQntuples(result); first_row = end_row) {
        while (end_row < PQntuples(result) &&
               cdc_pg_number(result, end_row, RELATION_OID) == cdc_pg_number(result, first_row, RELATION_OID))
            end_row++;
        read_relation(pg, result, first_row, end_row, &catalog->entries[catalog->count++].relation);
    }
    PQclear(result);
    return true;
}
