#include "source/odbc/feed.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/memory.h"

enum { QUEUE_LENGTH = 2 };

typedef struct runner {
    cdc_odbc_worker worker; /* first, so that it leads to the rest */
    cdc_odbc_feed *feed;
    cdc_odbc_lane lane;
    pthread_t id;
    struct runner *next;
} runner;

typedef struct {
    runner *runners;
    cdc_odbc_batch *first, *last;
    size_t length;
    atomic_bool stopping;
} queue;

struct cdc_odbc_feed {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    queue lanes[CDC_ODBC_LANES];
    cdc_odbc_lane turn;
};

cdc_odbc_feed *cdc_odbc_feed_new(void)
{
    cdc_odbc_feed *feed = cdc_allocate(1, sizeof *feed);

    pthread_mutex_init(&feed->lock, nullptr);
    pthread_cond_init(&feed->changed, nullptr);
    return feed;
}

void cdc_odbc_feed_free(cdc_odbc_feed *feed)
{
    cdc_odbc_feed_stop(feed, CDC_ODBC_STREAM);
    cdc_odbc_feed_stop(feed, CDC_ODBC_READ);
    pthread_cond_destroy(&feed->changed);
    pthread_mutex_destroy(&feed->lock);
    free(feed);
}

static void *run(void *argument)
{
    cdc_odbc_worker *worker = argument;
    cdc_error error = {};

    if (!cdc_odbc_connect(&worker->link, worker->config, worker->link.dialect, &error) ||
        !worker->job(worker, &error)) {
        cdc_odbc_batch *batch = cdc_odbc_batch_new();

        batch->failure = cdc_copy(&error, sizeof error);
        cdc_odbc_send(worker, batch);
    }
    cdc_odbc_disconnect(&worker->link);
    cdc_odbc_encoder_free(&worker->encoder);
    return nullptr;
}

void cdc_odbc_feed_start(cdc_odbc_feed *feed, cdc_odbc_lane lane, const cdc_odbc_worker *worker)
{
    runner *thread = cdc_allocate(1, sizeof *thread);

    *thread = (runner){.worker = *worker, .feed = feed, .lane = lane, .next = feed->lanes[lane].runners};
    feed->lanes[lane].runners = thread;
    if (pthread_create(&thread->id, nullptr, run, thread) != 0)
        abort(); /* out of memory, as elsewhere */
}

static cdc_odbc_batch *pop(queue *lane)
{
    cdc_odbc_batch *batch = lane->first;

    if (batch != nullptr) {
        lane->first = batch->next;
        lane->length--;
    }
    return batch;
}

void cdc_odbc_feed_stop(cdc_odbc_feed *feed, cdc_odbc_lane lane)
{
    queue *stopped = &feed->lanes[lane];

    pthread_mutex_lock(&feed->lock);
    stopped->stopping = true;
    pthread_cond_broadcast(&feed->changed);
    pthread_mutex_unlock(&feed->lock);
    while (stopped->runners != nullptr) {
        runner *thread = stopped->runners;

        stopped->runners = thread->next;
        pthread_join(thread->id, nullptr);
        cdc_odbc_tables_release(&thread->worker.tables);
        cdc_odbc_bookmark_free(&thread->worker.resume);
        free(thread);
    }
    while (stopped->first != nullptr)
        cdc_odbc_batch_free(pop(stopped));
    stopped->stopping = false;
}

cdc_odbc_batch *cdc_odbc_feed_take(cdc_odbc_feed *feed, bool only_read, int wait_ms, cdc_odbc_lane *lane)
{
    int64_t deadline = cdc_now_ms() + wait_ms;
    cdc_odbc_batch *batch = nullptr;

    pthread_mutex_lock(&feed->lock);
    do {
        for (int tries = 0; batch == nullptr && tries < CDC_ODBC_LANES; tries++) {
            feed->turn = only_read || feed->turn == CDC_ODBC_STREAM ? CDC_ODBC_READ : CDC_ODBC_STREAM;
            batch = pop(&feed->lanes[feed->turn]);
        }
    } while (batch == nullptr && cdc_wait_ms(&feed->changed, &feed->lock, deadline - cdc_now_ms()));
    *lane = feed->turn;
    if (batch != nullptr)
        pthread_cond_broadcast(&feed->changed);
    pthread_mutex_unlock(&feed->lock);
    return batch;
}

bool cdc_odbc_wanted(cdc_odbc_worker *worker)
{
    const runner *thread = (runner *)worker;

    return !thread->feed->lanes[thread->lane].stopping;
}

void cdc_odbc_send(cdc_odbc_worker *worker, cdc_odbc_batch *batch)
{
    cdc_odbc_feed *feed = ((runner *)worker)->feed;
    queue *lane = &feed->lanes[((runner *)worker)->lane];

    pthread_mutex_lock(&feed->lock);
    while (!lane->stopping && lane->length >= QUEUE_LENGTH)
        pthread_cond_wait(&feed->changed, &feed->lock);
    *(lane->first == nullptr ? &lane->first : &lane->last->next) = batch;
    lane->last = batch;
    lane->length++;
    pthread_cond_broadcast(&feed->changed);
    pthread_mutex_unlock(&feed->lock);
}

void cdc_odbc_rest(cdc_odbc_worker *worker, int64_t duration_ms)
{
    cdc_odbc_feed *feed = ((runner *)worker)->feed;
    int64_t deadline = cdc_now_ms() + duration_ms;

    pthread_mutex_lock(&feed->lock);
    while (cdc_odbc_wanted(worker) && cdc_wait_ms(&feed->changed, &feed->lock, deadline - cdc_now_ms()))
        continue;
    pthread_mutex_unlock(&feed->lock);
}
