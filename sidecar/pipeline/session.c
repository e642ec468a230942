/* Starts a session from the stored state, and ends it. */
#include "pipeline/session.h"

#include "base/clock.h"
#include "base/memory.h"
#include "ops/log.h"
#include "pipeline/table_status.h"
#include "pipeline/topic_admission.h"
#include "sink/topics.h"

enum { STANDBY_MS = 250 };

static bool await_claim(cdc_session *session, cdc_error *error)
{
    const cdc_source *source = &session->source;

    for (int tries = 0; source->ops->claim != nullptr && !session->temporary; tries++) {
        bool held = false;

        if (!source->ops->claim(source->self, &held, error))
            return false;
        if (!held)
            break;
        if (tries == 2) /* an instance that was just killed holds on for a moment */
            cdc_log(CDC_LOG_INFO, "another instance is running; waiting as a standby");
        cdc_lease_enter_standby(session->run->lease);
        cdc_monitor_stand_by();
        cdc_monitor.alive_at_ms = cdc_now_ms();
        if (!cdc_sleep_ms(STANDBY_MS))
            return cdc_fail(error, CDC_ERROR_RETRY, "stopped while waiting as a standby");
    }
    return true;
}

static bool open_services(cdc_session *session, cdc_error *error)
{
    const cdc_config *config = session->config;
    cdc_sink_kind kind = config->kafka.brokers == nullptr             ? CDC_SINK_STDOUT
                         : config->kafka.delivery == CDC_EXACTLY_ONCE ? CDC_SINK_TRANSACTIONAL
                                                                      : CDC_SINK_PLAIN;

    if (!cdc_source_open(&session->source, config, error))
        return false;
    session->temporary = kind == CDC_SINK_STDOUT || (config->source.snapshot == CDC_SNAPSHOT_ONLY &&
                                                     session->source.ops->claim != nullptr);
    if (kind != CDC_SINK_STDOUT && config->registry.url != nullptr &&
        (session->registry = cdc_registry_open(&config->registry, error)) == nullptr)
        return false;
    /* Only the holder of the claim may fence, and only after the fence is the state final. */
    if (!await_claim(session, error) || (session->sink = cdc_sink_open(config, kind, error)) == nullptr)
        return false;
    session->checkpointer = cdc_open_session_checkpointer(session);
    cdc_topic *state = cdc_state_topic(session->sink);
    return cdc_topics_ensure(session->sink, &state, 1, error) &&
           cdc_lease_acquire(session->run->lease, session->sink, &session->source, error) &&
           cdc_sink_fence(session->sink, error) && cdc_state_load(&session->state, session->sink, error);
}

static void adopt_tables(cdc_session *session, bool changes_lost)
{
    for (cdc_state_table *entry = session->state.tables; entry != nullptr; entry = entry->hh.next) {
        cdc_feed *feed = entry->stored != nullptr ? cdc_feed_of_entry(entry) : nullptr;

        if (feed == nullptr)
            continue;
        cdc_publish_table_status(feed->monitor, entry, false);
        if (feed->stored->absent)
            continue;
        cdc_feed_changed(session, feed);
        if (!cdc_config_captures_table(session->config, entry->name))
            cdc_feed_leave(session, feed);
        else if (changes_lost)
            cdc_resync_want(session, feed, CDCSTATE__NEED__NEED_ALL);
    }
}

static bool was_captured(const void *session, const char *table)
{
    return cdc_is_known(session, table);
}

static bool start(cdc_session *session, cdc_error *error)
{
    const Cdcstate__Position *stored = session->state.position;
    cdc_start start = {.recover = session->run->recover,
                       .temporary = session->temporary,
                       .once = session->run->until_caught_up,
                       .was_captured = was_captured,
                       .context = session};

    if (stored != nullptr)
        start.bookmark = cdc_stored_bytes(stored->bookmark);
    if (session->temporary && start.bookmark.size > 0) {
        cdc_fail(error, CDC_ERROR_CONFIG,
                 "snapshot: only cannot be used with a pipeline that has been streaming");
        return cdc_hint(error, "Use `cdcproto resync`, or give this run another name.");
    }
    if (!cdc_masking_start_session(session, error) ||
        !session->source.ops->start(session->source.self, &start, error))
        return false;
    if (stored != nullptr && !start.gap) {
        session->last = (cdc_position){stored->commit, stored->ordinal};
        session->in_transaction = stored->partial;
        if (stored->partial)
            session->resume = session->last;
    }
    adopt_tables(session, start.gap || start.bookmark.size == 0);
    if (!cdc_audit_topics(session, true, error) || !cdc_admit_stored_topics(session, error) ||
        !cdc_checkpoint(session, error))
        return false;
    if (session->sink->kind != CDC_SINK_STDOUT && !session->run->until_caught_up &&
        (session->requests = cdc_scan_open(session->config, session->state.topic, &session->state.end,
                                           nullptr, CDC_SCAN_LAZY, error)) == nullptr)
        return false;
    session->run->started = true;
    cdc_monitor.phase = CDC_PHASE_STREAMING;
    cdc_log(CDC_LOG_INFO, "streaming");
    return true;
}

/* The whole transactions before a table error are delivered, if no part of its own is among them. */
static void save_what_is_whole(cdc_session *session)
{
    cdc_error second;

    if (session->in_transaction && session->sent == session->sent_at_boundary &&
        !cdc_checkpoint(session, &second))
        cdc_log_error(CDC_LOG_WARNING, &second);
}

/* Leaves the error for `status`, once the session's own producer has dropped what it had not committed. */
static void store_stop(cdc_session *session, const cdc_error *cause)
{
    const char *table = session->failed_feed != nullptr ? session->failed_feed->entry->name : "";
    cdc_error second;

    if (!cdc_lease_is_held(session->run->lease))
        return;
    cdc_sink_close(session->sink);
    session->sink = nullptr;
    if (!cdc_state_store_stop(session->config, table, cause, &second))
        cdc_log_error(CDC_LOG_WARNING, &second);
}

bool cdc_pipeline_run(const cdc_config *config, cdc_run *run, cdc_error *error)
{
    cdc_session session = {.config = config, .run = run};
    bool ok = open_services(&session, error) && start(&session, error) && cdc_run_loop(&session, error);

    if (!ok && error->class == CDC_ERROR_TABLE)
        save_what_is_whole(&session);
    cdc_checkpointer_close(session.checkpointer);
    cdc_resync_cancel(&session, nullptr);
    cdc_key_set_clear(&session.resync.touched);
    cdc_lease_mark_disconnected(run->lease);
    /* The source goes first: it must not hold up the database while Kafka is slow to let go. */
    cdc_source_close(&session.source);
    free(session.logged_omissions.digests);
    cdc_scan_close(session.requests);
    cdc_codec_close(session.commit_codec);
    if (!ok && error->class != CDC_ERROR_RETRY && !session.has_finished)
        store_stop(&session, error);
    cdc_feeds_free(&session);
    cdc_state_free(&session.state);
    cdc_sink_close(session.sink);
    cdc_registry_close(session.registry);
    cdc_address_free(&session.address);
    cdc_address_free(&session.old_address);
    cdc_buffer *buffers[] = {&session.changed_feeds, &session.value, &session.transaction_feeds,
                             &session.counts};
    for (size_t i = 0; i < CDC_COUNT_OF(buffers); i++)
        cdc_buffer_free(buffers[i]);
    return ok;
}
