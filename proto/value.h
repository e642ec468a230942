/* value.h - writes a value as a field of a row.
 * A field is on the wire exactly when its column has a value, so a row's zeros are written out. Inside a
 * field (a wrapper, a Date, an array) the bytes are those of a standard encoder, which omits zeros. */
#ifndef CDC_VALUE_H
#define CDC_VALUE_H

#include <math.h>

#include "calendar.h"
#include "charset.h"
#include "types.h"
#include "wire.h"

#define CDC_INLINE [[gnu::always_inline]] static inline

typedef enum {
    CDC_FORM_PLAIN,
    CDC_FORM_WRAPPED, /* a scalar goes in its google.protobuf wrapper */
    CDC_FORM_PACKED,  /* a number in an array, with no tag */
} cdc_form;

/* Where a value goes. */
typedef struct {
    uint32_t number;
    cdc_form form;
} cdc_place;

typedef struct {
    cdc_buffer *out;
    cdc_charset *charset;
    bool for_key; /* write what no other value shares, even if its type does not allow it */
    bool clamped; /* set when a field does not hold its value exactly */
    int scale;    /* of a money value that arrives as text */
} cdc_encoder;

enum {
    CDC_FIELD_OVERHEAD = 32, /* more than the tags, lengths and numbers of any one field */
    CDC_ARRAY_MAX_DIMENSIONS = 6,
};

/* The years that stand for a date's infinities. */
constexpr int32_t CDC_YEAR_INFINITY = INT32_MAX;
constexpr int32_t CDC_YEAR_MINUS_INFINITY = INT32_MIN;

CDC_INLINE uint8_t *cdc_write_tag(uint8_t *end, uint32_t number, cdc_wire_type type)
{
    return cdc_varint_write(end, number << 3 | type);
}

CDC_INLINE uint8_t *cdc_write_unless_zero(uint8_t *end, uint32_t number, uint64_t value)
{
    return value == 0 ? end : cdc_varint_write(cdc_write_tag(end, number, CDC_WIRE_VARINT), value);
}

/* Writes all that precedes a number of `size` bytes. Returns where it goes, or NULL if it is left out. */
CDC_INLINE uint8_t *cdc_open_number(cdc_buffer *out, cdc_place place, cdc_wire_type type, size_t size,
                                    bool is_zero)
{
    uint8_t *end = cdc_buffer_reserve(out, CDC_FIELD_OVERHEAD);

    if (place.form == CDC_FORM_PLAIN) {
        end = cdc_write_tag(end, place.number, type);
    } else if (place.form == CDC_FORM_WRAPPED) {
        end = cdc_write_tag(end, place.number, CDC_WIRE_BYTES);
        if (is_zero) {
            *end++ = 0;
            out->size = (size_t)(end - out->data);
            return nullptr;
        }
        *end++ = (uint8_t)(size + 1);
        end = cdc_write_tag(end, 1, type);
    }
    out->size = (size_t)(end - out->data) + size;
    return end;
}

/* Also a boolean. */
CDC_INLINE void cdc_put_integer(cdc_buffer *out, cdc_place place, int64_t value)
{
    uint8_t *end = cdc_open_number(out, place, CDC_WIRE_VARINT, cdc_varint_size((uint64_t)value), value == 0);

    if (end != nullptr)
        cdc_varint_write(end, (uint64_t)value);
}

CDC_INLINE void cdc_put_fixed(cdc_buffer *out, cdc_place place, uint64_t bits, size_t size)
{
    uint8_t *end =
        cdc_open_number(out, place, size == 8 ? CDC_WIRE_FIXED64 : CDC_WIRE_FIXED32, size, bits == 0);

#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    bits = __builtin_bswap64(bits);
#endif
    if (end != nullptr)
        memcpy(end, &bits, size);
}

/* Every NaN prints alike, so every NaN gets the same bits. */
CDC_INLINE void cdc_put_float(cdc_buffer *out, cdc_place place, float value)
{
    uint32_t bits = 0x7fc00000U;

    if (!isnan(value))
        memcpy(&bits, &value, sizeof bits);
    cdc_put_fixed(out, place, bits, sizeof bits);
}

CDC_INLINE void cdc_put_double(cdc_buffer *out, cdc_place place, double value)
{
    uint64_t bits = 0x7ff8000000000000U;

    if (!isnan(value))
        memcpy(&bits, &value, sizeof bits);
    cdc_put_fixed(out, place, bits, sizeof bits);
}

/* Adds a string or bytes field, and returns its `size` bytes for the caller to fill. */
CDC_INLINE uint8_t *cdc_open_string(cdc_buffer *out, cdc_place place, size_t size)
{
    uint8_t *end = cdc_buffer_reserve(out, size + CDC_FIELD_OVERHEAD);

    end = cdc_write_tag(end, place.number, CDC_WIRE_BYTES);
    if (place.form == CDC_FORM_WRAPPED && size > 0) {
        end = cdc_varint_write(end, 1 + cdc_varint_size(size) + size);
        end = cdc_write_tag(end, 1, CDC_WIRE_BYTES);
    }
    end = cdc_varint_write(end, size);
    out->size = (size_t)(end - out->data) + size;
    return end;
}

CDC_INLINE void cdc_put_string(cdc_buffer *out, cdc_place place, cdc_bytes value)
{
    uint8_t *end = cdc_open_string(out, place, value.size);

    if (value.size > 0)
        memcpy(end, value.data, value.size);
}

void cdc_put_converted_text(cdc_encoder *encoder, cdc_place place, cdc_bytes text);

/* Takes text in the database's encoding. */
CDC_INLINE void cdc_put_text(cdc_encoder *encoder, cdc_place place, cdc_bytes text)
{
    if (cdc_is_ascii(text))
        cdc_put_string(encoder->out, place, text);
    else
        cdc_put_converted_text(encoder, place, text);
}

/* Year 0 is 1 BC. */
void cdc_put_date(cdc_encoder *encoder, cdc_place place, int32_t year, int month, int day);

void cdc_put_unix_time(cdc_encoder *encoder, cdc_place place, int64_t seconds, int64_t nanoseconds);

/* Takes PostgreSQL's form: microseconds since 2000, with the extremes for the infinities. */
void cdc_put_timestamp(cdc_encoder *encoder, cdc_place place, int64_t microseconds);

typedef struct {
    cdc_place element; /* where the caller puts each element that is not NULL */
    int dimensions;    /* the caller sets these three before cdc_array_close */
    int32_t lengths[CDC_ARRAY_MAX_DIMENSIONS];
    int32_t lower_bounds[CDC_ARRAY_MAX_DIMENSIONS];
    cdc_buffer *null_indexes; /* the caller adds a varint for each NULL, counting from 0 */
    size_t start;
    size_t values_start;
} cdc_array;

void cdc_array_open(cdc_array *array, cdc_buffer *out, uint32_t number, cdc_value_kind kind,
                    cdc_buffer *null_indexes);
void cdc_array_close(const cdc_array *array, cdc_buffer *out);

typedef struct {
    cdc_encoder encoder; /* the caller writes the value again, with this encoder, at this place */
    cdc_place key_form;
    bool in_old_row;
    size_t start;
} cdc_clamp;

/* Adds a Change's caveat for a value that was clamped. `text` is how PostgreSQL prints the value. */
cdc_clamp cdc_clamp_open(cdc_buffer *caveats, cdc_charset *charset, uint32_t column, cdc_value_kind kind,
                         cdc_bytes text, bool in_old_row);
void cdc_clamp_close(const cdc_clamp *clamp);

/* Adds a Change's caveat for a value that could not be had. */
void cdc_put_unavailable(cdc_buffer *caveats, uint32_t column, bool in_old_row);

#endif
