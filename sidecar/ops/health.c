#include "ops/health.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ops/json_lossy.h"
#include "ops/monitor.h"

static int64_t silent_seconds(void)
{
    int64_t alive_at = cdc_monitor.alive_at_ms;

    return (cdc_now_ms() - alive_at) / 1000;
}

bool cdc_is_healthy(const cdc_config *config, cdc_buffer *reason)
{
    int64_t silent = silent_seconds();
    bool healthy = silent < config->http.stuck_seconds;

    if (healthy)
        cdc_buffer_format(reason, "%s\n", cdc_phase_names[cdc_monitor.phase]);
    else
        cdc_buffer_format(reason, "stuck for %" PRId64 " seconds\n", silent);
    return healthy;
}

bool cdc_is_ready(const cdc_config *config, cdc_buffer *reason)
{
    int64_t phase = cdc_monitor.phase;

    return cdc_is_healthy(config, reason) && (phase == CDC_PHASE_STREAMING || phase == CDC_PHASE_STANDBY);
}

static json_t *amount_or_null(int64_t amount)
{
    return amount >= 0 ? json_integer(amount) : json_null();
}

static json_t *seconds_since(int64_t moment_ms)
{
    return moment_ms > 0 ? json_real((double)(cdc_now_ms() - moment_ms) / 1000) : json_null();
}

static void add_table(const char *name, const cdc_table_monitor *table, void *tables)
{
    int64_t phase = cdc_monitor.phase;
    const char *state =
        phase == CDC_PHASE_STANDBY
            ? "unknown"
            : cdc_get_table_status_name((cdc_table_status)table->status, phase == CDC_PHASE_STREAMING);
    json_t *records = json_object();

    for (int op = 0; op < CDC_OP_COUNT; op++)
        json_object_set_new(records, cdc_monitor_op_names[op], json_integer(table->records[op]));
    json_array_append_new(tables, json_pack("{so ss so sI sI sI sf}", "table", cdc_json_lossy(name), "state",
                                            state, "records", records, "caveats", (json_int_t)table->caveats,
                                            "schema_versions", (json_int_t)table->schema_versions,
                                            "resync_rows", (json_int_t)table->resync_rows, "resync_progress",
                                            (double)table->resync_permille / 1000));
}

/* The message alone: the endpoint asks for no password, and the detail quotes other servers. */
static json_t *last_error(void)
{
    cdc_error error;
    int64_t at = cdc_monitor_last_error(&error);

    if (at == 0)
        return json_null();
    return json_pack("{so so}", "message", cdc_json_lossy(error.message), "age_seconds", seconds_since(at));
}

void cdc_status_write(const cdc_config *config, cdc_buffer *out)
{
    cdc_buffer reason = {};
    json_t *status = json_object();
    json_t *tables = json_array();
    int64_t lag_ms = cdc_monitor_get_lag_ms();

    cdc_monitor_visit_tables(add_table, tables);
    const struct {
        const char *key;
        json_t *value;
    } members[] = {
        {"name", json_string(config->name)},
        {"version", json_string(CDC_VERSION)},
        {"phase", json_string(cdc_phase_names[cdc_monitor.phase])},
        {"healthy", json_boolean(cdc_is_healthy(config, &reason))},
        {"ready", json_boolean(cdc_is_ready(config, &reason))},
        {"commit_position", json_sprintf("%016" PRIX64, (uint64_t)cdc_monitor.position)},
        {"lag_seconds", lag_ms >= 0 ? json_real((double)lag_ms / 1000) : json_null()},
        {"lag_bytes", amount_or_null(cdc_monitor.lag_bytes)},
        {"retained_wal_bytes", amount_or_null(cdc_monitor.retained_bytes)},
        {"queued_records", json_integer(cdc_monitor.queued_records)},
        {"last_delivery_age_seconds", seconds_since(cdc_monitor.delivered_at_ms)},
        {"blocked_seconds", seconds_since(cdc_monitor.moved_at_ms)},
        {"errors", json_integer(cdc_monitor.errors)},
        {"last_error", last_error()},
        {"tables", tables},
    };
    for (size_t i = 0; i < CDC_COUNT_OF(members); i++)
        json_object_set_new(status, members[i].key, members[i].value);

    char *text = json_dumps(status, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
    cdc_buffer_format(out, "%s\n", text);
    free(text);
    json_decref(status);
    cdc_buffer_free(&reason);
}
