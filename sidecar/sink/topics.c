/* Looks topics up, creates them, changes their policy and deletes them. */
#include "sink/topics.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ops/log.h"
#include "sink/admin.h"

enum { BATCH_OVERHEAD = 512, TOPICS_AT_ONCE = 50 };

bool cdc_topic_name_is_valid(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");

    return length > 0 && length <= CDC_TOPIC_NAME_LIMIT && name[length] == 0 && strcmp(name, ".") != 0 &&
           strcmp(name, "..") != 0;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const rd_kafka_metadata_topic_t *)a)->topic,
                  ((const rd_kafka_metadata_topic_t *)b)->topic);
}

bool cdc_topics_count_partitions(cdc_sink *sink, cdc_topic **topics, size_t count, cdc_error *error)
{
    if (count == 0 || sink->kind == CDC_SINK_STDOUT)
        return true;
    const rd_kafka_metadata_t *metadata = cdc_admin_metadata(sink, count == 1 ? topics[0] : nullptr, error);
    if (metadata == nullptr)
        return false;
    size_t known = (size_t)metadata->topic_cnt;
    rd_kafka_metadata_topic_t *sorted = cdc_copy(metadata->topics, known * sizeof *sorted);
    bool ok = true;

    qsort(sorted, known, sizeof *sorted, by_name);
    for (size_t i = 0; ok && i < count; i++) {
        const rd_kafka_metadata_topic_t wanted = {.topic = topics[i]->name},
                                        *found = bsearch(&wanted, sorted, known, sizeof *sorted, by_name);

        if (found != nullptr && found->err != RD_KAFKA_RESP_ERR_NO_ERROR &&
            found->err != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
            ok = cdc_admin_fail_on_topic(sink, found->err, "look up", found->topic, error);
        topics[i]->partitions = found != nullptr ? found->partition_cnt : 0;
    }
    free(sorted);
    rd_kafka_metadata_destroy(metadata);
    return ok;
}

static bool is_retention_limited(const rd_kafka_ConfigResource_t *resource)
{
    const char *duration = cdc_admin_setting(resource, "retention.ms"),
               *size = cdc_admin_setting(resource, "retention.bytes");

    return duration == nullptr || duration[0] != '-' || (size != nullptr && size[0] != '-');
}

static void take_settings(cdc_topic *topic, const rd_kafka_ConfigResource_t *resource)
{
    const char *policy = cdc_admin_setting(resource, "cleanup.policy");
    const char *limit = cdc_admin_setting(resource, "max.message.bytes");

    if (policy != nullptr) {
        topic->compacted = strstr(policy, "compact") != nullptr;
        topic->expires = strstr(policy, "delete") != nullptr && is_retention_limited(resource);
    }
    size_t bytes = limit != nullptr ? strtoull(limit, nullptr, 10) : SIZE_MAX;
    if (bytes < topic->max_record_bytes + BATCH_OVERHEAD)
        topic->max_record_bytes = bytes > BATCH_OVERHEAD ? bytes - BATCH_OVERHEAD : 0;
}

static bool read_settings(cdc_sink *sink, cdc_topic **topics, size_t count, cdc_error *error)
{
    rd_kafka_ConfigResource_t *resources[TOPICS_AT_ONCE];
    size_t used = 0;

    for (size_t i = 0; i < count; i++) {
        topics[i]->compacted = topics[i]->wanted_compacted;
        topics[i]->expires = topics[i]->partitions == 0 && !topics[i]->wanted_compacted;
        topics[i]->max_record_bytes = (size_t)sink->config->kafka.max_record_bytes;
        if (topics[i]->partitions > 0 && !cdc_topic_is_among(topics[i], topics, i))
            resources[used++] = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topics[i]->name);
    }
    if (used == 0)
        return true;
    cdc_admin_settings answer = cdc_admin_describe(sink, resources, used, error);
    if (answer.event == nullptr)
        return false;
    for (size_t i = 0; i < answer.count; i++)
        take_settings(cdc_sink_topic(sink, rd_kafka_ConfigResource_name(answer.resources[i])),
                      answer.resources[i]);
    rd_kafka_event_destroy(answer.event);
    return true;
}

typedef bool topics_action(cdc_sink *sink, cdc_topic **topics, size_t count, cdc_error *error);

static bool in_batches(topics_action *action, cdc_sink *sink, cdc_topic **topics, size_t count,
                       cdc_error *error)
{
    for (size_t done = 0; done < count; done += TOPICS_AT_ONCE)
        if (!action(sink, topics + done, count - done < TOPICS_AT_ONCE ? count - done : TOPICS_AT_ONCE,
                    error))
            return false;
    return true;
}

bool cdc_topics_look_up(cdc_sink *sink, cdc_topic **topics, size_t count, cdc_error *error)
{
    return sink->kind == CDC_SINK_STDOUT || (cdc_topics_count_partitions(sink, topics, count, error) &&
                                             in_batches(read_settings, sink, topics, count, error));
}

static rd_kafka_NewTopic_t *new_topic(const cdc_sink *sink, const cdc_topic *topic)
{
    const cdc_config *config = sink->config;
    char text[256];
    rd_kafka_NewTopic_t *request =
        rd_kafka_NewTopic_new(topic->name, topic->wanted_partitions > 0 ? topic->wanted_partitions : -1,
                              sink->replication_factor, text, sizeof text);

    (void)snprintf(text, sizeof text, "%" PRId64, config->kafka.max_record_bytes + BATCH_OVERHEAD);
    rd_kafka_NewTopic_set_config(request, "max.message.bytes", text);
    rd_kafka_NewTopic_set_config(request, "cleanup.policy", topic->wanted_compacted ? "compact" : "delete");
    /* The state is rewritten many times a second, and read whole at each start. */
    if (topic->is_state) {
        rd_kafka_NewTopic_set_config(request, "segment.ms", "600000");
        rd_kafka_NewTopic_set_config(request, "delete.retention.ms", "600000");
    }
    return request;
}

/* The state keeps a pipeline's own names apart, so the other topic is from a lost state or another writer. */
static void explain_collision(const char *name, cdc_error *error)
{
    cdc_fail(error, CDC_ERROR_FATAL,
             "could not create topic %s: Kafka has one whose name differs only in dots and underscores",
             name);
    cdc_hint(error,
             "Set `topic` in this table's section under `tables`: to the topic that it had before, or to a "
             "new name. Or delete the other topic, if nothing uses it.");
}

static bool all_succeeded(cdc_sink *sink, const rd_kafka_topic_result_t **results, size_t count,
                          const char *verb, rd_kafka_resp_err_t tolerated, cdc_error *error)
{
    for (size_t i = 0; i < count; i++) {
        rd_kafka_resp_err_t code = rd_kafka_topic_result_error(results[i]);
        const char *reason = rd_kafka_topic_result_error_string(results[i]);

        if (code != RD_KAFKA_RESP_ERR_NO_ERROR && code != tolerated) {
            cdc_admin_fail_on_topic(sink, code, verb, rd_kafka_topic_result_name(results[i]), error);
            if (code == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION && reason != nullptr &&
                strstr(reason, "collides") != nullptr)
                explain_collision(rd_kafka_topic_result_name(results[i]), error);
            return cdc_detail(error, "%s", reason != nullptr ? reason : "");
        }
    }
    return true;
}

/* The brokers hear of a new topic a moment after the controller has made it. */
static bool await_topics(cdc_sink *sink, cdc_topic **topics, size_t count, cdc_error *error)
{
    for (int64_t since = cdc_now_ms();;
         cdc_sleep_ms(count > 1 ? 5 * CDC_ADMIN_RETRY_MS : CDC_ADMIN_RETRY_MS)) {
        bool ready = cdc_topics_count_partitions(sink, topics, count, error);

        if (!ready && error->class != CDC_ERROR_RETRY)
            return false;
        for (size_t i = 0; ready && i < count; i++)
            ready = topics[i]->partitions > 0;
        if (ready)
            return true;
        if (!cdc_client_keep_waiting(&sink->client, since, "see a new topic", error))
            return false;
    }
}

static rd_kafka_event_t *request_creation(cdc_sink *sink, cdc_topic **topics, size_t count, cdc_error *error)
{
    rd_kafka_NewTopic_t *requests[TOPICS_AT_ONCE];
    rd_kafka_queue_t *queue = rd_kafka_queue_new(sink->client.handle);

    for (size_t i = 0; i < count; i++)
        requests[i] = new_topic(sink, topics[i]);
    rd_kafka_CreateTopics(sink->client.handle, requests, count, nullptr, queue);
    rd_kafka_NewTopic_destroy_array(requests, count);
    return cdc_admin_await(sink, queue, "create topics", error);
}

static bool has_too_few_brokers(rd_kafka_event_t *event)
{
    size_t count = 0;
    const rd_kafka_topic_result_t **results =
        rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event), &count);

    for (size_t i = 0; i < count; i++)
        if (rd_kafka_topic_result_error(results[i]) == RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR)
            return true;
    return false;
}

static bool create(cdc_sink *sink, cdc_topic **topics, size_t count, cdc_error *error)
{
    rd_kafka_event_t *event = nullptr;

    for (size_t i = 0; i < count; i++)
        cdc_log(CDC_LOG_INFO, "creating topic %s", topics[i]->name);
    if (sink->replication_factor == 0)
        sink->replication_factor = cdc_brokers_get_replication_factor(sink);
    /* The controller decides how many replicas fit: unlike the metadata, it counts a broker that is
     * restarting. */
    while ((event = request_creation(sink, topics, count, error)) != nullptr && has_too_few_brokers(event) &&
           sink->config->kafka.replication_factor == 0 && sink->replication_factor > 1) {
        rd_kafka_event_destroy(event);
        sink->replication_factor--;
    }
    if (event == nullptr)
        return false;
    size_t result_count = 0;
    const rd_kafka_topic_result_t **results =
        rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event), &result_count);
    bool ok =
        all_succeeded(sink, results, result_count, "create", RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS, error);
    for (size_t i = 0; i < result_count; i++)
        cdc_sink_topic(sink, rd_kafka_topic_result_name(results[i]))->created =
            rd_kafka_topic_result_error(results[i]) == RD_KAFKA_RESP_ERR_NO_ERROR;
    rd_kafka_event_destroy(event);
    return ok && await_topics(sink, topics, count, error);
}

static size_t keep_missing(cdc_topic **topics, size_t count)
{
    size_t kept = 0;

    for (size_t i = 0; i < count; i++)
        if (topics[i]->partitions == 0 && !cdc_topic_is_among(topics[i], topics, kept))
            topics[kept++] = topics[i];
    return kept;
}

bool cdc_topics_ensure(cdc_sink *sink, cdc_topic **topics, size_t count, cdc_error *error)
{
    cdc_topic **missing = cdc_copy(topics, count * sizeof(cdc_topic *));

    count = keep_missing(missing, count);
    bool ok = cdc_topics_look_up(sink, missing, count, error) &&
              in_batches(create, sink, missing, keep_missing(missing, count), error);
    free(missing);
    return ok;
}

/* AlterConfigs resets what it is not given, so every setting of the topic's own goes along. */
static rd_kafka_ConfigResource_t *with_policy(const rd_kafka_ConfigResource_t *current, bool compacted)
{
    rd_kafka_ConfigResource_t *altered =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, rd_kafka_ConfigResource_name(current));
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(current, &count);

    for (size_t i = 0; i < count; i++)
        if (rd_kafka_ConfigEntry_source(entries[i]) == RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG &&
            strcmp(rd_kafka_ConfigEntry_name(entries[i]), "cleanup.policy") != 0)
            rd_kafka_ConfigResource_set_config(altered, rd_kafka_ConfigEntry_name(entries[i]),
                                               rd_kafka_ConfigEntry_value(entries[i]));
    rd_kafka_ConfigResource_set_config(altered, "cleanup.policy", compacted ? "compact" : "delete");
    return altered;
}

static bool alter(cdc_sink *sink, rd_kafka_ConfigResource_t *resource, rd_kafka_resp_err_t *code,
                  cdc_error *error)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_new(sink->client.handle);
    size_t count = 0;

    rd_kafka_AlterConfigs(sink->client.handle, &resource, 1, nullptr, queue);
    rd_kafka_ConfigResource_destroy(resource);
    rd_kafka_event_t *event = cdc_admin_await(sink, queue, "change a topic's cleanup.policy", error);
    if (event == nullptr)
        return false;
    *code = rd_kafka_ConfigResource_error(
        rd_kafka_AlterConfigs_result_resources(rd_kafka_event_AlterConfigs_result(event), &count)[0]);
    rd_kafka_event_destroy(event);
    return true;
}

bool cdc_topic_set_compacted(cdc_sink *sink, cdc_topic *topic, bool compacted, cdc_error *error)
{
    if (sink->kind == CDC_SINK_STDOUT)
        return true;
    rd_kafka_ConfigResource_t *resource = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic->name);
    cdc_admin_settings current = cdc_admin_describe(sink, &resource, 1, error);
    if (current.event == nullptr)
        return false;
    rd_kafka_resp_err_t code = rd_kafka_ConfigResource_error(current.resources[0]);
    take_settings(topic, current.resources[0]);
    bool ok = code != RD_KAFKA_RESP_ERR_NO_ERROR || topic->compacted == compacted ||
              alter(sink, with_policy(current.resources[0], compacted), &code, error);
    rd_kafka_event_destroy(current.event);
    if (ok && code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return cdc_admin_fail_on_topic(sink, code, "change cleanup.policy of", topic->name, error);
    /* Until the brokers have heard of it, they may still refuse records with no key. */
    for (int64_t since = cdc_now_ms(); ok && topic->compacted != compacted; cdc_sleep_ms(CDC_ADMIN_RETRY_MS))
        ok = read_settings(sink, &topic, 1, error) &&
             cdc_client_keep_waiting(&sink->client, since, "see a topic's new policy", error);
    return ok;
}

bool cdc_topic_delete(cdc_sink *sink, cdc_topic *topic, cdc_error *error)
{
    rd_kafka_DeleteTopic_t *request = rd_kafka_DeleteTopic_new(topic->name);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(sink->client.handle);
    size_t count = 0;

    rd_kafka_DeleteTopics(sink->client.handle, &request, 1, nullptr, queue);
    rd_kafka_DeleteTopic_destroy(request);
    rd_kafka_event_t *event = cdc_admin_await(sink, queue, "delete a topic", error);
    if (event == nullptr)
        return false;
    const rd_kafka_topic_result_t **results =
        rd_kafka_DeleteTopics_result_topics(rd_kafka_event_DeleteTopics_result(event), &count);
    bool ok = all_succeeded(sink, results, count, "delete", RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART, error);
    rd_kafka_event_destroy(event);
    /* Until the brokers have applied the deletion, the next command could still read the topic. */
    for (int64_t since = cdc_now_ms();
         ok && (ok = cdc_topics_count_partitions(sink, &topic, 1, error)) && topic->partitions > 0;
         cdc_sleep_ms(CDC_ADMIN_RETRY_MS))
        ok = cdc_client_keep_waiting(&sink->client, since, "see a topic's deletion", error);
    return ok;
}
