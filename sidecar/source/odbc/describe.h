/* describe.h - finds what a table is made of. */
#ifndef CDC_ODBC_DESCRIBE_H
#define CDC_ODBC_DESCRIBE_H

#include "source/odbc/result.h"

typedef struct {
    char *name;
    char *quoted;
    const cdc_odbc_type *type;
    uint32_t precision;
    int32_t scale;
    bool nullable, automatic;
    bool large;   /* a LOB */
    bool indexed; /* an index begins with it */
    bool in_key;
} cdc_odbc_column;

typedef struct {
    cdc_odbc_column *items;
    size_t count;
    uint64_t digest; /* of names and types */
} cdc_odbc_columns;

/* Never changed once it is listed, so threads share it. The main thread counts its users. */
typedef struct {
    char *schema, *name;
    char *full_name; /* schema.name, or the bare name */
    char *from;      /* its quoted name, or the query in parentheses */
    uint64_t id;
    bool derived; /* a view or a query */
    cdc_odbc_columns columns;
    size_t *key; /* indexes in columns */
    size_t key_count;
    cdc_relation relation;
    uint64_t digest;    /* of all that a reader of it relies on */
    cdc_error *problem; /* or NULL */
    size_t users;

    /* In mode changes. */
    cdc_pairs variables;  /* for the profile's templates */
    cdc_odbc_grid layout; /* of a raw record image */
    char *before_prefix;  /* of the columns that hold an update's old values; NULL if there are none */
    char *left_out;       /* the names of columns that the changes lack; NULL if there are none */
    uint64_t stamp;       /* changes when the table may have changed without a trace among its changes */
} cdc_odbc_table;

typedef struct {
    cdc_odbc_table **items;
    size_t count;
} cdc_odbc_tables;

/* Finds the columns and the key of a table that has its names. */
bool cdc_odbc_describe(cdc_odbc_link *link, cdc_odbc_table *table, const cdc_table_options *options,
                       cdc_error *error);

/* Makes the relation and the digest. */
void cdc_odbc_table_seal(cdc_odbc_table *table, bool whole_old_rows);

/* Makes an error of class TABLE the table's problem; returns false for any other. */
bool cdc_odbc_table_blame(cdc_odbc_table *table, const cdc_error *error);

void cdc_odbc_table_release(cdc_odbc_table *table);
void cdc_odbc_tables_release(cdc_odbc_tables *tables);

/* The columns of `SELECT *`, all taken as nullable. */
bool cdc_odbc_probe(cdc_odbc_link *link, const char *from, cdc_odbc_columns *columns, cdc_error *error);
void cdc_odbc_columns_free(cdc_odbc_columns *columns);
void cdc_odbc_column_remove(cdc_odbc_table *table, size_t index); /* not one of the key */

/* By its exact name, or else the only one that differs in case alone. NULL if none. */
cdc_odbc_column *cdc_odbc_column_named(const cdc_odbc_columns *columns, const char *name);

/* Fails, with class TABLE, if the columns are no longer those described. */
bool cdc_odbc_table_unchanged(cdc_odbc_link *link, const cdc_odbc_table *table, cdc_error *error);

/* The schema that a row of a catalog function's result is about. */
const char *cdc_odbc_schema_in(const cdc_odbc_link *link, const cdc_odbc_grid *grid, size_t row);

uint64_t cdc_odbc_digest(uint64_t so_far, const char *text);

#endif
