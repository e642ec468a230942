/* change_queue.h - one table's changes in order, read a page at a time and paired into updates. */
#ifndef CDC_ODBC_CHANGE_QUEUE_H
#define CDC_ODBC_CHANGE_QUEUE_H

#include "source/odbc/capture.h"
#include "source/odbc/record_image.h"
#include "source/odbc/scan.h"

typedef struct {
    const cdc_odbc_table *table;
    cdc_odbc_scan scan;
    cdc_odbc_image *image;

    cdc_odbc_batch *page;
    cdc_buffer keys; /* of the page's entries, each as a scan's cursor */
    size_t next, next_key;

    /* An old row that waits for the new one. */
    cdc_odbc_operation held;
    cdc_bytes *held_cells;
    cdc_buffer held_bytes, held_key;
    int64_t held_time;
} cdc_odbc_queue;

/* `share` is how many queues divide the memory. To be closed after a failure too. */
bool cdc_odbc_queue_open(cdc_odbc_queue *queue, const cdc_odbc_capture *capture, const cdc_odbc_table *table,
                         size_t share, cdc_error *error);
void cdc_odbc_queue_close(cdc_odbc_queue *queue);

/* Starts on the changes that follow `cursor`, up to `to`. */
void cdc_odbc_queue_aim(cdc_odbc_queue *queue, const cdc_odbc_capture *capture, cdc_bytes cursor,
                        const char *to);

/* If the queue is empty, reads on until it is not or the range is done. Checks each page for a gap. */
bool cdc_odbc_queue_refill(cdc_odbc_queue *queue, const cdc_odbc_capture *capture, cdc_odbc_encoder *encoder,
                           cdc_odbc_range range, cdc_error *error);

/* The first entry's sort key; empty if there is none. */
cdc_bytes cdc_odbc_queue_peek(const cdc_odbc_queue *queue);
void cdc_odbc_queue_move(cdc_odbc_queue *queue, cdc_odbc_batch *to);

#endif
