#include "source/odbc/record_image.h"

#include "base/memory.h"
#include "source/file/code_page.h"
#include "source/file/decimal.h"

enum { NAME, TYPE, LENGTH, SCALE, CCSID };
enum { LENGTH_BYTES = 2, WHOLE_SECONDS = 19 };

typedef enum { INTEGER, PACKED, ZONED, FLOATING, TEXT, TIMESTAMP } encoding;

static const struct {
    const char *name;
    encoding encoding;
    size_t unit, fixed; /* its size is length * unit + fixed */
    bool varying;
} types[] = {
    {"SMALLINT", INTEGER, 0, 2, false},
    {"INTEGER", INTEGER, 0, 4, false},
    {"BIGINT", INTEGER, 0, 8, false},
    {"DECIMAL", PACKED, 1, 0, false},
    {"NUMERIC", ZONED, 1, 0, false},
    {"FLOAT", FLOATING, 1, 0, false},
    {"CHAR", TEXT, 1, 0, false},
    {"VARCHAR", TEXT, 1, LENGTH_BYTES, true},
    {"BINARY", TEXT, 1, 0, false},
    {"VARBIN", TEXT, 1, LENGTH_BYTES, true},
    {"GRAPHIC", TEXT, 2, 0, false},
    {"VARG", TEXT, 2, LENGTH_BYTES, true},
    {"DATE", TEXT, 0, 10, false},
    {"TIME", TEXT, 0, 8, false},
    {"TIMESTMP", TIMESTAMP, 1, WHOLE_SECONDS, false},
};

typedef struct {
    size_t type, size;
    int scale;
    cdc_code_page *page; /* NULL for bytes and numbers */
    cdc_buffer text;
} field;

struct cdc_odbc_image {
    const cdc_odbc_table *table;
    field *fields;
    cdc_bytes *cells;
    size_t size;
};

static cdc_code_page *open_page(const char *ccsid, Cdcproto__Kind kind)
{
    if (kind != CDCPROTO__KIND__KIND_STRING)
        return cdc_code_page_open("37"); /* digits and separators are the same in every EBCDIC page */
    if (strcmp(ccsid, "1200") == 0 || strcmp(ccsid, "13488") == 0)
        return cdc_code_page_open("UTF-16BE");
    return cdc_code_page_open(strcmp(ccsid, "1208") == 0 ? "UTF-8" : ccsid);
}

static bool plan_field(const cdc_odbc_table *table, size_t index, field *plan, cdc_error *error)
{
    const cdc_odbc_column *column = &table->columns.items[index];
    const char *type = cdc_odbc_cell(&table->layout, index, TYPE),
               *ccsid = cdc_odbc_cell(&table->layout, index, CCSID);
    size_t length = strtoul(cdc_odbc_cell(&table->layout, index, LENGTH), nullptr, 10);

    if (strcmp(cdc_odbc_cell(&table->layout, index, NAME), column->name) != 0)
        return cdc_fail(error, CDC_ERROR_TABLE, "the catalog does not place column %s in its record",
                        column->name);
    while (strcmp(types[plan->type].name, type) != 0)
        if (++plan->type == CDC_COUNT_OF(types)) {
            cdc_fail(error, CDC_ERROR_TABLE, "column %s has the type %s, which cannot be read from a journal",
                     column->name, type);
            return cdc_hint(error, "Poll this table, or use the profile trigger.");
        }
    encoding how = types[plan->type].encoding;

    plan->scale = (int)strtol(cdc_odbc_cell(&table->layout, index, SCALE), nullptr, 10);
    plan->size = how == PACKED ? length / 2 + 1
                               : length * types[plan->type].unit + types[plan->type].fixed +
                                     (how == TIMESTAMP && length > 0);
    if (plan->scale < 0 || plan->scale > CDC_DECIMAL_DIGITS ||
        (how == FLOATING && length != sizeof(float) && length != sizeof(double)))
        return cdc_fail(error, CDC_ERROR_TABLE, "the catalog gives column %s an impossible size",
                        column->name);
    if (how < TEXT || column->type->kind == CDCPROTO__KIND__KIND_BYTES)
        return true;
    plan->page = open_page(ccsid, column->type->kind);
    return plan->page != nullptr ||
           cdc_fail(error, CDC_ERROR_TABLE, "column %s has the unknown CCSID %s", column->name, ccsid);
}

cdc_odbc_image *cdc_odbc_image_open(const cdc_odbc_table *table, cdc_error *error)
{
    cdc_odbc_image *image = cdc_allocate(1, sizeof *image);

    image->table = table;
    image->fields = cdc_allocate(table->columns.count, sizeof *image->fields);
    image->cells = cdc_allocate(table->columns.count, sizeof *image->cells);
    for (size_t i = 0; i < table->columns.count; i++) {
        if (!plan_field(table, i, &image->fields[i], error)) {
            cdc_odbc_image_close(image);
            return nullptr;
        }
        image->size += image->fields[i].size;
    }
    return image;
}

bool cdc_odbc_image_readable(const cdc_odbc_table *table, cdc_error *error)
{
    cdc_odbc_image *image = cdc_odbc_image_open(table, error);
    bool readable = image != nullptr;

    cdc_odbc_image_close(image);
    return readable;
}

void cdc_odbc_image_close(cdc_odbc_image *image)
{
    if (image == nullptr)
        return;
    for (size_t i = 0; i < image->table->columns.count; i++) {
        cdc_code_page_close(image->fields[i].page);
        cdc_buffer_free(&image->fields[i].text);
    }
    free(image->fields);
    free(image->cells);
    free(image);
}

static bool put_number(field *plan, cdc_bytes bytes)
{
    encoding how = types[plan->type].encoding;
    cdc_decimal number;

    if (how == FLOATING) {
        union {
            uint64_t bits;
            double value;
        } wide = {cdc_binary_value(bytes, false, false)};
        union {
            uint32_t bits;
            float value;
        } narrow = {(uint32_t)wide.bits};

        cdc_buffer_format(&plan->text, "%.17g", bytes.size == sizeof(float) ? narrow.value : wide.value);
        return true;
    }
    if (how == INTEGER)
        cdc_decode_binary(bytes, true, false, &number);
    else if ((how == PACKED ? cdc_decode_packed(bytes, &number)
                            : cdc_decode_zoned(bytes, CDC_SIGN_TRAILING, true, &number)) != CDC_NUMBER_VALID)
        return false;
    char *start = (char *)cdc_buffer_reserve(&plan->text, CDC_DECIMAL_TEXT_MAX);

    plan->text.size = (size_t)(cdc_decimal_write(&number, plan->scale, start) - start);
    return true;
}

static bool put_field(field *plan, cdc_bytes bytes)
{
    plan->text.size = 0;
    if (types[plan->type].encoding < TEXT)
        return put_number(plan, bytes);
    if (types[plan->type].varying) {
        size_t used =
            cdc_binary_value((cdc_bytes){bytes.data, LENGTH_BYTES}, false, false) * types[plan->type].unit;

        if (used > bytes.size - LENGTH_BYTES)
            return false;
        bytes = (cdc_bytes){bytes.data + LENGTH_BYTES, used};
    }
    if (plan->page != nullptr)
        return cdc_code_page_convert(plan->page, bytes, &plan->text);
    cdc_buffer_append(&plan->text, bytes.data, bytes.size);
    return true;
}

/* The indicators are EBCDIC, or text if the driver has converted them: a digit's low bits are the same. */
bool cdc_odbc_image_decode(cdc_odbc_image *image, cdc_bytes record, cdc_bytes nulls, const cdc_bytes **cells,
                           cdc_error *error)
{
    const cdc_odbc_columns *columns = &image->table->columns;

    if (record.size != image->size) {
        cdc_fail(error, CDC_ERROR_TABLE, "a journal entry has %zu bytes where its record has %zu",
                 record.size, image->size);
        return cdc_hint(error, "The file has changed since, or the journal minimizes entries; CHGJRN "
                               "MINENTDTA(*NONE) stops that.");
    }
    for (size_t i = 0, offset = 0; i < columns->count; offset += image->fields[i++].size) {
        field *plan = &image->fields[i];
        int indicator = i < nulls.size ? nulls.data[i] & 0x0f : 0;

        if (indicator == 1)
            image->cells[i] = (cdc_bytes){};
        else if (indicator == 0 && put_field(plan, (cdc_bytes){record.data + offset, plan->size}))
            image->cells[i] = (cdc_bytes){(const uint8_t *)cdc_buffer_text(&plan->text), plan->text.size};
        else
            return cdc_fail(error, CDC_ERROR_TABLE, "a journal entry has no valid value for column %s",
                            columns->items[i].name);
    }
    *cells = image->cells;
    return true;
}
