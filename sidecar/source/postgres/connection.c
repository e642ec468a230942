#include "source/postgres/connection.h"

#include <poll.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ops/log.h"
#include "ops/monitor.h"
#include "source/postgres/text_row.h"

/* A timeout set for the role would cut reads short, a policy would hide rows without a word, and pgoutput
 * reports skipped changes in a warning. */
static const char session_settings[] =
    "-c row_security=off -c statement_timeout=0 -c lock_timeout=0 -c jit=off "
    "-c idle_in_transaction_session_timeout=0 -c idle_session_timeout=0 "
    "-c standard_conforming_strings=on -c max_parallel_workers_per_gather=0 -c client_min_messages=warning";

bool cdc_pg_server_init(cdc_pg_server *server, const cdc_config *config, cdc_error *error)
{
    /* libpq's own message would quote the URL, password and all. */
    PQconninfoOption *settings = PQconninfoParse(config->source.url, nullptr);

    if (settings == nullptr) {
        cdc_fail(error, CDC_ERROR_CONFIG, "source.url is not a valid PostgreSQL URL");
        return cdc_hint(error,
                        "Write postgresql://user@host:port/database, and percent-encode special characters.");
    }
    *server = (cdc_pg_server){
        .config = config,
        .options = cdc_format("%s %s %s", cdc_pg_get_parameter(settings, "options"), cdc_pg_pinned_settings,
                              session_settings),
        .tls = cdc_pg_get_tls_defaults(config->source.url),
        .several_hosts = strchr(cdc_pg_get_parameter(settings, "host"), ',') != nullptr,
    };
    PQconninfoFree(settings);
    return true;
}

void cdc_pg_server_free(cdc_pg_server *server)
{
    free(server->options);
    free(server->host);
    free(server->address);
    free(server->port);
}

enum { PARAMETER_COUNT = 20 };

typedef struct {
    const char *keywords[PARAMETER_COUNT], *values[PARAMETER_COUNT];
} parameters;

/* Those before the URL are defaults, and those after it override it. libpq passes over NULL values. */
static parameters parameters_of(const cdc_pg_server *server, bool replication)
{
    const char *const pairs[][2] = {
        {"connect_timeout", "10"},
        {"keepalives_idle", "15"},
        {"keepalives_interval", "5"},
        {"keepalives_count", "6"},
        {"tcp_user_timeout", "45000"}, /* keepalives never fire while status replies are being sent */
        {"application_name", "cdcproto"},
        {"target_session_attrs", server->several_hosts ? "primary" : nullptr},
        {"sslmode", server->tls.mode},
        {"sslrootcert", server->tls.authorities},
        {"dbname", server->config->source.url},
        {"password", server->config->source.password},
        {"host", server->host},
        {"hostaddr", server->address},
        {"port", server->port},
        {"options", server->options},
        {"client_encoding", "SQL_ASCII"},
        {"replication", replication ? "database" : "false"},
    };
    parameters result = {};

    for (size_t i = 0; i < CDC_COUNT_OF(pairs); i++) {
        result.keywords[i] = pairs[i][0];
        result.values[i] = pairs[i][1];
    }
    return result;
}

bool cdc_pg_server_stopping(const cdc_pg_server *server)
{
    parameters given = parameters_of(server, false);

    return PQpingParams(given.keywords, given.values, true) == PQPING_REJECT;
}

void cdc_pg_log_notice(void *, const PGresult *notice)
{
    cdc_log(CDC_LOG_DEBUG, "PostgreSQL: %s", PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY));
}

/* libpq gives no SQLSTATE for a refused connection, but the verbose text holds it. */
static bool refusal_is_permanent(const char *text)
{
    static const char *const signs[] = {":  28000:",
                                        ":  28P01:",
                                        ":  3D000:",
                                        ":  42501:",
                                        "no password supplied",
                                        "certificate",
                                        "does not support SSL",
                                        "verified SSL"};

    for (size_t i = 0; i < CDC_COUNT_OF(signs); i++)
        if (strstr(text, signs[i]) != nullptr)
            return true;
    return false;
}

static bool explain_refusal(const parameters *given, const char *reason, cdc_error *error)
{
    PGconn *probe = PQconnectStartParams(given->keywords, given->values, true);
    PostgresPollingStatusType step = PGRES_POLLING_WRITING;

    PQsetErrorVerbosity(probe, PQERRORS_VERBOSE);
    while (PQsocket(probe) >= 0 && (step == PGRES_POLLING_WRITING || step == PGRES_POLLING_READING)) {
        struct pollfd ready = {PQsocket(probe), step == PGRES_POLLING_READING ? POLLIN : POLLOUT, 0};

        step = poll(&ready, 1, 2000) > 0 ? PQconnectPoll(probe) : PGRES_POLLING_FAILED;
    }
    bool permanent = refusal_is_permanent(PQerrorMessage(probe));
    PQfinish(probe);
    cdc_fail(error, permanent ? CDC_ERROR_FATAL : CDC_ERROR_RETRY, "could not connect to PostgreSQL");
    cdc_detail(error, "%s", reason);
    if (strstr(reason, "does not support SSL") != nullptr)
        return cdc_hint(error, "Enable TLS on the server (ssl = on). To send the password and every row "
                               "unencrypted instead, add sslmode=disable to source.url.");
    if (strstr(reason, "certificate") != nullptr || strstr(reason, "verified SSL") != nullptr)
        return cdc_hint(error,
                        "Add sslrootcert=FILE, the server's authority, to source.url, and use a host name "
                        "that its certificate has. sslmode=require encrypts without verifying.");
    return cdc_hint(error, permanent ? "Check source.url, the password, the role's rights and pg_hba.conf."
                                     : "Check source.url, and that the server is running.");
}

bool cdc_pg_connect(cdc_pg_server *server, bool replication, cdc_pg_connection *connection, cdc_error *error)
{
    parameters given = parameters_of(server, replication);
    PGconn *raw = PQconnectdbParams(given.keywords, given.values, true);

    connection->raw = raw;
    if (PQstatus(raw) != CONNECTION_OK) {
        explain_refusal(&given, PQerrorMessage(raw), error);
        cdc_pg_disconnect(connection);
        return false;
    }
    PQsetNoticeReceiver(raw, cdc_pg_log_notice, nullptr);
    if (server->host == nullptr) {
        server->host = cdc_copy_text(PQhost(raw));
        server->address = cdc_copy_text(PQhostaddr(raw));
        server->port = cdc_copy_text(PQport(raw));
    }
    if (PQserverVersion(raw) >= 170000 && !cdc_pg_command(connection, "SET transaction_timeout = 0", error)) {
        cdc_pg_disconnect(connection);
        return false;
    }
    return true;
}

void cdc_pg_disconnect(cdc_pg_connection *connection)
{
    PQfinish(connection->raw);
    connection->raw = nullptr;
}

bool cdc_pg_failed_with(const cdc_pg_connection *connection, const char *state_prefix)
{
    return strncmp(connection->state, state_prefix, strlen(state_prefix)) == 0;
}

bool cdc_pg_fail(cdc_pg_connection *connection, const PGresult *result, cdc_error *error)
{
    /* Connection, an idle transaction, rollback, resources, a busy object, and the operator's intervention.
     */
    static const char *const passing[] = {"08", "25P03", "40", "53", "55006", "55P03", "57"};
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);

    (void)snprintf(connection->state, sizeof connection->state, "%s", state != nullptr ? state : "08006");
    if (state == nullptr) {
        cdc_fail(error, CDC_ERROR_RETRY, "lost the connection to PostgreSQL");
        return cdc_detail(error, "%s", PQerrorMessage(connection->raw));
    }
    cdc_fail(error, CDC_ERROR_FATAL, "PostgreSQL: %s", PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
    for (size_t i = 0; i < CDC_COUNT_OF(passing); i++)
        if (cdc_pg_failed_with(connection, passing[i]))
            error->class = CDC_ERROR_RETRY;
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    cdc_detail(error, "%s", detail != nullptr ? detail : "");
    return cdc_hint(error, "%s", hint != nullptr ? hint : "");
}

bool cdc_pg_await(cdc_pg_connection *connection, cdc_error *error)
{
    struct pollfd input = {PQsocket(connection->raw), POLLIN, 0};
    bool quiet = poll(&input, 1, 50) <= 0;

    if (connection->cancelled == nullptr)
        cdc_monitor.alive_at_ms = cdc_now_ms();
    if (connection->cancelled != nullptr ? *connection->cancelled : quiet && cdc_stop_requested()) {
        strcpy(connection->state, "57014");
        return cdc_fail(error, CDC_ERROR_RETRY, "stopped while waiting for PostgreSQL");
    }
    return PQconsumeInput(connection->raw) || cdc_pg_fail(connection, nullptr, error);
}

bool cdc_pg_next_result(cdc_pg_connection *connection, PGresult **result, cdc_error *error)
{
    *result = nullptr;
    while (PQisBusy(connection->raw))
        if (!cdc_pg_await(connection, error))
            return false;
    *result = PQgetResult(connection->raw);
    return true;
}

PGresult *cdc_pg_last_result(cdc_pg_connection *connection, cdc_error *error)
{
    PGresult *last = nullptr, *result = nullptr;
    bool alive = true;

    while ((alive = cdc_pg_next_result(connection, &result, error)) && result != nullptr) {
        PQclear(last);
        last = result;
        if (PQresultStatus(last) == PGRES_COPY_OUT || PQresultStatus(last) == PGRES_COPY_BOTH)
            break;
    }
    if (alive && PQresultStatus(last) != PGRES_FATAL_ERROR)
        return last;
    if (alive)
        cdc_pg_fail(connection, last, error);
    PQclear(last);
    return nullptr;
}

PGresult *cdc_pg_query(cdc_pg_connection *connection, const char *sql, const char *parameter,
                       cdc_error *error)
{
    if (parameter == nullptr
            ? PQsendQuery(connection->raw, sql)
            : PQsendQueryParams(connection->raw, sql, 1, nullptr, &parameter, nullptr, nullptr, 0))
        return cdc_pg_last_result(connection, error);
    cdc_pg_fail(connection, nullptr, error);
    return nullptr;
}

bool cdc_pg_command(cdc_pg_connection *connection, const char *sql, cdc_error *error)
{
    PGresult *result = cdc_pg_query(connection, sql, nullptr, error);
    bool done = result != nullptr;

    PQclear(result);
    return done;
}

uint64_t cdc_pg_number(const PGresult *result, int row, int column)
{
    return strtoull(PQgetvalue(result, row, column), nullptr, 10);
}

bool cdc_pg_flag(const PGresult *result, int row, int column)
{
    return PQgetvalue(result, row, column)[0] == 't';
}

uint64_t cdc_pg_lsn(const char *text)
{
    char *slash = nullptr;
    uint64_t high = strtoull(text, &slash, 16);

    return *slash == '/' ? high << 32 | strtoull(slash + 1, nullptr, 16) : 0;
}
