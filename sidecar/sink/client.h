/* client.h - makes librdkafka handles from the configuration, and explains their failures. */
#ifndef CDC_CLIENT_H
#define CDC_CLIENT_H

#include <librdkafka/rdkafka.h>
#include <pthread.h>

#include "base/error.h"
#include "config/config.h"

enum { CDC_KAFKA_TIMEOUT_MS = 10000 };

/* Must stay where it is while it is open. */
typedef struct {
    rd_kafka_t *handle;
    rd_kafka_resp_err_t delivery_error; /* the first */
    pthread_mutex_t lock;               /* guards the two below, which librdkafka's threads write */
    char last_failure[400];
    bool refused; /* by TLS or SASL, which waiting does not cure */
} cdc_client;

/* `defaults` yield to kafka.properties and `fixed` do not. Both are pairs of key and value that end with
 * NULL. */
bool cdc_client_open(cdc_client *client, rd_kafka_type_t type, const cdc_config *config,
                     const char *const *defaults, const char *const *fixed, cdc_error *error);
void cdc_client_close(cdc_client *client); /* accepts all zeros */

/* Returns whether a producer's queue is empty. A record that failed sets delivery_error. */
bool cdc_client_flush(cdc_client *client, int wait_ms);

/* `action` completes "could not ...". Returns false. */
bool cdc_client_fail(cdc_client *client, rd_kafka_resp_err_t code, const char *action, cdc_error *error);

/* Call on each turn of a wait that began at `since_ms`. Returns false once it should be given up. */
bool cdc_client_keep_waiting(cdc_client *client, int64_t since_ms, const char *action, cdc_error *error);

#endif
