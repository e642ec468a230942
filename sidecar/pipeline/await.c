#include "pipeline/await.h"

#include "base/clock.h"

enum { POLL_MS = 100, SILENT_PIPELINE_MS = 15000, LAST_CHANCE_MS = 2000, JOIN_WAIT_MS = 5000 };

static int64_t get_stored_at(const cdc_view *view)
{
    return view->state.position != nullptr ? view->state.position->stored_at : 0;
}

/* Reads the state again after a pause. Clears *running if no instance runs, or none has stored anything for
 * long. */
static bool follow_state(cdc_view *view, int64_t *heard_at_ms, bool *running, cdc_error *error)
{
    const cdc_source *source = &view->source;
    cdc_source_status status = {.active = true};
    int64_t stored_at = get_stored_at(view);

    cdc_sleep_ms(POLL_MS);
    if ((source->ops->claim != nullptr && !source->ops->status(source->self, &status, error)) ||
        !cdc_view_open_kafka(view, error))
        return false;
    if (get_stored_at(view) != stored_at)
        *heard_at_ms = cdc_now_ms();
    /* A sweep, or a large transaction being decoded, stores nothing for a while. */
    *running = status.active &&
               cdc_now_ms() - *heard_at_ms < SILENT_PIPELINE_MS * (source->ops->claim != nullptr ? 40 : 1);
    return true;
}

static bool is_being_read(const cdc_state_table *table)
{
    return cdc_has_joined(table) &&
           (table->requested > table->stored->requests_before ||
            (table->stored->parked[0] == 0 &&
             (table->stored->need != CDCSTATE__NEED__NEED_NOTHING || table->stored->partitions == 0)));
}

bool cdc_await_resync(cdc_view *view, const char *name, bool *settled, cdc_error *error)
{
    int64_t since = cdc_now_ms(), heard_at_ms = since;

    for (bool running = true;;) {
        const cdc_state_table *table = cdc_state_find(&view->state, name);
        /* The pipeline that runs may have other settings, and never take this table. */
        bool may_join = !cdc_has_joined(table) && cdc_now_ms() - since < JOIN_WAIT_MS;

        *settled = !is_being_read(table);
        if (!running || (*settled && !may_join))
            return true;
        if (!follow_state(view, &heard_at_ms, &running, error))
            return false;
    }
}

/* When the pipeline last stored its position, but so that one which has only been idle can still speak up. */
static int64_t last_heard_at(const cdc_view *view)
{
    const Cdcstate__Position *stored = view->state.position;
    int64_t silence = stored != nullptr ? (cdc_unix_micros() - stored->stored_at) / 1000 : INT64_MAX;
    int64_t longest = SILENT_PIPELINE_MS - LAST_CHANCE_MS;

    return cdc_now_ms() - (silence < 0 ? 0 : silence < longest ? silence : longest);
}

/* A source with no position to wait for is given a fixed time, as long as its pipeline is heard from. */
bool cdc_await_delivery(cdc_view *view, const char *name, bool *behind, bool *resyncing, cdc_error *error)
{
    cdc_position target = {UINT64_MAX, 0};
    int64_t since = cdc_now_ms(), heard_at_ms = last_heard_at(view);
    bool running = true, has_target = view->source.ops->now != nullptr;

    if (has_target && !view->source.ops->now(view->source.self, &target, error))
        return false;
    for (bool passed = false; !passed && running;) {
        if (!follow_state(view, &heard_at_ms, &running, error))
            return false;
        const Cdcstate__Position *stored = view->state.position;
        passed = has_target
                     ? stored != nullptr &&
                           !cdc_position_before((cdc_position){stored->commit, stored->ordinal}, target)
                     : cdc_now_ms() - since > SILENT_PIPELINE_MS;
        *behind = !passed;
    }
    *resyncing = running && is_being_read(cdc_state_find(&view->state, name));
    return true;
}
