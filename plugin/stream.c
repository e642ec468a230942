#include "stream.h"

#include "utils/memutils.h"

#include "fields.h"

enum {
    FRAME_SIZE = 64 * 1024,
    KEPT_CAPACITY = 1024 * 1024,
    EVENT_OVERHEAD = 96, /* more than the tags, lengths and numbers of any one event */
};

static void clear(cdc_buffer *buffer)
{
    buffer->size = 0;
    if (buffer->capacity > KEPT_CAPACITY) {
        buffer->data = cdc_reallocate(buffer->data, KEPT_CAPACITY);
        buffer->capacity = KEPT_CAPACITY;
    }
}

/* OutputPluginWrite would label the message with the commit in progress, which a client might confirm, and
 * refuses to run between callbacks. */
void cdc_stream_send(cdc_stream *stream)
{
    LogicalDecodingContext *decoding = stream->decoding;

    if (stream->frame.size == 0)
        return;
    decoding->prepare_write(decoding, stream->complete_lsn, stream->xid, true);
    appendBinaryStringInfo(decoding->out, (const char *)stream->frame.data, (int)stream->frame.size);
    clear(&stream->frame);
    decoding->write(decoding, stream->complete_lsn, stream->xid, true);
    stream->rows->settings_pinned = false;
}

/* Adds an event, and returns its `size` bytes for the caller to fill. */
CDC_INLINE uint8_t *open_event(cdc_stream *stream, uint32_t event, size_t size)
{
    if (stream->frame.size + size > FRAME_SIZE)
        cdc_stream_send(stream);
    uint8_t *end = cdc_buffer_reserve(&stream->frame, size + EVENT_OVERHEAD);

    end = cdc_write_tag(end, CDC_FRAME_EVENTS, CDC_WIRE_BYTES);
    end = cdc_varint_write(end, 1 + cdc_varint_size(size) + size);
    end = cdc_write_tag(end, event, CDC_WIRE_BYTES);
    end = cdc_varint_write(end, size);
    stream->frame.size = (size_t)(end - stream->frame.data) + size;
    return end;
}

CDC_INLINE uint8_t *write_lsn(uint8_t *end, uint32_t number, XLogRecPtr lsn)
{
    end = cdc_write_tag(end, number, CDC_WIRE_FIXED64);
    for (int i = 0; i < 8; i++)
        *end++ = (uint8_t)(lsn >> (8 * i));
    return end;
}

CDC_INLINE uint8_t *write_raw(uint8_t *end, const void *data, size_t size)
{
    memcpy(end, data, size);
    return end + size;
}

CDC_INLINE uint8_t *write_bytes(uint8_t *end, uint32_t number, cdc_bytes bytes)
{
    end = cdc_varint_write(cdc_write_tag(end, number, CDC_WIRE_BYTES), bytes.size);
    return write_raw(end, bytes.data, bytes.size);
}

/* The size of a field whose number is below 16. */
CDC_INLINE size_t bytes_size(size_t size)
{
    return 1 + cdc_varint_size(size) + size;
}

static void put_event(cdc_stream *stream, uint32_t event, const uint8_t *fields, const uint8_t *end)
{
    size_t size = (size_t)(end - fields);

    memcpy(open_event(stream, event, size), fields, size);
}

static void put_begin(cdc_stream *stream, ReorderBufferTXN *txn)
{
    uint8_t fields[EVENT_OVERHEAD];
    uint8_t *end = write_lsn(fields, CDC_BEGIN_COMMIT_LSN, txn->final_lsn);

    end = cdc_write_unless_zero(end, CDC_BEGIN_XID, txn->xid);
    end = cdc_write_unless_zero(end, CDC_BEGIN_COMMIT_TIME,
                                (uint64)(cdc_commit_time(txn) + CDC_MICROS_1970_TO_2000));
    put_event(stream, CDC_EVENT_FIELD_BEGIN, fields, end);
    stream->xid = txn->xid;
    stream->begun = true;
}

CDC_INLINE void introduce(cdc_stream *stream, ReorderBufferTXN *txn, cdc_plan *plan)
{
    if (!stream->begun)
        put_begin(stream, txn);
    if (plan != nullptr && !plan->description_sent) {
        put_event(stream, CDC_EVENT_FIELD_TABLE, plan->description.data,
                  plan->description.data + plan->description.size);
        plan->description_sent = true;
    }
}

void cdc_stream_change(cdc_stream *stream, ReorderBufferTXN *txn, cdc_plan *plan, unsigned op, bool has_new,
                       bool has_old)
{
    cdc_rows *rows = stream->rows;
    uint8_t fields[EVENT_OVERHEAD];
    uint8_t *end = cdc_write_unless_zero(fields, CDC_CHANGE_RELATION, plan->relation);

    if (rows->omitted_bytes != 0) {
        has_new = has_old = false;
        rows->notes.size = 0;
    }
    end = cdc_write_unless_zero(end, CDC_CHANGE_OP, op);
    end = cdc_write_unless_zero(end, CDC_CHANGE_ORDINAL, stream->ordinal);
    if (has_old)
        end = cdc_write_unless_zero(end, CDC_CHANGE_OLD_KIND,
                                    plan->identity_full ? CDC_OLD_KIND_WHOLE : CDC_OLD_KIND_IDENTITY);
    end = cdc_write_unless_zero(end, CDC_CHANGE_OMITTED_BYTES, rows->omitted_bytes);
    size_t fields_size = (size_t)(end - fields);

    introduce(stream, txn, plan);
    end = open_event(stream, CDC_EVENT_FIELD_CHANGE,
                     fields_size + (has_new ? bytes_size(rows->new_row.size) : 0) +
                         (has_old ? bytes_size(rows->old_row.size) : 0) + rows->notes.size);
    end = write_raw(end, fields, fields_size);
    if (has_new)
        end = write_bytes(end, CDC_CHANGE_NEW_ROW, cdc_buffer_bytes(&rows->new_row));
    if (has_old)
        end = write_bytes(end, CDC_CHANGE_OLD_ROW, cdc_buffer_bytes(&rows->old_row));
    if (rows->notes.size > 0)
        write_raw(end, rows->notes.data, rows->notes.size);
    clear(&rows->new_row);
    clear(&rows->old_row);
    clear(&rows->notes);
}

void cdc_stream_truncate(cdc_stream *stream, ReorderBufferTXN *txn, cdc_plan *plan, bool partial)
{
    uint8_t fields[EVENT_OVERHEAD];
    uint8_t *end = cdc_write_unless_zero(fields, CDC_TRUNCATE_RELATION, plan->relation);

    end = cdc_write_unless_zero(end, CDC_TRUNCATE_ORDINAL, stream->ordinal);
    end = cdc_write_unless_zero(end, CDC_TRUNCATE_PARTIAL, partial);
    introduce(stream, txn, plan);
    put_event(stream, CDC_EVENT_FIELD_TRUNCATE, fields, end);
}

void cdc_stream_rewrite(cdc_stream *stream, ReorderBufferTXN *txn, cdc_plan *plan)
{
    uint8_t fields[EVENT_OVERHEAD];
    uint8_t *end = cdc_write_unless_zero(fields, CDC_REWRITE_RELATION, plan->relation);

    end = cdc_write_unless_zero(end, CDC_REWRITE_ORDINAL, stream->ordinal);
    introduce(stream, txn, plan);
    put_event(stream, CDC_EVENT_FIELD_REWRITE, fields, end);
}

void cdc_stream_message(cdc_stream *stream, ReorderBufferTXN *txn, const char *prefix, cdc_bytes content)
{
    size_t size =
        bytes_size(strlen(prefix)) + bytes_size(content.size) + 1 + cdc_varint_size(stream->ordinal);

    introduce(stream, txn, nullptr);
    uint8_t *end = open_event(stream, CDC_EVENT_FIELD_MESSAGE, size);

    end = write_bytes(end, CDC_MESSAGE_PREFIX, cdc_text_bytes(prefix));
    end = write_bytes(end, CDC_MESSAGE_CONTENT, content);
    cdc_write_unless_zero(end, CDC_MESSAGE_ORDINAL, stream->ordinal);
}

void cdc_stream_commit(cdc_stream *stream, ReorderBufferTXN *txn, bool catalog_changed, const List *altered)
{
    uint8_t fields[EVENT_OVERHEAD];
    uint8_t *end = write_lsn(fields, CDC_COMMIT_END_LSN, txn->end_lsn);

    end = cdc_write_unless_zero(end, CDC_COMMIT_ORDINAL, stream->ordinal + 1);
    end = cdc_write_unless_zero(end, CDC_COMMIT_CATALOG_CHANGED, catalog_changed);
    size_t size = (size_t)(end - fields), count = (size_t)list_length(altered);

    introduce(stream, txn, nullptr);
    end = open_event(stream, CDC_EVENT_FIELD_COMMIT, size + (count > 0 ? bytes_size(4 * count) : 0));
    end = write_raw(end, fields, size);
    if (count > 0)
        end = cdc_varint_write(cdc_write_tag(end, CDC_COMMIT_ALTERED_TYPES, CDC_WIRE_BYTES), 4 * count);
    for (size_t i = 0; i < 4 * count; i++)
        *end++ = (uint8_t)(list_nth_oid(altered, (int)(i / 4)) >> (8 * (i % 4)));
    stream->complete_lsn = txn->end_lsn;
    if (!stream->reading_ahead)
        cdc_stream_send(stream);
}
