#include "source/odbc/options.h"

#define OPTION(name, kind)                                                                                   \
    .key = "source." #name, .type = CDC_OPTION_##kind, .offset = offsetof(cdc_odbc_options, name)

enum { DAY_MS = 86400000 };

static const char *const modes[] = {"bulk",    "incrementing", "timestamp", "timestamp+incrementing",
                                    "changes", nullptr};
static const char *const profiles[] = {"trigger", "sqlserver", "db2", "db2-zos", "ibmi", "oracle", nullptr};
static const char *const clocks[] = {"local", "utc", nullptr};

const cdc_option cdc_odbc_option_table[] = {
    {OPTION(user, TEXT), .help = "ODBC: the user, if the connection string names none"},
    {OPTION(mode, CHOICE), .fallback = "bulk", .choices = modes, .help = "ODBC: how tables are followed"},
    {OPTION(query, TEXT), .help = "ODBC: a SELECT to poll in place of tables"},
    {OPTION(query_name, TEXT), .fallback = "query",
     .help = "ODBC: the table name that the query's rows go by"},
    {OPTION(schema, TEXT), .help = "ODBC: look for tables only in the schemas that match this LIKE pattern"},
    {OPTION(table_types, LIST), .help = "ODBC: the kinds of table to capture, such as VIEW; TABLE if unset"},
    {OPTION(incrementing_column, LIST),
     .help =
         "ODBC: the rising column, as COLUMN or TABLE-PATTERN:COLUMN; if unset, the auto-increment column"},
    {OPTION(timestamp_column, LIST),
     .help =
         "ODBC: the time of the last change, as COLUMN or TABLE-PATTERN:COLUMN; of several, the first that "
         "is not NULL"},
    {OPTION(clock, CHOICE), .fallback = "local", .choices = clocks,
     .help = "ODBC: which of the server's clocks fills a timestamp column that has no zone"},
    {OPTION(delay_ms, INTEGER), .fallback = "0", .max = DAY_MS,
     .help = "ODBC: how long new rows wait for late commits that the database cannot report"},
    {OPTION(poll_ms, INTEGER), .fallback = "5000", .min = 10, .max = 31LL * DAY_MS,
     .help = "ODBC: the time between polls"},
    {OPTION(discover_ms, INTEGER), .fallback = "60000", .min = 10, .max = DAY_MS,
     .help = "ODBC: the time between looks for new, changed and dropped tables"},
    {OPTION(batch_rows, INTEGER), .fallback = "5000", .min = 1, .max = 1000000,
     .help = "ODBC: the most rows that one query asks for"},
    {OPTION(tasks, INTEGER), .fallback = "1", .min = 1, .max = 64,
     .help = "ODBC: how many threads poll tables, each on its own connection"},
    {OPTION(shard, TEXT), .help = "ODBC: i/n captures share i, counted from 0, of n shares of the tables"},
    {OPTION(profile, CHOICE), .fallback = "trigger", .choices = profiles,
     .help = "ODBC: where mode changes finds them; all but trigger are experimental"},
    {OPTION(control_schema, TEXT), .fallback = "ASN",
     .help = "ODBC: the schema of Db2's Capture control tables"},
    {OPTION(journal, TEXT), .help = "ODBC: the IBM i journal, as LIBRARY/NAME"},
    {OPTION(ddl_file, TEXT),
     .help = "ODBC: a file to which `check` writes the statements that set up change capture"},
    {},
};
