#include "source/odbc/listing.h"

#include <ctype.h>

#include "base/memory.h"
#include "source/odbc/sql.h"

enum { TABLE = 2, TABLE_TYPE }; /* places in the result of SQLTables */

typedef struct {
    cdc_odbc_link *link;
    const cdc_config *config;
    cdc_odbc_tables *tables;
    unsigned long shard, shards;
} search;

static bool parse_shard(search *work, cdc_error *error)
{
    const char *text = work->config->source.odbc.shard != nullptr ? work->config->source.odbc.shard : "0/1";
    char *end = nullptr;

    work->shard = strtoul(text, &end, 10);
    if (isdigit((unsigned char)text[0]) && end[0] == '/' && isdigit((unsigned char)end[1]))
        work->shards = strtoul(end + 1, &end, 10);
    if (*end == 0 && work->shard < work->shards)
        return true;
    cdc_fail(error, CDC_ERROR_CONFIG, "source.shard is not i/n with i below n");
    cdc_hint(error, "Three shares are 0/3, 1/3 and 2/3.");
    return false;
}

/* Takes `from`. */
static bool add(search *work, const char *schema, const char *name, char *from, bool derived,
                cdc_error *error)
{
    char *full = cdc_format("%s%s%s", schema, schema[0] != 0 ? "." : "", name);
    uint64_t id = cdc_odbc_digest(0, full) | 1;
    bool ok = true;

    if ((id >> 1) % work->shards == work->shard &&
        (work->config->source.odbc.query != nullptr || cdc_config_captures_table(work->config, full))) {
        cdc_odbc_table *table = cdc_allocate(1, sizeof *table);

        *table = (cdc_odbc_table){.schema = cdc_copy_text(schema),
                                  .name = cdc_copy_text(name),
                                  .full_name = cdc_copy_text(full),
                                  .from = from,
                                  .id = id,
                                  .derived = derived,
                                  .users = 1};
        work->tables->items[work->tables->count++] = table;
        ok = cdc_odbc_describe(work->link, table, cdc_config_table(work->config, full), error) ||
             cdc_odbc_table_blame(table, error);
    } else {
        free(from);
    }
    free(full);
    return ok;
}

static bool add_query(search *work, cdc_error *error)
{
    const cdc_odbc_options *options = &work->config->source.odbc;
    size_t length = strlen(options->query);

    while (length > 0 && strchr("; \t\r\n", options->query[length - 1]) != nullptr)
        length--;
    work->tables->items = cdc_allocate(1, sizeof(cdc_odbc_table *));
    /* The line break ends a closing comment. */
    return add(work, "", options->query_name, cdc_format("(%.*s\n)", (int)length, options->query), true,
               error);
}

static bool is_hidden(const search *work, const char *schema, const char *name)
{
    const cdc_odbc_dialect *dialect = work->link->dialect;
    char *word = cdc_format(" %s ", schema);
    bool hidden = dialect->hidden_schemas != nullptr && strstr(dialect->hidden_schemas, word) != nullptr;

    free(word);
    if (dialect->catalog_is_schema && strcmp(schema, work->link->database) != 0)
        return true;
    if (work->config->source.odbc.mode == CDC_ODBC_CHANGES &&
        strncmp(name, "cdcproto_", strlen("cdcproto_")) == 0)
        return true;
    return hidden || (schema[0] == 0 && strncmp(name, "sqlite_", strlen("sqlite_")) == 0);
}

static bool list_tables(search *work, cdc_odbc_grid *grid, cdc_error *error)
{
    cdc_odbc_link *link = work->link;
    const cdc_odbc_options *options = &work->config->source.odbc;
    bool by_catalog = link->dialect->catalog_is_schema;
    cdc_buffer types = {};

    if (by_catalog && (link->database[0] == 0 || strcmp(link->database, "null") == 0))
        return cdc_fail(error, CDC_ERROR_CONFIG, "source.url names no Database");
    for (size_t i = 0; i < options->table_types.count; i++)
        cdc_odbc_join(&types, ",", cdc_copy_text(options->table_types.items[i]));
    /* Without a pattern, psqlODBC looks only along the search path. */
    const char *schemas = by_catalog || link->dialect->hidden_schemas == nullptr ? nullptr
                          : options->schema != nullptr                           ? options->schema
                                                                                 : "%";
    cdc_odbc_finish(link);
    SQLRETURN code = SQLTables(link->statement, by_catalog ? (SQLCHAR *)link->database : nullptr, SQL_NTS,
                               (SQLCHAR *)schemas, SQL_NTS, (SQLCHAR *)"%", SQL_NTS,
                               (SQLCHAR *)(types.size > 0 ? cdc_buffer_text(&types) : "TABLE"), SQL_NTS);
    cdc_buffer_free(&types);
    return cdc_odbc_grid_load(link, code, grid, error);
}

bool cdc_odbc_find_tables(cdc_odbc_link *link, const cdc_config *config, cdc_odbc_tables *tables,
                          cdc_error *error)
{
    search work = {link, config, tables, 0, 0};
    cdc_odbc_grid grid = {};

    *tables = (cdc_odbc_tables){};
    if (!parse_shard(&work, error))
        return false;
    if (config->source.odbc.query != nullptr)
        return add_query(&work, error);
    bool ok = list_tables(&work, &grid, error);

    tables->items = cdc_allocate(grid.rows, sizeof(cdc_odbc_table *));
    for (size_t row = 0; ok && row < grid.rows; row++) {
        const char *schema = cdc_odbc_schema_in(link, &grid, row), *name = cdc_odbc_cell(&grid, row, TABLE);

        if (!is_hidden(&work, schema, name))
            ok = add(&work, schema, name, cdc_odbc_name(link, schema, name),
                     strstr(cdc_odbc_cell(&grid, row, TABLE_TYPE), "VIEW") != nullptr, error);
    }
    cdc_odbc_grid_free(&grid);
    return ok;
}
