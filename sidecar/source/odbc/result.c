#include "source/odbc/result.h"

#include <iconv.h>

#include "base/memory.h"
#include "source/table.h"

#define UTF16 (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? "UTF-16LE" : "UTF-16BE")

enum {
    BLOCK_BYTES = 512 * 1024,
    BLOCK_ROWS = 250,
    LONGEST_BOUND = 4000, /* characters; a longer column is not given a slot of its full width */
    USUAL_WIDTH = 512,    /* the slot of a value that can be read again if it is longer */
    SLACK = 48,           /* for a sign, a point, a zone and the terminator */
};

typedef struct {
    SQLSMALLINT c_type;
    size_t width; /* of a slot; 0 if no slot is sure to be enough */
    uint8_t *slots;
    SQLLEN *lengths;
    cdc_buffer whole, converted;
} column;

struct cdc_odbc_result {
    column *columns;
    cdc_bytes *cells;
    size_t count, capacity;
    bool bound;
    cdc_buffer block;
    SQLULEN fetched, next;
    iconv_t from_wide;
};

/* Appends the text and a terminator that is not counted. Returns false if the text is not valid. */
static bool convert(iconv_t converter, cdc_bytes text, cdc_buffer *out)
{
    char *in = (char *)text.data;
    size_t room = 2 * text.size + sizeof(SQLWCHAR);
    char *end = (char *)cdc_buffer_reserve(out, room);
    bool whole = iconv(converter, &in, &text.size, &end, &room) != (size_t)-1;

    out->size = (size_t)((uint8_t *)end - out->data);
    memset(end, 0, sizeof(SQLWCHAR));
    return whole;
}

SQLWCHAR *cdc_odbc_widen(const char *text)
{
    iconv_t converter = iconv_open(UTF16, "UTF-8");
    cdc_buffer wide = {};

    if (!convert(converter, cdc_text_bytes(text), &wide))
        memset(wide.data, 0, sizeof(SQLWCHAR)); /* a part of a statement must not run */
    iconv_close(converter);
    return (SQLWCHAR *)wide.data;
}

static size_t terminator_of(const column *col)
{
    return col->c_type == SQL_C_BINARY ? 0 : col->c_type == SQL_C_WCHAR ? sizeof(SQLWCHAR) : 1;
}

static bool describe(cdc_odbc_link *link, size_t index, bool as_bytes, cdc_error *error)
{
    column *col = &link->result->columns[index];
    SQLSMALLINT type = 0, scale = 0, nullable = 0, length = 0;
    SQLULEN size = 0;
    SQLCHAR name[256];

    if (!cdc_odbc_succeeded(link,
                            SQLDescribeCol(link->statement, (SQLUSMALLINT)(index + 1), name, sizeof name,
                                           &length, &type, &size, &scale, &nullable),
                            error))
        return false;
    Cdcproto__Kind kind = cdc_odbc_type_of(type, false)->kind;
    bool is_text = kind == CDCPROTO__KIND__KIND_STRING;

    col->c_type = as_bytes || kind == CDCPROTO__KIND__KIND_BYTES ? SQL_C_BINARY
                  : is_text && !link->dialect->narrow            ? SQL_C_WCHAR
                                                                 : SQL_C_CHAR;
    col->width = size == 0 || size > LONGEST_BOUND ? 0 : ((is_text ? 4 * size : size) + SLACK) / 8 * 8;
    if (link->dialect->rereads && (col->width == 0 || col->width > USUAL_WIDTH))
        col->width = USUAL_WIDTH;
    return true;
}

static bool bind_arrays(cdc_odbc_link *link, size_t row_width, cdc_error *error)
{
    cdc_odbc_result *result = link->result;
    size_t rows = row_width * BLOCK_ROWS > BLOCK_BYTES ? BLOCK_BYTES / row_width + 1 : BLOCK_ROWS;
    uint8_t *room = cdc_buffer_reserve(&result->block, rows * row_width);

    result->bound = true;
    if (!cdc_odbc_succeeded(
            link, SQLSetStmtAttr(link->statement, SQL_ATTR_ROW_ARRAY_SIZE, (SQLPOINTER)rows, 0), error) ||
        !cdc_odbc_succeeded(
            link, SQLSetStmtAttr(link->statement, SQL_ATTR_ROWS_FETCHED_PTR, &result->fetched, 0), error))
        return false;
    for (size_t i = 0; i < result->count; i++) {
        column *col = &result->columns[i];

        col->lengths = (SQLLEN *)room;
        col->slots = room + rows * sizeof(SQLLEN);
        room = col->slots + rows * col->width;
        if (!cdc_odbc_succeeded(link,
                                SQLBindCol(link->statement, (SQLUSMALLINT)(i + 1), col->c_type, col->slots,
                                           (SQLLEN)col->width, col->lengths),
                                error))
            return false;
    }
    return true;
}

static bool prepare(cdc_odbc_link *link, const char *forms, bool arrays, cdc_error *error)
{
    SQLSMALLINT count = 0;
    size_t row_width = 0, form_count = forms != nullptr ? strlen(forms) : 0;

    if (!cdc_odbc_succeeded(link, SQLNumResultCols(link->statement, &count), error))
        return false;
    if (link->result == nullptr) {
        link->result = cdc_allocate(1, sizeof *link->result);
        link->result->from_wide = iconv_open("UTF-8", UTF16);
    }
    cdc_odbc_result *result = link->result;
    result->count = (size_t)count;
    result->fetched = result->next = 0;
    if (result->count > result->capacity) {
        result->columns = cdc_reallocate(result->columns, result->count * sizeof(column));
        result->cells = cdc_reallocate(result->cells, result->count * sizeof(cdc_bytes));
        memset(result->columns + result->capacity, 0, (result->count - result->capacity) * sizeof(column));
        result->capacity = result->count;
    }
    for (size_t i = 0; i < result->count; i++) {
        if (!describe(link, i, i < form_count && forms[i] == 'b', error))
            return false;
        arrays = arrays && result->columns[i].width > 0;
        row_width += result->columns[i].width + sizeof(SQLLEN);
    }
    return !arrays || row_width == 0 || bind_arrays(link, row_width, error);
}

bool cdc_odbc_bind(cdc_odbc_link *link, const char *forms, cdc_error *error)
{
    return prepare(link, forms, !link->dialect->single_rows, error);
}

void cdc_odbc_unbind(cdc_odbc_link *link)
{
    if (link->result == nullptr || !link->result->bound)
        return;
    SQLFreeStmt(link->statement, SQL_UNBIND);
    SQLSetStmtAttr(link->statement, SQL_ATTR_ROW_ARRAY_SIZE, (SQLPOINTER)1, 0);
    link->result->bound = false;
}

/* Reads a value of any length from the current row. */
static bool get_whole(cdc_odbc_link *link, size_t index, cdc_bytes *cell, cdc_error *error)
{
    column *col = &link->result->columns[index];
    size_t terminator = terminator_of(col);

    col->whole.size = 0;
    for (size_t room = USUAL_WIDTH;;) {
        SQLLEN indicator = 0;
        SQLRETURN code = SQLGetData(link->statement, (SQLUSMALLINT)(index + 1), col->c_type,
                                    cdc_buffer_reserve(&col->whole, room + terminator),
                                    (SQLLEN)(room + terminator), &indicator);
        int32_t left = (int32_t)indicator; /* IBM's driver may set only these bits */

        if (!cdc_odbc_succeeded(link, code, error))
            return false;
        if (code != SQL_NO_DATA && left == SQL_NULL_DATA) {
            *cell = (cdc_bytes){};
            return true;
        }
        if (code == SQL_NO_DATA || (left >= 0 && (size_t)left <= room)) {
            col->whole.size += code == SQL_NO_DATA ? 0 : (size_t)left;
            *cell = (cdc_bytes){(const uint8_t *)cdc_buffer_text(&col->whole), col->whole.size};
            return true;
        }
        col->whole.size += room;
        room = left < 0 ? col->whole.size : (size_t)left - room;
    }
}

static bool get_bound(cdc_odbc_link *link, size_t index, cdc_bytes *cell, cdc_error *error)
{
    cdc_odbc_result *result = link->result;
    const column *col = &result->columns[index];
    SQLLEN length = col->lengths[result->next];

    if (length == SQL_NULL_DATA)
        *cell = (cdc_bytes){};
    else if (length >= 0 && (size_t)length + sizeof(SQLWCHAR) <= col->width)
        *cell = (cdc_bytes){col->slots + result->next * col->width, (size_t)length};
    else if (!link->dialect->rereads)
        return cdc_fail(error, CDC_ERROR_TABLE, "a value is longer than the driver says that its column is");
    else
        return cdc_odbc_succeeded(
                   link, SQLSetPos(link->statement, result->next + 1, SQL_POSITION, SQL_LOCK_NO_CHANGE),
                   error) &&
               get_whole(link, index, cell, error);
    return true;
}

bool cdc_odbc_fetch(cdc_odbc_link *link, const cdc_bytes **row, cdc_error *error)
{
    cdc_odbc_result *result = link->result;

    *row = nullptr;
    if (!result->bound || result->next >= result->fetched) {
        SQLRETURN code = SQLFetch(link->statement);

        if (!cdc_odbc_succeeded(link, code, error))
            return false;
        if (code == SQL_NO_DATA) {
            cdc_odbc_finish(link);
            return true;
        }
        result->next = 0;
    }
    for (size_t i = 0; i < result->count; i++) {
        column *col = &result->columns[i];
        cdc_bytes *cell = &result->cells[i];

        if (!(result->bound ? get_bound(link, i, cell, error) : get_whole(link, i, cell, error)))
            return false;
        if (col->c_type != SQL_C_WCHAR || cell->data == nullptr)
            continue;
        col->converted.size = 0;
        if (!convert(result->from_wide, *cell, &col->converted))
            return cdc_fail(error, CDC_ERROR_TABLE, "a value is not valid UTF-16");
        *cell = cdc_buffer_bytes(&col->converted);
    }
    result->next++;
    *row = result->cells;
    return true;
}

void cdc_odbc_result_free(cdc_odbc_result *result)
{
    if (result == nullptr)
        return;
    for (size_t i = 0; i < result->capacity; i++) {
        cdc_buffer_free(&result->columns[i].whole);
        cdc_buffer_free(&result->columns[i].converted);
    }
    iconv_close(result->from_wide);
    cdc_buffer_free(&result->block);
    free(result->columns);
    free(result->cells);
    free(result);
}

static char *copy_cell(const column *col, cdc_bytes cell)
{
    cdc_buffer hex = {};

    if (cell.data == nullptr || col->c_type != SQL_C_BINARY)
        return cell.data == nullptr ? nullptr : cdc_copy(cell.data, cell.size);
    cdc_buffer_append_hex(&hex, cell);
    return (char *)cdc_buffer_text(&hex);
}

bool cdc_odbc_grid_load(cdc_odbc_link *link, SQLRETURN code, cdc_odbc_grid *grid, cdc_error *error)
{
    cdc_buffer cells = {};
    const cdc_bytes *row = nullptr;
    bool ok = cdc_odbc_succeeded(link, code, error) && prepare(link, nullptr, false, error);

    cdc_odbc_grid_free(grid);
    while (ok && (ok = cdc_odbc_fetch(link, &row, error)) && row != nullptr) {
        grid->columns = link->result->count;
        grid->rows++;
        for (size_t i = 0; i < grid->columns; i++) {
            char *text = copy_cell(&link->result->columns[i], row[i]);

            cdc_buffer_append(&cells, (const void *)&text, sizeof text);
        }
    }
    grid->cells = (char **)cells.data;
    return ok;
}

bool cdc_odbc_grid_query(cdc_odbc_link *link, const char *sql, cdc_odbc_grid *grid, cdc_error *error)
{
    return cdc_odbc_execute(link, sql, error) && cdc_odbc_grid_load(link, SQL_SUCCESS, grid, error);
}

const char *cdc_odbc_cell(const cdc_odbc_grid *grid, size_t row, size_t column_index)
{
    const char *text = row < grid->rows && column_index < grid->columns
                           ? grid->cells[row * grid->columns + column_index]
                           : nullptr;

    return text != nullptr ? text : "";
}

bool cdc_odbc_grid_has(const cdc_odbc_grid *grid, const char *text)
{
    for (size_t row = 0; row < grid->rows; row++)
        if (strcmp(cdc_odbc_cell(grid, row, 0), text) == 0)
            return true;
    return false;
}

void cdc_odbc_grid_free(cdc_odbc_grid *grid)
{
    for (size_t i = 0; i < grid->rows * grid->columns; i++)
        free(grid->cells[i]);
    free(grid->cells);
    *grid = (cdc_odbc_grid){};
}

bool cdc_odbc_scalar(cdc_odbc_link *link, const char *sql, char **value, cdc_error *error)
{
    cdc_odbc_grid grid = {};
    bool ok = cdc_odbc_grid_query(link, sql, &grid, error);

    free(*value);
    *value = grid.cells != nullptr ? cdc_copy_text(grid.cells[0]) : nullptr;
    cdc_odbc_grid_free(&grid);
    return ok;
}
