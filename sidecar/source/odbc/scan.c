#include "source/odbc/scan.h"

#include "base/memory.h"
#include "source/odbc/sql.h"
#include "wire.h"

enum { FIRST_PAGE_ROWS = 16, GROWTH = 4, CELL_OVERHEAD = 8 };

void cdc_odbc_scan_init(cdc_odbc_scan *scan, const cdc_config *config)
{
    size_t most = (size_t)config->source.odbc.batch_rows;

    *scan = (cdc_odbc_scan){.most_rows = most,
                            .most_bytes = CDC_ODBC_BATCH_BYTES,
                            .page_rows = most < FIRST_PAGE_ROWS ? most : FIRST_PAGE_ROWS};
}

void cdc_odbc_scan_free(cdc_odbc_scan *scan)
{
    for (size_t i = 0; i < scan->order_count; i++)
        free(scan->order[i].sql);
    free(scan->order);
    free(scan->from);
    free(scan->filter);
    cdc_buffer_free(&scan->select);
    cdc_buffer_free(&scan->forms);
    cdc_buffer_free(&scan->cursor);
    *scan = (cdc_odbc_scan){};
}

size_t cdc_odbc_scan_select(cdc_odbc_scan *scan, const cdc_odbc_type *type, char *sql)
{
    cdc_odbc_join(&scan->select, ", ", cdc_odbc_wrap(type->select, sql));
    cdc_buffer_append_byte(&scan->forms, type->kind == CDCPROTO__KIND__KIND_BYTES ? 'b' : 't');
    free(sql);
    return scan->forms.size - 1;
}

void cdc_odbc_scan_order(cdc_odbc_scan *scan, const cdc_odbc_type *type, char *sql, size_t cell)
{
    scan->order = cdc_reallocate(scan->order, (scan->order_count + 1) * sizeof *scan->order);
    scan->order[scan->order_count++] = (cdc_odbc_term){sql, type, cell};
}

void cdc_odbc_scan_select_columns(cdc_odbc_scan *scan, const cdc_odbc_table *table)
{
    for (size_t i = 0; i < table->columns.count; i++)
        cdc_odbc_scan_select(scan, table->columns.items[i].type,
                             cdc_format("t.%s", table->columns.items[i].quoted));
}

bool cdc_odbc_can_page(const cdc_odbc_table *table)
{
    for (size_t i = 0; i < table->key_count; i++)
        if (table->columns.items[table->key[i]].type->flags & CDC_ODBC_UNORDERED)
            return false;
    return table->key_count > 0;
}

void cdc_odbc_scan_order_by_key(cdc_odbc_scan *scan, const cdc_odbc_table *table)
{
    scan->unique = cdc_odbc_can_page(table);
    for (size_t i = 0; scan->unique && i < table->key_count; i++) {
        const cdc_odbc_column *column = &table->columns.items[table->key[i]];

        if (scan->order_count == 0 || scan->order[0].cell != table->key[i])
            cdc_odbc_scan_order(scan, column->type, cdc_format("t.%s", column->quoted), table->key[i]);
    }
}

void cdc_odbc_scan_restart(cdc_odbc_scan *scan, char *filter, cdc_bytes cursor)
{
    free(scan->filter);
    scan->filter = filter;
    scan->cursor.size = 0;
    cdc_buffer_append(&scan->cursor, cursor.data, cursor.size);
    scan->open = scan->done = false;
}

/* a >= x AND (a > x OR (b > y)): few databases compare rows, and the first part lets an index be used. */
static char *after_cursor(cdc_odbc_scan *scan, const cdc_odbc_dialect *dialect, char **values)
{
    cdc_buffer out = {};
    size_t count = 0;

    for (const char *at = cdc_buffer_text(&scan->cursor), *end = at + scan->cursor.size;
         at < end && count < scan->order_count; at += strlen(at) + 1, count++)
        values[count] = cdc_odbc_literal(dialect, scan->order[count].type, at);
    if (count > 1 && dialect->compares_rows) {
        for (size_t i = 0; i < count; i++)
            cdc_buffer_format(&out, "%s%s", i == 0 ? "(" : ", ", scan->order[i].sql);
        for (size_t i = 0; i < count; i++)
            cdc_buffer_format(&out, "%s%s", i == 0 ? ") > (" : ", ", values[i]);
        cdc_buffer_append_byte(&out, ')');
        return cdc_odbc_take(&out);
    }
    for (size_t i = 0; i + 1 < count; i++)
        cdc_buffer_format(&out, "%s >= %s AND (%s > %s OR ", scan->order[i].sql, values[i],
                          scan->order[i].sql, values[i]);
    cdc_buffer_format(&out, "%s > %s", scan->order[count - 1].sql, values[count - 1]);
    for (size_t i = 0; i + 1 < count; i++)
        cdc_buffer_append_byte(&out, ')');
    return cdc_odbc_take(&out);
}

static bool is_paged(const cdc_odbc_scan *scan, const cdc_odbc_dialect *dialect)
{
    return scan->unique && (dialect->limit != nullptr || dialect->top != nullptr);
}

static bool open_page(cdc_odbc_scan *scan, cdc_odbc_link *link, cdc_error *error)
{
    cdc_buffer body = {};

    cdc_buffer_format(&body, "%s FROM %s WHERE 1 = 1", cdc_buffer_text(&scan->select), scan->from);
    if (scan->cursor.size > 0) {
        char **values = cdc_allocate(scan->order_count, sizeof(char *));

        cdc_odbc_join(&body, " AND ", after_cursor(scan, link->dialect, values));
        for (size_t i = 0; i < scan->order_count; i++)
            free(values[i]);
        free(values);
    }
    if (scan->filter != nullptr)
        cdc_buffer_format(&body, " AND (%s)", scan->filter);
    for (size_t i = 0; i < scan->order_count; i++)
        cdc_buffer_format(&body, "%s%s", i == 0 ? " ORDER BY " : ", ", scan->order[i].sql);
    char *sql = cdc_odbc_select(link->dialect, is_paged(scan, link->dialect) ? scan->page_rows : 0,
                                cdc_odbc_take(&body));

    scan->open =
        cdc_odbc_execute(link, sql, error) && cdc_odbc_bind(link, cdc_buffer_text(&scan->forms), error);
    scan->rows_seen = scan->bytes_seen = 0;
    free(sql);
    return scan->open;
}

static void close_page(cdc_odbc_scan *scan, const cdc_odbc_dialect *dialect)
{
    scan->open = false;
    scan->done = !is_paged(scan, dialect) || scan->rows_seen < scan->page_rows;
    if (scan->rows_seen == 0)
        return;
    size_t fitting = scan->most_bytes / (scan->bytes_seen / scan->rows_seen + 1) + 1;
    size_t proven = scan->rows_seen * GROWTH > scan->page_rows ? scan->rows_seen * GROWTH : scan->page_rows;

    scan->page_rows = fitting < proven ? fitting : proven;
    if (scan->page_rows > scan->most_rows)
        scan->page_rows = scan->most_rows;
}

bool cdc_odbc_scan_row(cdc_odbc_scan *scan, cdc_odbc_link *link, const cdc_bytes **row, cdc_error *error)
{
    if ((!scan->open && !open_page(scan, link, error)) || !cdc_odbc_fetch(link, row, error))
        return scan->open = false;
    if (*row == nullptr) {
        close_page(scan, link->dialect);
        return true;
    }
    scan->rows_seen++;
    for (size_t i = 0; i < scan->forms.size; i++)
        scan->bytes_seen += (*row)[i].size + CELL_OVERHEAD;
    scan->cursor.size = 0;
    for (size_t i = 0; scan->unique && i < scan->order_count; i++) {
        cdc_bytes value = (*row)[scan->order[i].cell];

        if (value.data == nullptr)
            return cdc_fail(error, CDC_ERROR_TABLE, "%s, by which its rows are ordered, is NULL in a row",
                            scan->order[i].sql);
        if (scan->order[i].type->kind == CDCPROTO__KIND__KIND_BYTES)
            cdc_buffer_append_hex(&scan->cursor, value);
        else if (memchr(value.data, 0, value.size) == nullptr)
            cdc_buffer_append(&scan->cursor, value.data, value.size);
        else
            return cdc_fail(error, CDC_ERROR_TABLE, "%s, by which its rows are ordered, holds a zero byte",
                            scan->order[i].sql);
        cdc_buffer_append_byte(&scan->cursor, 0);
    }
    return true;
}

bool cdc_odbc_scan_fill(cdc_odbc_scan *scan, cdc_odbc_worker *worker, const cdc_odbc_table *table,
                        cdc_event_type type, cdc_odbc_batch *batch, cdc_error *error)
{
    const cdc_bytes *row = nullptr;

    /* Twice a page, so that a page is seldom left open while the batch waits for its turn. */
    while (batch->count < 2 * scan->most_rows && batch->bytes.size < 2 * scan->most_bytes) {
        if (!cdc_odbc_scan_row(scan, &worker->link, &row, error) ||
            (row != nullptr &&
             !cdc_odbc_batch_add_row(batch, &worker->encoder, type, table, row, nullptr, error))) {
            cdc_odbc_finish(&worker->link);
            return scan->open = false;
        }
        if (row == nullptr)
            break;
    }
    return true;
}

static uint64_t order_digest(const cdc_odbc_scan *scan)
{
    uint64_t digest = 0;

    for (size_t i = 0; i < scan->order_count; i++)
        digest = cdc_odbc_digest(digest + scan->order[i].type->kind, scan->order[i].sql);
    return digest;
}

void cdc_odbc_scan_save(const cdc_odbc_scan *scan, cdc_buffer *stored)
{
    stored->size = 0;
    if (scan->cursor.size == 0)
        return;
    cdc_put_varint(stored, order_digest(scan));
    cdc_buffer_append(stored, scan->cursor.data, scan->cursor.size);
}

cdc_bytes cdc_odbc_scan_load(const cdc_odbc_scan *scan, cdc_bytes stored)
{
    uint64_t digest = 0;

    return scan->unique && cdc_take_varint(&stored, &digest) && digest == order_digest(scan) ? stored
                                                                                             : (cdc_bytes){};
}
