/* Threads read the database; this file, on the caller's thread, turns their batches into events and owns the
 * bookmark. When the tables change, the stream's threads are stopped and started again from the bookmark. */
#include "source/odbc/odbc.h"

#include "base/clock.h"
#include "base/memory.h"
#include "source/odbc/fingerprint.h"
#include "ops/log.h"
#include "source/odbc/check.h"
#include "source/odbc/jobs.h"
#include "source/odbc/survey.h"
#include "source/postgres/frame.h"

enum { PRUNE_EVERY_MS = 1000 };

typedef enum { NO_READ, READ_OPENED, READ_RUNNING, READ_OVER, READ_VOIDED } read_state;

typedef struct {
    cdc_odbc_link link;
    cdc_odbc_capture capture;
    const cdc_odbc_options *options;
    char *origin;
    cdc_odbc_feed *feed;
    cdc_odbc_tables tables;
    cdc_odbc_bookmark bookmark;

    bool started, temporary, skip_existing;
    bool polls_once; /* else a round of bulk reads that outlasts poll_ms would keep the run from ending */
    bool catalog_due, caught_up;
    size_t lagging; /* threads that have yet to catch up */
    int64_t discover_at, bulk_at, prune_at;
    char *unpruned; /* a confirmed position */

    cdc_odbc_batch *batch; /* being handed over */
    cdc_odbc_lane lane;
    size_t next;

    read_state read;
    cdc_odbc_table *read_table;
    bool exact, read_failed;

    /* What the last event borrows. */
    cdc_catalog catalog;
    cdc_transaction transaction;
    cdc_error problem;
    cdc_buffer caveats, cursor;
} odbc_source;

/* Outside a table's own reader, a statement that fails stops the pipeline. */
static bool stop_on(cdc_error *error)
{
    if (error->class == CDC_ERROR_TABLE)
        error->class = CDC_ERROR_FATAL;
    return false;
}

static cdc_odbc_worker new_worker(const odbc_source *self, cdc_odbc_job *job)
{
    return (cdc_odbc_worker){.config = self->capture.config,
                             .link = {.dialect = self->link.dialect},
                             .job = job,
                             .skip_existing = self->skip_existing,
                             .tables = {cdc_allocate(self->tables.count, sizeof(cdc_odbc_table *)), 0}};
}

static void assign(const odbc_source *self, cdc_odbc_worker *worker, cdc_odbc_table *table)
{
    const cdc_odbc_progress *progress = cdc_odbc_bookmark_find(&self->bookmark, table->id);

    table->users++;
    worker->tables.items[worker->tables.count++] = table;
    if (progress != nullptr)
        cdc_odbc_bookmark_put(&worker->resume, progress);
}

static void start_threads(odbc_source *self)
{
    bool changes = self->capture.profile != nullptr;
    size_t tasks = self->options->mode == CDC_ODBC_BULK ? 0 : changes ? 1 : (size_t)self->options->tasks;

    self->lagging = 0;
    for (size_t task = 0; task < tasks; task++) {
        cdc_odbc_worker worker = new_worker(self, changes ? cdc_odbc_follow_changes : cdc_odbc_poll);

        for (size_t i = task; i < self->tables.count; i += tasks)
            if (self->tables.items[i]->problem == nullptr)
                assign(self, &worker, self->tables.items[i]);
        if (worker.tables.count == 0) {
            cdc_odbc_tables_release(&worker.tables);
            continue;
        }
        if (changes)
            cdc_odbc_bookmark_put(&worker.resume, cdc_odbc_bookmark_find(&self->bookmark, 0));
        cdc_odbc_feed_start(self->feed, CDC_ODBC_STREAM, &worker);
        self->lagging++;
    }
}

/* A table that has gone starts afresh if it returns. So does one whose changes the stream passes by. */
static bool restart_stream(odbc_source *self, cdc_error *error)
{
    for (size_t i = self->bookmark.count; i-- > 0;) {
        uint64_t id = self->bookmark.items[i].table;
        const cdc_odbc_table *table = cdc_odbc_table_with_id(&self->tables, id);

        if (id == 0 ? self->capture.profile == nullptr
                    : table == nullptr || (table->problem != nullptr && self->capture.profile != nullptr))
            cdc_odbc_bookmark_forget(&self->bookmark, id);
    }
    if (self->capture.profile != nullptr &&
        !cdc_odbc_capture_join(&self->capture, &self->tables, &self->bookmark, error))
        return stop_on(error);
    start_threads(self);
    self->catalog_due = true;
    return true;
}

static void end_read(odbc_source *self, read_state state)
{
    cdc_odbc_feed_stop(self->feed, CDC_ODBC_READ);
    if (self->batch != nullptr && self->lane == CDC_ODBC_READ) {
        cdc_odbc_batch_free(self->batch);
        self->batch = nullptr;
    }
    self->read = state;
    if (self->bulk_at >
        0) /* the interval follows the last read, so that tables still waiting get their turn */
        self->bulk_at = cdc_now_ms() + self->options->poll_ms;
}

static bool discover(odbc_source *self, bool *changed, cdc_error *error)
{
    cdc_odbc_tables found = {};
    bool ok = cdc_odbc_survey_again(&self->capture, self->started ? &self->tables : nullptr, &found, error) ||
              stop_on(error);

    *changed = !cdc_odbc_tables_equal(&self->tables, &found);
    self->discover_at = cdc_now_ms() + self->options->discover_ms;
    if (!ok || !*changed) {
        cdc_odbc_tables_release(&found);
        return ok;
    }
    cdc_odbc_feed_stop(self->feed, CDC_ODBC_STREAM);
    if ((self->read == READ_OPENED || self->read == READ_RUNNING) &&
        !cdc_odbc_tables_hold(&found, self->read_table))
        end_read(self, READ_VOIDED);
    for (size_t i = 0; self->started && i < found.count; i++)
        if (found.items[i]->problem != nullptr &&
            cdc_odbc_table_with_id(&self->tables, found.items[i]->id) == nullptr)
            cdc_log(CDC_LOG_WARNING, "the new table %s is left out for now: %s. %s",
                    found.items[i]->relation.name, found.items[i]->problem->message,
                    found.items[i]->problem->hint);
    cdc_odbc_tables_release(&self->tables);
    self->tables = found;
    return !self->started || restart_stream(self, error);
}

static void prune(odbc_source *self)
{
    cdc_error error;

    if (self->unpruned != nullptr &&
        !cdc_odbc_capture_prune(&self->capture, &self->tables, self->unpruned, &error))
        cdc_log(CDC_LOG_WARNING, "could not remove delivered changes: %s", error.detail);
    cdc_odbc_set_text(&self->unpruned, nullptr);
    self->prune_at = cdc_now_ms() + PRUNE_EVERY_MS;
}

static void odbc_close(void *source)
{
    odbc_source *self = source;

    cdc_odbc_feed_free(self->feed);
    prune(self);
    cdc_odbc_batch_free(self->batch);
    cdc_odbc_table_release(self->read_table);
    cdc_odbc_tables_release(&self->tables);
    cdc_odbc_bookmark_free(&self->bookmark);
    cdc_odbc_disconnect(&self->link);
    cdc_catalog_free(&self->catalog);
    cdc_buffer_free(&self->caveats);
    cdc_buffer_free(&self->cursor);
    free(self->origin);
    free(self);
}

static void *odbc_open(const cdc_config *config, cdc_error *error)
{
    odbc_source *self = cdc_allocate(1, sizeof *self);
    const cdc_odbc_options *options = self->options = &config->source.odbc;
    bool changes = options->mode == CDC_ODBC_CHANGES;

    self->capture = (cdc_odbc_capture){.link = &self->link, .config = config};
    self->feed = cdc_odbc_feed_new();
    if (changes && options->query != nullptr) {
        cdc_fail(error, CDC_ERROR_CONFIG, "source.query can be polled, but has no changes");
    } else if ((options->mode == CDC_ODBC_TIMESTAMP || options->mode == CDC_ODBC_TIMESTAMP_INCREMENTING) &&
               options->timestamp_column.count == 0) {
        cdc_fail(error, CDC_ERROR_CONFIG, "this source.mode needs source.timestamp_column");
    } else if (cdc_odbc_connect(&self->link, config, nullptr, error) &&
               (!changes || (self->capture.profile =
                                 cdc_odbc_profile_of(config, self->link.dialect, error)) != nullptr)) {
        self->origin = cdc_format("%s %s", self->link.dialect->name, self->link.database);
        return self;
    }
    stop_on(error);
    odbc_close(self);
    return nullptr;
}

static const char *odbc_origin(void *source)
{
    return ((odbc_source *)source)->origin;
}

static const char *odbc_get_server_id(void *source)
{
    return ((odbc_source *)source)->link.server_name;
}

static bool odbc_streams_existing_rows(void *source)
{
    return cdc_odbc_is_tracked(&((odbc_source *)source)->capture);
}

static void odbc_check(void *source, cdc_report *report)
{
    cdc_odbc_check(&((odbc_source *)source)->capture, report);
}

static bool odbc_list(void *source, cdc_catalog *catalog, cdc_error *error)
{
    odbc_source *self = source;
    cdc_odbc_tables tables = {};
    bool ok = cdc_odbc_survey(&self->capture, &tables, error) || stop_on(error);

    if (ok)
        cdc_odbc_catalog(&self->capture, &tables, nullptr, catalog);
    cdc_odbc_tables_release(&tables);
    return ok;
}

static bool odbc_start(void *source, cdc_start *start, cdc_error *error)
{
    odbc_source *self = source;
    bool changed = false;

    if (!cdc_odbc_bookmark_read(&self->bookmark, start->bookmark, error) || !discover(self, &changed, error))
        return false;
    if (self->capture.profile != nullptr &&
        !cdc_odbc_capture_resumable(&self->capture, &self->tables, &self->bookmark, error)) {
        if (!start->recover || !cdc_odbc_is_gap(error))
            return stop_on(error);
        start->gap = true;
        while (self->bookmark.count > 0)
            cdc_odbc_bookmark_forget(&self->bookmark, self->bookmark.items[0].table);
    }
    self->started = true;
    self->temporary = start->temporary;
    self->polls_once = start->once;
    self->skip_existing =
        start->bookmark.size == 0 && self->capture.config->source.snapshot == CDC_SNAPSHOT_NEVER;
    bool ok = restart_stream(self, error);

    self->skip_existing = false;
    return ok;
}

/* Commits follow the clock, so that positions rise even over a run whose bookmark was never stored. */
static void begin_batch(odbc_source *self, cdc_odbc_batch *batch, cdc_odbc_lane lane)
{
    uint64_t now = (uint64_t)cdc_unix_micros();

    self->batch = batch;
    self->lane = lane;
    self->next = 0;
    if (lane == CDC_ODBC_STREAM)
        self->bookmark.counter = now > self->bookmark.counter ? now : self->bookmark.counter + 1;
}

static bool hand_over_entry(odbc_source *self, cdc_event *event, cdc_error *error)
{
    const cdc_odbc_entry *entry = cdc_odbc_entry_at(self->batch, self->next++);
    const uint8_t *bytes = self->batch->bytes.data + entry->start;

    event->type = entry->type;
    event->relation = &entry->table->relation;
    event->stale = self->options->mode == CDC_ODBC_BULK ? CDC_STALE_POLL : CDC_STALE_VALUES;
    event->position = (cdc_position){self->bookmark.counter, self->next};
    self->transaction.commit_time = entry->commit_time;
    size_t id_size = entry->transaction_size < sizeof self->transaction.id ? entry->transaction_size : 0;
    memcpy(self->transaction.id, bytes + cdc_odbc_entry_bytes(self->batch, entry).size, id_size);
    self->transaction.id[id_size] = 0;
    if (entry->type == CDC_EVENT_BAD_TABLE) {
        event->problem = memcpy(&self->problem, bytes, sizeof self->problem);
        return true;
    }
    event->new_row = (cdc_bytes){bytes, entry->new_size};
    event->old_row = (cdc_bytes){bytes + entry->new_size, entry->old_size};
    event->old_kind = entry->old_kind;
    if (entry->caveats_size == 0)
        return true;
    self->caveats.size = 0;
    bool ok = cdc_pg_collect_caveats(
        (cdc_bytes){bytes + entry->new_size + entry->old_size, entry->caveats_size}, &self->caveats, error);

    event->caveats =
        (cdc_caveats){(const cdc_caveat *)self->caveats.data, self->caveats.size / sizeof(cdc_caveat)};
    return ok;
}

static void close_batch(odbc_source *self, cdc_event *event)
{
    cdc_odbc_batch *batch = self->batch;

    self->batch = nullptr;
    if (self->lane == CDC_ODBC_READ) {
        self->cursor.size = 0;
        cdc_buffer_append(&self->cursor, batch->progress.items[0].cursor.data,
                          batch->progress.items[0].cursor.size);
        *event = (cdc_event){.type = CDC_EVENT_READ_CHUNK,
                             .relation = &self->read_table->relation,
                             .cursor = cdc_buffer_bytes(&self->cursor)};
        if (batch->last)
            end_read(self, READ_OVER);
    } else {
        for (size_t i = 0; i < batch->progress.count; i++)
            cdc_odbc_bookmark_put(&self->bookmark, &batch->progress.items[i]);
        self->lagging -= batch->last;
        event->type = CDC_EVENT_BOUNDARY;
        event->position = (cdc_position){self->bookmark.counter, batch->count + 1};
        event->behind = batch->behind;
    }
    cdc_odbc_batch_free(batch);
}

static bool has_problem(const cdc_odbc_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        if (cdc_odbc_entry_at(batch, i)->type == CDC_EVENT_BAD_TABLE)
            return true;
    return false;
}

/* Most failures come from DDL, and a new look at the tables ends them. */
static bool admit(odbc_source *self, cdc_odbc_batch *batch, cdc_odbc_lane lane, cdc_error *error)
{
    bool failed = batch->failure != nullptr, changed = false;
    bool ok = !failed || batch->failure->class == CDC_ERROR_TABLE;

    if (failed)
        *error = self->problem = *batch->failure;
    if (ok && (failed || (lane == CDC_ODBC_STREAM && has_problem(batch))))
        ok = discover(self, &changed, error);
    if (ok && !failed && !changed) {
        begin_batch(self, batch, lane);
        return true;
    }
    cdc_odbc_batch_free(batch);
    if (ok && lane == CDC_ODBC_READ && self->read != READ_VOIDED) {
        self->read_failed = true;
        end_read(self, READ_VOIDED);
    } else if (ok && lane == CDC_ODBC_STREAM && !changed) {
        *error = self->problem;
        return stop_on(error);
    }
    return ok;
}

static void ask_for_reads(odbc_source *self)
{
    cdc_odbc_batch *batch = cdc_odbc_batch_new();

    for (size_t i = 0; i < self->tables.count; i++)
        if (self->tables.items[i]->problem == nullptr)
            cdc_odbc_batch_add(batch, CDC_EVENT_STALE, self->tables.items[i]);
    begin_batch(self, batch, CDC_ODBC_STREAM);
    self->bulk_at = cdc_now_ms() + self->options->poll_ms;
}

static bool has_read_event(odbc_source *self, cdc_event *event)
{
    static const cdc_event_type events[] = {[READ_OPENED] = CDC_EVENT_READ_START,
                                            [READ_OVER] = CDC_EVENT_READ_END,
                                            [READ_VOIDED] = CDC_EVENT_READ_VOID};

    if (events[self->read] == CDC_EVENT_NONE)
        return false;
    event->type = events[self->read];
    event->relation = self->read_table != nullptr ? &self->read_table->relation : nullptr;
    event->problem = self->read_failed ? &self->problem : nullptr;
    self->read = self->read == READ_OPENED ? READ_RUNNING : NO_READ;
    return true;
}

/* Sets an event or a batch, or neither if it is the threads' turn. */
static bool tend_stream(odbc_source *self, cdc_event *event, cdc_error *error)
{
    int64_t now = cdc_now_ms();
    bool changed = false;

    if (now >= self->prune_at)
        prune(self);
    if (now >= self->discover_at && !discover(self, &changed, error))
        return false;
    if (self->catalog_due) {
        self->catalog_due = false;
        cdc_catalog_free(&self->catalog);
        cdc_odbc_catalog(&self->capture, &self->tables, &self->bookmark, &self->catalog);
        *event = (cdc_event){.type = CDC_EVENT_CATALOG, .catalog = &self->catalog};
        begin_batch(self, cdc_odbc_batch_new(),
                    CDC_ODBC_STREAM); /* a boundary, for what joined the bookmark */
    } else if (self->options->mode == CDC_ODBC_BULK && now >= self->bulk_at &&
               ((self->read == NO_READ && !self->polls_once) || self->bulk_at == 0)) {
        ask_for_reads(self);
    } else if (!self->caught_up && self->lagging == 0 &&
               (self->options->mode != CDC_ODBC_BULK || self->bulk_at > 0)) {
        self->caught_up = true;
        event->type = CDC_EVENT_CAUGHT_UP;
    }
    return true;
}

static bool odbc_next(void *source, int wait_ms, cdc_event *event, cdc_error *error)
{
    odbc_source *self = source;

    *event = (cdc_event){.transaction = &self->transaction};
    if (self->batch == nullptr) {
        bool only_read = self->exact && self->read == READ_RUNNING;
        cdc_odbc_lane lane = CDC_ODBC_STREAM;

        if (has_read_event(self, event))
            return true;
        if (self->started && !only_read && !tend_stream(self, event, error))
            return false;
        if (event->type != CDC_EVENT_NONE)
            return true;
        cdc_odbc_batch *batch =
            self->batch == nullptr ? cdc_odbc_feed_take(self->feed, only_read, wait_ms, &lane) : nullptr;

        if (batch != nullptr && !admit(self, batch, lane, error))
            return false;
        if (self->batch == nullptr)
            return true;
    }
    if (self->next < self->batch->count)
        return hand_over_entry(self, event, error);
    close_batch(self, event);
    return true;
}

static void odbc_bookmark(void *source, cdc_buffer *out)
{
    cdc_odbc_bookmark_write(&((odbc_source *)source)->bookmark, out);
}

static bool odbc_confirm(void *source, cdc_bytes stored, cdc_error *error)
{
    odbc_source *self = source;
    cdc_odbc_bookmark confirmed = {};

    if (self->capture.profile == nullptr || self->temporary)
        return true;
    bool ok = cdc_odbc_bookmark_read(&confirmed, stored, error);
    const cdc_odbc_progress *stream = cdc_odbc_bookmark_find(&confirmed, 0);

    if (stream != nullptr)
        cdc_odbc_set_text(&self->unpruned, stream->mark);
    cdc_odbc_bookmark_free(&confirmed);
    return ok;
}

static bool odbc_open_read(void *source, const cdc_read *read, cdc_error *error)
{
    odbc_source *self = source;
    bool changed = false;

    end_read(self, NO_READ);
    if (!self->started && self->tables.count == 0 && !discover(self, &changed, error))
        return false;
    cdc_odbc_table *table = cdc_odbc_table_with_id(&self->tables, read->table_id);

    cdc_odbc_table_release(self->read_table);
    self->read_table = table;
    self->read_failed = table != nullptr && table->problem != nullptr;
    self->exact = read->exact;
    self->read = table == nullptr || self->read_failed ? READ_VOIDED : READ_OPENED;
    if (table == nullptr)
        return true;
    table->users++;
    if (self->read_failed) {
        self->problem = *table->problem;
        return true;
    }
    cdc_odbc_worker worker = new_worker(self, cdc_odbc_read_table);
    cdc_odbc_progress place = {
        .cursor = {(uint8_t *)read->cursor.data, read->cursor.size, read->cursor.size}};

    worker.exact = read->exact && self->started;
    assign(self, &worker, table);
    cdc_odbc_bookmark_put(&worker.resume, &place);
    cdc_odbc_feed_start(self->feed, CDC_ODBC_READ, &worker);
    return true;
}

static void odbc_cancel_read(void *source)
{
    end_read(source, NO_READ);
}

static const char *const schemes[] = {"odbc:", nullptr};

const cdc_source_ops cdc_odbc_source = {
    .schemes = schemes,
    .open = odbc_open,
    .close = odbc_close,
    .origin = odbc_origin,
    .get_server_id = odbc_get_server_id,
    .streams_existing_rows = odbc_streams_existing_rows,
    .check = odbc_check,
    .list = odbc_list,
    .compare_fingerprint = cdc_odbc_fingerprint_compare,
    .start = odbc_start,
    .next = odbc_next,
    .bookmark = odbc_bookmark,
    .confirm = odbc_confirm,
    .open_read = odbc_open_read,
    .cancel_read = odbc_cancel_read,
};
