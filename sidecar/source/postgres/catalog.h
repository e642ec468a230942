/* catalog.h - describes tables from the live catalog, as the plugin does from the historic one.
 * It takes no lock on them, so a migration never holds it up. */
#ifndef CDC_PG_CATALOG_H
#define CDC_PG_CATALOG_H

#include "source/postgres/connection.h"
#include "source/postgres/text_row.h"
#include "source/source.h"

/* SQL text here is quoted, and in the database's encoding. */
typedef struct {
    char *sql;
    char *equals; /* the operator that its index serves, after a cast to `type` */
    char *type;
    char *printer; /* a function that gives its text, or empty */
    char delimiter;
} cdc_pg_column;

typedef struct {
    uint32_t oid;
    uint32_t filenode;
    char *sql;
} cdc_pg_leaf;

typedef struct {
    cdc_catalog_entry entry;
    char *sql;
    char *signature; /* CDC_PG_SIGNATURE: it changes when a column does */
    bool partitioned, of_extension;
    bool published;         /* with pgoutput */
    cdc_pg_column *columns; /* one for each of the description's */
    cdc_pg_leaf *leaves;    /* by OID; a plain table is its own */
    size_t leaf_count;
} cdc_pg_table;

typedef struct {
    cdc_pg_table *items; /* by OID */
    size_t count;
} cdc_pg_tables;

#define CDC_PG_SIGNATURE(oid)                                                                                \
    "(SELECT sum(hashtextextended((attnum, attname, atttypid, attnotnull)::text, 0))::text FROM "            \
    "pg_attribute"                                                                                           \
    " WHERE attrelid = " oid " AND attnum > 0)"

/* Describes the table with that OID whatever it is called now, or with 0 every captured table. */
bool cdc_pg_describe(cdc_pg_connection *sql, cdc_pg_text *text, const cdc_config *config, uint32_t oid,
                     cdc_pg_tables *tables, cdc_error *error);
void cdc_pg_tables_free(cdc_pg_tables *tables);

typedef struct {
    char delimiter;    /* of an array's elements */
    bool is_enum;      /* and not an array */
    bool is_alterable; /* its text may depend on enum labels or composite types */
} cdc_pg_type_traits;

/* Sets the kind, shape and traits of each column from an array literal of {type,modifier} pairs. */
bool cdc_pg_describe_types(cdc_pg_connection *sql, const char *pairs, cdc_column **columns,
                           cdc_pg_type_traits *traits, cdc_error *error);

/* pgoutput does not tell what could be NULL when a change was made, so all but the key could. */
void cdc_pg_assume_nulls(cdc_table *table);

static inline const char *cdc_pg_publication(const cdc_config *config)
{
    return config->source.plugin != CDC_PLUGIN_PGOUTPUT ? nullptr
           : config->source.publication != nullptr      ? config->source.publication
                                                        : config->name;
}

/* Moves the entries of every captured table into *catalog. */
bool cdc_pg_list(cdc_pg_connection *sql, cdc_pg_text *text, const cdc_config *config, cdc_catalog *catalog,
                 cdc_error *error);

cdc_catalog_entry *cdc_pg_find_entry(const cdc_catalog *catalog, uint64_t oid); /* NULL if there is none */

/* Turns the failure of a query on `table` into a table error with its cure, if a privilege was the cause. */
bool cdc_pg_explain_denial(const cdc_pg_connection *sql, const char *table, cdc_error *error);

#endif
