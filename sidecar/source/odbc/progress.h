/* progress.h - how far each table has got. The fields are those of odbc_bookmark.proto. */
#ifndef CDC_ODBC_PROGRESS_H
#define CDC_ODBC_PROGRESS_H

#include "base/error.h"
#include "buffer.h"

typedef struct {
    uint64_t table, method;
    char *mark, *bound; /* NULL if none */
    cdc_buffer cursor;
    int64_t sampled_at;
    uint64_t digest;
} cdc_odbc_progress;

void cdc_odbc_progress_copy(cdc_odbc_progress *to, const cdc_odbc_progress *from);
void cdc_odbc_progress_clear(cdc_odbc_progress *progress);

/* Replaces *text with a copy of `value`, which may be NULL. */
void cdc_odbc_set_text(char **text, const char *value);

/* All zeros is the first start. */
typedef struct {
    uint64_t counter;
    cdc_odbc_progress *items;
    size_t count;
} cdc_odbc_bookmark;

cdc_odbc_progress *cdc_odbc_bookmark_find(const cdc_odbc_bookmark *bookmark, uint64_t table); /* or NULL */
void cdc_odbc_bookmark_put(cdc_odbc_bookmark *bookmark, const cdc_odbc_progress *progress);
void cdc_odbc_bookmark_forget(cdc_odbc_bookmark *bookmark, uint64_t table);
void cdc_odbc_bookmark_write(const cdc_odbc_bookmark *bookmark, cdc_buffer *out);
bool cdc_odbc_bookmark_read(cdc_odbc_bookmark *bookmark, cdc_bytes stored, cdc_error *error);
void cdc_odbc_bookmark_free(cdc_odbc_bookmark *bookmark);

#endif
