#include "sink/admin.h"

#include "base/clock.h"
#include "base/memory.h"

bool cdc_admin_fail_on_topic(cdc_sink *sink, rd_kafka_resp_err_t code, const char *verb, const char *name,
                             cdc_error *error)
{
    char *action = cdc_format("%s topic %s", verb, name);

    cdc_client_fail(&sink->client, code, action, error);
    free(action);
    return false;
}

/* In short turns, so that a stop or refused credentials need not wait for the timeout. */
const rd_kafka_metadata_t *cdc_admin_metadata(cdc_sink *sink, cdc_topic *only, cdc_error *error)
{
    const rd_kafka_metadata_t *metadata = nullptr;

    for (int turn_ms = 1000;; turn_ms *= 2) {
        rd_kafka_resp_err_t code = rd_kafka_metadata(
            sink->client.handle, false, only != nullptr ? only->handle : nullptr, &metadata, turn_ms);

        if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
            return metadata;
        cdc_client_fail(&sink->client, code, "reach Kafka", error);
        if (error->class != CDC_ERROR_RETRY || cdc_stop_requested() || turn_ms >= 4000)
            return nullptr;
    }
}

rd_kafka_event_t *cdc_admin_await(cdc_sink *sink, rd_kafka_queue_t *queue, const char *action,
                                  cdc_error *error)
{
    rd_kafka_event_t *event = nullptr;

    for (int64_t since = cdc_now_ms();
         event == nullptr && cdc_client_keep_waiting(&sink->client, since, action, error);)
        event = rd_kafka_queue_poll(queue, 200);
    rd_kafka_queue_destroy(queue);
    if (event == nullptr || rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR_NO_ERROR)
        return event;
    cdc_client_fail(&sink->client, rd_kafka_event_error(event), action, error);
    rd_kafka_event_destroy(event);
    return nullptr;
}

cdc_admin_settings cdc_admin_describe(cdc_sink *sink, rd_kafka_ConfigResource_t **resources, size_t count,
                                      cdc_error *error)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_new(sink->client.handle);

    rd_kafka_DescribeConfigs(sink->client.handle, resources, count, nullptr, queue);
    rd_kafka_ConfigResource_destroy_array(resources, count);
    cdc_admin_settings answer = {.event = cdc_admin_await(sink, queue, "read Kafka's settings", error)};
    if (answer.event != nullptr)
        answer.resources = rd_kafka_DescribeConfigs_result_resources(
            rd_kafka_event_DescribeConfigs_result(answer.event), &answer.count);
    return answer;
}

const char *cdc_admin_setting(const rd_kafka_ConfigResource_t *resource, const char *name)
{
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(resource, &count);

    for (size_t i = 0; i < count; i++)
        if (strcmp(rd_kafka_ConfigEntry_name(entries[i]), name) == 0)
            return rd_kafka_ConfigEntry_value(entries[i]);
    return nullptr;
}

bool cdc_topic_is_among(const cdc_topic *topic, cdc_topic *const *topics, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (topics[i] == topic)
            return true;
    return false;
}
