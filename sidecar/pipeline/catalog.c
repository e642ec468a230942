/* Compares the source's catalog with what is stored: tables that join or leave. */
#include "base/clock.h"
#include "base/memory.h"
#include "pipeline/session.h"
#include "pipeline/topic_admission.h"
#include "sink/topics.h"

bool cdc_is_known(const cdc_session *session, const char *name)
{
    const cdc_state_table *known = cdc_state_find(&session->state, name);

    return known != nullptr && known->stored != nullptr && known->stored->id != 0 && !known->stored->absent;
}

/* Sets *ready if the feed is to be opened once its topic exists. */
static bool prepare_entry(cdc_session *session, const cdc_catalog *catalog, const cdc_catalog_entry *entry,
                          cdc_feed **ready, cdc_error *error)
{
    if (entry->only_if_known && !cdc_is_known(session, entry->relation.name))
        return true;
    if (entry->unsettled) {
        cdc_feed_of_entry(cdc_state_add(&session->state, entry->relation.name))->in_catalog = true;
        return true;
    }
    cdc_feed *feed = cdc_feed_describe(session, &entry->relation);
    feed->in_catalog = true;
    if (!cdc_masking_observe_entry(session, feed, entry, error))
        return false;
    feed->unusable = !cdc_route_check_entry(session->config, &session->state, catalog, entry, error);
    if (feed->unusable ||
        (feed->codec == nullptr && feed->stored->parked[0] == 0 && !cdc_feed_prepare(session, feed, error)))
        return cdc_feed_failed(session, feed, error);
    *ready = feed;
    return true;
}

static bool open_entry(cdc_session *session, cdc_feed *feed, const cdc_catalog_entry *entry, cdc_error *error)
{
    bool ok = true;

    if (feed->stored->parked[0] != 0)
        ok = cdc_feed_unpark(session, feed, error);
    else if (feed->codec == nullptr)
        ok = cdc_feed_open(session, feed, error) || cdc_feed_failed(session, feed, error);
    if (ok)
        cdc_update_fingerprint(session, feed, entry);
    return ok;
}

static void notice_departures(cdc_session *session)
{
    for (cdc_state_table *known = session->state.tables; known != nullptr; known = known->hh.next) {
        cdc_feed *feed = known->stored != nullptr ? cdc_feed_of_entry(known) : nullptr;

        if (feed != nullptr && !feed->in_catalog && !feed->stored->absent)
            cdc_feed_leave(session, feed);
        if (feed != nullptr)
            feed->in_catalog = false;
    }
}

bool cdc_take_catalog(cdc_session *session, const cdc_catalog *catalog, cdc_error *error)
{
    cdc_feed **feeds = cdc_allocate(catalog->count, sizeof(cdc_feed *));
    cdc_topic **topics = cdc_allocate(catalog->count, sizeof(cdc_topic *));
    size_t topic_count = 0;
    bool ok = true;

    session->listed = true;
    cdc_catalog_free(&session->startup_catalog);
    for (size_t i = 0; ok && i < catalog->count; i++) {
        ok = prepare_entry(session, catalog, &catalog->entries[i], &feeds[i], error);
        if (feeds[i] != nullptr && feeds[i]->stored->parked[0] == 0)
            topics[topic_count++] = feeds[i]->topic;
    }
    ok = ok && cdc_topics_ensure(session->sink, topics, topic_count, error) &&
         cdc_claim_feed_topics(session, feeds, catalog->count, error);
    for (size_t i = 0; ok && i < catalog->count; i++)
        ok = feeds[i] == nullptr ||
             (open_entry(session, feeds[i], &catalog->entries[i], error) &&
              cdc_checkpoint_if_overdue(session, error) &&
              (!cdc_stop_requested() || cdc_fail(error, CDC_ERROR_RETRY, "stopped while setting tables up")));
    if (ok)
        notice_departures(session);
    session->resync.pending = true;
    free(topics);
    free(feeds);
    return ok;
}
