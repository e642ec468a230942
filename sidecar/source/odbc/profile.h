/* profile.h - where a database keeps its changes, as SQL templates for the one reader in changes.c.
 *
 * A position is the first part of a change's sort key. It rises with commits, and of two positions the longer
 * text is the later. The templates' variables:
 *   {from}, {to}, {reach}   positions; the changes wanted are those after {from}, up to {to}
 *   {source}, {changes}     the table and its change table, quoted
 *   {schema}, {table}, {source_text}   its names, as strings
 *   {found1} to {found4}    the first values that `locate` gave, as strings
 *   {columns}, {same_key}   its quoted columns; `key_test` for each column of its key
 *   {control}, {pipeline}, {library}, {journal}   from the settings
 * trigger.c adds its own. */
#ifndef CDC_ODBC_PROFILE_H
#define CDC_ODBC_PROFILE_H

#include "source/odbc/describe.h"

/* What `operation` gives. The numbers are SQL Server's. */
typedef enum {
    CDC_ODBC_NO_OPERATION,
    CDC_ODBC_DELETE,
    CDC_ODBC_INSERT,
    CDC_ODBC_BEFORE,
    CDC_ODBC_AFTER,
    CDC_ODBC_TRUNCATE,
} cdc_odbc_operation;

enum { CDC_ODBC_ORDER_TERMS = 4 };

typedef struct {
    const char *dialect; /* the name of the one that it is for */
    bool experimental;

    /* Of each table. */
    const char
        *locate; /* `located_rows` rows if its changes are kept. Another result means a new read of it */
    size_t located_rows;
    bool names_table; /* locate gives the change table's schema and name, then any prefix of before columns */
    const char *enable;   /* what makes the database keep them */
    const char *computed; /* lists the columns whose values changes lack */
    const char *layout; /* name, type, length, scale and CCSID of each field, if rows are raw record images */
    const char *key_test;

    /* Of the stream. */
    const char *head;  /* the latest position */
    bool fenced;       /* positions are drawn before the commit */
    const char *reach; /* where the transactions that commit in the range began */
    const char *floor; /* a position after which none of the table's changes, up to {to}, is missing */
    const char *lost_errors[5];      /* the server's own ways to say that some are */
    const char *prune_table, *prune; /* let go of what precedes {from} */
    const char *flaws, *table_flaws; /* list, in words, what `check` should warn of */

    /* Of a change. */
    const char *from; /* its row has the alias t */
    struct {
        const char *sql;
        int sql_type;
    } order[CDC_ODBC_ORDER_TERMS];
    const char *operation;
    const char *time;    /* in UTC; or NULL */
    bool whole_old_rows; /* unless the table has LOBs and `lobs_lack_old_values` */
    bool lobs_lack_old_values, lobs_lack_values;
    bool splits_updates; /* into a delete and an insert */

    const char *ddl, *table_ddl; /* `enable` as a script */
} cdc_odbc_profile;

/* NULL if source.profile is not for this database. */
const cdc_odbc_profile *cdc_odbc_profile_of(const cdc_config *config, const cdc_odbc_dialect *dialect,
                                            cdc_error *error);

#endif
