/* A commit blocks the event loop for several round trips, while changes accumulate. So the next commit waits
 * until that backlog is consumed, and every interval grows with the duration of the last commit. */
#include "pipeline/checkpointer.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ops/monitor.h"

enum {
    BACKLOG_TIMEOUT_MS = 20,  /* a source that emits nothing for so long has no backlog */
    POSITION_DELAY_MS = 1000, /* for a position that advanced with no record */
    MAX_PAUSE_MS = 250,
    AT_LEAST_ONCE_DELAY_MS = 200, /* without transactions, consumers do not wait for a commit */
    BATCH_DELAY_MS = 500,
    BATCH_DURATION_RATIO = 8,
    MAX_BATCH_DELAY_MS = 5000, /* a source transaction that takes longer is split */
    LONG_JOB_DELAY_MS = 2000,
};

static constexpr int64_t NEVER = INT64_MAX;

struct cdc_checkpointer {
    cdc_checkpointer_options options;
    cdc_buffer bookmark;
    int64_t started_at_ms, finished_at_ms;   /* of the last commit */
    int64_t requested_at_ms, advanced_at_ms; /* the first request and boundary since then, or NEVER */
    int64_t last_event_at_ms;
    int64_t source_commit_time; /* of the last uncommitted transaction, in microseconds since 1970; or 0 */
    bool has_backlog, has_failed;
};

cdc_checkpointer *cdc_checkpointer_open(const cdc_checkpointer_options *options)
{
    cdc_checkpointer *checkpointer = cdc_allocate(1, sizeof *checkpointer);

    checkpointer->options = *options;
    checkpointer->started_at_ms = checkpointer->finished_at_ms = options->get_time_ms();
    checkpointer->requested_at_ms = checkpointer->advanced_at_ms = NEVER;
    return checkpointer;
}

void cdc_checkpointer_close(cdc_checkpointer *checkpointer)
{
    if (checkpointer != nullptr)
        cdc_buffer_free(&checkpointer->bookmark);
    free(checkpointer);
}

void cdc_checkpointer_advance_position(cdc_checkpointer *checkpointer, const cdc_event *boundary)
{
    if (checkpointer->advanced_at_ms == NEVER)
        checkpointer->advanced_at_ms = checkpointer->options.get_time_ms();
    if (boundary->transaction != nullptr)
        checkpointer->source_commit_time = boundary->transaction->commit_time;
    checkpointer->has_backlog = boundary->behind;
}

void cdc_checkpointer_request_commit(cdc_checkpointer *checkpointer, int64_t now_ms)
{
    checkpointer->requested_at_ms = MIN(checkpointer->requested_at_ms, now_ms);
}

void cdc_checkpointer_record_poll(cdc_checkpointer *checkpointer, bool has_event, int64_t now_ms)
{
    if (has_event) {
        checkpointer->last_event_at_ms = now_ms;
        return;
    }
    if (now_ms - checkpointer->last_event_at_ms >= BACKLOG_TIMEOUT_MS)
        checkpointer->has_backlog = false;
    if (checkpointer->requested_at_ms == NEVER && now_ms - checkpointer->finished_at_ms > POSITION_DELAY_MS)
        cdc_monitor.lag_ms = 0;
}

bool cdc_checkpointer_has_backlog(const cdc_checkpointer *checkpointer)
{
    return checkpointer->has_backlog;
}

int64_t cdc_checkpointer_get_deadline(const cdc_checkpointer *checkpointer, cdc_activity activity)
{
    int64_t duration_ms = checkpointer->finished_at_ms - checkpointer->started_at_ms, delay_ms = 0;

    if (checkpointer->requested_at_ms == NEVER)
        return checkpointer->advanced_at_ms == NEVER ? NEVER
                                                     : checkpointer->advanced_at_ms + POSITION_DELAY_MS;
    if (activity == CDC_ACTIVITY_TRANSACTION)
        delay_ms = MAX_BATCH_DELAY_MS;
    else if (activity == CDC_ACTIVITY_SNAPSHOT || checkpointer->has_backlog)
        delay_ms = MIN(BATCH_DELAY_MS + BATCH_DURATION_RATIO * duration_ms, MAX_BATCH_DELAY_MS);
    else if (checkpointer->options.sink->kind == CDC_SINK_PLAIN)
        delay_ms = AT_LEAST_ONCE_DELAY_MS;
    /* The interval counts from the start of the last commit, since a change that arrived during it has been
     * waiting since then. The pause leaves time for a source that cannot tell that it has a backlog. */
    int64_t earliest_ms = MAX(checkpointer->started_at_ms + checkpointer->options.commit_interval_ms,
                              checkpointer->finished_at_ms + MIN(duration_ms / 4, MAX_PAUSE_MS));
    return MAX(earliest_ms, checkpointer->requested_at_ms + delay_ms);
}

bool cdc_checkpointer_is_overdue(const cdc_checkpointer *checkpointer, int64_t now_ms)
{
    return now_ms - checkpointer->finished_at_ms >= LONG_JOB_DELAY_MS;
}

static bool commit_to_sink(cdc_checkpointer *checkpointer, cdc_error *error)
{
    const cdc_checkpointer_options *options = &checkpointer->options;
    const cdc_source *source = options->source;

    if (source->ops->settle != nullptr && !source->ops->settle(source->self, error))
        return false;
    checkpointer->bookmark.size = 0;
    source->ops->bookmark(source->self, &checkpointer->bookmark);
    return cdc_sink_order(options->sink, error) &&
           options->write_state(options->context, cdc_buffer_bytes(&checkpointer->bookmark), error) &&
           cdc_sink_commit(options->sink, error);
}

bool cdc_checkpointer_commit(cdc_checkpointer *checkpointer, cdc_error *error)
{
    const cdc_source *source = checkpointer->options.source;
    int64_t commit_time = checkpointer->source_commit_time;

    if (checkpointer->has_failed)
        return cdc_fail(error, CDC_ERROR_RETRY, "could not commit: an earlier commit of this session failed");
    checkpointer->started_at_ms = checkpointer->options.get_time_ms();
    checkpointer->has_failed = !commit_to_sink(checkpointer, error);
    if (checkpointer->has_failed)
        return false;
    checkpointer->finished_at_ms = checkpointer->options.get_time_ms();
    checkpointer->requested_at_ms = checkpointer->advanced_at_ms = NEVER;
    checkpointer->source_commit_time = 0;
    cdc_monitor.delivered_at_ms = cdc_monitor.moved_at_ms = checkpointer->finished_at_ms;
    cdc_monitor.lag_ms = commit_time != 0 ? (cdc_unix_micros() - commit_time) / 1000 : 0;
    return source->ops->confirm == nullptr ||
           source->ops->confirm(source->self, cdc_buffer_bytes(&checkpointer->bookmark), error);
}
