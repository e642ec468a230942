#include "source/odbc/link.h"

#include <stdio.h>

#include "base/memory.h"
#include "source/odbc/jdbc_url.h"
#include "source/odbc/result.h"

#define LOGIN_SECONDS 15

typedef struct {
    char state[SQL_SQLSTATE_SIZE + 1];
    char text[800];
} diagnosis;

static diagnosis diagnose(SQLSMALLINT type, SQLHANDLE handle)
{
    diagnosis found = {"", "The driver gives no reason."};
    SQLINTEGER native = 0;
    SQLSMALLINT length = 0;

    SQLGetDiagRec(type, handle, 1, (SQLCHAR *)found.state, &native, (SQLCHAR *)found.text, sizeof found.text,
                  &length);
    for (char *at = found.text; (at = strchr(at, '\n')) != nullptr;)
        *at = ' ';
    return found;
}

static bool mentions(const char *text, const char *const *phrases)
{
    for (; *phrases != nullptr; phrases++)
        if (strcasestr(text, *phrases) != nullptr)
            return true;
    return false;
}

/* Drivers report many outages as HY000, so their words count too. */
static bool is_outage(const diagnosis *found)
{
    static const char *const states[] = {"08", "40", "53", "57", "55P03", "HYT", "70100"};
    static const char *const phrases[] = {"database is locked",
                                          "Lock wait timeout",
                                          "Lost connection",
                                          "has gone away",
                                          "Connection was killed",
                                          "shutdown in progress",
                                          nullptr};

    for (size_t i = 0; i < CDC_COUNT_OF(states); i++)
        if (strncmp(found->state, states[i], strlen(states[i])) == 0)
            return true;
    return mentions(found->text, phrases);
}

bool cdc_odbc_succeeded(cdc_odbc_link *link, SQLRETURN code, cdc_error *error)
{
    if (SQL_SUCCEEDED(code) || code == SQL_NO_DATA)
        return true;
    diagnosis found = diagnose(SQL_HANDLE_STMT, link->statement);
    SQLUINTEGER dead = SQL_CD_FALSE;

    cdc_odbc_finish(link);
    SQLGetConnectAttr(link->connection, SQL_ATTR_CONNECTION_DEAD, &dead, sizeof dead, nullptr);
    if (dead == SQL_CD_TRUE || is_outage(&found))
        cdc_fail(error, CDC_ERROR_RETRY, "%s is not available", link->dialect->name);
    else
        cdc_fail(error, CDC_ERROR_TABLE, "%s refused a statement", link->dialect->name);
    return cdc_detail(error, "%s (SQLSTATE %s)", found.text, found.state);
}

void cdc_odbc_finish(cdc_odbc_link *link)
{
    SQLFreeStmt(link->statement, SQL_CLOSE);
    cdc_odbc_unbind(link);
}

bool cdc_odbc_execute(cdc_odbc_link *link, const char *sql, cdc_error *error)
{
    cdc_odbc_finish(link);
    if (link->dialect->narrow)
        return cdc_odbc_succeeded(link, SQLExecDirect(link->statement, (SQLCHAR *)sql, SQL_NTS), error);
    SQLWCHAR *wide = cdc_odbc_widen(sql);
    SQLRETURN code = SQLExecDirectW(link->statement, wide, SQL_NTS);
    free(wide);
    return cdc_odbc_succeeded(link, code, error);
}

static bool refused(cdc_odbc_link *link, const cdc_config *config, cdc_error *error)
{
    static const char *const lasting[] = {
        "authentication failed", "Access denied", "does not exist", "Unknown database",
        "no password",           "pg_hba.conf",   "[SQLite]",       nullptr};
    diagnosis found = diagnose(SQL_HANDLE_DBC, link->connection);
    const char *password = config->source.password;
    bool no_driver = strncmp(found.state, "IM", 2) == 0 || strcmp(found.state, "01000") == 0;
    bool waits = !no_driver && strncmp(found.state, "28", 2) != 0 && !mentions(found.text, lasting);

    cdc_fail(error,
             no_driver ? CDC_ERROR_CONFIG
             : waits   ? CDC_ERROR_RETRY
                       : CDC_ERROR_FATAL,
             "could not connect through ODBC");
    for (char *at = found.text;
         password != nullptr && *password != 0 && (at = strstr(at, password)) != nullptr;
         at += strlen(password))
        memset(at, '*', strlen(password));
    cdc_detail(error, "%s (SQLSTATE %s)", found.text, found.state);
    return cdc_hint(
        error, no_driver
                   ? "Give source.url a Driver or DSN that is installed; `odbcinst -q -d` lists the drivers."
                   : "Check the server, database and login in source.url.");
}

static bool log_in(cdc_odbc_link *link, const cdc_config *config, cdc_error *error)
{
    cdc_buffer text = {};

    cdc_buffer_append_text(&text, strchr(config->source.url, ':') + 1);
    if (text.size > 0 && text.data[text.size - 1] != ';')
        cdc_buffer_append_byte(&text, ';');
    /* Otherwise a mistyped path makes an empty database. */
    if (strcasestr(config->source.url, "=sqlite") != nullptr ||
        strcasestr(config->source.url, "={sqlite") != nullptr)
        cdc_buffer_append_text(&text, "NoCreat=1;");
    if (config->source.odbc.user != nullptr)
        cdc_odbc_put_attribute(&text, "UID", config->source.odbc.user);
    if (config->source.password != nullptr)
        cdc_odbc_put_attribute(&text, "PWD", config->source.password);
    if (link->dialect != nullptr && link->dialect->attributes != nullptr)
        cdc_buffer_append_text(&text, link->dialect->attributes);
    SQLRETURN code = SQLDriverConnect(link->connection, nullptr, (SQLCHAR *)cdc_buffer_text(&text), SQL_NTS,
                                      nullptr, 0, nullptr, SQL_DRIVER_NOPROMPT);
    cdc_buffer_free(&text);
    return SQL_SUCCEEDED(code) || refused(link, config, error);
}

static bool find_dialect(cdc_odbc_link *link, const cdc_config *config, cdc_error *error)
{
    char product[128] = "";

    SQLGetInfo(link->connection, SQL_DBMS_NAME, product, sizeof product, nullptr);
    link->dialect = cdc_odbc_dialect_of(product);
    if (link->dialect->attributes == nullptr)
        return true;
    SQLDisconnect(link->connection);
    return log_in(link, config, error);
}

bool cdc_odbc_connect(cdc_odbc_link *link, const cdc_config *config, const cdc_odbc_dialect *dialect,
                      cdc_error *error)
{
    *link = (cdc_odbc_link){.dialect = dialect};
    if (!SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_ENV, SQL_NULL_HANDLE, &link->environment)) ||
        !SQL_SUCCEEDED(
            SQLSetEnvAttr(link->environment, SQL_ATTR_ODBC_VERSION, (SQLPOINTER)SQL_OV_ODBC3, 0)) ||
        !SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_DBC, link->environment, &link->connection)))
        return cdc_fail(error, CDC_ERROR_FATAL, "could not start the ODBC driver manager");
    SQLSetConnectAttr(link->connection, SQL_ATTR_LOGIN_TIMEOUT, (SQLPOINTER)LOGIN_SECONDS, 0);
    if (!log_in(link, config, error) || (dialect == nullptr && !find_dialect(link, config, error)))
        return false;
    if (!SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_STMT, link->connection, &link->statement)))
        return refused(link, config, error);
    /* IBM i reads uncommitted rows unless told not to. SQLite, which never does, refuses this. */
    SQLSetConnectAttr(link->connection, SQL_ATTR_TXN_ISOLATION, (SQLPOINTER)SQL_TXN_READ_COMMITTED, 0);
    SQLGetInfo(link->connection, SQL_IDENTIFIER_QUOTE_CHAR, link->quote, sizeof link->quote, nullptr);
    SQLGetInfo(link->connection, SQL_DATABASE_NAME, link->database, sizeof link->database, nullptr);
    SQLGetInfo(link->connection, SQL_SERVER_NAME, link->server_name, sizeof link->server_name, nullptr);
    char *path = link->dialect->one_writer ? realpath(link->database, nullptr) : nullptr;
    if (path != nullptr) /* a file is the same database however its path is spelled */
        snprintf(link->database, sizeof link->database, "%s", path);
    free(path);
    for (const char *const *sql = link->dialect->setup; *sql != nullptr; sql++)
        if (!cdc_odbc_execute(link, *sql, error))
            return false;
    cdc_odbc_finish(link);
    return true;
}

void cdc_odbc_disconnect(cdc_odbc_link *link)
{
    if (link->statement != nullptr) {
        cdc_odbc_finish(link);
        SQLFreeHandle(SQL_HANDLE_STMT, link->statement);
    }
    if (link->connection != nullptr) {
        if (SQLDisconnect(link->connection) == SQL_ERROR) { /* a driver may refuse inside a transaction */
            SQLEndTran(SQL_HANDLE_DBC, link->connection, SQL_ROLLBACK);
            SQLDisconnect(link->connection);
        }
        SQLFreeHandle(SQL_HANDLE_DBC, link->connection);
    }
    if (link->environment != nullptr)
        SQLFreeHandle(SQL_HANDLE_ENV, link->environment);
    cdc_odbc_result_free(link->result);
    *link = (cdc_odbc_link){};
}
