#include "sink/sink.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"
#include "format/printer.h"
#include "ops/monitor.h"

enum {
    QUEUE_KBYTES = 8192,
    BATCH_BYTES = 512 * 1024,
    LINES_BYTES = 64 * 1024,
    TURN_MS = 1000,
    FEW_LANES = 24,
    SHORT_QUEUE = 14336,
    KNOWN_MS = 300000
};

static bool open_producer(cdc_sink *sink, cdc_error *error)
{
    const cdc_config *config = sink->config;
    bool transactional = sink->kind == CDC_SINK_TRANSACTIONAL;
    int64_t largest = config->kafka.max_record_bytes + 4096;
    char *id = cdc_format("cdcproto-%s", config->name), *record_bytes = cdc_format("%" PRId64, largest);
    char *queue_kbytes =
        cdc_format("%" PRId64, (largest / 1024 > QUEUE_KBYTES ? largest / 1024 : QUEUE_KBYTES) + 1);
    /* A topic's limit applies to a whole batch. */
    char *batch_bytes =
        cdc_format("%" PRId64, config->kafka.max_record_bytes < BATCH_BYTES ? config->kafka.max_record_bytes
                                                                            : BATCH_BYTES);
    /* clang-format off */
    const char *const defaults[] = {
        "queue.buffering.max.kbytes", queue_kbytes,
        "queue.buffering.max.messages", "24576",
        "linger.ms", transactional ? "250" : "0", /* a commit sends all that lingers */
        "batch.size", batch_bytes,
        "retry.backoff.ms", "10",
        nullptr};
    const char *const fixed[] = {
        "enable.idempotence", "true",
        "message.max.bytes", record_bytes,
        "delivery.report.only.error", "true",
        "isolation.level", "read_uncommitted", /* so that end offsets count open transactions */
        transactional ? "transactional.id" : "enable.gapless.guarantee", transactional ? id : "true",
        nullptr};
    /* clang-format on */
    bool ok = cdc_client_open(&sink->client, RD_KAFKA_PRODUCER, config, defaults, fixed, error);

    free(id);
    free(record_bytes);
    free(queue_kbytes);
    free(batch_bytes);
    return ok;
}

cdc_sink *cdc_sink_open(const cdc_config *config, cdc_sink_kind kind, cdc_error *error)
{
    cdc_sink *sink = cdc_allocate(1, sizeof *sink);

    sink->kind = kind;
    sink->config = config;
    if (kind != CDC_SINK_STDOUT && !open_producer(sink, error)) {
        free(sink);
        return nullptr;
    }
    sink->stage = cdc_allocate(1, sizeof *sink->stage);
    return sink;
}

void cdc_sink_close(cdc_sink *sink)
{
    if (sink == nullptr)
        return;
    if (sink->client.handle != nullptr) {
        rd_kafka_purge(sink->client.handle, RD_KAFKA_PURGE_F_QUEUE);
        cdc_client_flush(&sink->client, TURN_MS);
    }
    /* A transaction left open would hold up read-committed consumers until it timed out. */
    if (sink->in_transaction)
        rd_kafka_error_destroy(rd_kafka_abort_transaction(sink->client.handle, 2 * TURN_MS));
    CDC_HASH_DRAIN(topic, sink->topics)
    {
        if (topic->handle != nullptr)
            rd_kafka_topic_destroy(topic->handle);
        cdc_buffer_free(&topic->partition_states);
        free(topic->name);
        free(topic);
    }
    cdc_client_close(&sink->client);
    cdc_buffer_free(&sink->lines);
    free(sink->stage);
    free(sink);
}

cdc_topic *cdc_sink_topic(cdc_sink *sink, const char *name)
{
    cdc_topic *topic = nullptr;

    HASH_FIND_STR(sink->topics, name, topic);
    if (topic != nullptr)
        return topic;
    topic = cdc_allocate(1, sizeof *topic);
    topic->name = cdc_copy_text(name);
    if (sink->kind == CDC_SINK_STDOUT) {
        topic->partitions = 1;
        topic->max_record_bytes = SIZE_MAX;
    } else if ((topic->handle = rd_kafka_topic_new(sink->client.handle, name, nullptr)) == nullptr) {
        abort(); /* only for a name that is too long, and callers check names */
    }
    HASH_ADD_KEYPTR(hh, sink->topics, topic->name, strlen(name), topic);
    return topic;
}

/* A transactional call that timed out goes on in the background, and calling again resumes it. */
static bool call_until_done(cdc_sink *sink, rd_kafka_error_t *(*call)(rd_kafka_t *, int), const char *action,
                            cdc_error *error)
{
    for (int64_t since = cdc_now_ms();;) {
        rd_kafka_error_t *failure = call(sink->client.handle, 2 * TURN_MS);

        if (failure == nullptr)
            return true;
        bool again = rd_kafka_error_is_retriable(failure);
        rd_kafka_resp_err_t code = rd_kafka_error_code(failure);
        rd_kafka_error_destroy(failure);
        if (!again)
            return cdc_client_fail(&sink->client, code, action, error);
        if (!cdc_client_keep_waiting(&sink->client, since, action, error))
            return false;
    }
}

bool cdc_sink_fence(cdc_sink *sink, cdc_error *error)
{
    return sink->kind != CDC_SINK_TRANSACTIONAL ||
           call_until_done(sink, rd_kafka_init_transactions, "start Kafka transactions", error);
}

static bool begin(cdc_sink *sink, cdc_error *error)
{
    rd_kafka_error_t *failure = rd_kafka_begin_transaction(sink->client.handle);

    sink->in_transaction = failure == nullptr;
    if (failure != nullptr)
        cdc_client_fail(&sink->client, rd_kafka_error_code(failure), "begin a Kafka transaction", error);
    rd_kafka_error_destroy(failure);
    return sink->in_transaction;
}

static rd_kafka_resp_err_t produce_alone(cdc_sink *sink, const cdc_message *message)
{
    rd_kafka_headers_t *headers = rd_kafka_headers_new(message->header_count);
    for (const cdc_header *header = message->headers; header < message->headers + message->header_count;
         header++)
        rd_kafka_header_add(headers, header->name, -1, header->value.data, (ssize_t)header->value.size);
    rd_kafka_resp_err_t code = rd_kafka_producev(
        sink->client.handle, RD_KAFKA_V_RKT(message->topic->handle), RD_KAFKA_V_PARTITION(message->partition),
        RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(message->key.data, message->key.size),
        RD_KAFKA_V_VALUE((void *)message->value.data, message->value.size), RD_KAFKA_V_HEADERS(headers),
        RD_KAFKA_V_END);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        rd_kafka_headers_destroy(headers); /* on success the message owns them */
    return code;
}

bool cdc_write_output(cdc_bytes text, bool flush, cdc_error *error)
{
    if (text.size == 0 ||
        (fwrite(text.data, 1, text.size, stdout) == text.size && (!flush || fflush(stdout) == 0)))
        return true;
    /* As any filter does, end without a word once the reader has had enough. */
    if (errno == EPIPE && signal(SIGPIPE, SIG_DFL) != SIG_ERR)
        (void)raise(SIGPIPE);
    return cdc_fail(error, CDC_ERROR_FATAL, "could not write to standard output: %s", strerror(errno));
}

static bool write_lines(cdc_sink *sink, cdc_error *error)
{
    cdc_bytes lines = cdc_buffer_bytes(&sink->lines);

    sink->lines.size = 0;
    return cdc_write_output(lines, true, error);
}

/* Takes a refusal to produce. Returns true if it was only a full queue, which has had a moment to drain. */
static bool make_room(cdc_sink *sink, rd_kafka_resp_err_t refusal, int64_t *since, cdc_error *error)
{
    if (refusal != RD_KAFKA_RESP_ERR__QUEUE_FULL) {
        cdc_client_flush(&sink->client, 0);
        return cdc_client_fail(&sink->client, refusal, "produce to Kafka", error);
    }
    *since = *since != 0 ? *since : cdc_now_ms();
    cdc_monitor.queued_records = rd_kafka_outq_len(sink->client.handle);
    cdc_client_flush(&sink->client, 1);
    return cdc_client_keep_waiting(&sink->client, *since, "produce to Kafka", error);
}

static bool await_acknowledgements(cdc_sink *sink, cdc_error *error)
{
    for (int64_t since = cdc_now_ms();;) {
        cdc_monitor.queued_records = rd_kafka_outq_len(sink->client.handle);
        bool empty = cdc_client_flush(&sink->client, TURN_MS);

        if (!cdc_client_keep_waiting(&sink->client, empty ? cdc_now_ms() : since, "deliver to Kafka", error))
            return false;
        if (empty) {
            cdc_monitor.queued_records = 0;
            sink->flush_count++;
            return true;
        }
    }
}

/* A broker takes any first sequence number from a producer that it does not know, or has forgotten. If it
 * refused one batch and took the next, librdkafka would count both as delivered. So a partition's first
 * record, and its first after a long pause, is acknowledged before another is sent. */
typedef struct {
    int64_t used_at_ms;
    uint64_t first_record_flush; /* the flush_count from which its first record is acknowledged */
} partition_state;

static partition_state *get_partition_state(cdc_topic *topic, int32_t partition, int64_t now)
{
    while (topic->partition_states.size <= (size_t)partition * sizeof(partition_state))
        cdc_buffer_append(&topic->partition_states, &(partition_state){.used_at_ms = now - KNOWN_MS},
                          sizeof(partition_state));
    return (partition_state *)topic->partition_states.data + partition;
}

/* Call before producing to the partition. Returns whether the next record counts as its first. */
static bool mark_partition_used(const cdc_sink *sink, partition_state *state, int64_t now)
{
    bool is_first = now - state->used_at_ms >= KNOWN_MS;

    state->used_at_ms = now;
    if (is_first)
        state->first_record_flush = sink->flush_count + 1;
    return is_first;
}

/* Only a partition's second record waits, so that one round trip serves the first records of many. */
static bool await_first_record(cdc_sink *sink, const partition_state *state, cdc_error *error)
{
    return sink->flush_count >= state->first_record_flush || await_acknowledgements(sink, error);
}

static bool produce_batch(cdc_sink *sink, const cdc_lane *lane, int from, int to, cdc_error *error)
{
    rd_kafka_message_t *rest = sink->stage->batch + from, *end = sink->stage->batch + to;
    const cdc_topic *topic = lane->topic;

    for (int64_t since = 0;;) {
        int count = (int)(end - rest);

        if (count == 0 ||
            rd_kafka_produce_batch(topic->handle, lane->partition, RD_KAFKA_MSG_F_COPY, rest, count) == count)
            return true;
        /* Once the queue is full, it refuses all that follow. */
        while (rest + 1 < end && rest->err == RD_KAFKA_RESP_ERR_NO_ERROR)
            rest++;
        if (!make_room(sink, rest->err, &since, error))
            return false;
    }
}

static bool produce_stage(cdc_sink *sink, cdc_error *error)
{
    cdc_stage *stage = sink->stage;
    int64_t now = cdc_now_ms();
    bool has_first_record[CDC_STAGE_RECORDS];
    size_t count = stage->lane_count;

    for (size_t i = 0; i < count; i++) {
        const cdc_lane *lane = &stage->lanes[i];

        has_first_record[i] =
            mark_partition_used(sink, get_partition_state(lane->topic, lane->partition, now), now);
        if (has_first_record[i] && cdc_stage_batch(stage, lane) > 0 &&
            !produce_batch(sink, lane, 0, 1, error))
            return false;
    }
    /* A short queue stays in the caches, but each request carries only one partition's share of it. */
    for (int64_t since = 0; count <= FEW_LANES && rd_kafka_outq_len(sink->client.handle) > SHORT_QUEUE;)
        if (!make_room(sink, RD_KAFKA_RESP_ERR__QUEUE_FULL, &since, error))
            return false;
    for (size_t i = 0; i < count; i++) {
        const cdc_lane *lane = &stage->lanes[i];
        int record_count = cdc_stage_batch(stage, lane);

        if (record_count > has_first_record[i] &&
            (!await_first_record(sink, get_partition_state(lane->topic, lane->partition, now), error) ||
             !produce_batch(sink, lane, has_first_record[i], record_count, error)))
            return false;
    }
    return true;
}

bool cdc_sink_push(cdc_sink *sink, cdc_error *error)
{
    if (sink->kind == CDC_SINK_STDOUT)
        return write_lines(sink, error);
    bool ok = sink->stage->lane_count == 0 || produce_stage(sink, error);
    cdc_stage_clear(sink->stage);
    return ok;
}

static bool stage(cdc_sink *sink, const cdc_message *message)
{
    return message->header_count == 0 && message->value.data != nullptr &&
           cdc_stage_add(sink->stage, message->topic, message->partition, message->key, message->value);
}

bool cdc_sink_send(cdc_sink *sink, const cdc_message *message, cdc_error *error)
{
    if (sink->kind == CDC_SINK_STDOUT) {
        cdc_message_line(message, -1, &sink->lines);
        return sink->lines.size < LINES_BYTES || write_lines(sink, error);
    }
    if (sink->kind == CDC_SINK_TRANSACTIONAL && !sink->in_transaction && !begin(sink, error))
        return false;
    if (stage(sink, message))
        return true;
    if (!cdc_sink_push(sink, error))
        return false;
    if (stage(sink, message))
        return true;
    int64_t now = cdc_now_ms(), since = 0;
    partition_state *state = get_partition_state(message->topic, message->partition, now);
    if (!mark_partition_used(sink, state, now) && !await_first_record(sink, state, error))
        return false;
    for (rd_kafka_resp_err_t code; (code = produce_alone(sink, message)) != RD_KAFKA_RESP_ERR_NO_ERROR;)
        if (!make_room(sink, code, &since, error))
            return false;
    return true;
}

bool cdc_sink_flush(cdc_sink *sink, cdc_error *error)
{
    return cdc_sink_push(sink, error) &&
           (sink->kind == CDC_SINK_STDOUT || await_acknowledgements(sink, error));
}

bool cdc_sink_order(cdc_sink *sink, cdc_error *error)
{
    return sink->kind != CDC_SINK_PLAIN || cdc_sink_flush(sink, error);
}

bool cdc_sink_commit(cdc_sink *sink, cdc_error *error)
{
    if (!cdc_sink_flush(sink, error) ||
        (sink->in_transaction &&
         !call_until_done(sink, rd_kafka_commit_transaction, "commit to Kafka", error)))
        return false;
    sink->in_transaction = false;
    return true;
}

int32_t cdc_partition_of(cdc_bytes key, int32_t partitions)
{
    return rd_kafka_msg_partitioner_murmur2(nullptr, key.data, key.size, partitions, nullptr, nullptr);
}

static void append_member(cdc_buffer *out, const char *name, cdc_bytes json)
{
    cdc_buffer_append_text(out, name);
    if (json.data == nullptr)
        json = cdc_text_bytes("null");
    cdc_buffer_append(out, json.data, json.size);
}

void cdc_message_line(const cdc_message *message, int64_t offset, cdc_buffer *out)
{
    cdc_buffer_append_text(out, "{\"topic\":");
    cdc_json_string(out, cdc_text_bytes(message->topic->name));
    if (offset >= 0) {
        char place[64];

        (void)snprintf(place, sizeof place, ",\"partition\":%d,\"offset\":%" PRId64, message->partition,
                       offset);
        cdc_buffer_append_text(out, place);
    }
    append_member(out, ",\"key\":", message->key);
    append_member(out, ",\"value\":", message->value);
    for (size_t i = 0; i < message->header_count; i++) {
        cdc_buffer_append_text(out, i == 0 ? ",\"headers\":{" : ",");
        cdc_json_string(out, cdc_text_bytes(message->headers[i].name));
        cdc_buffer_append_byte(out, ':');
        cdc_json_string(out, message->headers[i].value);
    }
    cdc_buffer_append_text(out, message->header_count > 0 ? "}}\n" : "}\n");
}
