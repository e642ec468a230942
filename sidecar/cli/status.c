#include <inttypes.h>
#include <jansson.h>

#include "base/clock.h"
#include "base/memory.h"
#include "cli/commands.h"
#include "ops/json_lossy.h"
#include "pipeline/lease.h"
#include "pipeline/table_status.h"
#include "pipeline/view.h"
#include "sink/topics.h"

typedef struct {
    cdc_source_status source;
    cdc_strings unpublished;
    const Cdcstate__Stop *stop;
    bool is_running, is_running_known;
    bool is_followed; /* it runs, or it was stopped cleanly and can resume */
} pipeline_status;

static json_t *describe_table(cdc_view *view, const cdc_state_table *table, const pipeline_status *pipeline,
                              bool *is_healthy)
{
    const cdc_stored *stored = table->stored;
    int32_t partitions = stored->partitions > 0 ? cdc_sink_topic(view->sink, stored->topic)->partitions : 0;
    bool is_unpublished = cdc_strings_have(&pipeline->unpublished, table->name);
    cdc_table_status status = is_unpublished ? CDC_TABLE_GONE : cdc_get_table_status(table, pipeline->stop);
    bool is_topic_deleted = status != CDC_TABLE_GONE && partitions < stored->partitions;

    *is_healthy = *is_healthy && !cdc_is_table_degraded(status) && !is_topic_deleted;
    return json_pack("{s:s, s:s, s:s, s:b, s:i, s:i, s:I, s:f, s:o?}", "table", table->name, "topic",
                     stored->topic, "state",
                     cdc_get_table_status_name(status, pipeline->is_followed && !is_topic_deleted), "keyed",
                     stored->keyed, "partitions", partitions, "partitions_used", stored->partitions,
                     "rows_read", (json_int_t)stored->rows_read, "fraction_read", stored->fraction_read,
                     "error", stored->parked[0] != 0 ? cdc_json_lossy(stored->parked) : nullptr);
}

static json_t *known_bytes(int64_t bytes)
{
    return bytes >= 0 ? json_integer(bytes) : nullptr;
}

static json_t *describe_stop(const Cdcstate__Stop *stop)
{
    return json_pack("{s:o?, s:o, s:o}", "table", stop->table[0] != 0 ? cdc_json_lossy(stop->table) : nullptr,
                     "message", cdc_json_lossy(stop->message), "hint", cdc_json_lossy(stop->hint));
}

static void derive_liveness(const cdc_view *view, bool can_resume, pipeline_status *pipeline)
{
    const Cdcown__Lease *lease = view->state.lease;
    bool has_slot = view->source.ops->claim != nullptr;

    pipeline->is_running_known = has_slot || lease != nullptr;
    pipeline->is_running =
        has_slot ? pipeline->source.active : lease != nullptr && cdc_lease_is_active(lease);
    /* A standby that took over may have stored its position before the failed instance stored its error. */
    pipeline->stop = pipeline->source.active ? nullptr : view->state.stop;
    pipeline->is_followed = can_resume && pipeline->stop == nullptr &&
                            (pipeline->is_running || lease == nullptr || lease->is_released);
}

static json_t *describe(cdc_view *view, const pipeline_status *pipeline, bool *is_healthy)
{
    const Cdcstate__Position *stored = view->state.position;
    const Cdcstate__Stop *stop = pipeline->stop;
    const cdc_source_status *source = &pipeline->source;
    char position[CDC_POSITION_WIDTH + 1] = "";
    json_t *tables = json_array();

    *is_healthy = pipeline->is_followed;
    for (const cdc_state_table *table = view->state.tables; table != nullptr; table = table->hh.next)
        if (table->stored != nullptr)
            json_array_append_new(tables, describe_table(view, table, pipeline, is_healthy));
    if (stored != nullptr)
        cdc_position_write((cdc_position){stored->commit, stored->ordinal}, 0, position);
    return json_pack(
        "{s:s, s:o?, s:s?, s:o?, s:o?, s:o?, s:o?, s:o}", "name", view->config->name, "running",
        pipeline->is_running_known ? json_boolean(pipeline->is_running) : nullptr, "position",
        stored != nullptr ? position : nullptr, "stored_seconds_ago",
        stored != nullptr ? json_integer((cdc_unix_micros() - stored->stored_at) / 1000000) : nullptr,
        "lag_bytes", known_bytes(source->lag_bytes), "retained_bytes", known_bytes(source->retained_bytes),
        "stopped_by", stop != nullptr ? describe_stop(stop) : nullptr, "tables", tables);
}

static const char *text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static long long number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void print_table(const json_t *table)
{
    printf("%s -> %s: %s", text(table, "table"), text(table, "topic"), text(table, "state"));
    if (number(table, "rows_read") > 0)
        printf(", %lld rows read (%.0f%%)", number(table, "rows_read"),
               100 * json_real_value(json_object_get(table, "fraction_read")));
    if (text(table, "error") != nullptr)
        printf(": %s", text(table, "error"));
    if (number(table, "partitions") > number(table, "partitions_used"))
        printf("; %lld of its %lld partitions are unused, so that no key moves",
               number(table, "partitions") - number(table, "partitions_used"), number(table, "partitions"));
    putchar('\n');
    if (text(table, "error") != nullptr)
        puts("  It is tried again by itself; `cdcproto check` gives the fix.");
    else if (strcmp(text(table, "state"), "stale") == 0)
        printf("  To read it again: cdcproto resync %s\n", text(table, "table"));
}

static void print_stop(const json_t *stop)
{
    printf("stopped by an error: %s\n", text(stop, "message"));
    if (text(stop, "hint")[0] != 0)
        printf("  %s\n", text(stop, "hint"));
}

static void print_status(const json_t *status)
{
    const json_t *running = json_object_get(status, "running"), *tables = json_object_get(status, "tables");

    printf("pipeline: %s%s\n", text(status, "name"),
           json_is_true(running)    ? ", running"
           : json_is_false(running) ? ", not running"
                                    : "");
    if (json_is_object(json_object_get(status, "stopped_by")))
        print_stop(json_object_get(status, "stopped_by"));
    if (text(status, "position") != nullptr)
        printf("position: %s, stored %lld s ago\n", text(status, "position"),
               number(status, "stored_seconds_ago"));
    else
        puts("position: none; it has never run");
    if (json_is_integer(json_object_get(status, "lag_bytes")))
        printf("lag: %lld bytes\n", number(status, "lag_bytes"));
    if (json_is_integer(json_object_get(status, "retained_bytes")))
        printf("retained WAL: %lld bytes\n", number(status, "retained_bytes"));
    for (size_t i = 0; i < json_array_size(tables); i++)
        print_table(json_array_get(tables, i));
}

static bool count_partitions(cdc_view *view, cdc_error *error)
{
    cdc_topic **topics = cdc_allocate(HASH_COUNT(view->state.tables), sizeof(cdc_topic *));
    size_t count = 0;

    for (const cdc_state_table *table = view->state.tables; table != nullptr; table = table->hh.next)
        if (table->stored != nullptr && table->stored->partitions > 0)
            topics[count++] = cdc_sink_topic(view->sink, table->stored->topic);
    bool ok = cdc_topics_count_partitions(view->sink, topics, count, error);
    free(topics);
    return ok;
}

/* Fails with what the tables' lines do not explain. */
static bool check_pipeline(const cdc_view *view, const pipeline_status *pipeline, cdc_error *error)
{
    if (pipeline->unpublished.count > 0)
        return cdc_fail_unpublished(pipeline->unpublished.items[0], error);
    if (pipeline->is_followed || pipeline->stop != nullptr)
        return true;
    cdc_fail(error, CDC_ERROR_FATAL, "pipeline %s is not running, and was not stopped cleanly",
             view->config->name);
    return cdc_hint(error, "It was killed, or it waits for a service that is unavailable: see its log.");
}

int cdc_command_status(const cdc_config *config, const cdc_arguments *arguments)
{
    cdc_view view = {.config = config};
    pipeline_status pipeline = {.source = {.lag_bytes = -1, .retained_bytes = -1}};
    cdc_error error;
    bool is_healthy = true;
    bool ok = cdc_source_open(&view.source, config, &error) &&
              (view.source.ops->status == nullptr ||
               view.source.ops->status(view.source.self, &pipeline.source, &error)) &&
              cdc_view_open_kafka(&view, &error) && count_partitions(&view, &error) &&
              cdc_view_list_unpublished(&view, &pipeline.unpublished, &error);

    if (ok) {
        ok = cdc_view_check_position(&view, &error);
        derive_liveness(&view, ok, &pipeline);
        json_t *status = describe(&view, &pipeline, &is_healthy);

        if (arguments->json) {
            json_dumpf(status, stdout, JSON_COMPACT);
            putchar('\n');
        } else {
            print_status(status);
        }
        (void)fflush(stdout);
        json_decref(status);
    }
    ok = ok && check_pipeline(&view, &pipeline, &error);
    cdc_strings_free(&pipeline.unpublished);
    cdc_view_close(&view);
    return ok ? !is_healthy : cdc_exit_with(&error);
}
