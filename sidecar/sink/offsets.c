/* Reads where the partitions of topics begin and end. */
#include "base/clock.h"
#include "base/memory.h"
#include "sink/admin.h"

static rd_kafka_resp_err_t list_offsets(cdc_sink *sink, rd_kafka_topic_partition_list_t *list, int64_t which)
{
    for (int i = 0; i < list->cnt; i++)
        list->elems[i].offset = which;
    rd_kafka_resp_err_t code =
        list->cnt > 0 ? rd_kafka_offsets_for_times(sink->client.handle, list, CDC_KAFKA_TIMEOUT_MS)
                      : RD_KAFKA_RESP_ERR_NO_ERROR;
    for (int i = 0; code == RD_KAFKA_RESP_ERR_NO_ERROR && i < list->cnt; i++)
        code = list->elems[i].err == RD_KAFKA_RESP_ERR_NO_ERROR && list->elems[i].offset < 0
                   ? RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE
                   : list->elems[i].err;
    return code;
}

int64_t *cdc_topics_offsets(cdc_sink *sink, cdc_topic **topics, size_t count, int64_t which, cdc_error *error)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
    size_t total = 0;

    for (size_t i = 0; i < count; total += (size_t)topics[i++]->partitions)
        if (!cdc_topic_is_among(topics[i], topics, i))
            rd_kafka_topic_partition_list_add_range(list, topics[i]->name, 0, topics[i]->partitions - 1);
    int64_t *offsets = cdc_allocate(total, sizeof *offsets), *next = offsets;
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;

    /* Leaders come and go: a new topic has none for a moment. */
    for (int64_t since = cdc_now_ms(); sink->kind != CDC_SINK_STDOUT;) {
        code = list_offsets(sink, list, which);
        if (code == RD_KAFKA_RESP_ERR_NO_ERROR || cdc_now_ms() - since > CDC_KAFKA_TIMEOUT_MS ||
            !cdc_sleep_ms(CDC_ADMIN_RETRY_MS))
            break;
    }
    for (size_t i = 0; i < count && sink->kind != CDC_SINK_STDOUT; i++)
        for (int32_t partition = 0; partition < topics[i]->partitions; partition++)
            *next++ = rd_kafka_topic_partition_list_find(list, topics[i]->name, partition)->offset;
    rd_kafka_topic_partition_list_destroy(list);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
        return offsets;
    cdc_client_fail(&sink->client, code, "read a topic's offsets", error);
    free(offsets);
    return nullptr;
}

int64_t cdc_offsets_sum(const int64_t *offsets, int32_t count)
{
    int64_t sum = 0;

    for (int32_t i = 0; i < count; i++)
        sum += offsets[i];
    return sum;
}
