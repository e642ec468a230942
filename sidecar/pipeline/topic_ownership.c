#include "pipeline/topic_ownership.h"

#include "base/memory.h"
#include "ops/log.h"
#include "pipeline/topic_claims.h"
#include "pipeline/topic_sample.h"
#include "sink/topics.h"

#define CLUSTER_PREFIX "cdcproto"

typedef struct {
    const cdc_ownership_context *context;
    const cdc_config *config;
    cdc_ownership_request *requests;
    size_t count;
    bool retires_unused;
    cdc_topic_claims *claims; /* NULL if no topic of owners is accessible */
} resolver;

static bool is_shard(const cdc_config *config)
{
    return config->source.odbc.shard != nullptr;
}

/* When the number of shards changes, a table and its topic move to another pipeline of the same database. */
static bool is_same_writer(const resolver *self, const Cdcown__TopicClaim *claim)
{
    return strcmp(claim->pipeline, self->config->name) == 0 ||
           ((claim->is_shard || is_shard(self->config)) && strcmp(claim->origin, self->context->origin) == 0);
}

static const Cdcown__TopicClaim *find_claim(const resolver *self, const cdc_topic *topic)
{
    return self->claims != nullptr ? cdc_topic_claims_find(self->claims, topic->name) : nullptr;
}

/* `owner` is NULL if the other writer is unknown. */
static void refuse_topic(const cdc_ownership_request *request, const char *owner)
{
    cdc_error *refusal = request->refusal;

    request->topic->is_owned = false;
    if (refusal == nullptr)
        return;
    if (owner != nullptr)
        cdc_fail(refusal, CDC_ERROR_TABLE, "topic %s belongs to pipeline %s", request->topic->name, owner);
    else
        cdc_fail(refusal, CDC_ERROR_TABLE, "topic %s has records from another writer", request->topic->name);
    cdc_detail(refusal, "A resync or a TRUNCATE would delete the other writer's rows.");
    cdc_hint(refusal, "Set `topic` to a name of this pipeline's own, as {name} in it gives. Or stop and drop "
                      "the other writer, and delete the topic.");
}

/* For a topic with no claim, which release 0.1.0 may have written before its state was lost. */
static bool is_own_by_evidence(const resolver *self, const cdc_ownership_request *request,
                               const cdc_topic_sample *sample)
{
    size_t name_length = strlen(self->config->name);
    const char *topic = request->topic->name;

    return sample->own_count == sample->value_count ||
           strstr(request->route->options->topic, "{name}") != nullptr ||
           (strncmp(topic, self->config->name, name_length) == 0 && topic[name_length] == '.');
}

static bool sample_topic(const resolver *self, const cdc_ownership_request *request, cdc_topic_sample *sample,
                         cdc_error *error)
{
    return request->topic->partitions == 0 ||
           cdc_sample_topic(self->context->sink, self->context->registry, request->topic,
                            request->route->shared ? nullptr : request->stored->name, request->route->options,
                            sample, error);
}

/* Sets is_owned as far as the claims read so far, and the topic's records, tell. */
static bool evaluate_request(const resolver *self, cdc_ownership_request *request, cdc_error *error)
{
    const Cdcown__TopicClaim *claim = find_claim(self, request->topic);
    bool is_in_state = request->stored->partitions > 0, is_active = true;
    cdc_topic_sample sample = {};

    request->was_claimed = claim != nullptr && is_same_writer(self, claim);
    request->topic->is_owned = true;
    if (claim != nullptr && !request->was_claimed) {
        if (!is_in_state && (!cdc_topic_claims_check_active(self->claims, claim, &is_active, error) ||
                             (!is_active && !sample_topic(self, request, &sample, error))))
            return false;
        if (is_active || sample.value_count > 0)
            refuse_topic(request, claim->pipeline);
        return true;
    }
    if (is_in_state || (request->topic->created && claim == nullptr))
        return true;
    if (!sample_topic(self, request, &sample, error))
        return false;
    if (sample.foreign_count > 0 || (claim == nullptr && !is_own_by_evidence(self, request, &sample)))
        refuse_topic(request, nullptr);
    return true;
}

static bool send_claim(const resolver *self, const cdc_ownership_request *request, cdc_error *error)
{
    const Cdcown__TopicClaim *current = find_claim(self, request->topic);
    Cdcown__TopicClaim claim = CDCOWN__TOPIC_CLAIM__INIT;

    claim.topic = request->topic->name;
    claim.pipeline = self->config->name;
    claim.origin = (char *)self->context->origin;
    claim.is_shard = is_shard(self->config);
    claim.is_retired = request->route == nullptr && request->stored->absent;
    if (current == nullptr)
        return cdc_topic_claims_put(self->claims, &claim, error);
    if (!request->was_claimed)
        return cdc_topic_claims_clear(self->claims, claim.topic, error) &&
               cdc_topic_claims_put(self->claims, &claim, error);
    if (claim.is_retired || (!current->is_retired && strcmp(current->origin, claim.origin) == 0))
        return true;
    claim.pipeline = current->pipeline;
    return cdc_topic_claims_put(self->claims, &claim, error);
}

static int compare_names(const void *first, const void *second)
{
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

static bool is_topic_used(const void *sorted_names, const char *topic)
{
    const cdc_strings *names = sorted_names;

    return bsearch(&topic, names->items, names->count, sizeof *names->items, compare_names) != nullptr;
}

static bool retire_unused_claims(const resolver *self, cdc_error *error)
{
    const cdc_state_table *tables = self->context->state->tables;
    cdc_strings names = {.items = cdc_allocate(HASH_COUNT(tables), sizeof *names.items)};

    for (const cdc_state_table *table = tables; table != nullptr; table = table->hh.next)
        if (table->stored != nullptr && !table->stored->absent)
            names.items[names.count++] = table->stored->topic;
    qsort(names.items, names.count, sizeof *names.items, compare_names);
    bool ok = cdc_topic_claims_retire(self->claims, is_topic_used, &names, error);
    free(names.items);
    return ok;
}

static bool claim_topics(const resolver *self, cdc_error *error)
{
    const cdc_ownership_request *end = self->requests + self->count;

    for (const cdc_ownership_request *request = self->requests; request < end; request++)
        if (request->topic->is_owned && !send_claim(self, request, error))
            return false;
    if ((self->retires_unused && !retire_unused_claims(self, error)) ||
        !cdc_topic_claims_commit(self->claims, error))
        return false;
    /* Another pipeline may have claimed a topic at the same time, at a lower offset. */
    for (const cdc_ownership_request *request = self->requests; request < end; request++) {
        const Cdcown__TopicClaim *claim = find_claim(self, request->topic);

        if (request->topic->is_owned && claim != nullptr && !is_same_writer(self, claim))
            refuse_topic(request, claim->pipeline);
    }
    return true;
}

/* `prefix` names the topic of owners. If it is empty, only the state and the topics' records decide. */
static bool resolve_with(resolver *self, const char *prefix, cdc_error *error)
{
    self->claims = prefix[0] != 0 ? cdc_topic_claims_open(self->config, prefix, error) : nullptr;
    bool ok = prefix[0] == 0 || self->claims != nullptr;

    for (size_t i = 0; ok && i < self->count; i++)
        ok = evaluate_request(self, &self->requests[i], error);
    ok = ok && (self->claims == nullptr || self->context->is_read_only || claim_topics(self, error));
    for (size_t i = 0; !ok && i < self->count; i++)
        self->requests[i].topic->is_owned = false;
    cdc_topic_claims_close(self->claims);
    return ok;
}

/* ACLs may allow only the pipeline's own prefix, or only the topics that an administrator has created. */
static bool resolve_requests(resolver *self, cdc_error *error)
{
    if (resolve_with(self, CLUSTER_PREFIX, error))
        return true;
    if (error->class == CDC_ERROR_RETRY)
        return false;
    cdc_log(CDC_LOG_INFO, "%s; using %s" CDC_OWNERS_TOPIC_SUFFIX ", which other pipelines do not read",
            error->message, self->config->name);
    if (resolve_with(self, self->config->name, error))
        return true;
    if (error->class == CDC_ERROR_RETRY)
        return false;
    cdc_log_error(CDC_LOG_WARNING, error);
    return resolve_with(self, "", error);
}

bool cdc_resolve_ownership(const cdc_ownership_context *context, cdc_ownership_request *requests,
                           size_t count, cdc_error *error)
{
    resolver self = {
        .context = context, .config = context->sink->config, .requests = requests, .count = count};

    return count == 0 || resolve_requests(&self, error);
}

bool cdc_claim_stored_topics(const cdc_ownership_context *context, cdc_error *error)
{
    resolver self = {.context = context,
                     .config = context->sink->config,
                     .requests = cdc_allocate(HASH_COUNT(context->state->tables), sizeof *self.requests),
                     .retires_unused = true};

    for (const cdc_state_table *table = context->state->tables; table != nullptr; table = table->hh.next)
        if (table->stored != nullptr && table->stored->partitions > 0)
            self.requests[self.count++] = (cdc_ownership_request){
                .topic = cdc_sink_topic(context->sink, table->stored->topic), .stored = table->stored};
    bool ok = context->sink->kind == CDC_SINK_STDOUT || self.count == 0 || resolve_requests(&self, error);

    /* A table that returns must claim its topic again. */
    for (size_t i = 0; i < self.count; i++)
        if (self.requests[i].stored->absent)
            self.requests[i].topic->is_owned = false;
    free(self.requests);
    return ok;
}
