/* topic_ownership.h - decides whether a topic is this pipeline's. Sweeps and TRUNCATE delete all that a topic
 * holds, so a pipeline must be its only writer. */
#ifndef CDC_TOPIC_OWNERSHIP_H
#define CDC_TOPIC_OWNERSHIP_H

#include "pipeline/route.h"

typedef struct {
    cdc_sink *sink;
    cdc_registry *registry; /* NULL if there is none */
    const cdc_state *state;
    const char *origin;
    bool is_read_only; /* claims nothing */
} cdc_ownership_context;

typedef struct {
    cdc_topic *topic; /* looked up */
    const cdc_stored *stored;
    const cdc_route *route; /* may be NULL if `stored` has partitions */
    bool was_claimed;       /* out: this pipeline had claimed the topic before */
    cdc_error *refusal;     /* optional, out: set if the topic is not owned */
} cdc_ownership_request;

/* Claims the topics that this pipeline may write, and sets their is_owned. A refusal is no failure. */
bool cdc_resolve_ownership(const cdc_ownership_context *context, cdc_ownership_request *requests,
                           size_t count, cdc_error *error);

/* Claims the topics that the state lists, since release 0.1.0 made no claims, and retires other claims. */
bool cdc_claim_stored_topics(const cdc_ownership_context *context, cdc_error *error);

#endif
