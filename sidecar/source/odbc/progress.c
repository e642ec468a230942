#include "source/odbc/progress.h"

#include "base/memory.h"
#include "odbc_bookmark.pb-c.h"
#include "source/table.h"

enum { VERSION = 1 };

void cdc_odbc_set_text(char **text, const char *value)
{
    char *copy = cdc_copy_text(value);

    free(*text);
    *text = copy;
}

void cdc_odbc_progress_copy(cdc_odbc_progress *to, const cdc_odbc_progress *from)
{
    cdc_odbc_progress_clear(to);
    *to = *from;
    to->mark = cdc_copy_text(from->mark);
    to->bound = cdc_copy_text(from->bound);
    to->cursor = (cdc_buffer){};
    cdc_buffer_append(&to->cursor, from->cursor.data, from->cursor.size);
}

void cdc_odbc_progress_clear(cdc_odbc_progress *progress)
{
    cdc_odbc_set_text(&progress->mark, nullptr);
    cdc_odbc_set_text(&progress->bound, nullptr);
    cdc_buffer_free(&progress->cursor);
}

cdc_odbc_progress *cdc_odbc_bookmark_find(const cdc_odbc_bookmark *bookmark, uint64_t table)
{
    for (size_t i = 0; i < bookmark->count; i++)
        if (bookmark->items[i].table == table)
            return &bookmark->items[i];
    return nullptr;
}

void cdc_odbc_bookmark_put(cdc_odbc_bookmark *bookmark, const cdc_odbc_progress *progress)
{
    cdc_odbc_progress *place = cdc_odbc_bookmark_find(bookmark, progress->table);

    if (place == nullptr) {
        bookmark->items = cdc_reallocate(bookmark->items, (bookmark->count + 1) * sizeof *place);
        place = &bookmark->items[bookmark->count++];
        *place = (cdc_odbc_progress){};
    }
    cdc_odbc_progress_copy(place, progress);
}

void cdc_odbc_bookmark_forget(cdc_odbc_bookmark *bookmark, uint64_t table)
{
    cdc_odbc_progress *place = cdc_odbc_bookmark_find(bookmark, table);

    if (place == nullptr)
        return;
    cdc_odbc_progress_clear(place);
    *place = bookmark->items[--bookmark->count];
}

void cdc_odbc_bookmark_write(const cdc_odbc_bookmark *bookmark, cdc_buffer *out)
{
    Cdcproto__OdbcBookmark head = CDCPROTO__ODBC_BOOKMARK__INIT, part = CDCPROTO__ODBC_BOOKMARK__INIT;
    Cdcproto__OdbcProgress one, *list = &one;

    head.version = VERSION;
    head.counter = bookmark->counter;
    cdc_pack(&head.base, out);
    /* Messages joined end to end are one message. */
    part.progress = &list;
    part.n_progress = 1;
    for (const cdc_odbc_progress *item = bookmark->items; item < bookmark->items + bookmark->count; item++) {
        cdcproto__odbc_progress__init(&one);
        one.table = item->table;
        one.method = item->method;
        one.mark = item->mark;
        one.bound = item->bound;
        one.cursor = (ProtobufCBinaryData){item->cursor.size, item->cursor.data};
        one.sampled_at = item->sampled_at;
        one.digest = item->digest;
        cdc_pack(&part.base, out);
    }
}

bool cdc_odbc_bookmark_read(cdc_odbc_bookmark *bookmark, cdc_bytes stored, cdc_error *error)
{
    cdc_odbc_bookmark_free(bookmark);
    if (stored.size == 0)
        return true;
    Cdcproto__OdbcBookmark *message = cdcproto__odbc_bookmark__unpack(nullptr, stored.size, stored.data);
    bool ok = message != nullptr && message->version == VERSION;

    for (size_t i = 0; ok && i < message->n_progress; i++) {
        const Cdcproto__OdbcProgress *one = message->progress[i];
        cdc_odbc_progress item = {one->table,
                                  one->method,
                                  one->mark[0] != 0 ? one->mark : nullptr,
                                  one->bound[0] != 0 ? one->bound : nullptr,
                                  {one->cursor.data, one->cursor.len, one->cursor.len},
                                  one->sampled_at,
                                  one->digest};

        cdc_odbc_bookmark_put(bookmark, &item);
    }
    bookmark->counter = ok ? message->counter : 0;
    if (message != nullptr)
        cdcproto__odbc_bookmark__free_unpacked(message, nullptr);
    if (ok)
        return true;
    cdc_fail(error, CDC_ERROR_FATAL, "the stored position is not one that this release's odbc source wrote");
    return cdc_hint(error, "Give this pipeline a name of its own, or run the release that wrote it.");
}

void cdc_odbc_bookmark_free(cdc_odbc_bookmark *bookmark)
{
    for (size_t i = 0; i < bookmark->count; i++)
        cdc_odbc_progress_clear(&bookmark->items[i]);
    free(bookmark->items);
    bookmark->items = nullptr;
    bookmark->counter = bookmark->count = 0;
}
