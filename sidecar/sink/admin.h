/* admin.h - the steps that requests about topics and brokers share. */
#ifndef CDC_ADMIN_H
#define CDC_ADMIN_H

#include "sink/topics.h"

enum { CDC_ADMIN_RETRY_MS = 10 };

typedef struct {
    rd_kafka_event_t *event; /* NULL on failure; it owns the rest */
    const rd_kafka_ConfigResource_t **resources;
    size_t count;
} cdc_admin_settings;

/* Of one topic, or with NULL of all that the sink has named. */
const rd_kafka_metadata_t *cdc_admin_metadata(cdc_sink *sink, cdc_topic *only, cdc_error *error);

/* Waits for the answer to the request that was sent with this queue, and destroys the queue. */
rd_kafka_event_t *cdc_admin_await(cdc_sink *sink, rd_kafka_queue_t *queue, const char *action,
                                  cdc_error *error);

/* Destroys the resources. */
cdc_admin_settings cdc_admin_describe(cdc_sink *sink, rd_kafka_ConfigResource_t **resources, size_t count,
                                      cdc_error *error);
/* NULL also if we may not read it. */
const char *cdc_admin_setting(const rd_kafka_ConfigResource_t *resource, const char *name);

bool cdc_admin_fail_on_topic(cdc_sink *sink, rd_kafka_resp_err_t code, const char *verb, const char *name,
                             cdc_error *error);

/* Tables may share a topic, and Kafka refuses a request that names one twice. */
bool cdc_topic_is_among(const cdc_topic *topic, cdc_topic *const *topics, size_t count);

#endif
