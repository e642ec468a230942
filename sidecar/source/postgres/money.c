#include "source/postgres/money.h"

#include "base/memory.h"
#include "types.h"

/* The database's setting overrides that of the sidecar's role, which is not the application's. */
static const char database_locale_sql[] =
    "SELECT set_config('lc_monetary', coalesce("
    "    (SELECT substring(setting FROM '=(.*)') FROM pg_db_role_setting, unnest(setconfig) AS setting"
    "     WHERE setrole = 0 AND setdatabase = (SELECT oid FROM pg_database WHERE datname = "
    "current_database())"
    "       AND starts_with(setting, 'lc_monetary=')),"
    "    current_setting('lc_monetary')), false);"
    " SELECT current_setting('lc_monetary'), scale(0::money::numeric)";

static void append_locale_option(cdc_pg_server *server, const char *locale)
{
    cdc_buffer options = {};

    cdc_buffer_format(&options, "%s -c lc_monetary=", server->options);
    for (; *locale != 0; locale++)
        cdc_buffer_format(&options, "%s%c", *locale == ' ' || *locale == '\\' ? "\\" : "", *locale);
    free(server->options);
    server->options = (char *)cdc_buffer_text(&options);
}

bool cdc_pg_pin_money_locale(cdc_pg_server *server, cdc_pg_connection *sql, cdc_error *error)
{
    PGresult *result = cdc_pg_query(sql, database_locale_sql, nullptr, error);

    /* A data exception: the server lacks the locale, or the encoding lacks its currency symbol. Then no
     * client can use money under that locale. */
    if (result == nullptr && !cdc_pg_failed_with(sql, "22"))
        return false;
    server->money_scale = result != nullptr ? (int)cdc_pg_number(result, 0, 1) : CDC_DEFAULT_MONEY_SCALE;
    bool is_default = server->money_scale == CDC_DEFAULT_MONEY_SCALE;

    append_locale_option(server, is_default ? "C" : PQgetvalue(result, 0, 0));
    PQclear(result);
    return !is_default || cdc_pg_command(sql, "SET lc_monetary = 'C'", error);
}

bool cdc_pg_check_money_scale(const cdc_pg_server *server, const cdc_relation *relation, cdc_error *error)
{
    for (size_t i = 0; i < relation->table->n_columns; i++) {
        const cdc_column *column = relation->table->columns[i];

        if (cdc_pg_type_of(column->type_oid) != CDC_PG_MONEY || column->scale == server->money_scale ||
            !cdc_config_captures_column(cdc_config_table(server->config, relation->name), column->name))
            continue;
        cdc_fail(error, CDC_ERROR_FATAL,
                 "table %s: the plugin gives money column \"%s\" %d decimals, but lc_monetary has %d",
                 relation->name, column->name, column->scale, server->money_scale);
        return cdc_hint(error, "Install the plugin of release 0.2.0 or later on the database server.");
    }
    return true;
}
