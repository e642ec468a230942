#include "source/odbc/profile.h"

#include "source/odbc/trigger.h"

/* The table itself is read, since the documented function cannot give __$command_id. */
static const cdc_odbc_profile sqlserver = {
    .dialect = "SQL Server",
    .experimental = true,
    /* Of two capture instances the older has all the history, so it serves until it is dropped. */
    .locate = "SELECT TOP (1) 'cdc', CONCAT(capture_instance, '_CT'), '', capture_instance, object_id FROM "
              "cdc.change_tables "
              "WHERE source_object_id = OBJECT_ID({source_text}) "
              "AND sys.fn_cdc_get_min_lsn(capture_instance) > 0x00000000000000000000 ORDER BY create_date",
    .located_rows = 1,
    .names_table = true,
    .enable = "EXEC sys.sp_cdc_enable_db; EXEC sys.sp_cdc_enable_table @source_schema = {schema}, "
              "@source_name = {table}, "
              "@role_name = NULL; and grant the user SELECT on the schema cdc.",
    .computed = "SELECT name FROM sys.columns WHERE object_id = OBJECT_ID({source_text}) AND is_computed = 1",
    .head = "SELECT sys.fn_cdc_get_max_lsn()",
    .floor =
        "SELECT sys.fn_cdc_decrement_lsn(NULLIF(sys.fn_cdc_get_min_lsn({found4}), 0x00000000000000000000))",
    .flaws =
        "SELECT 'SQL Server Agent is not running, so no changes are captured' FROM sys.dm_server_services "
        "WHERE servicename LIKE 'SQL Server Agent%' AND status <> 4",
    .from = "{changes} t",
    .order = {{"t.[__$start_lsn]", SQL_BINARY},
              {"t.[__$command_id]", SQL_BIGINT},
              {"t.[__$seqval]", SQL_BINARY},
              {"t.[__$operation]", SQL_BIGINT}},
    .operation = "t.[__$operation]",
    .whole_old_rows = true,
    .lobs_lack_old_values = true,
};

#define DB2_REGISTRATION                                                                                     \
    "FROM {control}.IBMSNAP_REGISTER WHERE SOURCE_OWNER = {schema} AND SOURCE_TABLE = {table}"
#define DB2_CAPTURE                                                                                          \
    .experimental = true,                                                                                    \
    .locate = "SELECT RTRIM(CD_OWNER), RTRIM(CD_TABLE), CASE WHEN CHG_UPD_TO_DEL_INS = 'Y' THEN '' "         \
              "ELSE RTRIM(BEFORE_IMG_PREFIX) END " DB2_REGISTRATION                                          \
              " AND STATE = 'A' AND CD_OLD_SYNCHPOINT IS NOT NULL "                                          \
              "AND (CHG_UPD_TO_DEL_INS = 'Y' OR BEFORE_IMG_PREFIX <> '') AND COALESCE(CHGONLY, 'N') = 'N'",  \
    .located_rows = 1, .names_table = true,                                                                  \
    .enable = "ALTER TABLE {source} DATA CAPTURE CHANGES; register it for SQL Replication in {control} "     \
              "with CHGONLY N and "                                                                          \
              "with before images or CHG_UPD_TO_DEL_INS Y; and start Capture for it.",                       \
    .head =                                                                                                  \
        "SELECT COALESCE(MAX(CASE WHEN GLOBAL_RECORD = 'Y' THEN SYNCHPOINT END), MAX(CD_NEW_SYNCHPOINT)) "   \
        "FROM {control}.IBMSNAP_REGISTER",                                                                   \
    .floor = "SELECT CD_OLD_SYNCHPOINT " DB2_REGISTRATION,                                                   \
    .prune = "UPDATE {control}.IBMSNAP_PRUNE_SET SET SYNCHPOINT = {from}, SYNCHTIME = CURRENT_TIMESTAMP "    \
             "WHERE APPLY_QUAL = UPPER({pipeline})",                                                         \
    .flaws = "SELECT 'no row of IBMSNAP_PRUNE_SET has the name of the pipeline as APPLY_QUAL, so Capture "   \
             "may prune "                                                                                    \
             "unread changes' FROM SYSIBM.SYSDUMMY1 WHERE NOT EXISTS "                                       \
             "(SELECT 1 FROM {control}.IBMSNAP_PRUNE_SET WHERE APPLY_QUAL = UPPER({pipeline}))",             \
    .from = "{changes} t",                                                                                   \
    .order = {{"t.IBMSNAP_COMMITSEQ", SQL_BINARY},                                                           \
              {"t.IBMSNAP_INTENTSEQ", SQL_BINARY},                                                           \
              {"CASE t.IBMSNAP_OPERATION WHEN 'D' THEN 0 ELSE 1 END", SQL_BIGINT}},                          \
    .operation = "CASE t.IBMSNAP_OPERATION WHEN 'D' THEN 1 WHEN 'I' THEN 2 WHEN 'U' THEN 4 END",             \
    .whole_old_rows = true, .lobs_lack_values = true, .splits_updates = true

static const cdc_odbc_profile db2 = {.dialect = "Db2 LUW", DB2_CAPTURE};
static const cdc_odbc_profile db2_zos = {.dialect = "Db2 for z/OS", DB2_CAPTURE};

#define JOURNAL(start, filter)                                                                               \
    "TABLE(QSYS2.DISPLAY_JOURNAL({library}, {journal}, STARTING_RECEIVER_NAME => '*CURCHAIN', "              \
    "STARTING_SEQUENCE => " start ", ENDING_SEQUENCE => {to}, " filter "))"
#define COMMITS JOURNAL("{from}", "JOURNAL_CODES => 'C', JOURNAL_ENTRY_TYPES => 'CM'")
#define RECEIVERS(alias)                                                                                     \
    "QSYS2.JOURNAL_RECEIVER_INFO " alias " WHERE " alias ".JOURNAL_LIBRARY = {library} AND " alias           \
    ".JOURNAL_NAME = {journal} AND " alias ".STATUS IN ('ATTACHED', 'ONLINE', 'SAVED')"

/* Entries are written before their transaction ends, so each is joined to its commit entry and takes that
 * one's position. A rollback leaves none. A commit cycle's id is the sequence number of the entry that began
 * it. */
static const cdc_odbc_profile ibmi = {
    .dialect = "Db2 for i",
    .experimental = true,
    .locate =
        "SELECT RTRIM(s.SYSTEM_TABLE_SCHEMA), RTRIM(s.SYSTEM_TABLE_NAME) FROM QSYS2.SYSTABLES s JOIN "
        "QSYS2.JOURNALED_OBJECTS j "
        "ON j.OBJECT_LIBRARY = s.SYSTEM_TABLE_SCHEMA AND j.OBJECT_NAME = s.SYSTEM_TABLE_NAME "
        "WHERE s.TABLE_SCHEMA = {schema} AND s.TABLE_NAME = {table} AND j.OBJECT_TYPE = '*FILE' "
        "AND j.JOURNAL_LIBRARY = {library} AND j.JOURNAL_NAME = {journal} AND j.JOURNAL_IMAGES = '*BOTH'",
    .located_rows = 1,
    .enable = "Journal it to the journal in source.journal, with STRJRNPF or CHGJRNOBJ and IMAGES(*BOTH).",
    .layout = "SELECT COLUMN_NAME, RTRIM(DATA_TYPE), CASE WHEN DATA_TYPE = 'TIMESTMP' THEN "
              "DATETIME_PRECISION ELSE LENGTH END, "
              "NUMERIC_SCALE, CCSID FROM QSYS2.SYSCOLUMNS WHERE TABLE_SCHEMA = {schema} AND TABLE_NAME = "
              "{table} ORDER BY ORDINAL_POSITION",
    .head = "SELECT r.LAST_SEQUENCE_NUMBER FROM " RECEIVERS("r") " AND r.STATUS = 'ATTACHED'",
    .reach =
        "SELECT CASE WHEN MIN(c.COMMIT_CYCLE) < {from} THEN MIN(c.COMMIT_CYCLE) ELSE {from} END FROM " COMMITS
        " c WHERE c.SEQUENCE_NUMBER > {from}",
    /* Where the sequence was reset, a number no longer names one entry. */
    .floor = "SELECT CASE WHEN MIN(r.FIRST_SEQUENCE_NUMBER) > {reach} OR EXISTS (SELECT 1 FROM " RECEIVERS(
        "a") " AND EXISTS (SELECT 1 FROM " RECEIVERS("b") " AND b.ATTACH_TIMESTAMP > a.ATTACH_TIMESTAMP AND "
                                                          "b.FIRST_SEQUENCE_NUMBER <= "
                                                          "a.LAST_SEQUENCE_NUMBER)) "
                                                          "THEN {to} ELSE 0 END FROM " RECEIVERS("r"),
    .flaws =
        "SELECT 'the journal deletes detached receivers, read or not; CHGJRN DLTRCV(*NO) keeps them' FROM "
        "QSYS2.JOURNAL_INFO "
        "WHERE JOURNAL_LIBRARY = {library} AND JOURNAL_NAME = {journal} AND DELETE_RECEIVER_OPTION = 'YES'",
    .from = JOURNAL(
        "{reach}",
        "JOURNAL_CODES => 'R F', OBJECT_LIBRARY => {found1}, OBJECT_NAME => {found2}, OBJECT_OBJTYPE => "
        "'*FILE', OBJECT_MEMBER => '*ALL'") " t LEFT JOIN " COMMITS " c ON c.COMMIT_CYCLE = t.COMMIT_CYCLE",
    .order = {{"CASE WHEN t.COMMIT_CYCLE = 0 THEN t.SEQUENCE_NUMBER ELSE c.SEQUENCE_NUMBER END", SQL_DECIMAL},
              {"t.SEQUENCE_NUMBER", SQL_DECIMAL}},
    /* BR, UR and DR undo work back to a savepoint, and are changes like any other. */
    .operation =
        "CASE WHEN t.JOURNAL_CODE = 'F' THEN CASE WHEN t.JOURNAL_ENTRY_TYPE = 'CR' THEN 5 END "
        "WHEN t.JOURNAL_ENTRY_TYPE IN ('DL', 'DR') THEN 1 WHEN t.JOURNAL_ENTRY_TYPE IN ('PT', 'PX') THEN 2 "
        "WHEN t.JOURNAL_ENTRY_TYPE IN ('UB', 'BR') THEN 3 WHEN t.JOURNAL_ENTRY_TYPE IN ('UP', 'UR') THEN 4 "
        "END",
    .whole_old_rows = true,
};

#define NEXT_VERSION " OVER (PARTITION BY ROWID ORDER BY VERSIONS_STARTSCN NULLS FIRST, VERSIONS_OPERATION)"

/* Versions have no order within a commit, so its deletes go first (phase 0): a version that ended, unless an
 * update kept its key. The versions that began follow. The range starts early to hold the version before. */
static const cdc_odbc_profile oracle = {
    .dialect = "Oracle",
    .experimental = true,
    .locate = "SELECT COUNT(*) FROM {source} VERSIONS BETWEEN SCN MINVALUE AND MAXVALUE WHERE 1 = 0",
    .located_rows = 1,
    .enable = "GRANT SELECT, FLASHBACK ON {source} TO the user; GRANT EXECUTE ON DBMS_FLASHBACK TO the user.",
    .key_test = " AND LEAD(@)" NEXT_VERSION " = @",
    .head = "SELECT TO_CHAR(DBMS_FLASHBACK.GET_SYSTEM_CHANGE_NUMBER) FROM DUAL",
    .floor = "SELECT TO_CHAR(0 * COUNT(*)) FROM {source} VERSIONS BETWEEN SCN {from} - 1 AND {to} WHERE "
             "ROWNUM <= 1",
    .lost_errors = {"ORA-01555", "ORA-30052", "ORA-01466", "ORA-08181"},
    .from = "(SELECT v.*, p.cdc_phase, CASE WHEN p.cdc_phase = 0 THEN v.cdc_ended ELSE v.cdc_began END "
            "cdc_scn FROM "
            "(SELECT {columns}, ROWIDTOCHAR(ROWID) cdc_row, VERSIONS_OPERATION cdc_operation, "
            "VERSIONS_STARTSCN cdc_began, "
            "LEAD(VERSIONS_STARTSCN)" NEXT_VERSION
            " cdc_ended, CASE WHEN LEAD(VERSIONS_OPERATION)" NEXT_VERSION " = 'U'{same_key} "
            "THEN 1 ELSE 0 END cdc_kept FROM {source} VERSIONS BETWEEN SCN {from} - 1 AND {to}) v "
            "CROSS JOIN (SELECT 0 cdc_phase FROM DUAL UNION ALL SELECT 1 FROM DUAL) p "
            "WHERE COALESCE(v.cdc_operation, 'I') <> 'D' AND (p.cdc_phase = 1 OR v.cdc_kept = 0)) t",
    .order = {{"t.cdc_scn", SQL_DECIMAL}, {"t.cdc_phase", SQL_DECIMAL}, {"t.cdc_row", SQL_VARCHAR}},
    .operation = "CASE WHEN t.cdc_phase = 0 THEN 1 WHEN t.cdc_operation = 'I' THEN 2 ELSE 4 END",
};

const cdc_odbc_profile *cdc_odbc_profile_of(const cdc_config *config, const cdc_odbc_dialect *dialect,
                                            cdc_error *error)
{
    static const cdc_odbc_profile *const native[] = {[CDC_ODBC_PROFILE_SQLSERVER] = &sqlserver,
                                                     [CDC_ODBC_PROFILE_DB2] = &db2,
                                                     [CDC_ODBC_PROFILE_DB2_ZOS] = &db2_zos,
                                                     [CDC_ODBC_PROFILE_IBMI] = &ibmi,
                                                     [CDC_ODBC_PROFILE_ORACLE] = &oracle};
    const cdc_odbc_profile *profile = native[config->source.odbc.profile];
    const char *journal = config->source.odbc.journal;

    if (profile == nullptr)
        return cdc_odbc_trigger_profile(dialect);
    if (strcmp(profile->dialect, dialect->name) != 0) {
        cdc_fail(error, CDC_ERROR_CONFIG, "source.profile is for %s, not for %s", profile->dialect,
                 dialect->name);
        cdc_hint(error, "The profile trigger works with any database.");
        return nullptr;
    }
    if (profile == &ibmi && (journal == nullptr || strchr(journal, '/') == nullptr)) {
        cdc_fail(error, CDC_ERROR_CONFIG, "the profile ibmi needs source.journal, as LIBRARY/NAME");
        return nullptr;
    }
    return profile;
}
