#include "source/odbc/dialect.h"

#include <fnmatch.h>
#include <sqlext.h>

#include "base/memory.h"

#define KIND(name) .kind = CDCPROTO__KIND__KIND_##name

/* psqlODBC turns infinity and years BC into other dates, and writes a uuid in capitals. */
static const cdc_odbc_type postgresql_types[] = {
    {"timestamptz", KIND(TIMESTAMP), CDC_ODBC_ZONED, "(@ AT TIME ZONE 'UTC')::text",
     "(@::timestamp AT TIME ZONE 'UTC')", nullptr},
    {"timestamp*", KIND(TIMESTAMP), .select = "@::text"},
    {"date", KIND(DATE), .select = "@::text"},
    {"time", KIND(TIME), .select = "@::text"},
    {"uuid", KIND(STRING), .select = "@::text"},
    {"money", KIND(DECIMAL), CDC_ODBC_UNSIZED | CDC_ODBC_UNORDERED, .select = "@::numeric"},
    {"oid", KIND(INT64), .select = "@::int8"},
    {"xid", KIND(STRING), CDC_ODBC_UNORDERED, .select = "@::text"},
    {"int8", KIND(INT64)},
    {},
};

/* The server prints a FLOAT with six digits. A TIME is a duration of up to 838 hours. */
static const cdc_odbc_type mariadb_types[] = {
    {"timestamp", KIND(TIMESTAMP), CDC_ODBC_ZONED, .select = "CAST(@ AS CHAR)"},
    {"datetime", KIND(TIMESTAMP), .select = "CAST(@ AS CHAR)"},
    {"date", KIND(DATE), .select = "CAST(@ AS CHAR)"},
    {"time", KIND(STRING), .select = "CAST(@ AS CHAR)"},
    {"float*", KIND(FLOAT), CDC_ODBC_UNORDERED, .select = "CAST(@ AS DOUBLE)"},
    {"bit", KIND(INT64), .select = "CAST(@ AS SIGNED)"},
    {"enum", KIND(STRING), .flags = CDC_ODBC_UNORDERED},
    {"set", KIND(STRING), .flags = CDC_ODBC_UNORDERED},
    {},
};

/* SQLite's integers all have 64 bits, its text for a real has 15 digits, and its times are any ISO 8601 text.
 */
#define SQLITE_NUMBER "CASE typeof(@) WHEN 'real' THEN quote(@) ELSE @ END"
#define SQLITE_MOMENT KIND(TIMESTAMP), CDC_ODBC_UNORDERED, .compare = "strftime('%Y-%m-%d %H:%M:%f', @)"
static const cdc_odbc_type sqlite_types[] = {
    {"*int*", KIND(INT64)},
    {"*char*", KIND(STRING)},
    {"*text*", KIND(STRING)},
    {"*clob*", KIND(STRING)},
    {"*blob*", KIND(BYTES), .flags = CDC_ODBC_UNORDERED},
    {"*binary*", KIND(BYTES), .flags = CDC_ODBC_UNORDERED},
    {"real*", KIND(DOUBLE), CDC_ODBC_UNORDERED, .select = SQLITE_NUMBER},
    {"floa*", KIND(DOUBLE), CDC_ODBC_UNORDERED, .select = SQLITE_NUMBER},
    {"doub*", KIND(DOUBLE), CDC_ODBC_UNORDERED, .select = SQLITE_NUMBER},
    {"numeric*", KIND(DECIMAL), CDC_ODBC_UNORDERED | CDC_ODBC_UNSIZED, .select = SQLITE_NUMBER},
    {"decimal*", KIND(DECIMAL), CDC_ODBC_UNORDERED | CDC_ODBC_UNSIZED, .select = SQLITE_NUMBER},
    {"bool*", KIND(BOOL)},
    {"timestamp*", SQLITE_MOMENT},
    {"datetime*", SQLITE_MOMENT},
    {"date", KIND(DATE)},
    {"*", KIND(STRING), CDC_ODBC_UNORDERED, .select = SQLITE_NUMBER},
    {},
};

/* Without a style, SET DATEFORMAT decides what the text of a datetime means. */
#define SQLSERVER_MOMENT(type) .literal = "CONVERT(" type ", @, 121)"
static const cdc_odbc_type sqlserver_types[] = {
    {"datetimeoffset", KIND(TIMESTAMP), CDC_ODBC_ZONED, "CONVERT(datetime2, SWITCHOFFSET(@, '+00:00'))",
     SQLSERVER_MOMENT("datetimeoffset")},
    {"datetime", KIND(TIMESTAMP), SQLSERVER_MOMENT("datetime")},
    {"smalldatetime", KIND(TIMESTAMP), CDC_ODBC_MINUTES, SQLSERVER_MOMENT("datetime")},
    {"time", KIND(TIME)},
    {"timestamp", KIND(BYTES)},
    {"float", KIND(DOUBLE), CDC_ODBC_UNORDERED, .select = "CONVERT(varchar(30), @, 3)"},
    {"real", KIND(FLOAT), CDC_ODBC_UNORDERED, .select = "CONVERT(varchar(30), @, 3)"},
    {"sql_variant", KIND(STRING), CDC_ODBC_UNORDERED, .select = "CONVERT(nvarchar(4000), @, 121)"},
    {},
};

static const cdc_odbc_type db2_types[] = {
    {"decfloat", KIND(DECIMAL), .flags = CDC_ODBC_UNSIZED | CDC_ODBC_UNORDERED},
    {"boolean", KIND(BOOL)},
    {"timestamp with time zone", KIND(TIMESTAMP), CDC_ODBC_ZONED | CDC_ODBC_UNORDERED,
     .literal = "(@ || '+00:00')"},
    {},
};

#define ORACLE_FORMAT "'YYYY-MM-DD HH24:MI:SS.FF'"
static const cdc_odbc_type oracle_types[] = {
    {"timestamp* with *zone", KIND(TIMESTAMP), CDC_ODBC_ZONED,
     "TO_CHAR(SYS_EXTRACT_UTC(@), " ORACLE_FORMAT ")",
     .literal = "FROM_TZ(TO_TIMESTAMP(@, " ORACLE_FORMAT "), 'UTC')"},
    {"timestamp*", KIND(TIMESTAMP), .select = "TO_CHAR(@, " ORACLE_FORMAT ")",
     .literal = "TO_TIMESTAMP(@, " ORACLE_FORMAT ")"},
    {"date", KIND(TIMESTAMP), .select = "TO_CHAR(@, 'YYYY-MM-DD HH24:MI:SS')",
     .literal = "TO_DATE(@, 'YYYY-MM-DD HH24:MI:SS')"},
    {"number", KIND(DECIMAL), .select = "TO_CHAR(@)"},
    {"decimal", KIND(DECIMAL), .select = "TO_CHAR(@)"},
    {"float", KIND(DECIMAL), CDC_ODBC_UNSIZED, .select = "TO_CHAR(@)"},
    {"double precision", KIND(DECIMAL), CDC_ODBC_UNSIZED, .select = "TO_CHAR(@)"},
    {"binary_double", KIND(DOUBLE), CDC_ODBC_UNORDERED, .select = "TO_CHAR(@)"},
    {"binary_float", KIND(FLOAT), CDC_ODBC_UNORDERED, .select = "TO_CHAR(@)"},
    {"interval*", KIND(STRING), CDC_ODBC_UNORDERED, .select = "TO_CHAR(@)"},
    {},
};

static const cdc_odbc_type no_types[] = {{}};

#define POSTGRESQL_LOCKS                                                                                     \
    "SELECT DISTINCT l.virtualtransaction FROM pg_catalog.pg_locks l JOIN pg_catalog.pg_stat_activity a "    \
    "ON a.pid = l.pid WHERE a.datname = current_database() AND a.usesysid IS NOT NULL "                      \
    "AND a.application_name NOT IN ('cdcproto odbc', 'pg_dump') AND "

/* InnoDB serves this list from a cache that it renews only after 0.1 s without readers. */
#define INNODB_WRITERS                                                                                       \
    "SELECT CASE WHEN trx_mysql_thread_id <> CONNECTION_ID() THEN CAST(trx_id AS CHAR) "                     \
    "WHEN trx_query LIKE '%{nonce}%' THEN 'self' END FROM information_schema.innodb_trx "                    \
    "WHERE trx_mysql_thread_id = CONNECTION_ID() OR trx_rows_modified > 0 OR trx_tables_locked > 0"

#define MYSQL_FAMILY                                                                                         \
    .attributes = "CHARSET=utf8mb4;",                                                                        \
    .setup = {"SET time_zone = '+00:00', sql_mode = REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', '')"},       \
    .catalog_is_schema = true, .limit = " LIMIT @", .backslashes = true, .binary = "X'@'",                   \
    .types = mariadb_types, .narrow = true, .buffers = true,                                                 \
    .utc_clock = "SELECT CAST(UTC_TIMESTAMP(6) AS CHAR)",                                                    \
    .local_clock = "SELECT CAST(CONVERT_TZ(UTC_TIMESTAMP(6), '+00:00', @@global.time_zone) AS CHAR)",        \
    .fence_grant = "GRANT PROCESS ON *.* TO the user",                                                       \
    .fence_proof = "START TRANSACTION WITH CONSISTENT SNAPSHOT"

/* IBM's 64-bit driver may write 32-bit lengths, which can be read one row at a time. */
#define DB2_FAMILY                                                                                           \
    .experimental = true, .limit = " FETCH FIRST @ ROWS ONLY", .binary = "X'@'", .types = db2_types,         \
    .hidden_schemas = " SYSIBM SYSIBMADM SYSCAT SYSSTAT SYSTOOLS SYSPROC QSYS QSYS2 ASN ASNCDC ",            \
    .single_rows = true, .local_clock = "SELECT CURRENT_TIMESTAMP FROM SYSIBM.SYSDUMMY1",                    \
    .utc_clock = "SELECT CURRENT_TIMESTAMP - CURRENT_TIMEZONE FROM SYSIBM.SYSDUMMY1"

static const cdc_odbc_dialect dialects[] = {
    {
        .name = "PostgreSQL",
        .product = "postgresql",
        .attributes = "UseDeclareFetch=1;Fetch=1000;UseServerSidePrepare=0;BoolsAsChar=0;LFConversion=0;"
                      "ByteaAsLongVarBinary=1;",
        .setup = {"SET application_name = 'cdcproto odbc'; SET extra_float_digits = 3; SET row_security = "
                  "off; SET IntervalStyle = iso_8601"},
        .hidden_schemas = " pg_catalog information_schema ",
        .limit = " LIMIT @",
        .compares_rows = true,
        .text_prefix = "E",
        .backslashes = true,
        .binary = "decode('@', 'hex')",
        .types = postgresql_types,
        .narrow = true,
        .rereads = true,
        .local_clock = "SELECT clock_timestamp()::timestamp::text",
        .utc_clock = "SELECT (clock_timestamp() AT TIME ZONE 'UTC')::text",
        .fence = {POSTGRESQL_LOCKS "l.locktype = 'virtualxid'",
                  "SELECT transaction::text FROM pg_catalog.pg_prepared_xacts WHERE database = "
                  "current_database()"},
        .writers = POSTGRESQL_LOCKS "l.mode = 'RowExclusiveLock'",
        .fence_grant = "GRANT SELECT ON pg_locks, pg_stat_activity, pg_prepared_xacts TO the user",
        .fence_flaws =
            "SELECT 'sequence ' || schemaname || '.' || sequencename || ' has a CACHE above 1' "
            "FROM pg_catalog.pg_sequences WHERE cache_size > 1 UNION ALL "
            "SELECT 'a standby does not know the open transactions of its primary' WHERE pg_is_in_recovery()",
    },
    {
        .name = "MariaDB",
        .product = "mariadb",
        MYSQL_FAMILY,
        /* A statement has its time, and may have its number, before InnoDB knows of it. */
        .fence = {"SELECT query_id FROM information_schema.processlist WHERE command IN ('Query', 'Execute', "
                  "'Bulk_execute', 'Connect') "
                  "AND info IS NOT NULL AND id <> CONNECTION_ID() AND info NOT LIKE 'SELECT %'",
                  INNODB_WRITERS},
    },
    {.name = "MySQL", .product = "mysql", .experimental = true, MYSQL_FAMILY, .fence = {INNODB_WRITERS}},
    {
        .name = "SQLite",
        .product = "sqlite",
        .attributes = "StepAPI=1;Timeout=100;", /* the driver's own wait for a lock follows SQLite's */
        .setup = {"PRAGMA busy_timeout = 5000"},
        .limit = " LIMIT @",
        .binary = "X'@'",
        .compares_rows = true,
        .types = sqlite_types,
        .narrow = true,
        .single_rows = true,
        .local_clock = "SELECT strftime('%Y-%m-%d %H:%M:%f', 'now')", /* CURRENT_TIMESTAMP is UTC here */
        .utc_clock = "SELECT strftime('%Y-%m-%d %H:%M:%f', 'now')",
        .one_writer = true,
        .fence_grant = "Let the user write to the database file, so that it can wait for the write lock",
    },
    {
        .name = "SQL Server",
        .product = "microsoft sql server",
        .experimental = true,
        .hidden_schemas = " sys cdc INFORMATION_SCHEMA ",
        .top = "TOP (@) ",
        .text_prefix = "N",
        .binary = "0x@",
        .types = sqlserver_types,
        .local_clock = "SELECT SYSDATETIME()",
        .utc_clock = "SELECT SYSUTCDATETIME()",
        .fence = {"SELECT transaction_id FROM sys.dm_exec_requests WHERE session_id <> @@SPID AND "
                  "command IN ('INSERT', 'UPDATE', 'MERGE', 'BULK INSERT')",
                  "SELECT transaction_id FROM sys.dm_tran_session_transactions WHERE session_id <> @@SPID"},
        .fence_grant = "GRANT VIEW SERVER STATE TO the user",
    },
    {.name = "Db2 for i", .product = "db2/400*", DB2_FAMILY},
    {
        .name = "Db2 LUW",
        .product = "db2/*",
        DB2_FAMILY,
        .fence = {"SELECT APPLICATION_HANDLE || ' ' || UOW_ID FROM TABLE(MON_GET_UNIT_OF_WORK(NULL, -2)) u "
                  "WHERE UOW_START_TIME IS NOT NULL AND UOW_STOP_TIME IS NULL AND APPLICATION_HANDLE <> "
                  "MON_GET_APPLICATION_HANDLE()"},
        .fence_grant = "GRANT EXECUTE ON FUNCTION SYSPROC.MON_GET_UNIT_OF_WORK TO the user",
    },
    {.name = "Db2 for z/OS", .product = "db2", DB2_FAMILY},
    {
        .name = "Oracle",
        .product = "oracle*",
        .experimental = true,
        .setup = {"ALTER SESSION SET NLS_NUMERIC_CHARACTERS = '.,' NLS_SORT = BINARY NLS_COMP = BINARY"},
        .hidden_schemas =
            " SYS SYSTEM XDB MDSYS CTXSYS OLAPSYS ORDSYS ORDDATA WMSYS DBSNMP OUTLN AUDSYS LBACSYS DVSYS ",
        .limit = " FETCH FIRST @ ROWS ONLY",
        .binary = "HEXTORAW('@')",
        .types = oracle_types,
        .local_clock = "SELECT TO_CHAR(SYSTIMESTAMP, " ORACLE_FORMAT ") FROM DUAL",
        .utc_clock = "SELECT TO_CHAR(SYS_EXTRACT_UTC(SYSTIMESTAMP), " ORACLE_FORMAT ") FROM DUAL",
        .fence = {"SELECT RAWTOHEX(XID) FROM GV$TRANSACTION"},
        .fence_grant = "GRANT SELECT ON SYS.GV_$TRANSACTION TO the user",
    },
    {
        .name = "this database",
        .product = "*",
        .experimental = true,
        .hidden_schemas = " information_schema INFORMATION_SCHEMA ",
        .binary = "X'@'",
        .types = no_types,
        .local_clock = "SELECT LOCALTIMESTAMP",
        .utc_clock = "SELECT CURRENT_TIMESTAMP",
    },
};

const cdc_odbc_dialect *cdc_odbc_dialect_of(const char *product)
{
    const cdc_odbc_dialect *dialect = dialects;

    while (fnmatch(dialect->product, product, FNM_CASEFOLD) != 0)
        dialect++;
    return dialect;
}

const cdc_odbc_type *cdc_odbc_type_named(const cdc_odbc_dialect *dialect, const char *name)
{
    for (const cdc_odbc_type *type = dialect->types; type->name != nullptr; type++)
        if (fnmatch(type->name, name, FNM_CASEFOLD) == 0)
            return type;
    return nullptr;
}

const cdc_odbc_type *cdc_odbc_type_of(int sql_type, bool is_unsigned)
{
    enum { DB2_BLOB = -98, SQLSERVER_UDT = -151 };
    static const struct {
        int codes[6];
        cdc_odbc_type type;
    } standard[] = {
        {{SQL_TINYINT, SQL_SMALLINT, SQL_INTEGER}, {KIND(INT32)}},
        {{SQL_BIGINT}, {KIND(INT64)}},
        {{SQL_NUMERIC, SQL_DECIMAL}, {KIND(DECIMAL)}},
        {{SQL_REAL}, {KIND(FLOAT), CDC_ODBC_UNORDERED}},
        {{SQL_FLOAT, SQL_DOUBLE}, {KIND(DOUBLE), CDC_ODBC_UNORDERED}},
        {{SQL_BIT}, {KIND(BOOL)}},
        {{SQL_BINARY, SQL_VARBINARY, SQL_LONGVARBINARY, DB2_BLOB, SQLSERVER_UDT}, {KIND(BYTES)}},
        {{SQL_TYPE_DATE, SQL_DATE}, {KIND(DATE)}},
        {{SQL_TYPE_TIME, SQL_TIME}, {KIND(TIME)}},
        {{SQL_TYPE_TIMESTAMP, SQL_TIMESTAMP}, {KIND(TIMESTAMP)}},
    };
    static const cdc_odbc_type text = {KIND(STRING)}, widest = {KIND(DECIMAL), CDC_ODBC_UNSIZED};

    if (is_unsigned && sql_type == SQL_BIGINT)
        return &widest;
    if (is_unsigned && sql_type == SQL_INTEGER)
        sql_type = SQL_BIGINT;
    for (size_t i = 0; i < CDC_COUNT_OF(standard); i++)
        for (const int *code = standard[i].codes; *code != 0; code++)
            if (*code == sql_type)
                return &standard[i].type;
    return &text;
}
