/* snapshot.h - reads all the files of a ledger from their starts, for a resync or for `verify`. */
#ifndef CDC_FILE_SNAPSHOT_H
#define CDC_FILE_SNAPSHOT_H

#include "source/file/ledger.h"
#include "source/source.h"

/* All zeros is no read. The ledger must not change from the first event of a read to its last. */
typedef struct {
    bool open, begun;
    bool file_is_open;
    Cdcproto__File__Cursor at;
    cdc_file_place place;
    size_t chunk_rows, chunk_bytes;
    uint64_t bytes_before, bytes_in_all;
    cdc_buffer cursor;
    cdc_error problem;
} cdc_file_snapshot;

void cdc_file_snapshot_open(cdc_file_snapshot *snapshot, cdc_bytes cursor);
void cdc_file_snapshot_free(cdc_file_snapshot *snapshot);

bool cdc_file_snapshot_next(cdc_file_snapshot *snapshot, const cdc_ledger *ledger, cdc_reader *reader,
                            cdc_event *event, cdc_error *error);

#endif
