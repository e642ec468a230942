#include "source/odbc/untracked.h"

#include <xxhash.h>

#include "base/memory.h"
#include "base/order.h"
#include "source/odbc/scan.h"

enum { MOST_KNOWN = 1024 * 1024 }; /* for all of a thread's tables */

typedef struct {
    uint64_t hash;
    bool matched; /* equal rows of a table with no key each have an item */
} known_row;

typedef struct {
    cdc_odbc_worker *worker;
    const cdc_odbc_table *table;
    const cdc_odbc_tracking *tracking;
    cdc_buffer *known; /* NULL: send nothing */
    cdc_buffer seen;
    uint64_t digest;
} pass;

static bool take_known(cdc_buffer *known, uint64_t hash)
{
    known_row *rows = (known_row *)known->data;
    size_t count = known->size / sizeof *rows, low = 0;

    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;

        if (rows[middle].hash < hash || (rows[middle].hash == hash && rows[middle].matched))
            low = middle + 1;
        else
            high = middle;
    }
    if (low == count || rows[low].hash != hash)
        return false;
    return rows[low].matched = true;
}

static void sift(pass *work, const cdc_odbc_batch *page)
{
    size_t room = MOST_KNOWN / work->worker->tables.count * sizeof(known_row);
    cdc_odbc_batch *news = cdc_odbc_batch_new();

    for (size_t i = 0; i < page->count; i++) {
        cdc_bytes bytes = cdc_odbc_entry_bytes(page, cdc_odbc_entry_at(page, i));
        known_row row = {XXH3_64bits(bytes.data, bytes.size), false};

        work->digest += row.hash;
        if (work->seen.size < room)
            cdc_buffer_append(&work->seen, &row, sizeof row);
        if (work->known != nullptr && !take_known(work->known, row.hash))
            cdc_odbc_batch_add_copy(news, page, i);
    }
    if (news->count > 0)
        cdc_odbc_send(work->worker, news);
    else
        cdc_odbc_batch_free(news);
}

static bool go_through(pass *work, cdc_error *error)
{
    cdc_odbc_scan scan;
    bool ok = true;

    work->seen.size = work->digest = 0;
    cdc_odbc_scan_init(&scan, work->worker->config);
    scan.from = cdc_format("%s t", work->table->from);
    scan.filter = cdc_format("%s IS NULL", work->tracking->sql);
    cdc_odbc_scan_select_columns(&scan, work->table);
    cdc_odbc_scan_order_by_key(&scan, work->table);
    while (ok && !scan.done && cdc_odbc_wanted(work->worker)) {
        cdc_odbc_batch *page = cdc_odbc_batch_new();

        ok = cdc_odbc_scan_fill(&scan, work->worker, work->table,
                                work->tracking->is_time ? CDC_EVENT_UPDATE : CDC_EVENT_INSERT, page, error);
        if (ok)
            sift(work, page);
        cdc_odbc_batch_free(page);
    }
    cdc_odbc_scan_free(&scan);
    return ok;
}

bool cdc_odbc_poll_untracked(cdc_odbc_worker *worker, const cdc_odbc_table *table,
                             const cdc_odbc_tracking *tracking, bool silently, cdc_buffer *known,
                             cdc_odbc_progress *progress, cdc_error *error)
{
    pass work = {.worker = worker, .table = table, .tracking = tracking};
    bool ok = go_through(&work, error);

    if (ok && work.digest != progress->digest && !silently) {
        work.known = known;
        ok = cdc_odbc_table_unchanged(&worker->link, table, error) && go_through(&work, error);
    }
    cdc_buffer_free(known);
    if (!ok) {
        cdc_buffer_free(&work.seen);
        return false;
    }
    if (work.seen.size > 0)
        qsort(work.seen.data, work.seen.size / sizeof(known_row), sizeof(known_row), cdc_compare_uint64);
    *known = work.seen;
    progress->digest = work.digest;
    return true;
}
