/* Each poll fixes the latest position, then merges the tables' changes up to it by their sort keys. */
#include "base/memory.h"
#include "source/odbc/change_queue.h"
#include "source/odbc/fence.h"
#include "source/odbc/jobs.h"

typedef struct {
    cdc_odbc_worker *worker;
    cdc_odbc_capture capture;
    cdc_odbc_queue *queues;
    cdc_odbc_queue **busy; /* those with changes left in this range: a heap, the earliest on top */
    size_t count, busy_count;
    cdc_odbc_progress *stream; /* its cursor is set only inside a transaction */
    char *head, *reach;
    cdc_odbc_batch *batch;
} merger;

/* Sort keys are parts that each end in a zero byte, and have the same number of them. */
static bool precedes(cdc_bytes a, cdc_bytes b)
{
    for (size_t at = 0; at < a.size; at += strlen((const char *)a.data + at) + 1) {
        int order = cdc_odbc_compare_positions((const char *)a.data + at, (const char *)b.data + at);

        if (order != 0)
            return order < 0;
    }
    return false;
}

static bool is_earlier(const merger *self, size_t a, size_t b)
{
    return a < self->busy_count &&
           precedes(cdc_odbc_queue_peek(self->busy[a]), cdc_odbc_queue_peek(self->busy[b]));
}

static void sift_down(merger *self, size_t at)
{
    for (size_t child = 2 * at + 1;; at = child, child = 2 * at + 1) {
        child += is_earlier(self, child + 1, child);
        if (!is_earlier(self, child, at))
            return;
        cdc_odbc_queue *later = self->busy[at];
        self->busy[at] = self->busy[child];
        self->busy[child] = later;
    }
}

static void send_batch(merger *self, bool behind)
{
    self->batch->behind = behind;
    cdc_odbc_bookmark_put(&self->batch->progress, self->stream);
    cdc_odbc_send(self->worker, self->batch);
    self->batch = cdc_odbc_batch_new();
}

static bool refill(merger *self, cdc_odbc_queue *queue, cdc_error *error)
{
    cdc_odbc_range range = {cdc_odbc_table_from(&self->worker->resume, queue->table), self->head,
                            self->reach};

    return cdc_odbc_queue_refill(queue, &self->capture, &self->worker->encoder, range, error);
}

static bool aim(merger *self, cdc_odbc_queue *queue, cdc_error *error)
{
    const char *from = cdc_odbc_table_from(&self->worker->resume, queue->table);
    const cdc_buffer *inside = &self->stream->cursor;
    bool resumes_inside =
        inside->size > 0 && cdc_odbc_compare_positions((const char *)inside->data, from) > 0;

    if (cdc_odbc_compare_positions(from, self->head) >= 0)
        return true;
    cdc_odbc_queue_aim(queue, &self->capture,
                       resumes_inside ? cdc_buffer_bytes(inside)
                                      : (cdc_bytes){(const uint8_t *)from, strlen(from) + 1},
                       self->head);
    if (!refill(self, queue, error))
        return false;
    if (cdc_odbc_queue_peek(queue).size > 0)
        self->busy[self->busy_count++] = queue;
    return true;
}

static bool is_full(const merger *self, size_t times)
{
    return self->batch->count >= times * (size_t)self->worker->config->source.odbc.batch_rows ||
           self->batch->bytes.size >= times * CDC_ODBC_BATCH_BYTES;
}

static bool move_earliest(merger *self, cdc_error *error)
{
    cdc_odbc_progress *stream = self->stream;
    cdc_odbc_queue *queue = self->busy[0];
    cdc_bytes key = cdc_odbc_queue_peek(queue);
    const char *position = (const char *)key.data;

    if (stream->cursor.size > 0 && strcmp((const char *)stream->cursor.data, position) != 0) {
        stream->mark = cdc_reallocate(stream->mark, stream->cursor.size);
        memcpy(stream->mark, stream->cursor.data, stream->cursor.size);
        stream->cursor.size = 0;
    }
    if (is_full(self, stream->cursor.size > 0 ? 2 : 1))
        send_batch(self, true);
    stream->cursor.size = 0;
    cdc_buffer_append(&stream->cursor, key.data, key.size);
    cdc_odbc_queue_move(queue, self->batch);
    if (!self->capture.profile->fenced) { /* then a position is a transaction's */
        cdc_odbc_entry_at(self->batch, self->batch->count - 1)->transaction_size = strlen(position);
        cdc_buffer_append_text(&self->batch->bytes, position);
    }
    if (!refill(self, queue, error))
        return false;
    if (cdc_odbc_queue_peek(queue).size == 0)
        self->busy[0] = self->busy[--self->busy_count];
    sift_down(self, 0);
    return true;
}

static bool pass_fence(merger *self, cdc_error *error)
{
    cdc_odbc_fence fence = {};
    bool ok = true;

    cdc_odbc_fence_raise(&fence, true);
    while ((ok = cdc_odbc_fence_try(&fence, self->capture.link, self->capture.config, error)) &&
           fence.raised && cdc_odbc_wanted(self->worker))
        cdc_odbc_rest(self->worker, CDC_ODBC_FENCE_RETRY_MS);
    cdc_odbc_fence_free(&fence);
    return ok;
}

static bool poll_once(merger *self, cdc_error *error)
{
    const cdc_odbc_profile *profile = self->capture.profile;
    cdc_odbc_progress *stream = self->stream;
    bool ok = cdc_odbc_capture_head(
        &self->capture, stream->cursor.size > 0 ? (const char *)stream->cursor.data : stream->mark,
        &self->head, error);

    if (!ok || cdc_odbc_compare_positions(self->head, stream->mark) == 0)
        return ok;
    ok = (!profile->fenced || pass_fence(self, error)) &&
         (profile->reach == nullptr ||
          (cdc_odbc_capture_resumable(&self->capture, &self->worker->tables, &self->worker->resume, error) &&
           cdc_odbc_capture_value(&self->capture, profile->reach, nullptr,
                                  (cdc_odbc_range){stream->mark, self->head, nullptr}, &self->reach, error)));
    for (size_t i = 0; ok && i < self->count && cdc_odbc_wanted(self->worker); i++)
        ok = aim(self, &self->queues[i], error);
    for (size_t i = self->busy_count / 2; i-- > 0;)
        sift_down(self, i);
    while (ok && self->busy_count > 0 && cdc_odbc_wanted(self->worker))
        ok = move_earliest(self, error);
    if (ok) {
        cdc_odbc_set_text(&stream->mark, self->head);
        stream->cursor.size = 0;
        send_batch(self, false);
    }
    return ok;
}

/* A table whose stamp is new is read again, but only after the changes from before then, which would undo it.
 */
static void announce(merger *self)
{
    for (size_t i = 0; i < self->count; i++) {
        const cdc_odbc_table *table = self->queues[i].table;
        cdc_odbc_progress *progress = cdc_odbc_bookmark_find(&self->worker->resume, table->id);

        if (progress->digest == table->stamp)
            continue;
        progress->digest = table->stamp;
        cdc_odbc_batch_add(self->batch, CDC_EVENT_STALE, table);
        cdc_odbc_bookmark_put(&self->batch->progress, progress);
    }
    self->batch->last = true;
    send_batch(self, false);
}

bool cdc_odbc_follow_changes(cdc_odbc_worker *worker, cdc_error *error)
{
    merger self = {
        .worker = worker,
        .capture = {&worker->link, worker->config,
                    cdc_odbc_profile_of(worker->config, worker->link.dialect, error)},
        .queues = cdc_allocate(worker->tables.count, sizeof(cdc_odbc_queue)),
        .busy = cdc_allocate(worker->tables.count, sizeof(cdc_odbc_queue *)),
        .stream = cdc_odbc_bookmark_find(&worker->resume, 0),
        .batch = cdc_odbc_batch_new(),
    };
    bool ok = true;

    for (; ok && self.count < worker->tables.count; self.count++)
        ok = cdc_odbc_queue_open(&self.queues[self.count], &self.capture, worker->tables.items[self.count],
                                 worker->tables.count, error);
    if (ok && (ok = poll_once(&self, error)))
        announce(&self);
    while (ok && cdc_odbc_wanted(worker)) {
        cdc_odbc_rest(worker, worker->config->source.odbc.poll_ms);
        ok = !cdc_odbc_wanted(worker) || poll_once(&self, error);
    }
    for (size_t i = 0; i < self.count; i++)
        cdc_odbc_queue_close(&self.queues[i]);
    cdc_odbc_batch_free(self.batch);
    free(self.queues);
    free(self.busy);
    free(self.head);
    free(self.reach);
    return ok;
}
