#include "value.h"

#include "fields.h"

constexpr int64_t FIRST_SECOND = -62'135'596'800; /* 0001-01-01T00:00:00Z */
constexpr int64_t LAST_SECOND = 253'402'300'799;  /* 9999-12-31T23:59:59Z */

enum { ARRAY_VALUES = 1, ARRAY_NULL_INDEXES, ARRAY_DIMS, ARRAY_LOWER_BOUNDS };

void cdc_put_converted_text(cdc_encoder *encoder, cdc_place place, cdc_bytes text)
{
    cdc_bytes converted = text;
    bool exact = cdc_charset_decode(encoder->charset, &converted);

    if (exact || !encoder->for_key) {
        encoder->clamped |= !exact;
        cdc_put_string(encoder->out, place, converted);
        return;
    }
    /* No text in PostgreSQL holds U+0000, so none can be mistaken for this. */
    uint8_t *end = cdc_open_string(encoder->out, place, 1 + 2 * text.size);

    *end = 0;
    cdc_write_hex(end + 1, text);
}

/* A message whose fields 1 to 3 are integers. */
CDC_INLINE void put_integers(cdc_buffer *out, uint32_t number, int64_t first, int64_t second, int64_t third)
{
    uint8_t *length = cdc_write_tag(cdc_buffer_reserve(out, CDC_FIELD_OVERHEAD), number, CDC_WIRE_BYTES);
    uint8_t *end = cdc_write_unless_zero(length + 1, 1, (uint64_t)first);

    end = cdc_write_unless_zero(end, 2, (uint64_t)second);
    end = cdc_write_unless_zero(end, 3, (uint64_t)third);
    *length = (uint8_t)(end - length - 1);
    out->size = (size_t)(end - out->data);
}

void cdc_put_date(cdc_encoder *encoder, cdc_place place, int32_t year, int month, int day)
{
    if ((year < 1 || year > 9999) && !encoder->for_key) {
        encoder->clamped = true;
        month = year < 1 ? 1 : 12;
        day = year < 1 ? 1 : 31;
        year = year < 1 ? 1 : 9999;
    }
    put_integers(encoder->out, place.number, year, month, day);
}

CDC_INLINE void put_instant(cdc_encoder *encoder, cdc_place place, int64_t seconds, int64_t nanoseconds)
{
    if ((seconds < FIRST_SECOND || seconds > LAST_SECOND) && !encoder->for_key) {
        encoder->clamped = true;
        nanoseconds = seconds < 0 ? 0 : (CDC_MICROS_PER_SECOND - 1) * 1000;
        seconds = seconds < 0 ? FIRST_SECOND : LAST_SECOND;
    }
    put_integers(encoder->out, place.number, seconds, nanoseconds, 0);
}

void cdc_put_unix_time(cdc_encoder *encoder, cdc_place place, int64_t seconds, int64_t nanoseconds)
{
    put_instant(encoder, place, seconds, nanoseconds);
}

void cdc_put_timestamp(cdc_encoder *encoder, cdc_place place, int64_t microseconds)
{
    int64_t seconds = microseconds / CDC_MICROS_PER_SECOND + CDC_SECONDS_1970_TO_2000;
    int64_t fraction = microseconds % CDC_MICROS_PER_SECOND;

    if (fraction < 0) {
        fraction += CDC_MICROS_PER_SECOND;
        seconds--;
    }
    put_instant(encoder, place, seconds, fraction * 1000);
}

void cdc_array_open(cdc_array *array, cdc_buffer *out, uint32_t number, cdc_value_kind kind,
                    cdc_buffer *null_indexes)
{
    bool packed = kind <= CDC_KIND_BOOL;

    *array = (cdc_array){
        .element = {ARRAY_VALUES, packed ? CDC_FORM_PACKED : CDC_FORM_PLAIN},
        .null_indexes = null_indexes,
        .start = cdc_open_field(out, number),
    };
    if (packed)
        array->values_start = cdc_open_field(out, ARRAY_VALUES);
    null_indexes->size = 0;
}

static void put_packed(cdc_buffer *out, uint32_t number, const int32_t *values, int count)
{
    size_t start = cdc_open_field(out, number);

    for (int i = 0; i < count; i++)
        cdc_put_varint(out, (uint64_t)(int64_t)values[i]);
    cdc_close_field(out, start);
}

void cdc_array_close(const cdc_array *array, cdc_buffer *out)
{
    bool usual_bounds = true;

    if (array->element.form == CDC_FORM_PACKED) {
        if (out->size == array->values_start)
            out->size = array->start;
        else
            cdc_close_field(out, array->values_start);
    }
    if (array->null_indexes->size > 0)
        cdc_put_bytes_field(out, ARRAY_NULL_INDEXES, cdc_buffer_bytes(array->null_indexes));
    if (array->dimensions > 1)
        put_packed(out, ARRAY_DIMS, array->lengths, array->dimensions);
    for (int i = 0; i < array->dimensions; i++)
        usual_bounds &= array->lower_bounds[i] == 1;
    if (!usual_bounds)
        put_packed(out, ARRAY_LOWER_BOUNDS, array->lower_bounds, array->dimensions);
    cdc_close_field(out, array->start);
}

static size_t open_caveat(cdc_buffer *caveats, uint32_t column, unsigned kind)
{
    size_t start = cdc_open_field(caveats, CDC_CHANGE_CAVEATS);

    cdc_put_varint_field(caveats, CDC_CAVEAT_COLUMN, column);
    cdc_put_varint_field(caveats, CDC_CAVEAT_KIND, kind);
    return start;
}

static void close_caveat(cdc_buffer *caveats, size_t start, bool in_old_row)
{
    if (in_old_row)
        cdc_put_varint_field(caveats, CDC_CAVEAT_IN_OLD_ROW, 1);
    cdc_close_field(caveats, start);
}

cdc_clamp cdc_clamp_open(cdc_buffer *caveats, cdc_charset *charset, uint32_t column, cdc_value_kind kind,
                         cdc_bytes text, bool in_old_row)
{
    size_t start = open_caveat(caveats, column, CDC_CAVEAT_KIND_CLAMPED);
    cdc_place exact = {CDC_CAVEAT_EXACT, CDC_FORM_PLAIN};

    if (kind == CDC_KIND_DATE || kind == CDC_KIND_TIMESTAMP)
        cdc_put_string(caveats, exact, text);
    else
        cdc_write_hex(cdc_open_string(caveats, exact, 2 * text.size), text);
    return (cdc_clamp){
        .encoder = {.out = caveats, .charset = charset, .for_key = true},
        .key_form = {CDC_CAVEAT_KEY_FORM, CDC_FORM_PLAIN},
        .in_old_row = in_old_row,
        .start = start,
    };
}

void cdc_clamp_close(const cdc_clamp *clamp)
{
    close_caveat(clamp->encoder.out, clamp->start, clamp->in_old_row);
}

void cdc_put_unavailable(cdc_buffer *caveats, uint32_t column, bool in_old_row)
{
    close_caveat(caveats, open_caveat(caveats, column, CDC_CAVEAT_KIND_UNAVAILABLE), in_old_row);
}
