#include "source/file/snapshot.h"

#include <xxhash.h>

#include "source/file/stream.h"

void cdc_file_snapshot_free(cdc_file_snapshot *snapshot)
{
    cdc_buffer_free(&snapshot->cursor);
    *snapshot = (cdc_file_snapshot){};
}

void cdc_file_snapshot_open(cdc_file_snapshot *snapshot, cdc_bytes cursor)
{
    Cdcproto__File__Cursor *stored = cdcproto__file__cursor__unpack(nullptr, cursor.size, cursor.data);

    cdc_file_snapshot_free(snapshot);
    snapshot->open = true;
    cdcproto__file__cursor__init(&snapshot->at);
    snapshot->place = cdc_file_place_copy(stored != nullptr ? stored->place : nullptr);
    if (stored != nullptr) {
        snapshot->at.listing = stored->listing;
        snapshot->at.file = stored->file;
        cdcproto__file__cursor__free_unpacked(stored, nullptr);
    }
}

/* Returns false if the files are not those of the cursor. */
static bool begin(cdc_file_snapshot *snapshot, const cdc_ledger *ledger)
{
    uint64_t listing = 1, stored = snapshot->at.listing;

    for (size_t i = 0; i < ledger->count; i++) {
        listing = XXH3_64bits_withSeed(&ledger->entries[i].facts.stamp, sizeof(uint64_t), listing) | 1;
        snapshot->bytes_before += i < snapshot->at.file ? ledger->entries[i].facts.size : 0;
        snapshot->bytes_in_all += ledger->entries[i].facts.size;
    }
    snapshot->at.listing = listing;
    return stored == 0 || stored == listing;
}

static void end_chunk(cdc_file_snapshot *snapshot, const cdc_reader *reader, cdc_event *event)
{
    if (snapshot->file_is_open)
        snapshot->place = cdc_reader_place(reader);
    snapshot->at.place = &snapshot->place;
    snapshot->cursor.size = snapshot->chunk_rows = snapshot->chunk_bytes = 0;
    cdc_pack(&snapshot->at.base, &snapshot->cursor);
    event->type = CDC_EVENT_READ_CHUNK;
    event->cursor = cdc_buffer_bytes(&snapshot->cursor);
    event->fraction_read =
        (double)(snapshot->bytes_before + snapshot->place.offset) / (double)snapshot->bytes_in_all;
}

static cdc_reader_status next_row(cdc_file_snapshot *snapshot, const cdc_ledger *ledger, cdc_reader *reader,
                                  cdc_event *event)
{
    for (; snapshot->at.file < ledger->count; snapshot->at.file++) {
        cdc_reader_status status = CDC_READER_OK;

        if (!snapshot->file_is_open) {
            status = cdc_ledger_open(ledger, snapshot->at.file, reader, &snapshot->problem);
            if (status == CDC_READER_OK)
                status = cdc_reader_resume(reader, &snapshot->place, nullptr, &snapshot->problem);
            snapshot->file_is_open = true;
        }
        if (status == CDC_READER_OK)
            status = cdc_reader_next(reader, &event->new_row, &event->caveats, &snapshot->problem);
        if (status != CDC_READER_END)
            return status;
        snapshot->file_is_open = false;
        snapshot->place = cdc_file_place_copy(nullptr);
        snapshot->bytes_before += ledger->entries[snapshot->at.file].facts.size;
    }
    return CDC_READER_END;
}

bool cdc_file_snapshot_next(cdc_file_snapshot *snapshot, const cdc_ledger *ledger, cdc_reader *reader,
                            cdc_event *event, cdc_error *error)
{
    if (!snapshot->begun) {
        snapshot->begun = snapshot->open = begin(snapshot, ledger);
        event->type = snapshot->open ? CDC_EVENT_READ_START : CDC_EVENT_READ_VOID;
        return true;
    }
    if (snapshot->chunk_rows == CDC_FILE_BATCH_ROWS || snapshot->chunk_bytes >= CDC_FILE_BATCH_BYTES) {
        end_chunk(snapshot, reader, event);
        return true;
    }

    cdc_reader_status status = next_row(snapshot, ledger, reader, event);
    if (status == CDC_READER_OK) {
        snapshot->chunk_rows++;
        snapshot->chunk_bytes += event->new_row.size;
        event->type = CDC_EVENT_READ_ROW;
        return true;
    }
    cdc_reader_close(reader);
    snapshot->open = snapshot->begun = false;
    event->type = status == CDC_READER_END ? CDC_EVENT_READ_END : CDC_EVENT_READ_VOID;
    if (status == CDC_READER_END || status == CDC_READER_CHANGED)
        return true;
    *error = snapshot->problem;
    snapshot->problem.class = CDC_ERROR_TABLE;
    event->problem = &snapshot->problem;
    return error->class != CDC_ERROR_RETRY;
}
