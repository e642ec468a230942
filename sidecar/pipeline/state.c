#include "pipeline/state.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"
#include "pipeline/lease.h"
#include "sink/topics.h"
#include "source/fingerprint.h"
#include "source/table.h"

static const char position_key[] = "position", stop_key[] = "stop";
static const char table_prefix[] = "table/", request_prefix[] = "resync/", policy_prefix[] = "columns/";

cdc_topic *cdc_state_topic(cdc_sink *sink)
{
    char *name = cdc_format("%s.state", sink->config->name);
    cdc_topic *topic = cdc_sink_topic(sink, name);

    topic->wanted_partitions = 1;
    topic->wanted_compacted = topic->is_state = true;
    free(name);
    return topic;
}

cdc_state_table *cdc_state_find(const cdc_state *state, const char *name)
{
    cdc_state_table *table = nullptr;

    HASH_FIND_STR(state->tables, name, table);
    return table;
}

static cdc_state_table *find_or_add(cdc_state *state, const char *name)
{
    cdc_state_table *table = cdc_state_find(state, name);

    if (table == nullptr) {
        table = cdc_allocate(1, sizeof *table);
        table->name = cdc_copy_text(name);
        HASH_ADD_KEYPTR(hh, state->tables, table->name, strlen(name), table);
    }
    return table;
}

cdc_state_table *cdc_state_add(cdc_state *state, const char *name)
{
    cdc_state_table *table = find_or_add(state, name);

    if (table->stored == nullptr) {
        table->stored = cdc_allocate(1, sizeof *table->stored);
        cdcstate__table__init(table->stored);
        table->stored->version = CDC_STATE_VERSION;
        cdc_store_text(&table->stored->name, name);
    }
    return table;
}

static bool has_prefix(cdc_bytes key, const char *prefix)
{
    return key.size > strlen(prefix) && memcmp(key.data, prefix, strlen(prefix)) == 0;
}

bool cdc_state_is_position(cdc_bytes key)
{
    return cdc_bytes_equal(key, cdc_text_bytes(position_key));
}

bool cdc_state_is_table(cdc_bytes key)
{
    return has_prefix(key, table_prefix);
}

bool cdc_state_is_request(cdc_bytes key)
{
    return has_prefix(key, request_prefix);
}

static cdc_state_table *table_of_key(cdc_state *state, cdc_bytes key, const char *prefix)
{
    char *text = cdc_copy(key.data, key.size);
    cdc_state_table *table = find_or_add(state, text + strlen(prefix));

    free(text);
    return table;
}

static bool unreadable(int64_t offset, uint32_t version, cdc_error *error)
{
    cdc_fail(error, CDC_ERROR_FATAL, "the state topic's record at offset %lld cannot be read",
             (long long)offset);
    if (version <= CDC_STATE_VERSION)
        return cdc_hint(error,
                        "Something else has written to it. Delete the topic, and every table is read again.");
    cdc_detail(error, "It has version %u, and this release reads up to %d.", version, CDC_STATE_VERSION);
    return cdc_hint(error, "Use the newer release that wrote it.");
}

static bool table_is_sound(const cdc_stored *stored, const char *name)
{
    size_t partitions = (size_t)stored->partitions;

    return stored->version == CDC_STATE_VERSION && strcmp(stored->name, name) == 0 &&
           stored->partitions >= 0 && (stored->topic[0] == 0 || cdc_topic_name_is_valid(stored->topic)) &&
           stored->n_marks % 3 == 0 && (unsigned)stored->need <= CDCSTATE__NEED__NEED_ALL &&
           (stored->need != CDCSTATE__NEED__NEED_PARTS || stored->n_parts > 0) &&
           (stored->n_emptied_at == 0 || stored->n_emptied_at >= partitions) &&
           (stored->n_begun_at == 0 || stored->n_begun_at >= partitions);
}

/* Each source reads the marks of format version 1 from the same field of its fingerprint. */
static void migrate_marks(cdc_stored *stored)
{
    cdc_stored marks_alone = CDCSTATE__TABLE__INIT;
    cdc_buffer fingerprint = {};
    cdc_ids partitions = {};

    marks_alone.marks = stored->marks;
    marks_alone.n_marks = stored->n_marks;
    cdc_pack(&marks_alone.base, &fingerprint);
    cdc_store_bytes(&stored->fingerprint, cdc_buffer_bytes(&fingerprint));
    cdc_buffer_free(&fingerprint);
    for (size_t i = 0; i < stored->n_marks; i += 3)
        if (stored->marks[i + 2] != 0)
            cdc_ids_add(&partitions, stored->marks[i]);
    free(stored->partition_ids);
    stored->partition_ids = partitions.items;
    stored->n_partition_ids = partitions.count;
    stored->n_marks = 0;
}

cdc_policy *cdc_state_get_policy(cdc_state *state)
{
    if (state->policy == nullptr)
        state->policy = cdc_policy_create();
    return state->policy;
}

static void forget_stop(cdc_state *state)
{
    cdcstate__stop__free_unpacked(state->stop, nullptr);
    state->stop = nullptr;
}

bool cdc_state_apply(cdc_state *state, cdc_bytes key, cdc_bytes value, int64_t offset, cdc_error *error)
{
    if (cdc_state_is_position(key)) {
        forget_stop(state);
        cdcstate__position__free_unpacked(state->position, nullptr);
        state->position =
            value.data != nullptr ? cdcstate__position__unpack(nullptr, value.size, value.data) : nullptr;
        if (value.data != nullptr &&
            (state->position == nullptr || state->position->version != CDC_STATE_VERSION))
            return unreadable(offset, state->position != nullptr ? state->position->version : 0, error);
    } else if (cdc_state_is_table(key)) {
        cdc_state_table *table = table_of_key(state, key, table_prefix);

        cdcstate__table__free_unpacked(table->stored, nullptr);
        table->stored =
            value.data != nullptr ? cdcstate__table__unpack(nullptr, value.size, value.data) : nullptr;
        if (value.data != nullptr &&
            (table->stored == nullptr || !table_is_sound(table->stored, table->name)))
            return unreadable(offset, table->stored != nullptr ? table->stored->version : 0, error);
        if (table->stored != nullptr && table->stored->n_marks > 0)
            migrate_marks(table->stored);
    } else if (cdc_bytes_equal(key, cdc_text_bytes(stop_key))) {
        /* No run depends on it, so one that cannot be read is passed over. */
        forget_stop(state);
        state->stop =
            value.data != nullptr ? cdcstate__stop__unpack(nullptr, value.size, value.data) : nullptr;
    } else if (cdc_bytes_equal(key, cdc_text_bytes(CDC_LEASE_KEY))) {
        cdcown__lease__free_unpacked(state->lease, nullptr);
        state->lease =
            value.data != nullptr ? cdcown__lease__unpack(nullptr, value.size, value.data) : nullptr;
    } else if (has_prefix(key, policy_prefix)) {
        return value.data == nullptr || cdc_policy_load_record(cdc_state_get_policy(state), value) ||
               unreadable(offset, 0, error);
    } else if (cdc_state_is_request(key)) {
        table_of_key(state, key, request_prefix)->requested = offset + 1;
    }
    return true;
}

static bool apply_record(void *state, const rd_kafka_message_t *record, cdc_error *error)
{
    return cdc_state_apply(state, cdc_record_key(record), cdc_record_value(record), record->offset, error);
}

bool cdc_state_load(cdc_state *state, cdc_sink *sink, cdc_error *error)
{
    state->topic = cdc_state_topic(sink);
    if (state->topic->partitions == 0 && !cdc_topics_look_up(sink, &state->topic, 1, error))
        return false;
    if (sink->kind == CDC_SINK_STDOUT || state->topic->partitions == 0)
        return true;
    if (state->topic->partitions > 1 || state->topic->expires) {
        cdc_fail(error, CDC_ERROR_CONFIG, "topic %s must have one partition and keep its records",
                 state->topic->name);
        return cdc_hint(
            error, "Set its cleanup.policy to compact or, if it is unused, delete it: cdcproto creates it.");
    }
    int64_t *end = cdc_scan_to_end(sink, state->topic, &state->end, apply_record, state, error);
    if (end == nullptr)
        return false;
    state->end = *end;
    free(end);
    return true;
}

void cdc_state_free(cdc_state *state)
{
    CDC_HASH_DRAIN(table, state->tables)
    {
        cdcstate__table__free_unpacked(table->stored, nullptr);
        free(table->name);
        free(table);
    }
    cdcstate__position__free_unpacked(state->position, nullptr);
    cdcown__lease__free_unpacked(state->lease, nullptr);
    forget_stop(state);
    cdc_policy_free(state->policy);
    *state = (cdc_state){};
}

static bool send_stored(cdc_sink *sink, cdc_topic *topic, const char *prefix, const char *name,
                        const ProtobufCMessage *record, cdc_error *error)
{
    if (sink->kind == CDC_SINK_STDOUT)
        return true;
    char *key = cdc_format("%s%s", prefix, name);
    cdc_buffer value = {};

    cdc_pack(record, &value);
    bool ok = cdc_sink_send(
        sink, &(cdc_message){.topic = topic, .key = cdc_text_bytes(key), .value = cdc_buffer_bytes(&value)},
        error);
    cdc_buffer_free(&value);
    free(key);
    return ok;
}

bool cdc_state_send_position(cdc_sink *sink, cdc_topic *topic, Cdcstate__Position *position, cdc_error *error)
{
    position->version = CDC_STATE_VERSION;
    position->stored_at = cdc_unix_micros();
    return send_stored(sink, topic, position_key, "", &position->base, error);
}

bool cdc_state_send_table(cdc_sink *sink, cdc_topic *topic, const cdc_stored *stored, cdc_error *error)
{
    return send_stored(sink, topic, table_prefix, stored->name, &stored->base, error);
}

bool cdc_state_send_policy(cdc_sink *sink, cdc_state *state, cdc_error *error)
{
    cdc_buffer value = {};
    uint64_t identity = 0;
    bool ok = true;

    while (ok && cdc_policy_take_record(cdc_state_get_policy(state), &identity, &value)) {
        char key[sizeof policy_prefix + 16];

        (void)snprintf(key, sizeof key, "%s%016llx", policy_prefix, (unsigned long long)identity);
        ok = sink->kind == CDC_SINK_STDOUT || cdc_sink_send(sink,
                                                            &(cdc_message){.topic = state->topic,
                                                                           .key = cdc_text_bytes(key),
                                                                           .value = cdc_buffer_bytes(&value)},
                                                            error);
    }
    cdc_buffer_free(&value);
    return ok;
}

bool cdc_state_send_request(cdc_sink *sink, cdc_topic *topic, const char *table, cdc_error *error)
{
    Cdcstate__Request request = CDCSTATE__REQUEST__INIT;

    request.version = CDC_STATE_VERSION;
    return send_stored(sink, topic, request_prefix, table, &request.base, error);
}

bool cdc_state_store_stop(const cdc_config *config, const char *table, const cdc_error *cause,
                          cdc_error *error)
{
    Cdcstate__Stop stop = CDCSTATE__STOP__INIT;
    cdc_sink *sink = cdc_sink_open(config, CDC_SINK_PLAIN, error);

    if (sink == nullptr)
        return false;
    stop.version = CDC_STATE_VERSION;
    stop.table = (char *)table;
    stop.message = (char *)cause->message;
    stop.hint = (char *)cause->hint;
    cdc_topic *topic = cdc_state_topic(sink);
    bool ok = cdc_topics_count_partitions(sink, &topic, 1, error) &&
              (topic->partitions == 0 ||
               (send_stored(sink, topic, stop_key, "", &stop.base, error) && cdc_sink_flush(sink, error)));
    cdc_sink_close(sink);
    return ok;
}

void cdc_store_text(char **member, const char *text)
{
    char *copy = cdc_copy_text(text);

    if (*member != protobuf_c_empty_string)
        free(*member);
    *member = copy;
}

void cdc_store_bytes(ProtobufCBinaryData *member, cdc_bytes bytes)
{
    uint8_t *copy = cdc_copy(bytes.data, bytes.size);

    free(member->data);
    *member = (ProtobufCBinaryData){bytes.size, copy};
}

void cdc_store_offsets(int64_t **member, size_t *member_count, int64_t *offsets, size_t count)
{
    free(*member);
    *member = offsets;
    *member_count = offsets != nullptr ? count : 0;
}
