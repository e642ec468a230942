/* A session's loop: takes events, and between them decides when to commit, to resync and to stop. */
#include "base/clock.h"
#include "pipeline/session.h"
#include "pipeline/transaction_monitor.h"

enum {
    IDLE_WAIT_MS = 250,
    BUSY_WAIT_MS = 20,
    STOP_WAIT_MS = 1000,
    SERVE_MS = 250,
    AUDIT_MS = 10000,
    ROWS_PER_TURN = 256,
};

typedef struct {
    int64_t serve_at_ms, audit_at_ms, stop_at_ms;
    cdc_transaction_monitor *transaction_monitor;
    int wait_ms;
    bool done;
} loop;

/* Intervals count from the end of a task, so that a slow one cannot run in every iteration. */
static bool run_periodic_tasks(cdc_session *session, loop *state, int64_t now, cdc_error *error)
{
    const cdc_source *source = &session->source;
    cdc_source_status status;

    if (now >= state->serve_at_ms) {
        if (!cdc_serve_tables(session, now, error))
            return false;
        state->serve_at_ms = cdc_now_ms() + SERVE_MS;
    }
    if (now < state->audit_at_ms)
        return true;
    if (source->ops->status != nullptr) {
        if (!source->ops->status(source->self, &status, error))
            return false;
        cdc_monitor.lag_bytes = status.lag_bytes;
        cdc_monitor.retained_bytes = status.retained_bytes;
    }
    if (session->caught_up && (!cdc_audit_topics(session, false, error) ||
                               !cdc_transaction_monitor_poll(state->transaction_monitor, false, error)))
        return false;
    state->audit_at_ms = cdc_now_ms() + AUDIT_MS;
    return true;
}

static int64_t get_commit_deadline(const cdc_session *session)
{
    return cdc_checkpointer_get_deadline(session->checkpointer,
                                         session->in_transaction           ? CDC_ACTIVITY_TRANSACTION
                                         : session->resync.feed != nullptr ? CDC_ACTIVITY_SNAPSHOT
                                                                           : CDC_ACTIVITY_STREAMING);
}

/* The second checkpoint stores how far the topics reach now. The loop goes on if a topic needs repair. */
static bool conclude(cdc_session *session, loop *state, cdc_error *error)
{
    if (!cdc_checkpoint(session, error) || !cdc_audit_topics(session, false, error) ||
        !cdc_checkpoint(session, error) ||
        !cdc_transaction_monitor_poll(state->transaction_monitor, true, error))
        return false;
    state->done = !session->resync.pending;
    if (!state->done)
        return true;
    for (const cdc_feed *feed = session->feeds; feed != nullptr; feed = feed->hh.next) {
        if (feed->stored->parked[0] != 0) {
            session->has_finished = true;
            cdc_fail(error, CDC_ERROR_FATAL, "all is delivered but table %s, which is parked",
                     feed->stored->name);
            return cdc_detail(error, "%s", feed->stored->parked);
        }
    }
    return true;
}

static bool turn(cdc_session *session, loop *state, cdc_event_type last_event, cdc_error *error)
{
    int64_t now = cdc_now_ms();
    bool between = !session->in_transaction && !session->resync.in_chunk;
    bool may_cut = !session->in_transaction || session->source.ops->replays;

    atomic_store_explicit(&cdc_monitor.alive_at_ms, now, memory_order_relaxed);
    atomic_store_explicit(&cdc_monitor.moved_at_ms, now, memory_order_relaxed);
    if (cdc_stop_requested()) {
        state->stop_at_ms = state->stop_at_ms != 0 ? state->stop_at_ms : now + STOP_WAIT_MS;
        state->done = between || now >= state->stop_at_ms;
        return !state->done || !may_cut || cdc_checkpoint(session, error);
    }
    if (last_event == CDC_EVENT_CATALOG)
        state->serve_at_ms = 0;
    if (between && (!run_periodic_tasks(session, state, now, error) ||
                    !cdc_resync_step(session, now, last_event == CDC_EVENT_NONE, error)))
        return false;
    state->done = between && session->run->until_caught_up && session->caught_up && !session->resync.pending;
    if (state->done)
        return conclude(session, state, error);

    if (cdc_has_uncommitted_changes(session))
        cdc_checkpointer_request_commit(session->checkpointer, now);
    cdc_checkpointer_record_poll(session->checkpointer, last_event != CDC_EVENT_NONE, now);
    bool has_backlog = cdc_checkpointer_has_backlog(session->checkpointer);
    /* A transaction's records are read only after its commit, so they may wait for it. */
    if (between && !has_backlog && session->sink->kind != CDC_SINK_TRANSACTIONAL &&
        !cdc_sink_push(session->sink, error))
        return false;
    int64_t due = get_commit_deadline(session);
    if (now >= due && may_cut && !session->resync.in_chunk) {
        if (!cdc_checkpoint(session, error))
            return false;
        due = INT64_MAX;
    }
    int64_t wait = session->resync.sweep != nullptr && between ? 0
                   : session->resync.pending || has_backlog    ? BUSY_WAIT_MS
                                                               : IDLE_WAIT_MS;
    state->wait_ms = (int)(due > now && due - now < wait ? due - now : wait);
    return true;
}

static bool handle_events(cdc_session *session, loop *state, cdc_error *error)
{
    const cdc_source *source = &session->source;
    cdc_event event;

    for (unsigned rows = 0; !state->done;) {
        size_t changed = session->changed_feeds.size; /* setting a table up can take long */

        if (!source->ops->next(source->self, state->wait_ms, &event, error) ||
            !cdc_take_event(session, &event, error))
            return false;
        bool is_row = (event.type >= CDC_EVENT_INSERT && event.type <= CDC_EVENT_DELETE) ||
                      event.type == CDC_EVENT_READ_ROW;
        if ((!is_row || changed != session->changed_feeds.size || ++rows % ROWS_PER_TURN == 0) &&
            !turn(session, state, event.type, error))
            return false;
    }
    return true;
}

bool cdc_run_loop(cdc_session *session, cdc_error *error)
{
    loop state = {.transaction_monitor = cdc_transaction_monitor_open(session)};
    bool ok = handle_events(session, &state, error);

    cdc_transaction_monitor_close(state.transaction_monitor);
    return ok;
}
