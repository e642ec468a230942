#include "sink/open_transactions.h"

enum { REQUEST_TIMEOUT_MS = 5000 };

static bool open_consumer(cdc_client *consumer, const cdc_config *config, const char *isolation_level,
                          cdc_error *error)
{
    /* clang-format off */
    const char *const fixed[] = {
        "isolation.level", isolation_level,
        "enable.auto.commit", "false",
        "enable.auto.offset.store", "false",
        "queued.min.messages", "1",
        "fetch.max.bytes", "1048576",
        "fetch.wait.max.ms", "5",
        nullptr};
    /* clang-format on */
    return cdc_client_open(consumer, RD_KAFKA_CONSUMER, config, (const char *const[]){nullptr}, fixed, error);
}

/* The client's isolation.level decides between the high watermark and the last stable offset. */
static bool list_latest_offsets(cdc_client *client, rd_kafka_topic_partition_list_t *offsets,
                                cdc_error *error)
{
    for (int i = 0; i < offsets->cnt; i++)
        offsets->elems[i].offset = RD_KAFKA_OFFSET_END;
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(client->handle, offsets, REQUEST_TIMEOUT_MS);
    return code == RD_KAFKA_RESP_ERR_NO_ERROR ||
           cdc_client_fail(client, code, "read a topic's offsets", error);
}

static bool has_offset(const rd_kafka_topic_partition_t *result)
{
    return result->err == RD_KAFKA_RESP_ERR_NO_ERROR && result->offset >= 0;
}

bool cdc_find_open_transactions(cdc_sink *sink, cdc_client *consumer, cdc_topic *const *topics,
                                size_t topic_count, cdc_buffer *found, cdc_error *error)
{
    if (topic_count == 0)
        return true;
    if (consumer->handle == nullptr && !open_consumer(consumer, sink->config, "read_committed", error))
        return false;
    rd_kafka_topic_partition_list_t *ends = rd_kafka_topic_partition_list_new(0);

    for (size_t i = 0; i < topic_count; i++)
        rd_kafka_topic_partition_list_add_range(ends, topics[i]->name, 0, topics[i]->partitions - 1);
    rd_kafka_topic_partition_list_t *stable_offsets = rd_kafka_topic_partition_list_copy(ends);
    /* In this order, a transaction that begins between the requests is not found. */
    bool ok = list_latest_offsets(&sink->client, ends, error) &&
              list_latest_offsets(consumer, stable_offsets, error);
    bool is_complete = ok;

    for (int i = 0; ok && i < ends->cnt; i++) {
        const rd_kafka_topic_partition_t *end = &ends->elems[i], *stable = &stable_offsets->elems[i];

        is_complete &= has_offset(stable);
        if (has_offset(end) && has_offset(stable) && stable->offset < end->offset)
            cdc_buffer_append(
                found,
                &(cdc_open_transaction){cdc_sink_topic(sink, end->topic), end->partition, stable->offset},
                sizeof(cdc_open_transaction));
    }
    rd_kafka_topic_partition_list_destroy(ends);
    rd_kafka_topic_partition_list_destroy(stable_offsets);
    rd_kafka_poll(consumer->handle, 0);
    /* A consumer that fetches nothing would keep outdated leaders in its metadata cache. */
    if (!is_complete)
        cdc_client_close(consumer);
    return ok;
}

bool cdc_visit_first_record(cdc_sink *sink, const cdc_open_transaction *transaction,
                            cdc_record_visitor *visit, void *context, cdc_error *error)
{
    int32_t partition = (int32_t)transaction->partition;
    cdc_client consumer;

    if (!open_consumer(&consumer, sink->config, "read_uncommitted", error))
        return false;
    rd_kafka_topic_t *topic = rd_kafka_topic_new(consumer.handle, transaction->topic->name, nullptr);
    bool has_started = rd_kafka_consume_start(topic, partition, transaction->offset) == 0;
    rd_kafka_message_t *record =
        has_started ? rd_kafka_consume(topic, partition, REQUEST_TIMEOUT_MS) : nullptr;
    rd_kafka_resp_err_t code = record != nullptr ? record->err : rd_kafka_last_error();
    bool ok = record != nullptr && code == RD_KAFKA_RESP_ERR_NO_ERROR
                  ? visit(context, record, error)
                  : cdc_client_fail(&consumer, code, "read an uncommitted record", error);

    if (record != nullptr)
        rd_kafka_message_destroy(record);
    if (has_started)
        rd_kafka_consume_stop(topic, partition);
    rd_kafka_topic_destroy(topic);
    cdc_client_close(&consumer);
    return ok;
}
