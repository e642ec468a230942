/* ledger.h - the files that are there, in the order of their names, and how much of each has been handed
 * over. */
#ifndef CDC_LEDGER_H
#define CDC_LEDGER_H

#include "source/file/reader.h"

enum { CDC_LEDGER_FILES_MAX = 20000 };

typedef struct {
    cdc_file_place place;
    uint64_t digest;
    uint64_t finished; /* the stamp at which the file was read to its end */
    uint64_t size;     /* when it was last read */
} cdc_file_progress;

typedef struct {
    char *name;
    cdc_file_facts facts;
    cdc_file_progress progress;
    int64_t unchanged_since_ms;
    bool incomplete; /* with these facts, it ends inside a record */
    bool late;       /* it came after the first scan */
    bool known;      /* it was in the ledger before the last scan */
} cdc_ledger_entry;

/* Set `path` and `options`, and leave the rest zero. */
typedef struct {
    const char *path;
    const cdc_file_options *options;
    bool is_folder;
    cdc_ledger_entry *entries;
    size_t count;
    uint64_t batch;
    bool files_gone; /* see file_bookmark.proto */
    bool scanned;
    bool unsaved; /* a scan changed what a bookmark would say */
} cdc_ledger;

/* A failure changes nothing, and sets *missing if the path has gone. A file that went before it was read to
 * its end is a gap, and so an error, unless `recover`. */
bool cdc_ledger_scan(cdc_ledger *ledger, bool recover, bool *missing, cdc_error *error);
void cdc_ledger_free(cdc_ledger *ledger);

cdc_reader_status cdc_ledger_open(const cdc_ledger *ledger, size_t index, cdc_reader *reader,
                                  cdc_error *error);

void cdc_ledger_save(const cdc_ledger *ledger, cdc_buffer *bookmark);
bool cdc_ledger_restore(cdc_ledger *ledger, cdc_bytes bookmark, cdc_error *error);

/* Takes the values alone, which outlive the message that they came in. NULL is the start of a file. */
cdc_file_place cdc_file_place_copy(const cdc_file_place *unpacked);

#endif
