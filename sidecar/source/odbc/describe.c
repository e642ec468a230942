#include "source/odbc/describe.h"

#include <strings.h>
#include <xxhash.h>

#include "base/memory.h"
#include "source/odbc/sql.h"

/* Places in the results of ODBC's catalog functions, which all begin with catalog, schema and table. */
enum { CATALOG, SCHEMA, TABLE };
enum { COLUMN_NAME = 3, COLUMN_TYPE_NAME = 5, COLUMN_IS_NULLABLE = 17 };
enum { KEY_COLUMN = 3, KEY_PLACE };
enum { INDEX_NON_UNIQUE = 3, INDEX_NAME = 5, INDEX_PLACE = 7, INDEX_COLUMN, INDEX_FILTER = 12 };

enum { LONGEST_SHORT_VALUE = 32767 };

uint64_t cdc_odbc_digest(uint64_t so_far, const char *text)
{
    return XXH3_64bits_withSeed(text, strlen(text), so_far);
}

static bool probe_column(cdc_odbc_link *link, SQLUSMALLINT number, cdc_odbc_column *column, cdc_error *error)
{
    char name[1024] = "", type_name[256] = "";
    SQLSMALLINT length = 0, type = 0, scale = 0, nullable = 0;
    SQLULEN size = 0;
    SQLLEN is_unsigned = 0, automatic = 0;

    if (!cdc_odbc_succeeded(link,
                            SQLDescribeCol(link->statement, number, (SQLCHAR *)name, sizeof name, &length,
                                           &type, &size, &scale, &nullable),
                            error))
        return false;
    SQLColAttribute(link->statement, number, SQL_DESC_TYPE_NAME, type_name, sizeof type_name, &length,
                    nullptr);
    SQLColAttribute(link->statement, number, SQL_DESC_UNSIGNED, nullptr, 0, nullptr, &is_unsigned);
    SQLColAttribute(link->statement, number, SQL_DESC_AUTO_UNIQUE_VALUE, nullptr, 0, nullptr, &automatic);
    *column = (cdc_odbc_column){.name = cdc_copy_text(name),
                                .quoted = cdc_odbc_name(link, "", name),
                                .type = cdc_odbc_type_named(link->dialect, type_name),
                                .nullable = true,
                                .automatic = automatic == SQL_TRUE};
    if (column->type == nullptr)
        column->type = cdc_odbc_type_of(type, is_unsigned == SQL_TRUE);
    Cdcproto__Kind kind = column->type->kind;

    column->large = (kind == CDCPROTO__KIND__KIND_STRING || kind == CDCPROTO__KIND__KIND_BYTES) &&
                    (size == 0 || size > LONGEST_SHORT_VALUE || type == SQL_LONGVARCHAR ||
                     type == SQL_WLONGVARCHAR || type == SQL_LONGVARBINARY);
    /* Drivers make up 28,6 (psqlODBC) and 38,0 (Oracle) for a number that has no declared size. */
    bool made_up = (size == 28 && scale == 6) || (size == 38 && scale == 0);
    if (kind == CDCPROTO__KIND__KIND_DECIMAL && !(column->type->flags & CDC_ODBC_UNSIZED) && !made_up &&
        (type == SQL_DECIMAL || type == SQL_NUMERIC) && scale >= 0 && (SQLULEN)scale <= size) {
        column->precision = (uint32_t)size;
        column->scale = scale;
    }
    return true;
}

bool cdc_odbc_probe(cdc_odbc_link *link, const char *from, cdc_odbc_columns *columns, cdc_error *error)
{
    char *sql = cdc_format("SELECT * FROM %s t WHERE 1 = 0", from);
    SQLSMALLINT count = 0;
    bool ok = cdc_odbc_execute(link, sql, error) &&
              cdc_odbc_succeeded(link, SQLNumResultCols(link->statement, &count), error);

    free(sql);
    *columns = (cdc_odbc_columns){.items = cdc_allocate((size_t)count, sizeof(cdc_odbc_column))};
    for (SQLSMALLINT i = 0; ok && i < count; i++) {
        cdc_odbc_column *column = &columns->items[i];

        ok = probe_column(link, (SQLUSMALLINT)(i + 1), column, error);
        if (ok) {
            columns->count++;
            columns->digest =
                cdc_odbc_digest(columns->digest + column->type->kind + ((uint64_t)column->precision << 8) +
                                    ((uint64_t)column->scale << 32),
                                column->name);
        }
    }
    cdc_odbc_finish(link);
    return ok;
}

void cdc_odbc_columns_free(cdc_odbc_columns *columns)
{
    for (size_t i = 0; i < columns->count; i++) {
        free(columns->items[i].name);
        free(columns->items[i].quoted);
    }
    free(columns->items);
    *columns = (cdc_odbc_columns){};
}

void cdc_odbc_column_remove(cdc_odbc_table *table, size_t index)
{
    cdc_odbc_column *column = &table->columns.items[index];

    free(column->name);
    free(column->quoted);
    memmove(column, column + 1, (--table->columns.count - index) * sizeof *column);
    for (size_t i = 0; i < table->key_count; i++)
        table->key[i] -= table->key[i] > index;
}

cdc_odbc_column *cdc_odbc_column_named(const cdc_odbc_columns *columns, const char *name)
{
    cdc_odbc_column *alike = nullptr;
    size_t alike_count = 0;

    for (cdc_odbc_column *column = columns->items; column < columns->items + columns->count; column++) {
        if (strcmp(column->name, name) == 0)
            return column;
        if (strcasecmp(column->name, name) == 0 && alike_count++ == 0)
            alike = column;
    }
    return alike_count == 1 ? alike : nullptr;
}

bool cdc_odbc_table_unchanged(cdc_odbc_link *link, const cdc_odbc_table *table, cdc_error *error)
{
    cdc_odbc_columns now = {};
    bool ok =
        cdc_odbc_probe(link, table->from, &now, error) &&
        (now.digest == table->columns.digest || cdc_fail(error, CDC_ERROR_TABLE, "its columns have changed"));

    cdc_odbc_columns_free(&now);
    return ok;
}

/* The first arguments of a catalog function. */
static SQLCHAR *catalog_of(const cdc_odbc_link *link, const cdc_odbc_table *table)
{
    return link->dialect->catalog_is_schema ? (SQLCHAR *)table->schema : nullptr;
}

static SQLCHAR *schema_of(const cdc_odbc_link *link, const cdc_odbc_table *table)
{
    return link->dialect->catalog_is_schema || table->schema[0] == 0 ? nullptr : (SQLCHAR *)table->schema;
}

#define ABOUT(link, table)                                                                                   \
    (link)->statement, catalog_of(link, table), SQL_NTS, schema_of(link, table), SQL_NTS,                    \
        (SQLCHAR *)(table)->name, SQL_NTS

const char *cdc_odbc_schema_in(const cdc_odbc_link *link, const cdc_odbc_grid *grid, size_t row)
{
    return cdc_odbc_cell(grid, row, link->dialect->catalog_is_schema ? CATALOG : SCHEMA);
}

/* Drivers take names as patterns, so a row may be about another table. */
static cdc_odbc_column *column_in(const cdc_odbc_link *link, const cdc_odbc_table *table,
                                  const cdc_odbc_grid *grid, size_t row, size_t place)
{
    if (strcmp(cdc_odbc_cell(grid, row, TABLE), table->name) != 0 ||
        strcmp(cdc_odbc_schema_in(link, grid, row), table->schema) != 0)
        return nullptr;
    return cdc_odbc_column_named(&table->columns, cdc_odbc_cell(grid, row, place));
}

/* What a result says of its columns is less exact than the catalog. */
static bool read_declarations(cdc_odbc_link *link, cdc_odbc_table *table, cdc_odbc_grid *grid,
                              cdc_error *error)
{
    if (!cdc_odbc_grid_load(link, SQLColumns(ABOUT(link, table), nullptr, 0), grid, error))
        return false;
    for (size_t row = 0; row < grid->rows; row++) {
        cdc_odbc_column *column = column_in(link, table, grid, row, COLUMN_NAME);
        const cdc_odbc_type *type =
            cdc_odbc_type_named(link->dialect, cdc_odbc_cell(grid, row, COLUMN_TYPE_NAME));

        if (column == nullptr)
            continue;
        column->nullable = strncmp(cdc_odbc_cell(grid, row, COLUMN_IS_NULLABLE), "NO", 2) != 0;
        if (type != nullptr && type->kind == CDCPROTO__KIND__KIND_STRING && column->type->kind == type->kind)
            column->type = type;
    }
    return true;
}

static bool read_primary_key(cdc_odbc_link *link, cdc_odbc_table *table, cdc_odbc_grid *grid,
                             cdc_error *error)
{
    if (!cdc_odbc_grid_load(link, SQLPrimaryKeys(ABOUT(link, table)), grid, error))
        return false;
    for (size_t place = 1; place <= grid->rows; place++)
        for (size_t row = 0; row < grid->rows; row++) {
            cdc_odbc_column *column = column_in(link, table, grid, row, KEY_COLUMN);

            if (column == nullptr || strtoul(cdc_odbc_cell(grid, row, KEY_PLACE), nullptr, 10) != place ||
                table->key_count == table->columns.count)
                continue;
            column->nullable = false;
            column->indexed |= table->key_count == 0;
            table->key[table->key_count++] = (size_t)(column - table->columns.items);
        }
    return true;
}

static bool covers_unique_index(const cdc_odbc_grid *indexes, const cdc_strings *names)
{
    for (size_t first = 0, row = 0; first < indexes->rows; first = row) {
        bool covered = strcmp(cdc_odbc_cell(indexes, first, INDEX_NON_UNIQUE), "0") == 0 &&
                       *cdc_odbc_cell(indexes, first, INDEX_FILTER) == 0;

        for (; row < indexes->rows && strcmp(cdc_odbc_cell(indexes, row, INDEX_NAME),
                                             cdc_odbc_cell(indexes, first, INDEX_NAME)) == 0;
             row++)
            covered = covered && cdc_strings_have(names, cdc_odbc_cell(indexes, row, INDEX_COLUMN));
        if (covered)
            return true;
    }
    return false;
}

/* Nothing can show that the key of a view or query is unique, so there the setting is believed. */
static void apply_chosen_key(cdc_odbc_table *table, const cdc_strings *names, const cdc_odbc_grid *indexes)
{
    if (names->count == 0 || names->count > table->columns.count ||
        (!table->derived && !covers_unique_index(indexes, names)))
        return;
    for (size_t i = 0; i < names->count; i++) {
        const cdc_odbc_column *column = cdc_odbc_column_named(&table->columns, names->items[i]);

        if (column == nullptr || (column->nullable && !table->derived))
            return;
    }
    for (table->key_count = 0; table->key_count < names->count; table->key_count++) {
        cdc_odbc_column *column = cdc_odbc_column_named(&table->columns, names->items[table->key_count]);

        column->nullable = false;
        table->key[table->key_count] = (size_t)(column - table->columns.items);
    }
}

bool cdc_odbc_describe(cdc_odbc_link *link, cdc_odbc_table *table, const cdc_table_options *options,
                       cdc_error *error)
{
    cdc_odbc_grid grid = {};
    bool ok = cdc_odbc_probe(link, table->from, &table->columns, error);

    table->key = cdc_allocate(table->columns.count, sizeof *table->key);
    if (ok && !table->derived)
        ok = read_declarations(link, table, &grid, error) && read_primary_key(link, table, &grid, error) &&
             cdc_odbc_grid_load(link, SQLStatistics(ABOUT(link, table), SQL_INDEX_ALL, SQL_QUICK), &grid,
                                error);
    for (size_t row = 0; ok && row < grid.rows; row++) {
        cdc_odbc_column *column = column_in(link, table, &grid, row, INDEX_COLUMN);

        if (column != nullptr && strcmp(cdc_odbc_cell(&grid, row, INDEX_PLACE), "1") == 0)
            column->indexed = true;
    }
    if (ok)
        apply_chosen_key(table, &options->key, &grid);
    for (size_t i = 0; i < table->key_count; i++)
        table->columns.items[table->key[i]].in_key = true;
    cdc_odbc_grid_free(&grid);
    return ok;
}

bool cdc_odbc_table_blame(cdc_odbc_table *table, const cdc_error *error)
{
    if (error->class != CDC_ERROR_TABLE)
        return false;
    table->problem = cdc_copy(error, sizeof *error);
    return true;
}

void cdc_odbc_table_seal(cdc_odbc_table *table, bool whole_old_rows)
{
    size_t count = table->columns.count;
    cdc_column *columns = cdc_allocate(count, sizeof *columns);
    cdc_column **pointers = cdc_allocate(count, sizeof(cdc_column *));
    uint32_t *key = cdc_allocate(table->key_count, sizeof *key);
    Cdcproto__UniqueKey unique = CDCPROTO__UNIQUE_KEY__INIT, *uniques = &unique;
    cdc_table described = CDCPROTO__TABLE__INIT;

    for (size_t i = 0; i < count; i++) {
        const cdc_odbc_column *column = &table->columns.items[i];

        cdcproto__column__init(pointers[i] = &columns[i]);
        columns[i].number = (uint32_t)i + 1;
        columns[i].name = column->name;
        columns[i].kind = column->type->kind;
        columns[i].nullable = column->nullable;
        columns[i].precision = column->precision;
        columns[i].scale = column->scale;
    }
    for (size_t i = 0; i < table->key_count; i++)
        key[i] = (uint32_t)table->key[i] + 1;
    described.id = table->id;
    described.schema = table->schema;
    described.name = table->name;
    described.columns = pointers;
    described.n_columns = count;
    described.key = described.identity = unique.columns = key;
    described.n_key = described.n_identity = unique.n_columns = table->key_count;
    described.unique_keys = &uniques;
    described.n_unique_keys = table->key_count > 0;
    described.identity_full = whole_old_rows;
    cdc_relation_set(&table->relation, &described);
    table->digest = cdc_odbc_digest(table->relation.shape + table->columns.digest + table->stamp,
                                    table->problem != nullptr ? table->problem->message : "");
    free(key);
    free(pointers);
    free(columns);
}

void cdc_odbc_table_release(cdc_odbc_table *table)
{
    if (table == nullptr || --table->users > 0)
        return;
    cdc_odbc_columns_free(&table->columns);
    cdc_relation_clear(&table->relation);
    cdc_pairs_free(&table->variables);
    cdc_odbc_grid_free(&table->layout);
    free(table->before_prefix);
    free(table->left_out);
    free(table->problem);
    free(table->key);
    free(table->from);
    free(table->full_name);
    free(table->name);
    free(table->schema);
    free(table);
}

void cdc_odbc_tables_release(cdc_odbc_tables *tables)
{
    for (size_t i = 0; i < tables->count; i++)
        cdc_odbc_table_release(tables->items[i]);
    free(tables->items);
    *tables = (cdc_odbc_tables){};
}
