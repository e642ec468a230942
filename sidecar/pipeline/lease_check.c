/* Finds the latest record of a conflicting instance, and then waits to see whether another follows. So the
 * result does not depend on two machines' clocks agreeing to the second. */
#include "pipeline/lease_check.h"

#include "base/clock.h"
#include "base/memory.h"
#include "ops/log.h"
#include "pipeline/state.h"
#include "sink/topics.h"

enum { MAX_CLOCK_SKEW_MS = 300000, POLL_MS = 100 };

typedef struct {
    const cdc_lease_query *query;
    Cdcown__Lease *conflict; /* NULL if there is none, or it was released or has expired */
    bool has_lease;
    /* Of release 0.1.0, which has no lease. Its tables name the origin, and its positions show activity. */
    bool has_table_of_other_origin;
    int64_t position_written_at_ms;
} lease_reader;

static const char *get_origin(const cdc_lease_query *query)
{
    return query->source->ops->origin(query->source->self);
}

static bool is_conflicting(const cdc_lease_query *query, const Cdcown__Lease *stored)
{
    if (stored->is_released || stored->instance_id == query->instance_id)
        return false;
    if (query->scope == CDC_LEASE_ANY_INSTANCE || strcmp(stored->origin, get_origin(query)) != 0)
        return true;
    /* A restart or a failover changes the server's id too, but it ends the session. */
    return stored->is_connected && !query->shares_slot &&
           strcmp(stored->server_id, cdc_source_get_server_id(query->source)) != 0;
}

static void set_conflict(lease_reader *reader, Cdcown__Lease *conflict)
{
    cdcown__lease__free_unpacked(reader->conflict, nullptr);
    reader->conflict = conflict;
}

/* Returns whether the lease conflicts. */
static bool apply_lease(lease_reader *reader, cdc_bytes value)
{
    Cdcown__Lease *stored = cdcown__lease__unpack(nullptr, value.size, value.data);

    if (stored == nullptr)
        return false;
    reader->has_lease = true;
    if (is_conflicting(reader->query, stored)) {
        set_conflict(reader, stored);
        return true;
    }
    if (reader->conflict != nullptr &&
        (reader->conflict->instance_id == stored->instance_id ||
         stored->renewed_at / 1000 - reader->conflict->renewed_at / 1000 >= CDC_LEASE_TIMEOUT_MS))
        set_conflict(reader, nullptr);
    cdcown__lease__free_unpacked(stored, nullptr);
    return false;
}

/* Returns whether a conflicting instance wrote the record. */
static bool apply_record(lease_reader *reader, const rd_kafka_message_t *record)
{
    cdc_bytes key = cdc_record_key(record), value = cdc_record_value(record);

    if (value.data == nullptr)
        return false;
    if (cdc_bytes_equal(key, cdc_text_bytes(CDC_LEASE_KEY)))
        return apply_lease(reader, value);
    if (reader->has_lease)
        return false;
    if (cdc_state_is_position(key)) {
        reader->position_written_at_ms = rd_kafka_message_timestamp(record, nullptr);
        return reader->has_table_of_other_origin;
    }
    cdc_stored *table =
        cdc_state_is_table(key) ? cdcstate__table__unpack(nullptr, value.size, value.data) : nullptr;
    if (table != nullptr && !table->absent && table->origin[0] != 0)
        reader->has_table_of_other_origin = strcmp(table->origin, get_origin(reader->query)) != 0;
    cdcstate__table__free_unpacked(table, nullptr);
    return false;
}

static bool may_be_alive(const lease_reader *reader)
{
    int64_t oldest_ms = cdc_unix_micros() / 1000 - MAX_CLOCK_SKEW_MS;

    if (reader->has_lease)
        return reader->conflict != nullptr && reader->conflict->renewed_at / 1000 > oldest_ms;
    return reader->has_table_of_other_origin && reader->position_written_at_ms > oldest_ms;
}

static bool fail_on_conflict(const lease_reader *reader, const char *pipeline, cdc_error *error)
{
    const Cdcown__Lease *conflict = reader->conflict;
    const char *origin = get_origin(reader->query);
    bool is_same_origin = conflict != nullptr && strcmp(conflict->origin, origin) == 0;

    if (reader->query->has_conflict != nullptr)
        *reader->query->has_conflict = true;
    if (is_same_origin &&
        (!conflict->is_connected ||
         strcmp(conflict->server_id, cdc_source_get_server_id(reader->query->source)) == 0)) {
        cdc_fail(error, CDC_ERROR_FATAL, "pipeline %s is running", pipeline);
        return cdc_hint(error, "Stop it, and its standbys, first.");
    }
    cdc_fail(error, CDC_ERROR_FATAL, "pipeline %s is running against another server or database", pipeline);
    if (conflict != nullptr && !is_same_origin)
        cdc_detail(error, "The running instance reads %s, and source.url gives %s.", conflict->origin,
                   origin);
    return cdc_hint(error,
                    "Correct source.url, or give this pipeline another `name`. To move the pipeline to "
                    "this server, stop the running instance first.");
}

static bool read_to_end(lease_reader *reader, cdc_sink *sink, const cdc_topic *topic, const int64_t *end,
                        cdc_error *error)
{
    cdc_scan *scan = cdc_scan_open(sink->config, topic, nullptr, end, CDC_SCAN_UNCOMMITTED, error);
    const rd_kafka_message_t *record = nullptr;
    bool ok = scan != nullptr;

    while (ok && !cdc_scan_done(scan) && (ok = cdc_scan_next(scan, POLL_MS, &record, error)))
        if (record != nullptr)
            apply_record(reader, record);
    cdc_scan_close(scan);
    return ok;
}

static bool wait_for_expiry(lease_reader *reader, cdc_sink *sink, cdc_topic *topic, const int64_t *from,
                            cdc_error *error)
{
    cdc_scan *scan = cdc_scan_open(sink->config, topic, from, nullptr, CDC_SCAN_UNCOMMITTED, error);
    const rd_kafka_message_t *record = nullptr;
    int64_t deadline_ms = cdc_now_ms() + CDC_LEASE_TIMEOUT_MS;
    bool ok = scan != nullptr;

    cdc_log(CDC_LOG_INFO, "waiting up to %d s to see whether another instance is still alive",
            CDC_LEASE_TIMEOUT_MS / 1000);
    while (ok && may_be_alive(reader) && cdc_now_ms() < deadline_ms)
        ok = cdc_scan_next(scan, POLL_MS, &record, error) &&
             (record == nullptr || !apply_record(reader, record) ||
              fail_on_conflict(reader, sink->config->name, error)) &&
             (!cdc_stop_requested() || cdc_fail(error, CDC_ERROR_RETRY, "stopped while checking the lease"));
    cdc_scan_close(scan);
    /* No renewal is evidence only if the broker was available. */
    int64_t *end = ok ? cdc_topics_offsets(sink, &topic, 1, RD_KAFKA_OFFSET_END, error) : nullptr;
    ok = end != nullptr;
    free(end);
    return ok;
}

/* Reads uncommitted records: an open transaction would hide the lease, and only the fence ends it. */
bool cdc_lease_check_conflicts(cdc_sink *sink, const cdc_lease_query *query, cdc_error *error)
{
    cdc_topic *topic = cdc_state_topic(sink);
    lease_reader reader = {.query = query};

    if (topic->partitions == 0 && !cdc_topics_look_up(sink, &topic, 1, error))
        return false;
    if (topic->partitions == 0)
        return true;
    int64_t *end = cdc_topics_offsets(sink, &topic, 1, RD_KAFKA_OFFSET_END, error);
    bool ok = end != nullptr && read_to_end(&reader, sink, topic, end, error) &&
              (!may_be_alive(&reader) || wait_for_expiry(&reader, sink, topic, end, error));

    set_conflict(&reader, nullptr);
    free(end);
    return ok;
}

bool cdc_lease_check(cdc_sink *sink, const cdc_source *source, cdc_lease_scope scope, cdc_error *error)
{
    return cdc_lease_check_conflicts(sink, &(cdc_lease_query){.source = source, .scope = scope}, error);
}

bool cdc_lease_is_active(const Cdcown__Lease *stored)
{
    return !stored->is_released && stored->is_connected &&
           cdc_unix_micros() / 1000 - stored->renewed_at / 1000 < 2 * CDC_LEASE_TIMEOUT_MS;
}
