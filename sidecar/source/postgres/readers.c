#include "source/postgres/readers.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

enum {
    CHUNK_TARGET = 1536 * 1024,
    FIRST_STEP = 8 * CDC_PG_BLOCK_PLACES,
    LONGEST_STEP = 4096 * CDC_PG_BLOCK_PLACES,
    IDLE_CONNECTION_MS = 5000,
};

/* A job reads its range in one chunk, or in several if the rows turn out larger than expected. */
typedef struct {
    enum { WAITING, RUNNING, READY } state;
    uint64_t end;
    cdc_pg_chunk chunk;
} job;

struct cdc_pg_readers {
    cdc_pg_server *server;
    pthread_t *threads;
    size_t thread_count;
    int ready_fd;
    atomic_bool cancelled;

    pthread_mutex_t lock; /* guards all below, but for the chunk of a job that runs */
    pthread_cond_t changed;
    job *jobs; /* a ring, of which `used` follow `head` */
    size_t capacity, head, used, running;
    const cdc_pg_plan *plan;
    const cdc_pg_range *ranges;
    size_t range_count;
    uint64_t assigned; /* of ranges[0] */
    uint64_t step;
    bool closing;
};

static job *waiting_job(cdc_pg_readers *readers)
{
    for (size_t i = 0; i < readers->used && !readers->cancelled; i++) {
        job *candidate = &readers->jobs[(readers->head + i) % readers->capacity];

        if (candidate->state == WAITING)
            return candidate;
    }
    return nullptr;
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static void adapt_step(cdc_pg_readers *readers, const cdc_pg_chunk *chunk)
{
    uint64_t span = chunk->to - chunk->from;

    if (chunk->outcome == CDC_PG_CHUNK_TOO_LARGE)
        readers->step = span / 8 + 1;
    else
        readers->step = smaller(smaller(span * CHUNK_TARGET / (chunk->rows.size + 1) + 1, readers->step * 2),
                                LONGEST_STEP);
}

static void read_chunk(cdc_pg_readers *readers, cdc_pg_connection *sql, cdc_pg_text **text,
                       cdc_pg_chunk *chunk)
{
    chunk->outcome = CDC_PG_CHUNK_FAILED;
    if (sql->raw == nullptr && !cdc_pg_connect(readers->server, false, sql, &chunk->error))
        return;
    if (*text == nullptr)
        *text = cdc_pg_text_open(PQparameterStatus(sql->raw, "server_encoding"), &chunk->error);
    if (*text != nullptr)
        cdc_pg_chunk_read(sql, *text, readers->plan, chunk);
    if (chunk->outcome != CDC_PG_CHUNK_READ)
        cdc_pg_disconnect(sql);
}

static void *work(void *argument)
{
    cdc_pg_readers *readers = argument;
    cdc_pg_connection sql = {.cancelled = &readers->cancelled};
    cdc_pg_text *text = nullptr;

    pthread_mutex_lock(&readers->lock);
    while (!readers->closing) {
        job *next = waiting_job(readers);

        if (next == nullptr) {
            if (!cdc_wait_ms(&readers->changed, &readers->lock, IDLE_CONNECTION_MS))
                cdc_pg_disconnect(&sql);
            continue;
        }
        next->state = RUNNING;
        next->chunk.to = smaller(next->end, next->chunk.from + 2 * readers->step - 1);
        readers->running++;
        pthread_mutex_unlock(&readers->lock);
        read_chunk(readers, &sql, &text, &next->chunk);
        pthread_mutex_lock(&readers->lock);
        readers->running--;
        adapt_step(readers, &next->chunk);
        next->state = next->chunk.outcome == CDC_PG_CHUNK_TOO_LARGE ? WAITING : READY;
        pthread_cond_broadcast(&readers->changed);
        eventfd_write(readers->ready_fd, 1);
    }
    pthread_mutex_unlock(&readers->lock);
    cdc_pg_disconnect(&sql);
    cdc_pg_text_close(text);
    return nullptr;
}

cdc_pg_readers *cdc_pg_readers_open(cdc_pg_server *server)
{
    cdc_pg_readers *readers = cdc_allocate(1, sizeof *readers);
    size_t count = (size_t)server->config->source.readers;

    *readers = (cdc_pg_readers){.server = server,
                                .threads = cdc_allocate(count, sizeof(pthread_t)),
                                .thread_count = count,
                                .ready_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER,
                                .jobs = cdc_allocate(count + 2, sizeof(job)),
                                .capacity = count + 2};
    for (size_t i = 0; i < count; i++)
        if (pthread_create(&readers->threads[i], nullptr, work, readers) != 0)
            abort();
    return readers;
}

void cdc_pg_readers_close(cdc_pg_readers *readers)
{
    if (readers == nullptr)
        return;
    cdc_pg_readers_stop(readers);
    pthread_mutex_lock(&readers->lock);
    readers->closing = true;
    pthread_cond_broadcast(&readers->changed);
    pthread_mutex_unlock(&readers->lock);
    for (size_t i = 0; i < readers->thread_count; i++)
        pthread_join(readers->threads[i], nullptr);
    close(readers->ready_fd);
    free(readers->jobs);
    free(readers->threads);
    free(readers);
}

static void assign_jobs(cdc_pg_readers *readers)
{
    while (readers->used < readers->capacity && readers->range_count > 0) {
        const cdc_pg_range *range = readers->ranges;
        uint64_t from = range->from + readers->assigned;

        if (from >= range->to) {
            readers->ranges++;
            readers->range_count--;
            readers->assigned = 0;
            continue;
        }
        job *next = &readers->jobs[(readers->head + readers->used++) % readers->capacity];
        next->state = WAITING;
        next->end = smaller(range->to, from + readers->step);
        next->chunk.leaf = range->leaf;
        next->chunk.from = from;
        readers->assigned += next->end - from;
    }
    pthread_cond_broadcast(&readers->changed);
}

void cdc_pg_readers_start(cdc_pg_readers *readers, const cdc_pg_plan *plan, const cdc_pg_range *ranges,
                          size_t count)
{
    pthread_mutex_lock(&readers->lock);
    readers->plan = plan;
    readers->ranges = ranges;
    readers->range_count = count;
    readers->assigned = 0;
    readers->step = FIRST_STEP;
    assign_jobs(readers);
    pthread_mutex_unlock(&readers->lock);
}

void cdc_pg_readers_stop(cdc_pg_readers *readers)
{
    eventfd_t count;

    pthread_mutex_lock(&readers->lock);
    readers->cancelled = true;
    while (readers->running > 0)
        pthread_cond_wait(&readers->changed, &readers->lock);
    readers->used = readers->range_count = 0;
    readers->cancelled = false;
    for (size_t i = 0; i < readers->capacity; i++)
        cdc_buffer_free(&readers->jobs[i].chunk.rows);
    eventfd_read(readers->ready_fd, &count);
    pthread_mutex_unlock(&readers->lock);
}

const cdc_pg_chunk *cdc_pg_readers_peek(cdc_pg_readers *readers, bool *done)
{
    eventfd_t count;

    pthread_mutex_lock(&readers->lock);
    eventfd_read(readers->ready_fd, &count);
    const job *first = &readers->jobs[readers->head];
    *done = readers->used == 0;
    bool ready = !*done && first->state == READY;
    pthread_mutex_unlock(&readers->lock);
    return ready ? &first->chunk : nullptr;
}

void cdc_pg_readers_release(cdc_pg_readers *readers)
{
    pthread_mutex_lock(&readers->lock);
    job *first = &readers->jobs[readers->head];
    first->state = WAITING;
    first->chunk.from = first->chunk.to;
    if (first->chunk.from == first->end) {
        readers->head = (readers->head + 1) % readers->capacity;
        readers->used--;
    }
    assign_jobs(readers);
    pthread_mutex_unlock(&readers->lock);
}

int cdc_pg_readers_fd(const cdc_pg_readers *readers)
{
    return readers->ready_fd;
}
