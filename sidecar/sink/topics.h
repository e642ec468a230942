/* topics.h - looks up, creates and measures topics. Each call makes a few requests for any number of them. */
#ifndef CDC_TOPICS_H
#define CDC_TOPICS_H

#include "base/report.h"
#include "sink/sink.h"

enum { CDC_TOPIC_NAME_LIMIT = 249 };

bool cdc_topic_name_is_valid(const char *name);

/* Sets each topic's number of partitions, which is 0 if it does not exist. */
bool cdc_topics_count_partitions(cdc_sink *sink, cdc_topic **topics, size_t count, cdc_error *error);
/* The same, and reads the settings of those that exist. */
bool cdc_topics_look_up(cdc_sink *sink, cdc_topic **topics, size_t count, cdc_error *error);
/* Looks up those not yet known to exist, and creates the missing ones. */
bool cdc_topics_ensure(cdc_sink *sink, cdc_topic **topics, size_t count, cdc_error *error);
bool cdc_topic_set_compacted(cdc_sink *sink, cdc_topic *topic, bool compacted, cdc_error *error);
bool cdc_topic_delete(cdc_sink *sink, cdc_topic *topic, cdc_error *error);

/* Returns, for free(), an offset for each partition of each topic in turn. `which` is
 * RD_KAFKA_OFFSET_BEGINNING or RD_KAFKA_OFFSET_END; the end lies past any open transaction. */
int64_t *cdc_topics_offsets(cdc_sink *sink, cdc_topic **topics, size_t count, int64_t which,
                            cdc_error *error);
int64_t cdc_offsets_sum(const int64_t *offsets, int32_t count);

/* Reports whether the brokers answer, and can do what kafka.delivery asks. Returns false if they do not
 * answer. */
bool cdc_brokers_check(cdc_sink *sink, cdc_report *report);

/* kafka.replication_factor; else three, or the brokers' default if that is higher. */
int cdc_brokers_get_replication_factor(cdc_sink *sink);

/* The broker's transaction.max.timeout.ms, or Kafka's default if it cannot be read. */
int64_t cdc_brokers_get_max_transaction_timeout_ms(cdc_sink *sink);

#endif
