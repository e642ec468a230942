#include "pipeline/topic_admission.h"

#include "base/memory.h"
#include "pipeline/existing_keys.h"
#include "pipeline/topic_ownership.h"
#include "sink/topics.h"

static bool check_settings(const cdc_ownership_request *request, cdc_error *error)
{
    const cdc_topic *topic = request->topic;
    const cdc_stored *stored = request->stored;
    bool is_keyed = request->route->keyed;
    bool is_changing_policy = stored->policy_due || (stored->partitions > 0 && stored->keyed != is_keyed);

    if (topic->partitions == 0 || is_changing_policy || !(is_keyed ? topic->expires : topic->compacted))
        return true;
    if (is_keyed)
        cdc_fail(error, CDC_ERROR_TABLE,
                 "topic %s deletes old records, so it will not stay equal to its table", topic->name);
    else
        cdc_fail(error, CDC_ERROR_TABLE, "topic %s is compacted, but its table is an event log", topic->name);
    return cdc_hint(error,
                    "Set its cleanup.policy to %s: kafka-configs.sh --alter --topic %s --add-config "
                    "cleanup.policy=%s. If Kafka has removed records already, then run `cdcproto resync %s`.",
                    is_keyed ? "compact" : "delete", topic->name, is_keyed ? "compact" : "delete",
                    stored->name);
}

/* The table may have gained its key while the pipeline had no state for it. */
static bool may_be_former_event_log(const cdc_ownership_request *request)
{
    return request->stored->partitions == 0 && request->route->keyed && request->topic->expires &&
           !request->topic->compacted;
}

static bool check_admission(cdc_ownership_context context, cdc_ownership_request request, cdc_error *error)
{
    cdc_error settings_error, refusal;
    bool has_valid_settings = check_settings(&request, &settings_error);
    /* Release 0.1.0 let pipelines share an event log. */
    bool is_shared_already = request.route->shared && request.stored->partitions > 0;

    request.refusal = &refusal;
    context.is_read_only |= !has_valid_settings;
    if (!is_shared_already && (!request.topic->is_owned || !has_valid_settings)) {
        if (!cdc_resolve_ownership(&context, &request, 1, error))
            return false;
        if (!request.topic->is_owned) {
            *error = refusal;
            return false;
        }
    }
    if (has_valid_settings || (request.was_claimed && may_be_former_event_log(&request)))
        return true;
    request.topic->is_owned = false; /* it has not been claimed */
    *error = settings_error;
    return false;
}

static cdc_ownership_context get_session_context(const cdc_session *session)
{
    return (cdc_ownership_context){.sink = session->sink,
                                   .registry = session->registry,
                                   .state = &session->state,
                                   .origin = session->source.ops->origin(session->source.self)};
}

static cdc_ownership_request get_feed_request(const cdc_feed *feed)
{
    return (cdc_ownership_request){.topic = feed->topic, .stored = feed->stored, .route = &feed->route};
}

bool cdc_admit_stored_topics(cdc_session *session, cdc_error *error)
{
    cdc_ownership_context context = get_session_context(session);

    return cdc_claim_stored_topics(&context, error);
}

/* A shared topic is left to check_admission, which resolves it once for all of its tables. */
static bool is_batched(const cdc_ownership_request *request)
{
    return !request->route->shared;
}

bool cdc_claim_feed_topics(cdc_session *session, cdc_feed **feeds, size_t count, cdc_error *error)
{
    cdc_ownership_context context = get_session_context(session);
    cdc_ownership_request *requests = cdc_allocate(count, sizeof *requests);
    size_t request_count = 0;
    cdc_error ignored;

    for (size_t i = 0; i < count && session->sink->kind != CDC_SINK_STDOUT; i++) {
        if (feeds[i] == nullptr || feeds[i]->codec != nullptr || feeds[i]->stored->parked[0] != 0 ||
            feeds[i]->topic->is_owned)
            continue;
        requests[request_count] = get_feed_request(feeds[i]);
        request_count +=
            is_batched(&requests[request_count]) && check_settings(&requests[request_count], &ignored);
    }
    bool ok = cdc_resolve_ownership(&context, requests, request_count, error);
    free(requests);
    return ok;
}

bool cdc_admit_topic(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    if (session->sink->kind == CDC_SINK_STDOUT)
        return true;
    /* Since the table was parked, the topic may have been altered or deleted. */
    if (feed->stored->parked[0] != 0 && (!cdc_topics_look_up(session->sink, &feed->topic, 1, error) ||
                                         !cdc_topics_ensure(session->sink, &feed->topic, 1, error)))
        return false;
    return check_admission(get_session_context(session), get_feed_request(feed), error);
}

bool cdc_adopt_topic(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    cdc_stored *stored = feed->stored;
    const cdc_ownership_request request = get_feed_request(feed);

    if (!cdc_check_existing_keys(session->sink, feed->topic, &feed->route, feed->codec, error))
        return false;
    /* Of a new topic too: an answer shows that its leaders are ready, and will not refuse a first batch. */
    int64_t *ends = cdc_topics_offsets(session->sink, &feed->topic, 1, RD_KAFKA_OFFSET_END, error);

    if (ends == nullptr)
        return false;
    if (!feed->topic->created && !feed->route.shared)
        stored->written = cdc_offsets_sum(ends, feed->topic->partitions) > 0;
    free(ends);
    /* Adopted as an event log, it becomes compacted as for any table that gains a key. */
    stored->keyed = feed->route.keyed && !may_be_former_event_log(&request);
    stored->partitions = feed->topic->partitions;
    return true;
}

static cdc_ownership_context get_view_context(const cdc_view *view)
{
    return (cdc_ownership_context){.sink = view->sink,
                                   .registry = view->registry,
                                   .state = &view->state,
                                   .origin = view->source.ops->origin(view->source.self),
                                   .is_read_only = true};
}

static cdc_ownership_request get_view_request(const cdc_view *view, const cdc_table_view *table)
{
    return (cdc_ownership_request){.topic = cdc_sink_topic(view->sink, table->stored->topic),
                                   .stored = table->stored,
                                   .route = &table->route};
}

bool cdc_look_up_table_topics(cdc_view *view, const cdc_table_view *tables, size_t count, cdc_error *error)
{
    cdc_ownership_context context = get_view_context(view);
    cdc_ownership_request *requests = cdc_allocate(count, sizeof *requests);
    cdc_topic **topics = cdc_allocate(count, sizeof(cdc_topic *));
    size_t request_count = 0;

    for (size_t i = 0; i < count; i++) {
        requests[request_count] = get_view_request(view, &tables[i]);
        topics[i] = requests[request_count].topic;
        topics[i]->wanted_compacted = tables[i].route.keyed;
        request_count += is_batched(&requests[request_count]);
    }
    bool ok = cdc_topics_look_up(view->sink, topics, count, error) &&
              cdc_resolve_ownership(&context, requests, request_count, error);
    free(topics);
    free(requests);
    return ok;
}

bool cdc_check_topic(cdc_view *view, const cdc_table_view *table, cdc_report *report, cdc_error *error)
{
    const cdc_ownership_request request = get_view_request(view, table);
    int32_t used_count = table->stored->partitions;

    if (used_count > 0 && request.topic->partitions > used_count &&
        table->route.options->partition != CDC_PARTITION_ROUND_ROBIN)
        cdc_report_add(report, CDC_FINDING_WARNING,
                       "topic %s has %d partitions, of which %d are used, so that no key moves",
                       request.topic->name, request.topic->partitions, used_count);
    return check_admission(get_view_context(view), request, error);
}
