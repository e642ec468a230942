/* Takes each of the source's events to its table, and keeps track of the position. */
#include "pipeline/session.h"

static bool take_stale(cdc_session *session, cdc_feed *feed, cdc_staleness stale)
{
    static const cdc_table_change rows_removed = {.scope = CDC_SCOPE_KEYS,
                                                  .reason = "rows were removed with no row events"};
    static const cdc_table_change values_changed = {
        .scope = CDC_SCOPE_TABLE, .reason = "its values may have changed with no row events"};

    if (stale != CDC_STALE_POLL) {
        cdc_resync_notice(session, feed, stale == CDC_STALE_ROWS ? &rows_removed : &values_changed);
    } else if (feed->stored->need == CDCSTATE__NEED__NEED_NOTHING) {
        cdc_resync_want(session, feed, CDCSTATE__NEED__NEED_ALL);
        feed->not_before_ms = 0;
        feed->polled = true;
    }
    return true;
}

static inline bool take_for_feed(cdc_session *session, cdc_feed *feed, const cdc_event *event,
                                 cdc_error *error)
{
    /* Of a parked table too: its masks must follow a partition that is detached meanwhile. */
    if (!cdc_note_origin(session, feed, event->relation->table, error))
        return false;
    if (feed->codec == nullptr)
        return true;
    switch (event->type) {
    case CDC_EVENT_TRUNCATE:
        return cdc_truncate(session, feed,
                            &(cdc_record){.op = CDC_OP_TRUNCATE,
                                          .position = event->position,
                                          .transaction = event->transaction},
                            error);
    case CDC_EVENT_STALE:
        return take_stale(session, feed, event->stale);
    case CDC_EVENT_BAD_TABLE:
        *error = *event->problem;
        return false;
    default:
        return cdc_deliver_change(session, feed, event, error);
    }
}

static inline bool take_table_event(cdc_session *session, const cdc_event *event, cdc_error *error)
{
    const char *name = event->relation->name;
    cdc_feed *feed = nullptr;
    /* Nothing of a table that has yet to join can be outdated. A catalog brings it, unless it is gone by
     * then. */
    bool moot =
        event->type == CDC_EVENT_STALE && event->stale != CDC_STALE_POLL && !cdc_is_known(session, name);

    /* But by then a hidden column could have another name. */
    if (moot && !cdc_config_hides_columns(cdc_config_table(session->config, name)))
        return true;
    return (cdc_feed_for(session, event->relation, &feed, error) &&
            (moot || take_for_feed(session, feed, event, error))) ||
           cdc_feed_failed(session, feed, error);
}

static inline bool take_stream_event(cdc_session *session, const cdc_event *event, cdc_error *error)
{
    bool is_new = session->resume.commit == 0 || cdc_position_before(session->resume, event->position);

    if (!session->in_transaction &&
        cdc_position_before(session->last, (cdc_position){event->position.commit, 0}))
        session->last = (cdc_position){event->position.commit, 0};
    session->in_transaction = true;
    if (event->type <= CDC_EVENT_DELETE && session->config->commits.records != CDC_COMMITS_NONE)
        cdc_count_row(session, cdc_feed_of_entry(cdc_state_add(&session->state, event->relation->name)));
    if (!is_new)
        return true;
    if (!(event->type == CDC_EVENT_MESSAGE ? cdc_deliver_message(session, event, error)
                                           : take_table_event(session, event, error)))
        return false;
    if (cdc_position_before(session->last, event->position))
        session->last = event->position;
    return true;
}

static bool take_boundary(cdc_session *session, const cdc_event *event, cdc_error *error)
{
    if (cdc_position_before(event->position, session->resume))
        return true; /* the transaction that was cut has yet to come again */
    if (session->transaction_feeds.size > 0 && !cdc_deliver_commit(session, event, error))
        return false;
    if (cdc_position_before(session->last, event->position))
        session->last = event->position;
    cdc_checkpointer_advance_position(session->checkpointer, event);
    session->resume = (cdc_position){};
    session->in_transaction = false;
    session->sent_at_boundary = session->sent;
    return true;
}

bool cdc_take_event(cdc_session *session, const cdc_event *event, cdc_error *error)
{
    switch (event->type) {
    case CDC_EVENT_NONE:
        return true;
    case CDC_EVENT_BOUNDARY:
        return take_boundary(session, event, error);
    case CDC_EVENT_CATALOG:
        cdc_log_new_omitted_relations(event->catalog, &session->logged_omissions);
        return cdc_take_catalog(session, event->catalog, error);
    case CDC_EVENT_CAUGHT_UP:
        session->caught_up = true;
        session->run->recover = false;
        return true;
    default:
        return event->type >= CDC_EVENT_READ_START ? cdc_resync_take(session, event, error)
                                                   : take_stream_event(session, event, error);
    }
}
