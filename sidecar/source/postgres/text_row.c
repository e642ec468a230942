#include "text_row.h"

#include "base/memory.h"
#include "text_array.h"
#include "text_scalar.h"

#define AS_OPTION(name, value) " -c " name "=" value

const char cdc_pg_pinned_settings[] = CDC_PINNED_SETTINGS(AS_OPTION);

struct cdc_pg_text {
    cdc_encoder encoder;
    cdc_pg_array_space array_space;
};

cdc_pg_text *cdc_pg_text_open(const char *server_encoding, cdc_error *error)
{
    cdc_charset *charset = cdc_charset_open(server_encoding);

    if (charset == nullptr) {
        cdc_fail(error, CDC_ERROR_FATAL, "cannot convert the database's encoding, %s, to UTF-8",
                 server_encoding);
        cdc_hint(error, "Install the C library's iconv modules.");
        return nullptr;
    }
    cdc_pg_text *reader = cdc_allocate(1, sizeof *reader);

    reader->encoder.charset = charset;
    return reader;
}

void cdc_pg_text_close(cdc_pg_text *reader)
{
    if (reader == nullptr)
        return;
    cdc_charset_close(reader->encoder.charset);
    cdc_buffer_free(&reader->array_space.unquoted);
    cdc_buffer_free(&reader->array_space.null_indexes);
    free(reader);
}

void cdc_pg_describe_type(cdc_column *column, int32_t typmod)
{
    cdc_value_type type = cdc_value_type_of(cdc_pg_type_of(column->type_oid), typmod);

    column->kind = (Cdcproto__Kind)type.kind;
    column->precision = type.precision;
    column->scale = type.scale;
}

CDC_INLINE bool put_value(cdc_pg_text *reader, cdc_encoder *encoder, cdc_place place,
                          const cdc_column *column, char delimiter, cdc_bytes text)
{
    cdc_pg_type type = cdc_pg_type_of(column->type_oid);

    if (column->shape == CDCPROTO__SHAPE__SHAPE_ARRAY)
        return cdc_pg_text_put_array(encoder, &reader->array_space, place.number, type, delimiter, text);
    return cdc_pg_text_put_scalar(encoder, place, type, text);
}

[[gnu::noinline]] static bool fail_unprintable(const cdc_column *column, cdc_error *error)
{
    cdc_fail(error, CDC_ERROR_TABLE, "column \"%s\" gave text that its type does not print", column->name);
    cdc_detail(error, "The type's OID is %u.", column->type_oid);
    return cdc_hint(error, "Connect to PostgreSQL directly: a pooler may drop the connection's settings.");
}

[[gnu::noinline]] static void put_clamp(cdc_pg_text *reader, const cdc_column *column, char delimiter,
                                        cdc_bytes text, bool in_old_row, cdc_buffer *caveats)
{
    cdc_clamp clamp = cdc_clamp_open(caveats, reader->encoder.charset, column->number,
                                     (cdc_value_kind)column->kind, text, in_old_row);

    put_value(reader, &clamp.encoder, clamp.key_form, column, delimiter, text);
    cdc_clamp_close(&clamp);
}

bool cdc_pg_text_encode(cdc_pg_text *reader, const cdc_column *column, char delimiter, cdc_bytes text,
                        bool in_old_row, cdc_buffer *row, cdc_buffer *caveats, cdc_error *error)
{
    cdc_place place = cdc_pg_place_of(column);
    size_t start = row->size;

    reader->encoder.out = row;
    reader->encoder.clamped = false;
    reader->encoder.scale = column->scale;
    if (!put_value(reader, &reader->encoder, place, column, delimiter, text)) {
        row->size = start;
        return fail_unprintable(column, error);
    }
    if (reader->encoder.clamped)
        put_clamp(reader, column, delimiter, text, in_old_row, caveats);
    return true;
}

void cdc_pg_text_to_utf8(cdc_pg_text *reader, cdc_bytes text, cdc_buffer *out)
{
    cdc_charset_decode(reader->encoder.charset, &text);
    cdc_buffer_append(out, text.data, text.size);
}

void cdc_pg_text_from_utf8(cdc_pg_text *reader, cdc_bytes text, cdc_buffer *out)
{
    cdc_charset_encode(reader->encoder.charset, text, out);
}
