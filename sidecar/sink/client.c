#include "sink/client.h"

#include <strings.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ops/log.h"
#include "ops/monitor.h"

enum { WAIT_LIMIT_MS = 30000, STOP_GRACE_MS = 5000 };

/* Properties that could lose, repeat or misplace records, with the values allowed, if any. */
static const char *const guarded[][3] = {
    {"acks", "all", "-1"},
    {"request.required.acks", "all", "-1"},
    {"enable.idempotence", "true"},
    {"enable.gapless.guarantee"},
    {"transactional.id"},
    {"message.timeout.ms"},
    {"delivery.timeout.ms"},
    {"retries"},
    {"message.send.max.retries"},
    {"delivery.report.only.error"},
    {"queuing.strategy", "fifo"},
    {"partitioner", "murmur2", "murmur2_random"},
    {"isolation.level", "read_committed"},
    {"auto.offset.reset"},
    {"enable.partition.eof"},
    {"allow.auto.create.topics", "false"},
    {"message.max.bytes"},
};

static bool allowed(const char *key, const char *value, cdc_error *error)
{
    const char *name = strncmp(key, "topic.", 6) == 0 ? key + 6 : key; /* librdkafka accepts both */

    for (size_t i = 0; i < CDC_COUNT_OF(guarded); i++) {
        if (strcmp(name, guarded[i][0]) != 0 ||
            (guarded[i][1] != nullptr && strcasecmp(value, guarded[i][1]) == 0) ||
            (guarded[i][2] != nullptr && strcasecmp(value, guarded[i][2]) == 0))
            continue;
        cdc_fail(error, CDC_ERROR_CONFIG, "kafka.properties may not set %s", key);
        cdc_detail(error, "cdcproto sets it itself: another value could lose, repeat or misplace records.");
        return cdc_hint(error,
                        "Remove it. kafka.delivery and kafka.max_record_bytes are the options to use.");
    }
    return true;
}

static bool set_property(rd_kafka_conf_t *conf, const char *key, const char *value, cdc_error *error)
{
    char why[512];
    rd_kafka_conf_res_t result = rd_kafka_conf_set(conf, key, value, why, sizeof why);

    if (result == RD_KAFKA_CONF_OK)
        return true;
    cdc_fail(error, CDC_ERROR_CONFIG,
             result == RD_KAFKA_CONF_UNKNOWN ? "librdkafka has no property %s"
                                             : "librdkafka refuses the value of %s",
             key);
    /* Its own message may repeat the value, which may be a secret. */
    if (value[0] == 0 || strstr(why, value) == nullptr)
        cdc_detail(error, "%s", why);
    return cdc_hint(
        error, "Correct it in kafka.properties, which takes librdkafka's names and not the Java client's.");
}

static bool set_properties(rd_kafka_conf_t *conf, const char *const *pairs, cdc_error *error)
{
    for (; *pairs != nullptr; pairs += 2)
        if (!set_property(conf, pairs[0], pairs[1], error))
            return false;
    return true;
}

static void on_log(const rd_kafka_t *handle, int level, const char *facility, const char *text)
{
    cdc_client *client = rd_kafka_opaque(handle);

    cdc_log(CDC_LOG_DEBUG, "Kafka: %s: %s", facility, text);
    if (strcmp(facility, "FAIL") != 0 || level > 4)
        return;
    pthread_mutex_lock(&client->lock);
    (void)snprintf(client->last_failure, sizeof client->last_failure, "%s", text);
    /* "failed: Local:" is a login that timed out or lost its connection. */
    client->refused =
        (strstr(text, "SASL authentication error") != nullptr && strstr(text, "failed: Local:") == nullptr) ||
        strstr(text, "certificate") != nullptr || strstr(text, "Unsupported SASL mechanism") != nullptr;
    pthread_mutex_unlock(&client->lock);
}

static void take_events(cdc_client *client)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_get_main(client->handle);

    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(queue, 0)) != nullptr;
         rd_kafka_event_destroy(event)) {
        const rd_kafka_message_t *failed =
            rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR ? rd_kafka_event_message_next(event) : nullptr;

        if (failed != nullptr && client->delivery_error == RD_KAFKA_RESP_ERR_NO_ERROR)
            client->delivery_error = failed->err;
    }
    rd_kafka_queue_destroy(queue);
}

bool cdc_client_flush(cdc_client *client, int wait_ms)
{
    take_events(client);
    bool empty = rd_kafka_flush(client->handle, wait_ms) == RD_KAFKA_RESP_ERR_NO_ERROR;
    take_events(client);
    return empty;
}

bool cdc_client_open(cdc_client *client, rd_kafka_type_t type, const cdc_config *config,
                     const char *const *defaults, const char *const *fixed, cdc_error *error)
{
    const char *const common[] = {"bootstrap.servers",
                                  config->kafka.brokers,
                                  "client.id",
                                  "cdcproto",
                                  "socket.nagle.disable",
                                  "true",
                                  "socket.keepalive.enable",
                                  "true",
                                  "reconnect.backoff.max.ms",
                                  "2000",
                                  "allow.auto.create.topics",
                                  "false",
                                  "topic.metadata.refresh.fast.interval.ms",
                                  "20",
                                  nullptr};
    const cdc_pairs *given = &config->kafka.properties;
    char why[512];

    *client = (cdc_client){.lock = PTHREAD_MUTEX_INITIALIZER};
    if (config->kafka.brokers == nullptr) {
        cdc_fail(error, CDC_ERROR_CONFIG, "no Kafka brokers are given");
        return cdc_hint(error, "Set kafka.brokers, or pass --brokers.");
    }
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    bool ok = set_properties(conf, common, error) && set_properties(conf, defaults, error);
    for (size_t i = 0; ok && i < given->count; i++)
        ok = allowed(given->keys[i], given->values[i], error) &&
             set_property(conf, given->keys[i], given->values[i], error);
    ok = ok && set_properties(conf, fixed, error);
    rd_kafka_conf_set_opaque(conf, client);
    rd_kafka_conf_set_log_cb(conf, on_log);
    /* With a callback in place of events, a flush would look only every 10 ms whether it is done. */
    if (type == RD_KAFKA_PRODUCER)
        rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_DR);
    if (ok && (client->handle = rd_kafka_new(type, conf, why, sizeof why)) == nullptr) {
        cdc_fail(error, CDC_ERROR_CONFIG, "could not create a Kafka client: %s", why);
        ok = cdc_hint(error, "Check kafka.properties.");
    }
    if (!ok)
        rd_kafka_conf_destroy(conf); /* on success the handle owns it */
    return ok;
}

void cdc_client_close(cdc_client *client)
{
    if (client->handle != nullptr)
        rd_kafka_destroy(client->handle);
    client->handle = nullptr;
}

static const char *permanent_cure(rd_kafka_resp_err_t code)
{
    switch (code) {
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
        return "Grant the ACLs that docs/security.md lists.";
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT:
        return "If the broker cannot do transactions, set kafka.delivery: at-least-once.";
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
        return "Set transaction.timeout.ms in kafka.properties to at most the broker's "
               "transaction.max.timeout.ms.";
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
        return "Raise the topic's max.message.bytes, or lower batch.size in kafka.properties to fit it.";
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
        return "A topic that gets records with no key must not be compacted.";
    case RD_KAFKA_RESP_ERR_INVALID_PARTITIONS:
    case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
        return "Check the options topic and partitions, or create the topic yourself.";
    default:
        return nullptr;
    }
}

bool cdc_client_fail(cdc_client *client, rd_kafka_resp_err_t code, const char *action, cdc_error *error)
{
    char fatal_text[256] = "";
    rd_kafka_resp_err_t fatal = rd_kafka_fatal_error(client->handle, fatal_text, sizeof fatal_text);
    rd_kafka_resp_err_t cause = fatal != RD_KAFKA_RESP_ERR_NO_ERROR ? fatal
                                : client->delivery_error != RD_KAFKA_RESP_ERR_NO_ERROR
                                    ? client->delivery_error
                                    : code;
    const char *cure = permanent_cure(cause);

    pthread_mutex_lock(&client->lock);
    if (cure == nullptr && client->refused)
        cure = rd_kafka_version() < 0x02060100 ? "Check the TLS and SASL settings in kafka.properties. SCRAM "
                                                 "with Kafka 4 needs librdkafka 2.6.1 or later."
                                               : "Check the TLS and SASL settings in kafka.properties.";
    cdc_fail(error, cure != nullptr ? CDC_ERROR_FATAL : CDC_ERROR_RETRY, "could not %s: %s", action,
             rd_kafka_err2str(cause));
    cdc_detail(error, "%s", fatal_text[0] != 0 ? fatal_text : client->last_failure);
    pthread_mutex_unlock(&client->lock);
    if (cause == RD_KAFKA_RESP_ERR__FENCED)
        cure = "Another instance has taken over, or the transaction timed out.";
    else if (cause == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE)
        cure = permanent_cure(RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION);
    return cdc_hint(error, "%s",
                    cure != nullptr ? cure : "Check kafka.brokers, and that the brokers are running.");
}

bool cdc_client_keep_waiting(cdc_client *client, int64_t since_ms, const char *action, cdc_error *error)
{
    int64_t now = cdc_now_ms();

    cdc_monitor.alive_at_ms = now;
    if (client->delivery_error != RD_KAFKA_RESP_ERR_NO_ERROR ||
        rd_kafka_fatal_error(client->handle, nullptr, 0) != RD_KAFKA_RESP_ERR_NO_ERROR ||
        now - since_ms > (cdc_stop_requested() ? STOP_GRACE_MS : WAIT_LIMIT_MS))
        return cdc_client_fail(client, RD_KAFKA_RESP_ERR__TIMED_OUT, action, error);
    return true;
}
