#include "source/postgres/omitted_relations.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/order.h"

/* The descendants, at any depth, that store rows and are neither among the captured tables $1 nor read as
 * their partitions. No query sees another session's temporary table, or a partition whose detach is pending.
 */
enum { ANCESTOR_OID, DESCRIPTION };
static const char omitted_relations_sql[] =
    "WITH RECURSIVE tree (ancestor, member) AS ("
    "  SELECT inhparent, inhrelid FROM pg_inherits WHERE inhparent = ANY ($1::oid[]) AND NOT inhdetachpending"
    "  UNION"
    "  SELECT ancestor, inhrelid FROM tree JOIN pg_inherits ON inhparent = member WHERE NOT inhdetachpending"
    ")"
    "SELECT ancestor, format('%s.%s, %s', nspname, relname, CASE"
    "    WHEN relispartition THEN 'a foreign partition'"
    "    WHEN relkind = 'f' THEN 'a foreign inheritance child'"
    "    WHEN relpersistence = 'u' THEN 'an unlogged inheritance child'"
    "    ELSE 'an inheritance child that is not captured' END)"
    " FROM tree JOIN pg_class c ON c.oid = member JOIN pg_namespace n ON n.oid = relnamespace"
    " WHERE relkind = 'f' OR relkind = 'r' AND NOT relispartition AND relpersistence <> 't'"
    "   AND (relpersistence = 'u' OR member <> ALL ($1::oid[]))"
    " ORDER BY ancestor, nspname, relname";

static int compare_with_entry(const void *id, const void *entry)
{
    return cdc_compare_uint64(id, &((const cdc_catalog_entry *)entry)->relation.table->id);
}

bool cdc_pg_find_omitted_relations(cdc_pg_connection *sql, cdc_pg_text *text, cdc_catalog *catalog,
                                   cdc_error *error)
{
    cdc_buffer buffer = {};

    cdc_buffer_append_text(&buffer, "{0");
    for (size_t i = 0; i < catalog->count; i++)
        if (!catalog->entries[i].only_if_known)
            cdc_buffer_format(&buffer, ",%" PRIu64, catalog->entries[i].relation.table->id);
    cdc_buffer_append_text(&buffer, "}");
    PGresult *result = cdc_pg_query(sql, omitted_relations_sql, cdc_buffer_text(&buffer), error);
    bool ok = result != nullptr;

    for (int row = 0; ok && row < PQntuples(result); row++) {
        uint64_t ancestor = cdc_pg_number(result, row, ANCESTOR_OID);
        cdc_catalog_entry *entry =
            bsearch(&ancestor, catalog->entries, catalog->count, sizeof *entry, compare_with_entry);

        buffer.size = 0;
        cdc_pg_text_to_utf8(text, cdc_text_bytes(PQgetvalue(result, row, DESCRIPTION)), &buffer);
        cdc_strings_add(&entry->omitted_relations, cdc_buffer_text(&buffer));
    }
    PQclear(result);
    cdc_buffer_free(&buffer);
    return ok;
}
