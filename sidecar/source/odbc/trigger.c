#include "source/odbc/trigger.h"

#include <inttypes.h>

#include "base/memory.h"
#include "source/odbc/sql.h"

enum { LONGEST_NAME = 60, DIGEST_DIGITS = 8 }; /* PostgreSQL's 63 bytes, less a trigger's suffix */

/* Pruning keeps the log's row at the confirmed position, so a log that starts later has lost some. */
#define TRIGGER_FED                                                                                          \
    .enable =                                                                                                \
        "Run `cdcproto check --set source.ddl_file=setup.sql`, read that file, and run it in the database.", \
    .head = "SELECT COALESCE(MAX(id), 0) FROM {log}", .fenced = true,                                        \
    .floor = "SELECT COALESCE((SELECT MAX(l.id) FROM {log} l WHERE l.id > {from} AND l.id <= {to} AND "      \
             "l.source = {changes_text} "                                                                    \
             "AND NOT EXISTS (SELECT 1 FROM {changes} c WHERE c.cdc_id = l.id)), "                           \
             "CASE WHEN {from} = 0 THEN 0 ELSE COALESCE(MIN(id), {from} + 1) END) FROM {log}",               \
    .prune_table = "DELETE FROM {changes} WHERE cdc_id < {from}",                                            \
    .prune = "DELETE FROM {log} WHERE id < {from}", .from = "{changes} t",                                   \
    .order = {{"t.cdc_id", SQL_BIGINT}, {"t.cdc_operation", SQL_BIGINT}}, .operation = "t.cdc_operation",    \
    .whole_old_rows = true

#define TIME_IN_LOG(column) .time = "(SELECT " column " FROM {log} l WHERE l.id = t.cdc_id)"

/* The outer join makes every column nullable and leaves defaults and constraints behind. */
#define CHANGE_TABLE(integer)                                                                                \
    "CREATE TABLE {changes} AS SELECT CAST(0 AS " integer ") AS cdc_id, 0 AS cdc_operation, {picked}\n"      \
    "  FROM {log} l LEFT JOIN {source} t ON 1 = 0 WHERE 1 = 0"
#define CHANGE_INDEX "CREATE UNIQUE INDEX {on_x} ON {changes} (cdc_id, cdc_operation);\n"
#define DROP_TRIGGERS                                                                                        \
    "DROP TRIGGER IF EXISTS {on_i};\nDROP TRIGGER IF EXISTS {on_u};\nDROP TRIGGER IF EXISTS {on_d};\n"

#define NOTE "  INSERT INTO {log} (source) VALUES ({changes_text});\n"
#define KEEP(id, operation, row) "  INSERT INTO {changes} VALUES (" id ", " #operation ", {" #row "});\n"
/* clang-format off */
#define ROW_TRIGGERS(id, new_rows, old_rows, and_new, begin, end) \
    "CREATE TRIGGER {on_i} AFTER INSERT ON {source}" new_rows " FOR EACH ROW " begin "\n" \
        NOTE KEEP(id, 2, new) end \
    "CREATE TRIGGER {on_u} AFTER UPDATE ON {source}" old_rows and_new " FOR EACH ROW " begin "\n" \
        NOTE KEEP(id, 3, old) KEEP(id, 4, new) end \
    "CREATE TRIGGER {on_d} AFTER DELETE ON {source}" old_rows " FOR EACH ROW " begin "\n" \
        NOTE KEEP(id, 1, old) end
/* clang-format on */

static const cdc_odbc_profile sqlite = {
    .dialect = "SQLite",
    TRIGGER_FED,
    TIME_IN_LOG("l.changed_at"),
    .locate = "SELECT sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = {table} AND name IN "
              "({on_i_text}, {on_u_text}, {on_d_text}) ORDER BY name",
    .located_rows = 3,
    .table_flaws =
        "SELECT 'a row of ' || {table} || ' that REPLACE removes through the index ' || name || ' fires no "
        "trigger, unless its writer "
        "sets PRAGMA recursive_triggers' FROM pragma_index_list({table}) WHERE \"unique\" AND origin <> 'pk'",
    .ddl = "CREATE TABLE IF NOT EXISTS {log} (id INTEGER PRIMARY KEY AUTOINCREMENT, source TEXT NOT NULL,\n"
           "  changed_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')));\n",
    .table_ddl = "BEGIN IMMEDIATE;\n" DROP_TRIGGERS
                 "DROP TABLE IF EXISTS {changes};\n" CHANGE_TABLE("INTEGER") ";\n" CHANGE_INDEX ROW_TRIGGERS(
                     "(SELECT MAX(id) FROM {log})", "", "", "", "BEGIN", "END;\n") "COMMIT;\n",
};

#define FILE_NAME(name) "CONVERT(CAST(CONVERT(" name " USING filename) AS BINARY) USING utf8mb4)"

/* TRUNCATE fires no trigger, but gives the table a new id. */
#define MYSQL_TRIGGERS(tables)                                                                               \
    TRIGGER_FED, TIME_IN_LOG("CAST(l.changed_at AS CHAR)"),                                                  \
        .locate = "SELECT CAST(created AS CHAR), (SELECT SUM(table_id) FROM information_schema." tables      \
                  " WHERE SUBSTRING_INDEX(name, '#', 1) = "                                                  \
                  "CONCAT(" FILE_NAME("{schema}") ", '/', " FILE_NAME(                                       \
                      "{table}") ")) FROM information_schema.triggers WHERE event_object_schema = {schema} " \
                                 "AND event_object_table = {table} AND trigger_name IN ({on_i_text}, "       \
                                 "{on_u_text}, {on_d_text}) ORDER BY trigger_name",                          \
        .located_rows = 3,                                                                                   \
        .table_flaws =                                                                                       \
            "SELECT CONCAT('changes that the foreign key ', constraint_name, ' makes to ', table_name, ' "   \
            "fire no trigger') "                                                                             \
            "FROM information_schema.referential_constraints WHERE constraint_schema = {schema} AND "        \
            "table_name = {table} "                                                                          \
            "AND (update_rule IN ('CASCADE', 'SET NULL') OR delete_rule IN ('CASCADE', 'SET NULL'))",        \
        .ddl =                                                                                               \
            "SET NAMES utf8mb4;\nCREATE TABLE IF NOT EXISTS {log} (id BIGINT AUTO_INCREMENT PRIMARY KEY,\n"  \
            "  source VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,\n"                     \
            "  changed_at DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6))) ENGINE = InnoDB;\n",              \
        .table_ddl = DROP_TRIGGERS "DROP TABLE IF EXISTS {changes};\n" CHANGE_TABLE(                         \
            "SIGNED") ";\n"                                                                                  \
                      "ALTER TABLE {changes} MODIFY cdc_id BIGINT, ADD PRIMARY KEY (cdc_id, "                \
                      "cdc_operation), ENGINE = InnoDB;\nDELIMITER //\n" ROW_TRIGGERS(                       \
                          "LAST_INSERT_ID()", "", "", "", "BEGIN", "END//\n") "DELIMITER ;\n"

static const cdc_odbc_profile mariadb = {.dialect = "MariaDB", MYSQL_TRIGGERS("innodb_sys_tables")};
static const cdc_odbc_profile mysql = {
    .dialect = "MySQL", .experimental = true, MYSQL_TRIGGERS("innodb_tables")};

static const cdc_odbc_profile postgresql = {
    .dialect = "PostgreSQL",
    TRIGGER_FED,
    TIME_IN_LOG("(l.changed_at AT TIME ZONE 'UTC')::text"),
    .locate = "SELECT xmin::text FROM pg_catalog.pg_trigger WHERE tgrelid = {source_text}::regclass AND "
              "tgenabled IN ('O', 'A') "
              "AND tgname IN ({on_u_text}, {on_t_text}) ORDER BY tgname",
    .located_rows = 2,
    .ddl = "CREATE TABLE IF NOT EXISTS {log} (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, source "
           "text NOT NULL,\n"
           "  changed_at timestamptz NOT NULL DEFAULT clock_timestamp());\n",
    .table_ddl = "BEGIN;\nDROP FUNCTION IF EXISTS {changes}() CASCADE;\nDROP TABLE IF EXISTS "
                 "{changes};\n" CHANGE_TABLE(
                     "bigint") ";\n" CHANGE_INDEX "ALTER TABLE {changes} REPLICA IDENTITY FULL;\n"
                               "CREATE FUNCTION {changes}() RETURNS trigger LANGUAGE plpgsql SECURITY "
                               "DEFINER SET search_path = pg_catalog, pg_temp AS {body};\n"
                               "REVOKE ALL ON FUNCTION {changes}() FROM PUBLIC;\n"
                               "CREATE TRIGGER {on_u} AFTER INSERT OR UPDATE OR DELETE ON {source} FOR EACH "
                               "ROW EXECUTE FUNCTION {changes}();\n"
                               "CREATE TRIGGER {on_t} AFTER TRUNCATE ON {source} EXECUTE FUNCTION "
                               "{changes}();\nCOMMIT;\n",
};

/* Written as one string, so that no name can end it. */
static const char postgresql_body[] =
    "\nDECLARE\n  cdc_number bigint;\nBEGIN\n  INSERT INTO {log} (source) VALUES ({changes_text}) RETURNING "
    "id INTO cdc_number;\n"
    "  CASE TG_OP\n  WHEN 'DELETE' THEN\n" KEEP("cdc_number", 1, old) "  WHEN 'INSERT' THEN\n" KEEP(
        "cdc_number", 2, new) "  WHEN 'UPDATE' THEN\n" KEEP("cdc_number", 3, old)
        KEEP("cdc_number", 4,
             new) "  ELSE\n  INSERT INTO {changes} VALUES (cdc_number, 5);\n  END CASE;\n  RETURN NULL;\nEND";

static const cdc_odbc_profile standard = {
    .experimental = true,
    TRIGGER_FED,
    .ddl = "-- Standard SQL, to be adapted to the database.\n"
           "CREATE TABLE {log} (id BIGINT GENERATED ALWAYS AS IDENTITY NOT NULL PRIMARY KEY, source "
           "VARCHAR(64) NOT NULL);\n",
    .table_ddl = "CREATE TABLE {changes} AS (SELECT CAST(0 AS BIGINT) AS cdc_id, 0 AS cdc_operation, "
                 "{picked} FROM {source} t) WITH NO DATA;\n" CHANGE_INDEX ROW_TRIGGERS(
                     "IDENTITY_VAL_LOCAL()", " REFERENCING NEW AS NEW", " REFERENCING OLD AS OLD",
                     " NEW AS NEW", "BEGIN ATOMIC", "END;\n"),
};

const cdc_odbc_profile *cdc_odbc_trigger_profile(const cdc_odbc_dialect *dialect)
{
    static const cdc_odbc_profile *const known[] = {&sqlite, &mariadb, &mysql, &postgresql};

    for (size_t i = 0; i < CDC_COUNT_OF(known); i++)
        if (strcmp(known[i]->dialect, dialect->name) == 0)
            return known[i];
    return &standard;
}

/* Anything but a short plain name is made distinct by a digest. */
static char *change_table_name(const cdc_config *config, const cdc_odbc_table *table, bool with_schema)
{
    char *name = cdc_format("cdcproto_%s__%s%s%s", config->name, with_schema ? table->schema : "",
                            with_schema ? "_" : "", table->name);
    size_t plain = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");

    if (name[plain] == 0 && plain <= LONGEST_NAME && !with_schema)
        return name;
    int kept = plain < LONGEST_NAME - DIGEST_DIGITS - 1 ? (int)plain : LONGEST_NAME - DIGEST_DIGITS - 1;
    char *distinct =
        cdc_format("%.*s_%08" PRIx32, kept, name,
                   (uint32_t)cdc_odbc_digest(cdc_odbc_digest(0, with_schema ? table->schema : ""), name));

    free(name);
    return distinct;
}

static void define_columns(const cdc_odbc_table *table, cdc_pairs *variables)
{
    static const char *const lists[][2] = {{"old", "OLD.@"}, {"new", "NEW.@"}, {"picked", "t.@"}};

    for (size_t i = 0; i < CDC_COUNT_OF(lists); i++) {
        cdc_buffer list = {};

        for (size_t column = 0; column < table->columns.count; column++)
            cdc_odbc_join(&list, ", ", cdc_odbc_wrap(lists[i][1], table->columns.items[column].quoted));
        cdc_odbc_define(variables, lists[i][0], cdc_odbc_take(&list));
    }
}

void cdc_odbc_trigger_define(const cdc_odbc_link *link, const cdc_config *config, const cdc_odbc_table *table,
                             cdc_pairs *variables)
{
    static const char *const objects[][2] = {{"on_i", "on_i_text"},
                                             {"on_u", "on_u_text"},
                                             {"on_d", "on_d_text"},
                                             {"on_t", "on_t_text"},
                                             {"on_x", "on_x_text"}};
    bool is_postgresql = cdc_odbc_trigger_profile(link->dialect) == &postgresql;
    const char *home = is_postgresql ? "public" : "";
    char *log = cdc_format("cdcproto_%s", config->name);

    cdc_odbc_define(variables, "log", cdc_odbc_name(link, home, log));
    free(log);
    if (table == nullptr)
        return;
    char *name = change_table_name(config, table,
                                   !link->dialect->catalog_is_schema && strcmp(table->schema, home) != 0);

    cdc_odbc_define(variables, "changes", cdc_odbc_name(link, home, name));
    cdc_odbc_define(variables, "changes_text", cdc_format("'%s'", name));
    for (size_t i = 0; i < CDC_COUNT_OF(objects); i++) {
        char *object = cdc_format("%s_%s", name, objects[i][0] + strlen("on_"));

        cdc_odbc_define(variables, objects[i][0], cdc_odbc_name(link, "", object));
        cdc_odbc_define(variables, objects[i][1], cdc_format("'%s'", object));
        free(object);
    }
    define_columns(table, variables);
    if (is_postgresql) {
        char *body = cdc_odbc_expand(postgresql_body, variables);

        cdc_odbc_define(variables, "body", cdc_odbc_string(link->dialect, body));
        free(body);
    }
    free(name);
}
