#include "source/file/stream.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/clock.h"
#include "ops/log.h"

enum { SCAN_INTERVAL_MS = 100, FILES_PER_SCAN_MS = 10 };

static bool is_finished(const cdc_ledger_entry *entry)
{
    return entry->progress.finished == entry->facts.stamp;
}

/* Either clock will do: the file's own spares a wait at the start, and ours serves if the file's runs ahead.
 */
static bool has_settled(const cdc_file_stream *stream, const cdc_ledger_entry *entry)
{
    int64_t settle_ms = stream->ledger->options->settle_ms;

    return cdc_now_ms() - entry->unchanged_since_ms >= settle_ms ||
           cdc_unix_micros() - entry->facts.changed_micros >= settle_ms * 1000;
}

static void skip_finished(cdc_file_stream *stream)
{
    while (stream->current < stream->ledger->count && is_finished(&stream->ledger->entries[stream->current]))
        stream->current++;
}

static void emit_boundary(cdc_file_stream *stream, cdc_event *event)
{
    stream->ledger->unsaved = false;
    event->type = CDC_EVENT_BOUNDARY;
    event->position = (cdc_position){++stream->ledger->batch, stream->events + 1};
    event->behind = stream->reading || stream->current < stream->ledger->count;
    stream->events = stream->batch_bytes = 0;
}

static void emit_change(cdc_file_stream *stream, cdc_event_type type, cdc_event *event)
{
    event->type = type;
    event->position = (cdc_position){stream->ledger->batch + 1, ++stream->events};
}

static void end_batch(cdc_file_stream *stream, cdc_reader_status status, cdc_event *event)
{
    cdc_ledger_entry *entry = &stream->ledger->entries[stream->current];

    entry->progress =
        (cdc_file_progress){cdc_reader_place(stream->reader), cdc_reader_digest(stream->reader),
                            status == CDC_READER_END ? entry->facts.stamp : 0, entry->facts.size};
    if (status == CDC_READER_END) {
        cdc_log(CDC_LOG_INFO, "read \"%s\" to its end, at record %" PRIu64, entry->name,
                entry->progress.place.records);
        cdc_reader_close(stream->reader);
        stream->reading = false;
        skip_finished(stream);
    }
    emit_boundary(stream, event);
}

static bool give_up_file(cdc_file_stream *stream, cdc_reader_status status, cdc_error *error)
{
    cdc_reader_close(stream->reader);
    stream->reading = false;
    if (status == CDC_READER_CHANGED) {
        stream->next_scan_ms = 0;
        stream->waiting = true; /* or a file that never stops changing would keep the caller out */
        return true;
    }
    if (status == CDC_READER_FAILED || stream->once)
        return false;
    stream->ledger->entries[stream->current].incomplete = true;
    cdc_log_error(CDC_LOG_WARNING, error);
    cdc_log(CDC_LOG_WARNING, "waiting for the rest of \"%s\"", stream->ledger->entries[stream->current].name);
    return true;
}

static bool read_on(cdc_file_stream *stream, cdc_event *event, cdc_error *error)
{
    cdc_reader_status status = CDC_READER_OK;

    if (stream->events < CDC_FILE_BATCH_ROWS && stream->batch_bytes < CDC_FILE_BATCH_BYTES) {
        status = cdc_reader_next(stream->reader, &event->new_row, &event->caveats, error);
        if (status == CDC_READER_OK) {
            stream->batch_bytes += event->new_row.size;
            emit_change(stream, CDC_EVENT_INSERT, event);
            return true;
        }
    }
    /* The records before a bad one are handed over, and the next call meets it again. */
    if (stream->events == 0 && status != CDC_READER_END)
        return give_up_file(stream, status, error);
    end_batch(stream, status, event);
    return true;
}

static void name_transaction(cdc_transaction *transaction, const cdc_ledger_entry *entry)
{
    *transaction = (cdc_transaction){.commit_time = entry->facts.written_micros};
    for (size_t i = 0; entry->name[i] != 0 && i + 1 < sizeof transaction->id; i++)
        transaction->id[i] = isascii(entry->name[i]) ? entry->name[i] : (char)'?';
}

static void start_again(cdc_file_stream *stream, const cdc_ledger_entry *entry, cdc_event *event)
{
    bool half_read = entry->progress.place.offset < entry->progress.size;

    cdc_log(half_read ? CDC_LOG_WARNING : CDC_LOG_INFO,
            "\"%s\" has new content, in place of %s%" PRIu64
            " records that were delivered; reading it from its start",
            entry->name, half_read ? "records that were never read and " : "", entry->progress.place.records);
    /* A lone file is the table. The files of a folder are deliveries, which add to it. */
    if (stream->ledger->is_folder)
        stream->ledger->files_gone = true;
    else
        emit_change(stream, CDC_EVENT_TRUNCATE, event);
}

static bool open_current(cdc_file_stream *stream, cdc_event *event, cdc_error *error)
{
    const cdc_ledger_entry *entry = &stream->ledger->entries[stream->current];
    cdc_reader_status status = cdc_ledger_open(stream->ledger, stream->current, stream->reader, error);

    if (status == CDC_READER_OK)
        status = cdc_reader_resume(stream->reader, &entry->progress.place, &entry->progress.digest, error);
    if (status != CDC_READER_OK && status != CDC_READER_END)
        return give_up_file(stream, status, error);
    stream->reading = true;
    name_transaction(&stream->transaction, entry);
    if (status == CDC_READER_END)
        start_again(stream, entry, event);
    return true;
}

static bool scan(cdc_file_stream *stream, cdc_error *error)
{
    bool was_missing = stream->missing;

    if (!cdc_ledger_scan(stream->ledger, stream->recover, &stream->missing, error)) {
        if (!stream->missing || stream->once)
            return false;
        if (!was_missing)
            cdc_log(CDC_LOG_WARNING, "%s; waiting for it", error->message);
    }
    stream->next_scan_ms =
        cdc_now_ms() + SCAN_INTERVAL_MS + (int64_t)stream->ledger->count / FILES_PER_SCAN_MS;
    stream->current = 0;
    skip_finished(stream);
    return true;
}

/* Files are read in order, so one that is not ready holds back those after it. */
static bool current_is_ready(const cdc_file_stream *stream)
{
    if (stream->current == stream->ledger->count || stream->missing)
        return false;
    const cdc_ledger_entry *entry = &stream->ledger->entries[stream->current];
    return !entry->incomplete && has_settled(stream, entry);
}

static bool owes_first_files(const cdc_file_stream *stream)
{
    for (size_t i = stream->current; i < stream->ledger->count; i++)
        if (!stream->ledger->entries[i].late && !is_finished(&stream->ledger->entries[i]))
            return true;
    return false;
}

/* Does one thing, which may not give an event. */
static bool step(cdc_file_stream *stream, cdc_event *event, cdc_error *error)
{
    if (stream->reading)
        return read_on(stream, event, error);
    if (stream->next_scan_ms == 0)
        return scan(stream, error);
    if (stream->ledger->unsaved) {
        emit_boundary(stream, event);
    } else if (!stream->caught_up && !owes_first_files(stream)) {
        stream->caught_up = true;
        event->type = CDC_EVENT_CAUGHT_UP;
    } else if (current_is_ready(stream)) {
        return open_current(stream, event, error);
    } else if (cdc_now_ms() >= stream->next_scan_ms) {
        return scan(stream, error);
    } else {
        stream->waiting = true;
    }
    return true;
}

bool cdc_file_stream_next(cdc_file_stream *stream, int wait_ms, cdc_event *event, cdc_error *error)
{
    event->transaction = &stream->transaction;
    for (stream->waiting = false; event->type == CDC_EVENT_NONE && !stream->waiting;)
        if (!step(stream, event, error))
            return false;
    if (stream->waiting && wait_ms > 0)
        cdc_sleep_ms(wait_ms < SCAN_INTERVAL_MS ? wait_ms : SCAN_INTERVAL_MS);
    return true;
}
