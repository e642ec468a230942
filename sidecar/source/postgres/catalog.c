#include "source/postgres/catalog.h"

#include "base/memory.h"
#include "base/order.h"
#include "source/postgres/catalog_sql.h"
#include "source/postgres/fingerprint_build.h"
#include "source/postgres/omitted_relations.h"
#include "table_rules.h"
#include "types.h"

typedef struct {
    cdc_pg_text *text;
    cdc_pg_rows columns, indexes, leaves, types;
    cdc_pg_rows members; /* of the publication; no result unless the plugin is pgoutput */
    cdc_buffer owned;    /* pointers to free once the description is copied */
} describer;

static void advance(cdc_pg_rows *run, uint64_t oid)
{
    while (run->end < PQntuples(run->result) && cdc_pg_number(run->result, run->end, 0) < oid)
        run->end++;
    for (run->first = run->end; run->end < PQntuples(run->result); run->end++)
        if (cdc_pg_number(run->result, run->end, 0) != oid)
            break;
}

static void *keep(describer *d, void *memory)
{
    cdc_buffer_append(&d->owned, &memory, sizeof memory);
    return memory;
}

static void release_kept(describer *d)
{
    for (size_t i = 0; i < d->owned.size / sizeof(void *); i++)
        free(((void **)d->owned.data)[i]);
    d->owned.size = 0;
}

static char *utf8(describer *d, const char *text)
{
    cdc_buffer converted = {};

    cdc_pg_text_to_utf8(d->text, cdc_text_bytes(text), &converted);
    cdc_buffer_text(&converted);
    return keep(d, converted.data);
}

static uint32_t *numbers(describer *d, const char *list, size_t *count)
{
    uint32_t *items = keep(d, cdc_allocate(strlen(list), sizeof *items));

    *count = 0;
    for (char *rest = (char *)list; *rest != 0;) {
        items[*count] = (uint32_t)strtoul(rest, &rest, 10);
        *count += !cdc_numbers_cover(items, *count, &items[*count], 1); /* an index may name a column twice */
    }
    return items;
}

static char describe_type(const PGresult *result, int row, cdc_column *column)
{
    column->type_oid = (uint32_t)cdc_pg_number(result, row, COLUMN_TYPE);
    if (cdc_pg_flag(result, row, COLUMN_ARRAY))
        column->shape = CDCPROTO__SHAPE__SHAPE_ARRAY;
    cdc_pg_describe_type(column, (int32_t)cdc_pg_number(result, row, COLUMN_TYPMOD));
    return PQgetvalue(result, row, COLUMN_DELIMITER)[0];
}

bool cdc_pg_describe_types(cdc_pg_connection *sql, const char *pairs, cdc_column **columns,
                           cdc_pg_type_traits *traits, cdc_error *error)
{
    PGresult *result = cdc_pg_query(sql, given_types_sql, pairs, error);
    bool ok = result != nullptr;

    for (int row = 0; ok && row < PQntuples(result); row++)
        traits[row] = (cdc_pg_type_traits){.delimiter = describe_type(result, row, columns[row]),
                                           .is_enum = cdc_pg_flag(result, row, GIVEN_ENUM),
                                           .is_alterable = cdc_pg_flag(result, row, GIVEN_ALTERABLE)};
    PQclear(result);
    return ok;
}

void cdc_pg_assume_nulls(cdc_table *table)
{
    for (size_t i = 0; i < table->n_columns; i++)
        table->columns[i]->nullable =
            !cdc_numbers_cover(table->key, table->n_key, &table->columns[i]->number, 1);
    table->stable_numbers = false;
}

static void describe_columns(describer *d, cdc_table *table, cdc_pg_table *out)
{
    const PGresult *result = d->columns.result;
    size_t count = (size_t)(d->columns.end - d->columns.first);
    cdc_column *column = keep(d, cdc_allocate(count, sizeof *column));

    table->columns = keep(d, cdc_allocate(count, sizeof(cdc_column *)));
    out->columns = cdc_allocate(count, sizeof *out->columns);
    for (int row = d->columns.first; row < d->columns.end; row++, column++) {
        if (d->members.result != nullptr && cdc_pg_flag(result, row, COLUMN_GENERATED))
            continue;
        cdcproto__column__init(column);
        column->number = (uint32_t)cdc_pg_number(result, row, COLUMN_NUMBER);
        column->name = utf8(d, PQgetvalue(result, row, COLUMN_NAME));
        column->nullable = cdc_pg_flag(result, row, COLUMN_NULLABLE);
        out->columns[table->n_columns] =
            (cdc_pg_column){.sql = cdc_copy_text(PQgetvalue(result, row, COLUMN_SQL)),
                            .equals = cdc_copy_text(PQgetvalue(result, row, COLUMN_EQUALS)),
                            .type = cdc_copy_text(PQgetvalue(result, row, COLUMN_TYPE_SQL)),
                            .printer = cdc_copy_text(PQgetvalue(result, row, COLUMN_PRINTER)),
                            .delimiter = describe_type(result, row, column)};
        table->columns[table->n_columns++] = column;
    }
}

static bool never_null(const cdc_table *table, const Cdcproto__UniqueKey *key)
{
    for (size_t i = 0; i < key->n_columns; i++) {
        const cdc_column *column = cdc_column_by_number(table, key->columns[i]);

        if (column == nullptr || column->nullable)
            return false;
    }
    return true;
}

static void describe_keys(describer *d, cdc_table *table, cdc_key_candidates candidates)
{
    const PGresult *result = d->indexes.result;

    table->unique_keys = keep(d, cdc_allocate((size_t)(d->indexes.end - d->indexes.first), sizeof(void *)));
    for (int row = d->indexes.first; row < d->indexes.end; row++) {
        Cdcproto__UniqueKey *key = keep(d, cdc_allocate(1, sizeof *key));

        cdcproto__unique_key__init(key);
        key->columns = numbers(d, PQgetvalue(result, row, INDEX_COLUMNS), &key->n_columns);
        if (!never_null(table, key))
            continue;
        table->unique_keys[table->n_unique_keys++] = key;
        if (cdc_pg_flag(result, row, INDEX_PRIMARY))
            candidates.primary_key = (cdc_column_list){key->columns, key->n_columns};
        if (cdc_pg_flag(result, row, INDEX_IDENTITY))
            candidates.identity_index = (cdc_column_list){key->columns, key->n_columns};
    }
    cdc_column_list key = cdc_choose_key(&candidates);

    table->key = key.numbers;
    table->n_key = key.count;
}

static void refuse_unlogged(describer *d, const char *leaf, cdc_catalog_entry *entry)
{
    if (entry->problem != nullptr)
        return;
    entry->problem = cdc_allocate(1, sizeof *entry->problem);
    cdc_fail(entry->problem, CDC_ERROR_TABLE, "%s is unlogged, so its changes are not in the WAL",
             utf8(d, leaf));
    cdc_hint(entry->problem, "ALTER TABLE %s SET LOGGED; or add it to source.exclude.", utf8(d, leaf));
}

/* The description takes the replica identity of the partition that tells least. */
static void describe_leaves(describer *d, cdc_table *table, cdc_pg_table *out)
{
    const PGresult *result = d->leaves.result;
    int weakest = 3;

    table->identity_full = true;
    out->leaves = cdc_allocate((size_t)(d->leaves.end - d->leaves.first), sizeof *out->leaves);
    for (int row = d->leaves.first; row < d->leaves.end; row++) {
        cdc_pg_leaf leaf = {.oid = (uint32_t)cdc_pg_number(result, row, LEAF_OID),
                            .filenode = (uint32_t)cdc_pg_number(result, row, LEAF_FILENODE),
                            .sql = cdc_copy_text(PQgetvalue(result, row, LEAF_SQL))};
        size_t count = 0;
        uint32_t *identity = numbers(d, PQgetvalue(result, row, LEAF_IDENTITY), &count);
        bool full = cdc_pg_flag(result, row, LEAF_FULL);
        int strength = full ? 2 : count > 0 && cdc_numbers_cover(identity, count, table->key, table->n_key);

        if (strength < weakest) {
            weakest = strength;
            table->identity = identity;
            table->n_identity = count;
            table->identity_full = full;
            table->relation_sql = utf8(d, leaf.sql);
        }
        if (cdc_pg_flag(result, row, LEAF_UNLOGGED)) {
            refuse_unlogged(d, leaf.sql, &out->entry);
            out->entry.only_if_known = !out->partitioned;
        }
        if (out->partitioned)
            cdc_ids_add(&out->entry.partitions, leaf.oid);
        out->leaves[out->leaf_count++] = leaf;
    }
}

/* Returns false, with the error, if the publication would not send all of the table's changes as its own. */
static bool check_membership(describer *d, const cdc_pg_table *table, cdc_error *error)
{
    const PGresult *result = d->members.result;
    int row = d->members.first;
    const char *publication = utf8(d, PQgetvalue(result, row, MEMBER_PUBLICATION));

    if (cdc_pg_flag(result, row, MEMBER_FILTERED)) {
        cdc_fail(error, CDC_ERROR_TABLE,
                 "its publication has a row filter or a column list, which a snapshot would not honour");
        return cdc_hint(
            error,
            "Publish the whole table, and hide columns with exclude_columns; or add it to source.exclude.");
    }
    if (!cdc_pg_flag(result, row, MEMBER_ALL_ACTIONS)) {
        cdc_fail(error, CDC_ERROR_TABLE, "publication %s leaves out some of its changes", publication);
        return cdc_hint(error, "ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate');",
                        publication);
    }
    if (table->partitioned && !cdc_pg_flag(result, row, MEMBER_VIA_ROOT)) {
        cdc_fail(error, CDC_ERROR_TABLE, "publication %s sends its changes under the names of its partitions",
                 publication);
        return cdc_hint(error, "ALTER PUBLICATION %s SET (publish_via_partition_root = true);", publication);
    }
    return true;
}

static void describe_membership(describer *d, cdc_table *table, cdc_pg_table *out)
{
    cdc_error problem;

    advance(&d->members, table->id);
    cdc_pg_assume_nulls(table);
    out->published = d->members.first < d->members.end;
    if (out->published && out->entry.problem == nullptr && !check_membership(d, out, &problem))
        out->entry.problem = cdc_copy(&problem, sizeof problem);
}

static void describe_table(describer *d, const PGresult *result, int row, cdc_pg_table *out)
{
    cdc_table table = CDCPROTO__TABLE__INIT;

    table.id = cdc_pg_number(result, row, TABLE_OID);
    table.relation = (uint32_t)table.id;
    table.schema = utf8(d, PQgetvalue(result, row, TABLE_SCHEMA));
    table.name = utf8(d, PQgetvalue(result, row, TABLE_NAME));
    table.relation_sql = utf8(d, PQgetvalue(result, row, TABLE_SQL));
    table.stable_numbers = true;
    table.last_number = (uint32_t)cdc_pg_number(result, row, TABLE_LAST_NUMBER);
    out->sql = cdc_copy_text(PQgetvalue(result, row, TABLE_SQL));
    out->signature = cdc_copy_text(PQgetvalue(result, row, TABLE_SIGNATURE));
    out->partitioned = cdc_pg_flag(result, row, TABLE_PARTITIONED);
    out->of_extension = cdc_pg_flag(result, row, TABLE_EXTENSION);
    out->published = true;
    advance(&d->columns, table.id);
    advance(&d->indexes, table.id);
    advance(&d->leaves, table.id);
    advance(&d->types, table.id);

    describe_columns(d, &table, out);
    describe_keys(d, &table,
                  (cdc_key_candidates){.replica_identity = PQgetvalue(result, row, TABLE_REPLICA_IDENTITY)[0],
                                       .is_partitioned = out->partitioned});
    describe_leaves(d, &table, out);
    if (d->members.result != nullptr)
        describe_membership(d, &table, out);

    cdc_relation_set(&out->entry.relation, &table);
    out->entry.plain = !out->partitioned && d->members.result == nullptr && d->types.first == d->types.end;
    cdc_pg_fingerprint_build(
        &(cdc_pg_fingerprint_input){result, row, d->columns, d->leaves, d->types, d->members}, &table,
        &out->entry.fingerprint);
    release_kept(d);
}

static bool is_captured(describer *d, const cdc_config *config, const PGresult *result, int row)
{
    char *name = keep(d, cdc_format("%s.%s", utf8(d, PQgetvalue(result, row, TABLE_SCHEMA)),
                                    utf8(d, PQgetvalue(result, row, TABLE_NAME))));
    bool captured = cdc_config_captures_relation(config, name, cdc_pg_flag(result, row, TABLE_EXTENSION));

    release_kept(d);
    return captured;
}

static bool describe_rows(describer *d, cdc_pg_connection *sql, const PGresult *listed,
                          const cdc_config *filter, cdc_pg_tables *tables, cdc_error *error)
{
    int *chosen = cdc_allocate((size_t)PQntuples(listed), sizeof *chosen);
    size_t count = 0;
    cdc_buffer oids = {};

    cdc_buffer_append_text(&oids, "{0");
    for (int row = 0; row < PQntuples(listed); row++) {
        if (filter == nullptr || is_captured(d, filter, listed, row)) {
            chosen[count++] = row;
            cdc_buffer_format(&oids, ",%s", PQgetvalue(listed, row, TABLE_OID));
        }
    }
    cdc_buffer_append_text(&oids, "}");
    bool ok =
        (d->columns.result = cdc_pg_query(sql, columns_sql, cdc_buffer_text(&oids), error)) != nullptr &&
        (d->indexes.result = cdc_pg_query(sql, indexes_sql, cdc_buffer_text(&oids), error)) != nullptr &&
        (d->leaves.result = cdc_pg_query(sql, leaves_sql, cdc_buffer_text(&oids), error)) != nullptr &&
        (d->types.result = cdc_pg_query(sql, types_sql, cdc_buffer_text(&oids), error)) != nullptr;
    if (ok)
        *tables = (cdc_pg_tables){cdc_allocate(count, sizeof *tables->items), count};
    for (size_t i = 0; ok && i < count; i++)
        describe_table(d, listed, chosen[i], &tables->items[i]);
    PQclear(d->columns.result);
    PQclear(d->indexes.result);
    PQclear(d->leaves.result);
    PQclear(d->types.result);
    cdc_buffer_free(&d->owned);
    cdc_buffer_free(&oids);
    free(chosen);
    return ok;
}

static bool list_members(describer *d, cdc_pg_connection *sql, const char *publication, cdc_error *error)
{
    if (publication == nullptr)
        return true;
    char *query = cdc_format(MEMBERS_SQL, PQserverVersion(sql->raw) >= 150000 ? "pg_publication_namespace"
                                                                              : no_member_schemas_sql);
    d->members.result = cdc_pg_query(sql, query, publication, error);
    free(query);
    return d->members.result != nullptr;
}

bool cdc_pg_describe(cdc_pg_connection *sql, cdc_pg_text *text, const cdc_config *config, uint32_t oid,
                     cdc_pg_tables *tables, cdc_error *error)
{
    bool own_transaction = PQtransactionStatus(sql->raw) == PQTRANS_IDLE;
    describer d = {.text = text};
    char parameter[16];

    *tables = (cdc_pg_tables){};
    if (own_transaction && !cdc_pg_command(sql, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", error))
        return false;
    (void)snprintf(parameter, sizeof parameter, "%u", oid);
    PGresult *listed = cdc_pg_query(sql, tables_sql, parameter, error);
    bool ok = listed != nullptr && list_members(&d, sql, cdc_pg_publication(config), error) &&
              describe_rows(&d, sql, listed, oid == 0 ? config : nullptr, tables, error) &&
              (!own_transaction || cdc_pg_command(sql, "COMMIT", error));
    PQclear(listed);
    PQclear(d.members.result);
    if (!ok)
        cdc_pg_tables_free(tables);
    return ok;
}

static void free_sql_names(cdc_pg_table *table)
{
    for (size_t i = 0; i < table->entry.relation.table->n_columns; i++) {
        free(table->columns[i].sql);
        free(table->columns[i].equals);
        free(table->columns[i].printer);
        free(table->columns[i].type);
    }
    for (size_t i = 0; i < table->leaf_count; i++)
        free(table->leaves[i].sql);
    free(table->columns);
    free(table->leaves);
    free(table->sql);
    free(table->signature);
}

static cdc_catalog take_entries(cdc_pg_tables *tables)
{
    cdc_catalog catalog = {cdc_allocate(tables->count, sizeof *catalog.entries), tables->count};

    for (size_t i = 0; i < tables->count; i++) {
        free_sql_names(&tables->items[i]);
        catalog.entries[i] = tables->items[i].entry;
    }
    free(tables->items);
    *tables = (cdc_pg_tables){};
    return catalog;
}

void cdc_pg_tables_free(cdc_pg_tables *tables)
{
    cdc_catalog entries = take_entries(tables);

    cdc_catalog_free(&entries);
}

bool cdc_pg_list(cdc_pg_connection *sql, cdc_pg_text *text, const cdc_config *config, cdc_catalog *catalog,
                 cdc_error *error)
{
    cdc_pg_tables tables;

    if (!cdc_pg_describe(sql, text, config, 0, &tables, error))
        return false;
    size_t count = 0;
    for (size_t i = 0; i < tables.count; i++) {
        if (tables.items[i].published) {
            tables.items[count++] = tables.items[i];
        } else {
            cdc_pg_tables_free(&(cdc_pg_tables){cdc_copy(&tables.items[i], sizeof *tables.items), 1});
        }
    }
    tables.count = count;
    *catalog = take_entries(&tables);
    if (cdc_pg_find_omitted_relations(sql, text, catalog, error))
        return true;
    cdc_catalog_free(catalog);
    return false;
}

static int compare_with_oid(const void *oid, const void *entry)
{
    return cdc_compare_uint64(oid, &((const cdc_catalog_entry *)entry)->relation.table->id);
}

cdc_catalog_entry *cdc_pg_find_entry(const cdc_catalog *catalog, uint64_t oid)
{
    return bsearch(&oid, catalog->entries, catalog->count, sizeof *catalog->entries, compare_with_oid);
}

bool cdc_pg_explain_denial(const cdc_pg_connection *sql, const char *table, cdc_error *error)
{
    cdc_buffer role = {};

    if (!cdc_pg_failed_with(sql, "42501"))
        return false;
    cdc_buffer_append_quoted(&role, "\"", PQuser(sql->raw));
    error->class = CDC_ERROR_TABLE;
    cdc_hint(error,
             "GRANT SELECT ON %s TO %s; and, if it has row-level security, ALTER ROLE %s BYPASSRLS; "
             "The role also needs USAGE on the schema.",
             table, cdc_buffer_text(&role), cdc_buffer_text(&role));
    cdc_buffer_free(&role);
    return true;
}
