#include "source/postgres/postgres.h"

#include "base/memory.h"
#include "source/postgres/money.h"
#include "source/postgres/current_columns.h"
#include "source/postgres/pgoutput.h"
#include "source/postgres/watch.h"

static void close_source(void *self)
{
    cdc_pg *pg = self;

    cdc_pg_read_free(pg);
    cdc_pg_link_close(pg->link);
    cdc_pg_refetch_free(pg->refetch);
    cdc_pgoutput_free(pg->pgoutput);
    cdc_pg_stream_free(&pg->stream);
    cdc_pg_watch_free(pg->watch);
    cdc_pg_observations_free(pg->observations);
    cdc_pg_disconnect(&pg->identity);
    cdc_pg_disconnect(&pg->sql);
    cdc_pg_text_close(pg->text);
    cdc_pg_server_free(&pg->server);
    cdc_buffer_free(&pg->caveats);
    free(pg->history);
    free(pg->slot);
    free(pg->origin);
    free(pg->server_id);
    free(pg);
}

static bool identify_server(cdc_pg *pg, cdc_error *error)
{
    PGresult *result = cdc_pg_query(
        &pg->sql,
        "SELECT system_identifier, d.oid, pg_is_in_recovery(), extract(epoch FROM pg_postmaster_start_time())"
        " FROM pg_control_system(), pg_database d WHERE datname = current_database()",
        nullptr, error);
    if (result == nullptr)
        return false;
    pg->system_id = cdc_pg_number(result, 0, 0);
    pg->origin = cdc_format("postgresql:%s/%s", PQgetvalue(result, 0, 0), PQgetvalue(result, 0, 1));
    pg->server_id = cdc_copy_text(PQgetvalue(result, 0, 3));
    pg->standby = cdc_pg_flag(result, 0, 2);
    PQclear(result);
    pg->text = cdc_pg_text_open(PQparameterStatus(pg->sql.raw, "server_encoding"), error);
    return pg->text != nullptr;
}

static void *open_source(const cdc_config *config, cdc_error *error)
{
    cdc_pg *pg = cdc_allocate(1, sizeof *pg);

    pg->config = config;
    pg->watch = cdc_pg_watch_new();
    pg->observations = cdc_pg_observations_new();
    pg->slot = cdc_copy_text(config->name);
    if (config->source.plugin == CDC_PLUGIN_PGOUTPUT)
        pg->pgoutput = cdc_allocate(1, sizeof *pg->pgoutput);
    if (cdc_pg_server_init(&pg->server, config, error) &&
        cdc_pg_connect(&pg->server, false, &pg->sql, error) &&
        cdc_pg_pin_money_locale(&pg->server, &pg->sql, error) && identify_server(pg, error))
        return pg;
    close_source(pg);
    return nullptr;
}

static const char *origin(void *self)
{
    return ((cdc_pg *)self)->origin;
}

static const char *get_server_id(void *self)
{
    return ((cdc_pg *)self)->server_id;
}

static bool list(void *self, cdc_catalog *catalog, cdc_error *error)
{
    cdc_pg *pg = self;
    cdc_pg_cut snapshot = {};

    /* The list must not be older than what the stream has handed over. */
    if (pg->stream.in_transaction && !cdc_pg_await_commit(pg, &snapshot, error))
        return false;
    free(snapshot.running);
    return cdc_pg_list(&pg->sql, pg->text, pg->config, catalog, error);
}

const cdc_source_ops cdc_postgres_source = {
    .schemes = (const char *const[]){"postgresql://", "postgres://", nullptr},
    .replays = true,
    .open = open_source,
    .close = close_source,
    .origin = origin,
    .get_server_id = get_server_id,
    .check = cdc_pg_check,
    .list = list,
    .list_columns = cdc_pg_list_columns,
    .compare_fingerprint = cdc_pg_watch_compare,
    .check_bookmark = cdc_pg_check_bookmark,
    .claim = cdc_pg_claim,
    .start = cdc_pg_start,
    .next = cdc_pg_next,
    .settle = cdc_pg_wait_until_durable,
    .bookmark = cdc_pg_bookmark,
    .confirm = cdc_pg_confirm,
    .open_read = cdc_pg_read_open,
    .cancel_read = cdc_pg_read_cancel,
    .now = cdc_pg_get_current_position,
    .status = cdc_pg_status,
    .drop = cdc_pg_drop,
};
