/* What a checkpoint stores: the position, and the state of the tables that changed. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ops/log.h"
#include "ops/progress.h"
#include "pipeline/session.h"
#include "pipeline/table_status.h"

enum { LAST_SUB_ORDINAL = 15 };

void cdc_feed_changed(cdc_session *session, cdc_feed *feed)
{
    if (!feed->changed)
        cdc_buffer_append(&session->changed_feeds, &feed, sizeof(cdc_feed *));
    feed->changed = true;
    cdc_publish_table_status(feed->monitor, feed->entry, false);
}

void cdc_place_record(cdc_session *session, cdc_record *record)
{
    /* Inside a transaction the next ordinal is the next change's. */
    if (session->in_transaction)
        record->sub_ordinal = LAST_SUB_ORDINAL;
    else
        session->last.ordinal++;
    record->position = session->last;
}

static bool send_changed_tables(cdc_session *session, cdc_error *error)
{
    cdc_feed **feeds = (cdc_feed **)session->changed_feeds.data;
    cdc_buffer packed = {};
    bool ok = true;

    for (size_t i = 0; ok && i < session->changed_feeds.size / sizeof(cdc_feed *); i++) {
        packed.size = 0;
        cdc_pack(&feeds[i]->stored->base, &packed);
        uint64_t digest = XXH3_64bits(packed.data, packed.size);
        ok = digest == feeds[i]->sent_digest ||
             cdc_state_send_table(session->sink, session->state.topic, feeds[i]->stored, error);
        feeds[i]->sent_digest = digest;
    }
    cdc_buffer_free(&packed);
    return ok;
}

static void tell_of_resync(cdc_feed *feed)
{
    const cdc_stored *stored = feed->stored;

    if (feed->last_resync.untold && stored->need == CDCSTATE__NEED__NEED_NOTHING && !stored->absent &&
        !stored->stale) {
        cdc_progress_clear();
        cdc_log(feed->polled ? CDC_LOG_DEBUG : CDC_LOG_INFO,
                "table %s is in sync: %" PRIu64 " rows read in %.1f s", stored->name, feed->last_resync.rows,
                (double)feed->last_resync.took_ms / 1000);
    }
    feed->last_resync.untold = false;
}

static void note_tables_stored(cdc_session *session)
{
    cdc_feed **feeds = (cdc_feed **)session->changed_feeds.data;

    for (size_t i = 0; i < session->changed_feeds.size / sizeof(cdc_feed *); i++) {
        feeds[i]->changed = false;
        cdc_publish_table_status(feeds[i]->monitor, feeds[i]->entry, true);
        tell_of_resync(feeds[i]);
    }
    session->changed_feeds.size = 0;
}

static bool write_state(void *context, cdc_bytes bookmark, cdc_error *error)
{
    cdc_session *session = context;
    Cdcstate__Position position = CDCSTATE__POSITION__INIT;

    if (!session->temporary)
        position.bookmark = (ProtobufCBinaryData){bookmark.size, (uint8_t *)bookmark.data};
    position.commit = session->last.commit;
    position.ordinal = session->last.ordinal;
    position.partial = session->in_transaction && session->source.ops->replays && !session->temporary;
    return cdc_state_send_policy(session->sink, &session->state, error) &&
           send_changed_tables(session, error) &&
           cdc_state_send_position(session->sink, session->state.topic, &position, error);
}

cdc_checkpointer *cdc_open_session_checkpointer(cdc_session *session)
{
    return cdc_checkpointer_open(
        &(cdc_checkpointer_options){.source = &session->source,
                                    .sink = session->sink,
                                    .commit_interval_ms = session->config->kafka.commit_ms,
                                    .get_time_ms = cdc_now_ms,
                                    .write_state = write_state,
                                    .context = session});
}

bool cdc_has_uncommitted_changes(const cdc_session *session)
{
    return session->sent > session->sent_at_checkpoint || session->changed_feeds.size > 0;
}

bool cdc_checkpoint(cdc_session *session, cdc_error *error)
{
    if (!cdc_checkpointer_commit(session->checkpointer, error))
        return false;
    note_tables_stored(session);
    cdc_monitor.position = (int64_t)session->last.commit;
    session->sent_at_checkpoint = session->sent;
    session->run->progressed |= session->listed;
    return true;
}

bool cdc_checkpoint_if_overdue(cdc_session *session, cdc_error *error)
{
    int64_t now = cdc_now_ms();

    cdc_monitor.alive_at_ms = now;
    return !cdc_has_uncommitted_changes(session) ||
           !cdc_checkpointer_is_overdue(session->checkpointer, now) || cdc_checkpoint(session, error);
}
