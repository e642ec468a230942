/* Checks that the brokers answer, and can do what the configuration asks. */
#include <stdlib.h>

#include "sink/admin.h"

enum { DEFAULT_REPLICATION_FACTOR = 3, DEFAULT_MAX_TRANSACTION_TIMEOUT_MS = 900000 };

/* Its event is NULL if the settings cannot be read. */
static cdc_admin_settings describe_broker(cdc_sink *sink, const rd_kafka_metadata_t *metadata)
{
    char broker[16];
    cdc_error ignored;

    (void)snprintf(broker, sizeof broker, "%d", metadata->brokers[0].id);
    rd_kafka_ConfigResource_t *resource = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_BROKER, broker);
    return cdc_admin_describe(sink, &resource, 1, &ignored);
}

/* Returns `fallback` if the setting cannot be read, or the cluster has fewer than `min_broker_count`. */
static int64_t get_numeric_setting(cdc_sink *sink, const char *name, int min_broker_count, int64_t fallback)
{
    cdc_admin_settings settings = {};
    cdc_error ignored;
    const rd_kafka_metadata_t *metadata = cdc_admin_metadata(sink, sink->topics, &ignored);

    if (metadata == nullptr)
        return fallback;
    if (metadata->broker_cnt >= min_broker_count)
        settings = describe_broker(sink, metadata);
    rd_kafka_metadata_destroy(metadata);
    if (settings.event == nullptr)
        return fallback;
    const char *text = cdc_admin_setting(settings.resources[0], name);
    int64_t value = text != nullptr ? strtoll(text, nullptr, 10) : fallback;
    rd_kafka_event_destroy(settings.event);
    return value;
}

int cdc_brokers_get_replication_factor(cdc_sink *sink)
{
    if (sink->config->kafka.replication_factor > 0)
        return (int)sink->config->kafka.replication_factor;
    int64_t broker_default =
        get_numeric_setting(sink, "default.replication.factor", DEFAULT_REPLICATION_FACTOR + 1, 0);
    return broker_default > DEFAULT_REPLICATION_FACTOR ? (int)broker_default : DEFAULT_REPLICATION_FACTOR;
}

int64_t cdc_brokers_get_max_transaction_timeout_ms(cdc_sink *sink)
{
    return get_numeric_setting(sink, "transaction.max.timeout.ms", 1, DEFAULT_MAX_TRANSACTION_TIMEOUT_MS);
}

static void check_transaction_log(cdc_sink *sink, const rd_kafka_metadata_t *metadata, cdc_report *report)
{
    cdc_admin_settings settings = describe_broker(sink, metadata);
    cdc_error ignored;

    if (settings.event == nullptr)
        return;
    const char *copies = cdc_admin_setting(settings.resources[0], "transaction.state.log.replication.factor");
    const char *in_sync = cdc_admin_setting(settings.resources[0], "transaction.state.log.min.isr");
    bool unable =
        copies != nullptr && in_sync != nullptr && strtol(copies, nullptr, 10) > metadata->broker_cnt;
    /* Once the log exists, too few brokers are an outage and no more. */
    if (unable) {
        cdc_topic *log = cdc_sink_topic(sink, "__transaction_state");

        unable = cdc_topics_count_partitions(sink, &log, 1, &ignored) && log->partitions == 0;
    }
    if (unable) {
        cdc_error *finding =
            cdc_report_add(report, CDC_FINDING_PROBLEM, "Kafka cannot do transactions with %d broker(s)",
                           metadata->broker_cnt);

        cdc_detail(finding, "Its transaction log wants %s replicas, %s of them in sync.", copies, in_sync);
        cdc_hint(finding,
                 "Set transaction.state.log.replication.factor=%d and transaction.state.log.min.isr=1 on the "
                 "brokers, "
                 "or set kafka.delivery: at-least-once.",
                 metadata->broker_cnt);
    }
    rd_kafka_event_destroy(settings.event);
}

bool cdc_brokers_check(cdc_sink *sink, cdc_report *report)
{
    cdc_error error;
    const rd_kafka_metadata_t *metadata = cdc_admin_metadata(sink, nullptr, &error);

    if (metadata == nullptr) {
        cdc_report_error(report, &error);
        return false;
    }
    cdc_report_add(report, CDC_FINDING_OK, "Kafka has %d broker(s); librdkafka is %s", metadata->broker_cnt,
                   rd_kafka_version_str());
    if (sink->config->kafka.delivery == CDC_EXACTLY_ONCE && metadata->broker_cnt > 0)
        check_transaction_log(sink, metadata, report);
    rd_kafka_metadata_destroy(metadata);
    return true;
}
