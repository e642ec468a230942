/* The server decodes each record through its process's own RmgrTable. The heap's entries there are replaced
 * by wrappers that decode their record and then the ones after it, so commits on the way share a frame. That
 * is safe because keepalives carry the position at which the walsender's loop last had control, and all that
 * is held is sent before it has control again. */
#include "read_ahead.h"

#if CDC_HAS_READ_AHEAD

#include "access/xact.h"
#include "access/xlog_internal.h"
#include "miscadmin.h"
#include "replication/decode.h"
#include "replication/walsender.h"

enum {
    RUN_SIZE = 256 * 1024,
    DISTANCE_KEPT = 64 * 1024, /* this close to the end of the WAL, each commit is sent at once */
};

typedef void (*record_decoder)(LogicalDecodingContext *, XLogRecordBuffer *);

static XLogRecPtr readable_end(void)
{
    return RecoveryInProgress() ? GetXLogReplayRecPtr(nullptr) : GetFlushRecPtr(nullptr);
}

/* A read may wait without limit: for the rest of a long record, or for synchronized_standby_slots. */
static int read_page(XLogReaderState *reader, XLogRecPtr page, int needed, XLogRecPtr record, char *buffer)
{
    cdc_stream *stream = cdc_stream_of(reader->private_data);

    if (stream->reading_ahead &&
        (page + (XLogRecPtr)needed > readable_end() || cdc_waits_for_standbys(stream->decoding->slot)))
        cdc_stream_send(stream);
    return stream->read_page(reader, page, needed, record, buffer);
}

/* The wrappers outlive the stream that installed them, and then serve other plugins, the SQL functions and
 * slot advances. Reading on releases the record that the caller passed in. */
static void read_on(LogicalDecodingContext *decoding)
{
    cdc_stream *stream = cdc_stream_of(decoding);

    if (stream == nullptr || stream->read_page == nullptr || stream->reading_ahead)
        return;
    XLogReaderState *reader = decoding->reader;
    XLogRecPtr stop = Min(reader->EndRecPtr + RUN_SIZE, readable_end() - DISTANCE_KEPT);
    char *problem = nullptr;

    stream->reading_ahead = true;
    while (reader->EndRecPtr < stop && XLogReadRecord(reader, &problem) != nullptr) {
        LogicalDecodingProcessRecord(decoding, reader);
        CHECK_FOR_INTERRUPTS();
    }
    stream->reading_ahead = false;
    cdc_stream_send(stream);
    if (problem != nullptr)
        elog(ERROR, "could not find record while sending logically-decoded data: %s", problem);
}

static void decode_heap(LogicalDecodingContext *decoding, XLogRecordBuffer *record)
{
    heap_decode(decoding, record);
    read_on(decoding);
}

/* COPY writes these. */
static void decode_heap2(LogicalDecodingContext *decoding, XLogRecordBuffer *record)
{
    heap2_decode(decoding, record);
    read_on(decoding);
}

/* Leaves alone an entry that another extension has replaced. */
static void install(RmgrId manager, record_decoder original, record_decoder wrapper)
{
    if (RmgrTable[manager].rm_decode == original)
        RmgrTable[manager].rm_decode = wrapper;
}

void cdc_read_ahead_start(cdc_stream *stream, bool creating_slot)
{
    XLogReaderRoutine *routine = &stream->decoding->reader->routine;

    /* The SQL functions, which a replication connection can call too, must stop where they are told to. */
    if (!am_walsender || creating_slot || IsTransactionState())
        return;
    install(RM_HEAP_ID, heap_decode, decode_heap);
    install(RM_HEAP2_ID, heap2_decode, decode_heap2);
    stream->read_page = routine->page_read;
    routine->page_read = read_page;
}

#else

void cdc_read_ahead_start(cdc_stream *stream, bool creating_slot)
{
}

#endif
