/* batch.h - events that a thread has made ready, and which are delivered together. */
#ifndef CDC_ODBC_BATCH_H
#define CDC_ODBC_BATCH_H

#include "charset.h"
#include "source/odbc/describe.h"
#include "source/odbc/progress.h"
#include "source/source.h"

enum { CDC_ODBC_BATCH_BYTES = 2 * 1024 * 1024 };

/* Its new row, old row and caveats lie in that order in the batch's bytes. BAD_TABLE has its error there. */
typedef struct {
    cdc_event_type type;
    Cdcproto__OldRow old_kind;
    const cdc_odbc_table *table;
    int64_t commit_time;
    size_t start, new_size, old_size, caveats_size;
    size_t transaction_size; /* of an id that follows the rest */
} cdc_odbc_entry;

typedef struct cdc_odbc_batch {
    cdc_buffer entries, bytes;
    size_t count;
    cdc_odbc_bookmark progress; /* what changes in the bookmark once the entries are handed over */
    bool behind;
    bool last;          /* the thread has caught up, or the read is over */
    cdc_error *failure; /* the thread has ended on this; or NULL */
    struct cdc_odbc_batch *next;
} cdc_odbc_batch;

cdc_odbc_batch *cdc_odbc_batch_new(void);
void cdc_odbc_batch_free(cdc_odbc_batch *batch); /* accepts NULL */

static inline cdc_odbc_entry *cdc_odbc_entry_at(const cdc_odbc_batch *batch, size_t index)
{
    return (cdc_odbc_entry *)batch->entries.data + index;
}

static inline cdc_bytes cdc_odbc_entry_bytes(const cdc_odbc_batch *batch, const cdc_odbc_entry *entry)
{
    return (cdc_bytes){batch->bytes.data + entry->start,
                       entry->new_size + entry->old_size + entry->caveats_size};
}

/* Adds an event that has no rows. */
cdc_odbc_entry *cdc_odbc_batch_add(cdc_odbc_batch *batch, cdc_event_type type, const cdc_odbc_table *table);
void cdc_odbc_batch_add_problem(cdc_odbc_batch *batch, const cdc_odbc_table *table, const cdc_error *error);
void cdc_odbc_batch_add_copy(cdc_odbc_batch *batch, const cdc_odbc_batch *from, size_t index);

/* One for each thread. */
typedef struct {
    cdc_charset *charset;
    cdc_buffer caveats;
} cdc_odbc_encoder;

void cdc_odbc_encoder_free(cdc_odbc_encoder *encoder); /* all zeros is ready for use */

/* Either row may be NULL. Of the old one only the key is kept, unless the table reports whole old rows.
 * Fails, with class TABLE and nothing added, on a value that does not fit its column. */
bool cdc_odbc_batch_add_row(cdc_odbc_batch *batch, cdc_odbc_encoder *encoder, cdc_event_type type,
                            const cdc_odbc_table *table, const cdc_bytes *new_row, const cdc_bytes *old_row,
                            cdc_error *error);

#endif
