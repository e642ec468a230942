/* scalar.h - one value of a row, and its text. */
#ifndef CDC_SCALAR_H
#define CDC_SCALAR_H

#include <endian.h>

#include "schema/tree.h"
#include "calendar.h"
#include "wire.h"

/* Numbers and booleans are in `bits`, as on Protobuf's wire; everything else is in `bytes`. */
typedef struct {
    uint64_t bits;
    cdc_bytes bytes;
} cdc_value;

typedef struct {
    int64_t seconds; /* since 1970 */
    uint32_t nanos;
} cdc_instant;

static inline cdc_wire_type cdc_wire_type_of(cdc_type type)
{
    switch (type) {
    case CDC_TYPE_INT32:
    case CDC_TYPE_INT64:
    case CDC_TYPE_BOOL:
        return CDC_WIRE_VARINT;
    case CDC_TYPE_FLOAT:
        return CDC_WIRE_FIXED32;
    case CDC_TYPE_DOUBLE:
        return CDC_WIRE_FIXED64;
    default:
        return CDC_WIRE_BYTES;
    }
}

/* cdc_take_varint for the formats' inner loops: it takes up to eight bytes at once. Returns the end of the
 * varint, or NULL. */
[[gnu::always_inline]] static inline const uint8_t *cdc_read_varint(const uint8_t *at, const uint8_t *end,
                                                                    uint64_t *value)
{
    uint64_t word = 0;

    if (at < end && *at < 0x80) {
        *value = *at;
        return at + 1;
    }
    if (end - at >= 8) {
        memcpy(&word, at, sizeof word);
        word = le64toh(word);
        uint64_t stops = ~word & 0x8080808080808080;
        if (stops != 0) {
            word &= stops ^ (stops - 1);
            word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
            word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
            *value = (word & 0x0fffffff) | (word & 0x0fffffff00000000) >> 4;
            return at + __builtin_ctzll(stops) / 8 + 1;
        }
    }
    for (unsigned shift = 0; at < end && shift < 64; shift += 7) {
        word = (shift > 0 ? word : 0) | (uint64_t)(*at & 0x7f) << shift;
        if (*at++ < 0x80) {
            *value = word;
            return at;
        }
    }
    return nullptr;
}

static inline const uint8_t *cdc_read_fixed(const uint8_t *at, const uint8_t *end, cdc_wire_type wire,
                                            uint64_t *bits)
{
    uint64_t little_endian = 0;

    if (end - at < (wire == CDC_WIRE_FIXED32 ? 4 : 8))
        return nullptr;
    if (wire == CDC_WIRE_FIXED32)
        memcpy(&little_endian, at, 4);
    else
        memcpy(&little_endian, at, 8);
    *bits = le64toh(little_endian);
    return at + (wire == CDC_WIRE_FIXED32 ? 4 : 8);
}

/* Sets the top bit of the first byte of a little-endian word that is a control character, a quote or `other`.
 * Later bytes may be marked too. */
static inline uint64_t cdc_special_bytes(uint64_t word, uint8_t other)
{
    const uint64_t ones = 0x0101010101010101;

    /* Subtracting sets the top bit of a byte that is below a space, or that the XOR made zero. */
    return ((word - ' ' * ones) | ((word ^ '"' * ones) - ones) | ((word ^ other * ones) - ones)) & ~word &
           0x80 * ones;
}

/* The next eight bytes of text from `at`, as a little-endian word. Zeros follow the text's end. */
static inline uint64_t cdc_text_word(cdc_bytes text, size_t at)
{
    size_t left = text.size - at;
    uint64_t word = 0;

    if (left >= sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        return le64toh(word);
    }
    if (left > 0 && text.size >= sizeof word) {
        memcpy(&word, text.data + text.size - sizeof word, sizeof word);
        return le64toh(word) >> 8 * (sizeof word - left);
    }
    while (left > 0)
        word = word << 8 | text.data[at + --left];
    return word;
}

double cdc_value_real(cdc_type type, cdc_value value);               /* of a float or a double */
void cdc_value_parts(cdc_value date_or_timestamp, int64_t parts[3]); /* its fields 1 to 3 */
cdc_instant cdc_value_instant(cdc_value timestamp);
int64_t cdc_value_days(cdc_value date);        /* since 1970 */
int64_t cdc_value_time_micros(cdc_value time); /* since midnight */

cdc_instant cdc_instant_of_micros(int64_t micros);
void cdc_put_instant(cdc_buffer *out, cdc_instant instant); /* as a Timestamp's fields */

/* Text that reads back as the same value: ISO 8601 for times, base64 for bytes, NaN, Infinity. */
void cdc_text_of_value(cdc_buffer *out, cdc_type type, cdc_value value);

void cdc_text_of_integer(cdc_buffer *out, int64_t value);
void cdc_text_of_days(cdc_buffer *out, int64_t days);
void cdc_text_of_instant(cdc_buffer *out, cdc_instant instant);
void cdc_text_of_time(cdc_buffer *out, uint64_t micros);

#endif
