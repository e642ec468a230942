#include "pipeline/topic_claims.h"

#include "base/hash.h"
#include "base/memory.h"
#include "sink/scan.h"
#include "sink/topics.h"
#include "source/table.h"

typedef struct claim_node {
    Cdcown__TopicClaim *claim;
    struct claim_node *next;
} claim_node;

typedef struct {
    char *name;
    claim_node *first; /* in the order of their offsets */
    UT_hash_handle hh;
} claimed_topic;

struct cdc_topic_claims {
    cdc_sink *sink;
    cdc_topic *topic;
    claimed_topic *topics;
    int64_t end_offset;
    bool has_uncommitted;
};

static claimed_topic *find_topic(const cdc_topic_claims *claims, const char *name)
{
    claimed_topic *entry = nullptr;

    HASH_FIND_STR(claims->topics, name, entry);
    return entry;
}

static void remove_node(claim_node **link)
{
    claim_node *node = *link;

    *link = node->next;
    cdcown__topic_claim__free_unpacked(node->claim, nullptr);
    free(node);
}

/* Takes over `claim`, which is NULL for a tombstone. */
static void replace_claim(cdc_topic_claims *claims, const char *topic, const char *pipeline,
                          Cdcown__TopicClaim *claim)
{
    claimed_topic *entry = find_topic(claims, topic);

    if (entry == nullptr) {
        entry = cdc_allocate(1, sizeof *entry);
        entry->name = cdc_copy_text(topic);
        HASH_ADD_KEYPTR(hh, claims->topics, entry->name, strlen(topic), entry);
    }
    claim_node **link = &entry->first;
    while (*link != nullptr)
        if (strcmp((*link)->claim->pipeline, pipeline) == 0)
            remove_node(link);
        else
            link = &(*link)->next;
    if (claim != nullptr)
        *link = cdc_copy(&(claim_node){.claim = claim}, sizeof(claim_node));
}

/* A malformed record is skipped: it must not stop every pipeline of the cluster. */
static bool apply_record(void *claims, const rd_kafka_message_t *record, cdc_error *)
{
    if (record->key == nullptr)
        return true;
    char *topic = cdc_copy(record->key, record->key_len), *pipeline = strchr(topic, '/');

    if (pipeline != nullptr) {
        *pipeline++ = 0;
        Cdcown__TopicClaim *claim = record->payload != nullptr
                                        ? cdcown__topic_claim__unpack(nullptr, record->len, record->payload)
                                        : nullptr;
        if (claim == nullptr || (strcmp(claim->topic, topic) == 0 && strcmp(claim->pipeline, pipeline) == 0))
            replace_claim(claims, topic, pipeline, claim);
        else
            cdcown__topic_claim__free_unpacked(claim, nullptr);
    }
    free(topic);
    return true;
}

static bool read_to_end(cdc_topic_claims *claims, cdc_error *error)
{
    if (claims->topic->partitions == 0)
        return true;
    cdc_topic first_partition = *claims->topic;
    first_partition.partitions = 1;
    int64_t *end =
        cdc_scan_to_end(claims->sink, &first_partition, &claims->end_offset, apply_record, claims, error);

    if (end == nullptr)
        return false;
    claims->end_offset = *end;
    free(end);
    return true;
}

cdc_topic_claims *cdc_topic_claims_open(const cdc_config *config, const char *prefix, cdc_error *error)
{
    cdc_topic_claims *claims = cdc_allocate(1, sizeof *claims);

    claims->sink = cdc_sink_open(config, CDC_SINK_PLAIN, error);
    if (claims->sink != nullptr) {
        char *name = cdc_format("%s" CDC_OWNERS_TOPIC_SUFFIX, prefix);

        claims->topic = cdc_sink_topic(claims->sink, name);
        claims->topic->wanted_partitions = 1;
        claims->topic->wanted_compacted = claims->topic->is_state = true;
        free(name);
        if (cdc_topics_count_partitions(claims->sink, &claims->topic, 1, error) && read_to_end(claims, error))
            return claims;
    }
    cdc_topic_claims_close(claims);
    return nullptr;
}

void cdc_topic_claims_close(cdc_topic_claims *claims)
{
    if (claims == nullptr)
        return;
    CDC_HASH_DRAIN(entry, claims->topics)
    {
        while (entry->first != nullptr)
            remove_node(&entry->first);
        free(entry->name);
        free(entry);
    }
    cdc_sink_close(claims->sink);
    free(claims);
}

const Cdcown__TopicClaim *cdc_topic_claims_find(const cdc_topic_claims *claims, const char *topic)
{
    const claimed_topic *entry = find_topic(claims, topic);

    return entry != nullptr && entry->first != nullptr ? entry->first->claim : nullptr;
}

static bool send_claim(cdc_topic_claims *claims, const Cdcown__TopicClaim *claim, bool is_tombstone,
                       cdc_error *error)
{
    if (!cdc_topics_ensure(claims->sink, &claims->topic, 1, error))
        return false;
    char *key = cdc_format("%s/%s", claim->topic, claim->pipeline);
    cdc_message message = {.topic = claims->topic, .key = cdc_text_bytes(key)};
    cdc_buffer value = {};

    cdc_pack(&claim->base, &value);
    if (!is_tombstone)
        message.value = cdc_buffer_bytes(&value);
    bool ok = cdc_sink_send(claims->sink, &message, error);
    claims->has_uncommitted = true;
    cdc_buffer_free(&value);
    free(key);
    return ok;
}

bool cdc_topic_claims_put(cdc_topic_claims *claims, const Cdcown__TopicClaim *claim, cdc_error *error)
{
    return send_claim(claims, claim, false, error);
}

bool cdc_topic_claims_clear(cdc_topic_claims *claims, const char *topic, cdc_error *error)
{
    const claimed_topic *entry = find_topic(claims, topic);

    for (const claim_node *node = entry != nullptr ? entry->first : nullptr; node != nullptr;
         node = node->next)
        if (!send_claim(claims, node->claim, true, error))
            return false;
    return true;
}

static bool is_own(const cdc_topic_claims *claims, const claim_node *node)
{
    return strcmp(node->claim->pipeline, claims->sink->config->name) == 0;
}

static bool flush_claims(cdc_topic_claims *claims, cdc_error *error)
{
    bool has_uncommitted = claims->has_uncommitted;

    claims->has_uncommitted = false;
    return !has_uncommitted || (cdc_sink_flush(claims->sink, error) && read_to_end(claims, error));
}

bool cdc_topic_claims_commit(cdc_topic_claims *claims, cdc_error *error)
{
    if (!flush_claims(claims, error))
        return false;
    for (const claimed_topic *entry = claims->topics; entry != nullptr; entry = entry->hh.next)
        for (const claim_node *node = entry->first; node != nullptr; node = node->next)
            if (node != entry->first && is_own(claims, node) && !send_claim(claims, node->claim, true, error))
                return false;
    return flush_claims(claims, error);
}

bool cdc_topic_claims_retire(cdc_topic_claims *claims,
                             bool (*is_used)(const void *context, const char *topic), const void *context,
                             cdc_error *error)
{
    for (const claimed_topic *entry = claims->topics; entry != nullptr; entry = entry->hh.next) {
        if (entry->first == nullptr || !is_own(claims, entry->first) || entry->first->claim->is_retired ||
            is_used(context, entry->name))
            continue;
        Cdcown__TopicClaim retired = *entry->first->claim;

        retired.is_retired = true;
        if (!send_claim(claims, &retired, false, error))
            return false;
    }
    return true;
}

bool cdc_topic_claims_check_active(cdc_topic_claims *claims, const Cdcown__TopicClaim *claim, bool *is_active,
                                   cdc_error *error)
{
    char *name = cdc_format("%s.state", claim->pipeline);
    bool ok = true;

    *is_active = !claim->is_retired && cdc_topic_name_is_valid(name);
    if (*is_active) {
        cdc_topic *state = cdc_sink_topic(claims->sink, name);

        /* Without the right to describe it, the state topic is assumed to exist. */
        if (cdc_topics_count_partitions(claims->sink, &state, 1, error))
            *is_active = state->partitions > 0;
        else
            ok = error->class != CDC_ERROR_RETRY;
    }
    free(name);
    return ok;
}
