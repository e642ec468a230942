#include "source/odbc/change_queue.h"

#include "base/memory.h"
#include "source/odbc/cell.h"
#include "source/odbc/sql.h"

enum { ALL_PAGES_BYTES = 8 * 1024 * 1024, LEAST_PAGE_BYTES = 16 * 1024 };

/* A row is these, its values (twice where it has before columns), and its sort key. */
enum { OPERATION, TIME, VALUES };

bool cdc_odbc_queue_open(cdc_odbc_queue *queue, const cdc_odbc_capture *capture, const cdc_odbc_table *table,
                         size_t share, cdc_error *error)
{
    const cdc_odbc_profile *profile = capture->profile;
    const cdc_odbc_type *text = cdc_odbc_type_of(SQL_VARCHAR, false),
                        *bytes = cdc_odbc_type_of(SQL_BINARY, false);
    cdc_odbc_scan *scan = &queue->scan;

    *queue = (cdc_odbc_queue){.table = table,
                              .page = cdc_odbc_batch_new(),
                              .held_cells = cdc_allocate(table->columns.count, sizeof(cdc_bytes))};
    cdc_odbc_scan_init(scan, capture->config);
    if (ALL_PAGES_BYTES / share < scan->most_bytes)
        scan->most_bytes = ALL_PAGES_BYTES / share + LEAST_PAGE_BYTES;
    cdc_odbc_scan_select(scan, text, cdc_copy_text(profile->operation));
    cdc_odbc_scan_select(scan, text,
                         cdc_odbc_capture_sql(capture, profile->time != nullptr ? profile->time : "0", table,
                                              (cdc_odbc_range){}));
    if (profile->layout != nullptr) {
        cdc_odbc_scan_select(scan, bytes, cdc_copy_text("t.ENTRY_DATA"));
        cdc_odbc_scan_select(scan, text, cdc_copy_text("t.NULL_VALUE_INDICATORS"));
    } else {
        cdc_odbc_scan_select_columns(scan, table);
    }
    for (size_t i = 0; table->before_prefix != nullptr && i < table->columns.count; i++) {
        char *name = cdc_format("%s%s", table->before_prefix, table->columns.items[i].name);
        char *quoted = cdc_odbc_name(capture->link, "", name);

        cdc_odbc_scan_select(scan, table->columns.items[i].type, cdc_format("t.%s", quoted));
        free(quoted);
        free(name);
    }
    for (size_t i = 0; i < CDC_ODBC_ORDER_TERMS && profile->order[i].sql != nullptr; i++) {
        const cdc_odbc_type *type = cdc_odbc_type_of(profile->order[i].sql_type, false);

        cdc_odbc_scan_order(scan, type, cdc_copy_text(profile->order[i].sql),
                            cdc_odbc_scan_select(scan, type, cdc_copy_text(profile->order[i].sql)));
    }
    scan->unique = scan->done = true;
    return profile->layout == nullptr || (queue->image = cdc_odbc_image_open(table, error)) != nullptr;
}

void cdc_odbc_queue_close(cdc_odbc_queue *queue)
{
    cdc_odbc_scan_free(&queue->scan);
    cdc_odbc_image_close(queue->image);
    cdc_odbc_batch_free(queue->page);
    cdc_buffer_free(&queue->keys);
    cdc_buffer_free(&queue->held_bytes);
    cdc_buffer_free(&queue->held_key);
    free(queue->held_cells);
}

void cdc_odbc_queue_aim(cdc_odbc_queue *queue, const cdc_odbc_capture *capture, cdc_bytes cursor,
                        const char *to)
{
    char *limit = cdc_odbc_literal(capture->link->dialect, queue->scan.order[0].type, to);

    cdc_odbc_scan_restart(&queue->scan, cdc_format("%s <= %s", queue->scan.order[0].sql, limit), cursor);
    free(limit);
}

/* A change that cannot be encoded is reported in its place, and the stream goes on. */
static void add(cdc_odbc_queue *queue, cdc_odbc_encoder *encoder, cdc_event_type type,
                const cdc_bytes *new_row, const cdc_bytes *old_row, int64_t time, const cdc_buffer *key)
{
    cdc_error error;

    if (cdc_odbc_batch_add_row(queue->page, encoder, type, queue->table, new_row, old_row, &error))
        cdc_odbc_entry_at(queue->page, queue->page->count - 1)->commit_time = time;
    else
        cdc_odbc_batch_add_problem(queue->page, queue->table, &error);
    cdc_buffer_append(&queue->keys, key->data, key->size);
}

static void hold(cdc_odbc_queue *queue, cdc_odbc_operation operation, const cdc_bytes *cells, int64_t time)
{
    size_t count = queue->table->columns.count, size = 0;

    for (size_t i = 0; i < count; i++)
        size += cells[i].size;
    uint8_t *end = cdc_buffer_reserve(&queue->held_bytes, size);
    for (size_t i = 0; i < count; end += cells[i++].size)
        queue->held_cells[i] = (cdc_bytes){
            cells[i].data != nullptr ? memcpy(end, cells[i].data, cells[i].size) : nullptr, cells[i].size};
    queue->held = operation;
    queue->held_time = time;
    queue->held_key.size = 0;
    cdc_buffer_append(&queue->held_key, queue->scan.cursor.data, queue->scan.cursor.size);
}

/* A before image that no after image follows changed nothing. */
static void release(cdc_odbc_queue *queue, cdc_odbc_encoder *encoder)
{
    if (queue->held == CDC_ODBC_DELETE)
        add(queue, encoder, CDC_EVENT_DELETE, nullptr, queue->held_cells, queue->held_time, &queue->held_key);
    queue->held = CDC_ODBC_NO_OPERATION;
}

static bool completes_held(const cdc_odbc_queue *queue, cdc_odbc_operation operation, const cdc_bytes *cells)
{
    const cdc_odbc_table *table = queue->table;

    if (queue->held == CDC_ODBC_NO_OPERATION ||
        strcmp((const char *)queue->held_key.data, (const char *)queue->scan.cursor.data) != 0)
        return false;
    if (queue->held == CDC_ODBC_BEFORE)
        return operation == CDC_ODBC_AFTER;
    for (size_t i = 0; i < table->key_count; i++)
        if (!cdc_bytes_equal(cells[table->key[i]], queue->held_cells[table->key[i]]))
            return false;
    return operation == CDC_ODBC_INSERT && table->key_count > 0;
}

static void take_row(cdc_odbc_queue *queue, const cdc_odbc_profile *profile, cdc_odbc_encoder *encoder,
                     const cdc_bytes *row)
{
    const char *code = row[OPERATION].data != nullptr ? (const char *)row[OPERATION].data : "0";
    cdc_odbc_operation operation = (cdc_odbc_operation)strtol(code, nullptr, 10);
    const cdc_bytes *cells = row + VALUES;
    const cdc_buffer *key = &queue->scan.cursor;
    int64_t time = 0;
    cdc_error error;

    if (operation < CDC_ODBC_DELETE || operation > CDC_ODBC_TRUNCATE)
        return;
    if (cdc_odbc_parse_ms((const char *)row[TIME].data, &time))
        time *= 1000;
    if (queue->image != nullptr && operation != CDC_ODBC_TRUNCATE &&
        !cdc_odbc_image_decode(queue->image, row[VALUES], row[VALUES + 1], &cells, &error)) {
        release(queue, encoder);
        cdc_odbc_batch_add_problem(queue->page, queue->table, &error);
        cdc_buffer_append(&queue->keys, key->data, key->size);
        return;
    }
    if (completes_held(queue, operation, cells)) {
        add(queue, encoder, CDC_EVENT_UPDATE, cells, queue->held_cells, time, key);
        queue->held = CDC_ODBC_NO_OPERATION;
        return;
    }
    release(queue, encoder);
    if (operation == CDC_ODBC_BEFORE || (operation == CDC_ODBC_DELETE && profile->splits_updates))
        hold(queue, operation, cells, time);
    else if (operation == CDC_ODBC_DELETE)
        add(queue, encoder, CDC_EVENT_DELETE, nullptr, cells, time, key);
    else if (operation == CDC_ODBC_TRUNCATE)
        add(queue, encoder, CDC_EVENT_TRUNCATE, nullptr, nullptr, time, key);
    else if (operation == CDC_ODBC_AFTER && queue->table->before_prefix != nullptr)
        add(queue, encoder, CDC_EVENT_UPDATE, cells, cells + queue->table->columns.count, time, key);
    else /* Where updates have old rows, an after image alone brings a deleted row back. */
        add(queue, encoder,
            operation == CDC_ODBC_AFTER && !profile->whole_old_rows ? CDC_EVENT_UPDATE : CDC_EVENT_INSERT,
            cells, nullptr, time, key);
}

static bool read_page(cdc_odbc_queue *queue, const cdc_odbc_capture *capture, cdc_odbc_encoder *encoder,
                      cdc_odbc_range range, cdc_error *error)
{
    const cdc_bytes *row = nullptr;

    free(queue->scan.from);
    queue->scan.from = cdc_odbc_capture_sql(capture, capture->profile->from, queue->table, range);
    do {
        if (!cdc_odbc_scan_row(&queue->scan, capture->link, &row, error)) {
            cdc_odbc_capture_interpret(capture, queue->table, error);
            return false;
        }
        if (row != nullptr)
            take_row(queue, capture->profile, encoder, row);
    } while (row != nullptr);
    if (queue->scan.done)
        release(queue, encoder);
    else
        range.to = (const char *)queue->scan.cursor.data;
    /* Afterwards, since the database may let changes go at any moment, and says nothing to a reader. */
    return cdc_odbc_capture_intact(capture, queue->table, range, error);
}

bool cdc_odbc_queue_refill(cdc_odbc_queue *queue, const cdc_odbc_capture *capture, cdc_odbc_encoder *encoder,
                           cdc_odbc_range range, cdc_error *error)
{
    while (queue->next == queue->page->count) {
        cdc_odbc_batch_free(queue->page);
        queue->page = cdc_odbc_batch_new();
        queue->keys.size = queue->next = queue->next_key = 0;
        if (queue->scan.done)
            break;
        if (!read_page(queue, capture, encoder, range, error))
            return false;
    }
    return true;
}

cdc_bytes cdc_odbc_queue_peek(const cdc_odbc_queue *queue)
{
    if (queue->next == queue->page->count)
        return (cdc_bytes){};
    cdc_bytes key = {queue->keys.data + queue->next_key, 0};

    for (size_t i = 0; i < queue->scan.order_count; i++)
        key.size += strlen((const char *)key.data + key.size) + 1;
    return key;
}

void cdc_odbc_queue_move(cdc_odbc_queue *queue, cdc_odbc_batch *to)
{
    queue->next_key += cdc_odbc_queue_peek(queue).size;
    cdc_odbc_batch_add_copy(to, queue->page, queue->next++);
}
