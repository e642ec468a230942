/* stream.h - follows the files of a ledger, and hands over each record once. */
#ifndef CDC_FILE_STREAM_H
#define CDC_FILE_STREAM_H

#include "source/file/ledger.h"
#include "source/source.h"

/* The most that a batch of the stream, or a chunk of a read, holds. */
enum { CDC_FILE_BATCH_ROWS = 2000, CDC_FILE_BATCH_BYTES = 4 << 20 };

/* Set the first four members, and leave the rest zero. The ledger moves only at boundaries. */
typedef struct {
    cdc_ledger *ledger;
    cdc_reader *reader;
    bool once;    /* fail rather than wait for the rest of a file */
    bool recover; /* pass over files that went half read */

    size_t current; /* the entries before it are finished */
    bool reading;
    uint64_t events, batch_bytes; /* in the batch */
    cdc_transaction transaction;
    int64_t next_scan_ms; /* 0: the ledger is known to be out of date */
    bool missing, waiting, caught_up;
} cdc_file_stream;

bool cdc_file_stream_next(cdc_file_stream *stream, int wait_ms, cdc_event *event, cdc_error *error);

/* True when every file of the ledger has been handed over. */
static inline bool cdc_file_stream_is_idle(const cdc_file_stream *stream)
{
    return stream->current == stream->ledger->count && stream->next_scan_ms > 0;
}

#endif
