/* feed.h - the threads that read the database, and the short queues from them to the main thread. */
#ifndef CDC_ODBC_FEED_H
#define CDC_ODBC_FEED_H

#include "source/odbc/batch.h"

typedef enum { CDC_ODBC_STREAM, CDC_ODBC_READ, CDC_ODBC_LANES } cdc_odbc_lane;

typedef struct cdc_odbc_feed cdc_odbc_feed;
typedef struct cdc_odbc_worker cdc_odbc_worker;

/* Runs on the worker's thread, with its link open. Returning false sends the error to the main thread. */
typedef bool cdc_odbc_job(cdc_odbc_worker *worker, cdc_error *error);

struct cdc_odbc_worker {
    const cdc_config *config;
    cdc_odbc_link link;
    cdc_odbc_encoder encoder;
    cdc_odbc_tables tables;   /* its share */
    cdc_odbc_bookmark resume; /* where they start */
    bool skip_existing;       /* polling: a table with no progress starts at its newest row */
    bool exact;               /* a read: leave out the rows that the stream has yet to bring */
    cdc_odbc_job *job;
};

cdc_odbc_feed *cdc_odbc_feed_new(void);
void cdc_odbc_feed_free(cdc_odbc_feed *feed); /* stops both lanes */

/* Starts a thread on a copy of `worker`, whose link has only its dialect. Takes its tables and bookmark. */
void cdc_odbc_feed_start(cdc_odbc_feed *feed, cdc_odbc_lane lane, const cdc_odbc_worker *worker);

/* Waits for the lane's threads to end, and discards what they had queued. */
void cdc_odbc_feed_stop(cdc_odbc_feed *feed, cdc_odbc_lane lane);

/* Takes from the lanes in turn. NULL if nothing came in time. */
cdc_odbc_batch *cdc_odbc_feed_take(cdc_odbc_feed *feed, bool only_read, int wait_ms, cdc_odbc_lane *lane);

/* For a job. Both return at once if the lane is being stopped; the first always takes the batch. */
void cdc_odbc_send(cdc_odbc_worker *worker, cdc_odbc_batch *batch);
void cdc_odbc_rest(cdc_odbc_worker *worker, int64_t duration_ms);
bool cdc_odbc_wanted(cdc_odbc_worker *worker);

#endif
