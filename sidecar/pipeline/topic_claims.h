/* topic_claims.h - the topic of owners, in which the pipelines of a Kafka cluster record the topics that they
 * write. It outlasts a pipeline's state. */
#ifndef CDC_TOPIC_CLAIMS_H
#define CDC_TOPIC_CLAIMS_H

#include "ownership.pb-c.h"
#include "sink/sink.h"

#define CDC_OWNERS_TOPIC_SUFFIX ".topic-owners"

typedef struct cdc_topic_claims cdc_topic_claims;

/* Reads the topic <prefix>.topic-owners, through a producer of its own, outside any transaction. */
cdc_topic_claims *cdc_topic_claims_open(const cdc_config *config, const char *prefix, cdc_error *error);
void cdc_topic_claims_close(cdc_topic_claims *claims); /* accepts NULL */

/* The valid claim, or NULL. It lasts until the next commit. */
const Cdcown__TopicClaim *cdc_topic_claims_find(const cdc_topic_claims *claims, const char *topic);

bool cdc_topic_claims_put(cdc_topic_claims *claims, const Cdcown__TopicClaim *claim, cdc_error *error);
/* Removes every claim on the topic. */
bool cdc_topic_claims_clear(cdc_topic_claims *claims, const char *topic, cdc_error *error);
/* Stores those changes and reads to the end again. Withdraws this pipeline's claims that came second. */
bool cdc_topic_claims_commit(cdc_topic_claims *claims, cdc_error *error);

/* Retires this pipeline's claims on the topics for which `is_used` returns false. */
bool cdc_topic_claims_retire(cdc_topic_claims *claims,
                             bool (*is_used)(const void *context, const char *topic), const void *context,
                             cdc_error *error);

/* Sets *is_active unless the claim is retired, or its pipeline was dropped. */
bool cdc_topic_claims_check_active(cdc_topic_claims *claims, const Cdcown__TopicClaim *claim, bool *is_active,
                                   cdc_error *error);

#endif
