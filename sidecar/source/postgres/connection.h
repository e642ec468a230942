/* connection.h - connections to one PostgreSQL server, with every setting that affects values pinned.
 * Text is never converted on the way: it is in the database's encoding. */
#ifndef CDC_PG_CONNECTION_H
#define CDC_PG_CONNECTION_H

#include <libpq-fe.h>
#include <stdatomic.h>

#include "base/error.h"
#include "buffer.h"
#include "config/config.h"
#include "source/postgres/tls.h"

/* Of several hosts in the URL, the first connection picks one and the rest follow it. */
typedef struct {
    const cdc_config *config;
    char *options;
    char *host, *address, *port;
    cdc_pg_tls tls;
    bool several_hosts;
    int money_scale; /* see money.h */
} cdc_pg_server;

typedef struct {
    PGconn *raw;
    const atomic_bool *cancelled; /* optional: ends any wait, as a stop signal does */
    char state[6];                /* the SQLSTATE of the last failure */
} cdc_pg_connection;

bool cdc_pg_server_init(cdc_pg_server *server, const cdc_config *config, cdc_error *error);
void cdc_pg_server_free(cdc_pg_server *server);
bool cdc_pg_server_stopping(const cdc_pg_server *server);

bool cdc_pg_connect(cdc_pg_server *server, bool replication, cdc_pg_connection *connection, cdc_error *error);
void cdc_pg_disconnect(cdc_pg_connection *connection);
void cdc_pg_log_notice(void *, const PGresult *notice); /* each connection's initial PQnoticeReceiver */

/* Fills *error from a failed result, or from the connection if that is NULL. Returns false. */
bool cdc_pg_fail(cdc_pg_connection *connection, const PGresult *result, cdc_error *error);
bool cdc_pg_failed_with(const cdc_pg_connection *connection, const char *state_prefix);

/* Waits briefly for input, and takes it in. */
bool cdc_pg_await(cdc_pg_connection *connection, cdc_error *error);
/* The next result of what was sent, failed or not; NULL after the last. */
bool cdc_pg_next_result(cdc_pg_connection *connection, PGresult **result, cdc_error *error);

/* Return the last statement's result, for PQclear, or NULL. With a `parameter`, it is $1. */
PGresult *cdc_pg_last_result(cdc_pg_connection *connection, cdc_error *error);
PGresult *cdc_pg_query(cdc_pg_connection *connection, const char *sql, const char *parameter,
                       cdc_error *error);
bool cdc_pg_command(cdc_pg_connection *connection, const char *sql, cdc_error *error);

uint64_t cdc_pg_number(const PGresult *result, int row, int column);
bool cdc_pg_flag(const PGresult *result, int row, int column);
uint64_t cdc_pg_lsn(const char *text);

#define CDC_PG_UNDEFINED_OBJECT "42704"

#define CDC_LSN_FORMAT "%X/%X"
#define CDC_LSN_PARTS(lsn) (unsigned)((lsn) >> 32), (unsigned)(lsn)

#endif
