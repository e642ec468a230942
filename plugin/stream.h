/* stream.h - gathers events into frames, and sends them.
 * A committed transaction is never held when control returns to the walsender's loop: its next keepalive
 * would pass the commit, and a client that confirmed that would lose the rows. */
#ifndef CDC_STREAM_H
#define CDC_STREAM_H

#include "row.h"

/* All of the plugin's state. It lives in the decoding context, so nothing outlasts an error. */
typedef struct {
    LogicalDecodingContext *decoding;
    MemoryContext scratch; /* reset after each callback */
    MemoryContextCallback on_reset;
    cdc_charset *charset;
    cdc_options options;
    cdc_plans *plans;
    cdc_rows *rows;

    cdc_buffer frame;
    XLogRecPtr complete_lsn; /* the end of the last transaction whose Commit is in a frame */
    TransactionId xid;       /* of the last Begin */
    bool begun;              /* the current transaction's Begin is in a frame */
    uint64 ordinal;
    uint64 transactions;
    uint64 truncates;

    XLogPageReadCB read_page; /* the walsender's own; NULL unless read-ahead is on */
    bool reading_ahead;       /* commits wait for the end of the run */
} cdc_stream;

/* NULL if the context is another plugin's, or has none. */
cdc_stream *cdc_stream_of(const LogicalDecodingContext *decoding);

/* Sends the frame, unless it is empty. */
void cdc_stream_send(cdc_stream *stream);

/* Each of these precedes its event with the Begin and the Table that the client still lacks. */
void cdc_stream_change(cdc_stream *stream, ReorderBufferTXN *txn, cdc_plan *plan, unsigned op, bool has_new,
                       bool has_old);
void cdc_stream_truncate(cdc_stream *stream, ReorderBufferTXN *txn, cdc_plan *plan, bool partial);
void cdc_stream_rewrite(cdc_stream *stream, ReorderBufferTXN *txn, cdc_plan *plan);
void cdc_stream_message(cdc_stream *stream, ReorderBufferTXN *txn, const char *prefix, cdc_bytes content);
void cdc_stream_commit(cdc_stream *stream, ReorderBufferTXN *txn, bool catalog_changed, const List *altered);

#endif
