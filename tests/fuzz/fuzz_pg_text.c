/* An input is a byte that picks the type, a byte for shape, nullability and encoding, and then a value, which
 * is read as text and as binary. */
#include <stdlib.h>

#include "base/memory.h"
#include "source/postgres/binary_row.h"
#include "wire.h"

static const uint32_t types[] = {16,  17,   20,   21,   23,  25,   26,   700, 701,
                                 790, 1082, 1184, 1700, 603, 1083, 2950, 3802};
static const char *const encodings[] = {"UTF8", "LATIN1", "WIN1252", "EUC_JP", "EUC_TW", "EUC_JIS_2004"};

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void require_one_field(const cdc_buffer *message, uint32_t number)
{
    cdc_bytes rest = cdc_buffer_bytes(message);
    cdc_field field;

    require(cdc_take_field(&rest, &field) && field.number == number && rest.size == 0);
}

static void check_result(bool encoded, const cdc_column *column, cdc_buffer *row, cdc_buffer *caveats)
{
    if (encoded)
        require_one_field(row, column->number);
    else
        require(row->size == 0 && caveats->size == 0);
    if (caveats->size > 0)
        require_one_field(caveats, 7);
    cdc_buffer_free(row);
    cdc_buffer_free(caveats);
}

static cdc_pg_text *reader_for(size_t encoding)
{
    static cdc_pg_text *readers[CDC_COUNT_OF(encodings)];
    cdc_error error;

    if (readers[encoding] == nullptr)
        readers[encoding] = cdc_pg_text_open(encodings[encoding], &error);
    require(readers[encoding] != nullptr);
    return readers[encoding];
}

/* Converted text is valid UTF-8, so reading it as such changes nothing. */
static void check_conversion(cdc_pg_text *reader, cdc_bytes text)
{
    cdc_buffer once = {};
    cdc_buffer twice = {};

    cdc_pg_text_to_utf8(reader, text, &once);
    cdc_pg_text_to_utf8(reader_for(0), cdc_buffer_bytes(&once), &twice);
    require(cdc_bytes_equal(cdc_buffer_bytes(&once), cdc_buffer_bytes(&twice)));
    cdc_pg_text_from_utf8(reader, text, &twice);
    cdc_buffer_free(&once);
    cdc_buffer_free(&twice);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    cdc_column column = CDCPROTO__COLUMN__INIT;
    cdc_pg_text *reader = reader_for((data[1] >> 2) % CDC_COUNT_OF(encodings));
    cdc_bytes text = {data + 2, size - 2};
    cdc_buffer row = {};
    cdc_buffer caveats = {};
    cdc_error error;

    column.number = 1600;
    column.type_oid = types[data[0] % CDC_COUNT_OF(types)];
    column.shape = data[1] & 1 ? CDCPROTO__SHAPE__SHAPE_ARRAY : CDCPROTO__SHAPE__SHAPE_SINGLE;
    column.nullable = data[1] & 2;
    cdc_pg_describe_type(&column, -1);
    char delimiter = column.type_oid == 603 ? ';' : ',';

    check_result(cdc_pg_text_encode(reader, &column, delimiter, text, false, &row, &caveats, &error), &column,
                 &row, &caveats);
    check_result(cdc_pg_binary_encode(reader, &column, delimiter, text, &row, &caveats, &error), &column,
                 &row, &caveats);
    check_conversion(reader, text);
    return 0;
}
