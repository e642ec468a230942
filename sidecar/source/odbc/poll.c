/* Each poll of a table reads the highest tracking value, waits at the fence until nothing can still commit
 * below it, and then reads the range from the last mark up to it. */
#include "base/clock.h"
#include "base/memory.h"
#include "ops/log.h"
#include "source/odbc/cell.h"
#include "source/odbc/fence.h"
#include "source/odbc/jobs.h"
#include "source/odbc/scan.h"
#include "source/odbc/sql.h"
#include "source/odbc/untracked.h"

enum {
    /* A range stops this far short of the clock, since a column may round its time, and a transaction reads
     * the clock a moment before it is listed as open. */
    CLOCK_MARGIN_S = 1,
    CLOCK_TOLERANCE_MS = 500, /* for the time that reading it takes */
    STARTING_POLL_MS = 250,
    FAILED_REST_MS = 30000,
};

typedef enum { RESTING, WAITING, FENCED, READING } phase;

typedef struct {
    const cdc_odbc_table *table;
    cdc_odbc_tracking tracking;
    cdc_odbc_progress progress;
    cdc_odbc_scan scan;
    cdc_buffer known; /* for untracked.h */
    phase phase;
    int64_t due;
    char *highest;       /* the top of the range that is to be read next */
    char *step;          /* the top of the part being read, where pages cannot be */
    int64_t first_clock; /* the server's, at the first poll */
    bool skipping, covers_start, caught_up;
} polled;

typedef struct {
    cdc_odbc_worker *worker;
    polled *tables;
    size_t count;
    cdc_odbc_fence fence;
    int64_t clock_origin_ms; /* makes the monotonic clock one that can be stored */
} poller;

static void send_progress(poller *self, const polled *one, cdc_odbc_batch *batch)
{
    cdc_odbc_bookmark_put(&batch->progress, &one->progress);
    cdc_odbc_send(self->worker, batch);
}

/* Without an index on the tracking value, pages in its order would each sort the whole range. */
static void plan_scan(polled *one, const cdc_config *config)
{
    const cdc_odbc_tracking *tracking = &one->tracking;
    cdc_odbc_scan *scan = &one->scan;
    bool pages = cdc_odbc_can_page(one->table);

    cdc_odbc_scan_init(scan, config);
    scan->from = cdc_format("%s t", one->table->from);
    cdc_odbc_scan_select_columns(scan, one->table);
    if (!pages || tracking->indexed)
        cdc_odbc_scan_order(scan, tracking->column->type, cdc_copy_text(tracking->sql),
                            (size_t)(tracking->column - one->table->columns.items));
    if (!pages && tracking->second != nullptr && tracking->second != tracking->column)
        cdc_odbc_scan_order(scan, tracking->second->type, cdc_format("t.%s", tracking->second->quoted), 0);
    cdc_odbc_scan_order_by_key(scan, one->table);
}

static bool prepare(poller *self, polled *one, cdc_error *error)
{
    cdc_odbc_worker *worker = self->worker;
    const cdc_odbc_progress *stored = cdc_odbc_bookmark_find(&worker->resume, one->table->id);

    if (!cdc_odbc_tracking_of(&worker->link, worker->config, one->table, &one->tracking, error))
        return false;
    plan_scan(one, worker->config);
    one->progress = (cdc_odbc_progress){.table = one->table->id, .method = one->tracking.method};
    if (stored != nullptr && stored->method == one->tracking.method)
        cdc_odbc_progress_copy(&one->progress, stored);
    one->skipping = stored == nullptr && worker->skip_existing;
    one->phase = one->progress.bound != nullptr ? READING : RESTING;
    return true;
}

/* The highest value among the first `rows` that meet the conditions, or among all of them. Frees
 * `conditions`. */
static bool find_highest(cdc_odbc_link *link, const polled *one, cdc_buffer *conditions, size_t rows,
                         char **highest, cdc_error *error)
{
    const char *value = one->tracking.sql,
               *where = conditions->size > 0 ? cdc_buffer_text(conditions) : "1 = 1";
    char *order = rows > 0 ? cdc_format(" ORDER BY %s", value) : cdc_copy_text("");
    char *inner = cdc_odbc_select(
        link->dialect, rows, cdc_format("%s AS v FROM %s WHERE %s%s", value, one->scan.from, where, order));
    char *outer = cdc_odbc_wrap(one->tracking.column->type->select, "MAX(v)");
    char *sql = cdc_format("SELECT %s FROM (%s) s", outer, inner);
    bool ok = cdc_odbc_scalar(link, sql, highest, error);

    free(sql);
    free(outer);
    free(inner);
    free(order);
    cdc_buffer_free(conditions);
    return ok;
}

/* Rows written while the clock was behind the mark lie below it, so the mark goes back to the earliest time
 * that the clock can have shown since it was last read. */
static void follow_clock(poller *self, polled *one, int64_t clock, int64_t asked_at)
{
    int64_t mark = 0, elapsed = asked_at > one->progress.sampled_at ? asked_at - one->progress.sampled_at : 0;
    int64_t earliest = (clock - elapsed - CLOCK_TOLERANCE_MS) / 1000;
    char text[CDC_ODBC_TIME_TEXT];

    one->progress.sampled_at = self->clock_origin_ms + cdc_now_ms();
    if (!cdc_odbc_parse_ms(one->progress.mark, &mark) || earliest > mark / 1000)
        return;
    cdc_log(CDC_LOG_WARNING, "the server's clock has gone back, so the latest rows of %s are read again",
            one->table->relation.name);
    cdc_odbc_format_seconds(earliest - CLOCK_MARGIN_S, text);
    cdc_odbc_set_text(&one->progress.mark, text);
    send_progress(self, one, cdc_odbc_batch_new());
}

static bool sample_time(poller *self, polled *one, cdc_error *error)
{
    cdc_odbc_link *link = &self->worker->link;
    int64_t clock = 0, asked_at = self->clock_origin_ms + cdc_now_ms();
    int64_t unit = one->tracking.column->type->flags & CDC_ODBC_MINUTES ? 60 : 1;
    cdc_buffer conditions = {};
    char limit[CDC_ODBC_TIME_TEXT];

    if (!cdc_odbc_tracking_clock(&one->tracking, link, self->worker->config, &clock, error))
        return false;
    follow_clock(self, one, clock, asked_at);
    clock /= 1000;
    if (one->first_clock == 0 || clock < one->first_clock)
        one->first_clock = clock;
    int64_t end = (clock - CLOCK_MARGIN_S) / unit * unit;
    cdc_odbc_format_seconds(end, limit);
    cdc_odbc_tracking_compare(&one->tracking, link->dialect, ">", one->progress.mark, &conditions);
    if (!one->covers_start) {
        /* What was written just before the start, or rounded up past it, is not yet in any range. */
        char start[CDC_ODBC_TIME_TEXT];
        cdc_buffer recent = {};

        cdc_odbc_format_seconds(one->first_clock + unit, start);
        cdc_odbc_tracking_compare(&one->tracking, link->dialect, ">=", limit, &recent);
        cdc_odbc_tracking_compare(&one->tracking, link->dialect, "<=", start, &recent);
        if (!find_highest(link, one, &recent, 0, &one->highest, error)) {
            cdc_buffer_free(&conditions);
            return false;
        }
        one->covers_start = one->highest == nullptr;
    }
    cdc_odbc_tracking_compare(&one->tracking, link->dialect, "<", limit, &conditions);
    return find_highest(link, one, &conditions, 0, &one->highest, error);
}

static bool sample_number(poller *self, polled *one, cdc_error *error)
{
    cdc_buffer none = {};

    one->covers_start = true;
    if (!find_highest(&self->worker->link, one, &none, 0, &one->highest, error))
        return false;
    if (one->progress.mark == nullptr)
        return true;
    if (one->highest != nullptr && strcmp(one->highest, one->progress.mark) == 0) {
        cdc_odbc_set_text(&one->highest, nullptr);
    } else if (one->highest == nullptr ||
               strtold(one->highest, nullptr) < strtold(one->progress.mark, nullptr)) {
        /* Emptied or restored, the table may give out its numbers again. */
        if (one->highest != nullptr)
            cdc_log(CDC_LOG_WARNING, "the highest %s of %s has fallen, so the table is read from its start",
                    one->tracking.column->name, one->table->relation.name);
        cdc_odbc_set_text(&one->progress.mark, nullptr);
        send_progress(self, one, cdc_odbc_batch_new());
    }
    return true;
}

static void rest(poller *self, polled *one)
{
    int64_t interval = self->worker->config->source.odbc.poll_ms;

    one->phase = RESTING;
    one->caught_up |= one->covers_start;
    one->due = cdc_now_ms() + (one->caught_up || interval < STARTING_POLL_MS ? interval : STARTING_POLL_MS);
}

static bool sample(poller *self, polled *one, cdc_error *error)
{
    uint64_t digest = one->progress.digest;

    if (!(one->tracking.is_time ? sample_time : sample_number)(self, one, error) ||
        (one->tracking.nullable &&
         !cdc_odbc_poll_untracked(self->worker, one->table, &one->tracking, one->skipping, &one->known,
                                  &one->progress, error)))
        return false;
    if (one->skipping)
        cdc_odbc_set_text(&one->progress.mark, one->highest);
    if (one->skipping || digest != one->progress.digest)
        send_progress(self, one, cdc_odbc_batch_new());
    if (one->highest == nullptr || one->skipping)
        rest(self, one);
    else
        one->phase = WAITING;
    one->skipping = false;
    return true;
}

/* With no key to end a page on, the range is cut at tracking values, and all rows of one value go together.
 */
static bool start_page(poller *self, polled *one, cdc_error *error)
{
    cdc_odbc_link *link = &self->worker->link;
    const cdc_odbc_dialect *dialect = link->dialect;
    cdc_odbc_progress *progress = &one->progress;
    cdc_bytes cursor = cdc_odbc_scan_load(&one->scan, cdc_buffer_bytes(&progress->cursor));
    cdc_buffer range = {};

    cdc_odbc_set_text(&one->step, progress->bound);
    if (!one->scan.unique && (one->tracking.indexed || dialect->buffers) &&
        (dialect->limit != nullptr || dialect->top != nullptr)) {
        cdc_odbc_tracking_compare(&one->tracking, dialect, ">", progress->mark, &range);
        cdc_odbc_tracking_compare(&one->tracking, dialect, "<=", progress->bound, &range);
        if (!find_highest(link, one, &range, one->scan.page_rows, &one->step, error))
            return false;
        if (one->step == nullptr)
            one->step = cdc_copy_text(progress->bound);
    }
    /* Given two lower limits, a planner may start at the wrong one. */
    if (cursor.size == 0 || !one->tracking.indexed)
        cdc_odbc_tracking_compare(&one->tracking, dialect, ">", progress->mark, &range);
    cdc_odbc_tracking_compare(&one->tracking, dialect, "<=", one->step, &range);
    cdc_odbc_scan_restart(&one->scan, cdc_odbc_take(&range), cursor);
    return true;
}

static bool read_page(poller *self, polled *one, cdc_error *error)
{
    cdc_odbc_progress *progress = &one->progress;

    if (!start_page(self, one, error))
        return false;
    do {
        cdc_odbc_batch *batch = cdc_odbc_batch_new();

        /* Checked afterwards, so that no row goes out without a column that it already had. */
        if (!cdc_odbc_scan_fill(&one->scan, self->worker, one->table,
                                one->tracking.is_time ? CDC_EVENT_UPDATE : CDC_EVENT_INSERT, batch, error) ||
            (!one->scan.open && !cdc_odbc_table_unchanged(&self->worker->link, one->table, error))) {
            cdc_odbc_batch_free(batch);
            return false;
        }
        cdc_odbc_scan_save(&one->scan, &progress->cursor);
        if (one->scan.done) {
            progress->cursor.size = 0;
            cdc_odbc_set_text(&progress->mark, one->step);
            if (strcmp(one->step, progress->bound) == 0)
                cdc_odbc_set_text(&progress->bound, nullptr);
        }
        batch->behind = progress->bound != nullptr;
        send_progress(self, one, batch);
    } while (one->scan.open && cdc_odbc_wanted(self->worker));
    if (progress->bound == nullptr)
        rest(self, one);
    return true;
}

/* A table's failure leaves its mark where it was, so nothing is lost and a later poll tries again. */
static bool set_aside(poller *self, polled *one, const cdc_error *error)
{
    if (error->class != CDC_ERROR_TABLE)
        return false;
    cdc_odbc_batch *batch = cdc_odbc_batch_new();

    cdc_odbc_batch_add_problem(batch, one->table, error);
    cdc_odbc_send(self->worker, batch);
    one->covers_start = true;
    rest(self, one);
    one->due += FAILED_REST_MS;
    return true;
}

static bool advance(poller *self, polled *one, cdc_error *error)
{
    if (one->phase == RESTING && cdc_now_ms() >= one->due) {
        if (one->progress.bound == nullptr)
            return sample(self, one, error);
        one->phase = READING;
    }
    return one->phase != READING || read_page(self, one, error);
}

/* One fence serves all the tables that were sampled before it was raised. */
static bool tend_fence(poller *self, cdc_error *error)
{
    bool was_raised = self->fence.raised;

    for (polled *one = self->tables; !was_raised && one < self->tables + self->count; one++)
        if (one->phase == WAITING) {
            one->phase = FENCED;
            cdc_odbc_fence_raise(&self->fence, !one->tracking.is_time);
        }
    if (self->fence.raised &&
        !cdc_odbc_fence_try(&self->fence, &self->worker->link, self->worker->config, error))
        return false;
    for (polled *one = self->tables; !self->fence.raised && one < self->tables + self->count; one++)
        if (one->phase == FENCED) {
            one->phase = READING;
            cdc_odbc_set_text(&one->progress.bound, one->highest);
        }
    return true;
}

static int64_t time_to_rest(const poller *self)
{
    int64_t shortest = self->fence.raised ? CDC_ODBC_FENCE_RETRY_MS : INT32_MAX, now = cdc_now_ms();

    for (const polled *one = self->tables; one < self->tables + self->count; one++) {
        if (one->phase == READING || (one->phase == WAITING && !self->fence.raised))
            return 0;
        if (one->phase == RESTING && one->due - now < shortest)
            shortest = one->due - now;
    }
    return shortest;
}

static bool keep_polling(poller *self, cdc_error *error)
{
    for (bool announced = false; cdc_odbc_wanted(self->worker);) {
        bool caught_up = true;

        for (polled *one = self->tables; one < self->tables + self->count && cdc_odbc_wanted(self->worker);
             one++) {
            if (!advance(self, one, error) && !set_aside(self, one, error))
                return false;
            caught_up &= one->caught_up;
        }
        if (caught_up && !announced) {
            cdc_odbc_batch *batch = cdc_odbc_batch_new();

            batch->last = announced = true;
            cdc_odbc_send(self->worker, batch);
        }
        if (!tend_fence(self, error))
            return false;
        cdc_odbc_rest(self->worker, time_to_rest(self));
    }
    return true;
}

bool cdc_odbc_poll(cdc_odbc_worker *worker, cdc_error *error)
{
    poller self = {.worker = worker,
                   .count = worker->tables.count,
                   .clock_origin_ms = cdc_unix_micros() / 1000 - cdc_now_ms()};
    bool ok = true;

    self.tables = cdc_allocate(self.count, sizeof *self.tables);
    for (size_t i = 0; ok && i < self.count; i++) {
        self.tables[i].table = worker->tables.items[i];
        ok = prepare(&self, &self.tables[i], error);
    }
    ok = ok && keep_polling(&self, error);
    for (polled *one = self.tables; one < self.tables + self.count; one++) {
        free(one->tracking.sql);
        free(one->highest);
        free(one->step);
        cdc_odbc_progress_clear(&one->progress);
        cdc_odbc_scan_free(&one->scan);
        cdc_buffer_free(&one->known);
    }
    free(self.tables);
    cdc_odbc_fence_free(&self.fence);
    return ok;
}
