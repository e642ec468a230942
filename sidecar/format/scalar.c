#include "format/scalar.h"

#include <float.h>
#include <math.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/powers.h"
#include "calendar.h"

enum { LONGEST_NUMBER = 32 };

void cdc_value_parts(cdc_value date_or_timestamp, int64_t parts[3])
{
    cdc_bytes message = date_or_timestamp.bytes;

    parts[0] = parts[1] = parts[2] = 0;
    if (message.size == 0)
        return;
    for (const uint8_t *at = message.data, *end = at + message.size; at != nullptr && at < end;) {
        unsigned place = (*at >> 3) - 1U;
        uint64_t value = 0;

        at = cdc_read_varint(at + 1, end, &value);
        if (place < 3)
            parts[place] = (int64_t)value;
    }
}

double cdc_value_real(cdc_type type, cdc_value value)
{
    uint32_t narrow_bits = (uint32_t)value.bits;
    float narrow = 0;
    double wide = 0;

    memcpy(&narrow, &narrow_bits, sizeof narrow);
    memcpy(&wide, &value.bits, sizeof wide);
    return type == CDC_TYPE_FLOAT ? narrow : wide;
}

cdc_instant cdc_value_instant(cdc_value timestamp)
{
    int64_t parts[3];

    cdc_value_parts(timestamp, parts);
    return (cdc_instant){parts[0], (uint32_t)parts[1]};
}

int64_t cdc_value_days(cdc_value date)
{
    int64_t parts[3];

    cdc_value_parts(date, parts);
    return cdc_days_since_1970((int32_t)parts[0], (int)(parts[1] & 15), (int)(parts[2] & 31));
}

int64_t cdc_value_time_micros(cdc_value time)
{
    /* What each character of HH:MM:SS.ffffff is worth. */
    static const int64_t worth[] = {36000000000, 3600000000, 0,       600000000, 60000000,
                                    0,           10000000,   1000000, 0,         100000,
                                    10000,       1000,       100,     10,        1};
    int64_t micros = 0;

    for (size_t i = 0; i < time.bytes.size && i < sizeof worth / sizeof *worth; i++)
        micros += worth[i] * (time.bytes.data[i] & 15);
    return micros;
}

cdc_instant cdc_instant_of_micros(int64_t micros)
{
    int64_t rest = micros % 1000000;

    return (cdc_instant){cdc_floor_divide(micros, 1000000),
                         (uint32_t)(rest < 0 ? rest + 1000000 : rest) * 1000};
}

void cdc_put_instant(cdc_buffer *out, cdc_instant instant)
{
    if (instant.seconds != 0)
        cdc_put_varint_field(out, 1, (uint64_t)instant.seconds);
    if (instant.nanos != 0)
        cdc_put_varint_field(out, 2, instant.nanos);
}

static inline uint8_t *write_pair(uint8_t *at, uint32_t value)
{
    static const char pairs[] =
        "00010203040506070809101112131415161718192021222324252627282930313233343536373839"
        "40414243444546474849505152535455565758596061626364656667686970717273747576777879"
        "8081828384858687888990919293949596979899";

    memcpy(at, pairs + 2 * value, 2);
    return at + 2;
}

static inline uint8_t *write_part(uint8_t *at, char before, uint32_t value)
{
    *at = (uint8_t)before;
    return write_pair(at + 1, value);
}

/* Appends `before` unless it is 0, then at least `width` digits. */
[[gnu::always_inline]] static inline void put_digits(cdc_buffer *out, char before, uint64_t value,
                                                     size_t width)
{
    size_t count = (size_t)(64 - __builtin_clzll(value | 1)) * 1233 >> 12; /* log10(2) is 1233 / 4096 */
    uint8_t *start = cdc_buffer_reserve(out, LONGEST_NUMBER);

    count += value >= cdc_powers_of_ten[count];
    *start = (uint8_t)before;
    start += before != 0;
    uint8_t *at = start + (count > width ? count : width);
    out->size = (size_t)(at - out->data);
    for (; at - start >= 2; value /= 100)
        write_pair(at -= 2, (uint32_t)(value % 100));
    if (at > start)
        *start = (uint8_t)('0' + value);
}

static void put_signed(cdc_buffer *out, int64_t value, size_t width)
{
    put_digits(out, value < 0 ? '-' : 0, value < 0 ? -(uint64_t)value : (uint64_t)value, width);
}

void cdc_text_of_integer(cdc_buffer *out, int64_t value)
{
    put_signed(out, value, 1);
}

static void put_date(cdc_buffer *out, int64_t year, uint32_t month, uint32_t day)
{
    bool usual = year >= 0 && year <= 9999;

    if (!usual)
        put_signed(out, year, 4);
    uint8_t *at = cdc_buffer_reserve(out, LONGEST_NUMBER);
    if (usual)
        at = write_pair(write_pair(at, (uint32_t)year / 100), (uint32_t)year % 100);
    out->size = (size_t)(write_part(write_part(at, '-', month & 15), '-', day & 31) - out->data);
}

void cdc_text_of_days(cdc_buffer *out, int64_t days)
{
    cdc_date date = cdc_date_of_days(days);

    put_date(out, date.year, (uint32_t)date.month, (uint32_t)date.day);
}

static void put_clock(cdc_buffer *out, uint32_t seconds, uint32_t nanos)
{
    uint8_t *at = write_pair(cdc_buffer_reserve(out, LONGEST_NUMBER), seconds / 3600 & 31);
    uint32_t micros = nanos / 1000;
    bool in_micros = nanos == micros * 1000 && micros < 1000000;

    at = write_part(write_part(at, ':', seconds / 60 % 60), ':', seconds % 60);
    if (in_micros && micros != 0)
        at = write_pair(write_pair(write_part(at, '.', micros / 10000), micros / 100 % 100), micros % 100);
    out->size = (size_t)(at - out->data);
    if (!in_micros)
        put_digits(out, '.', nanos, 9);
}

void cdc_text_of_time(cdc_buffer *out, uint64_t micros)
{
    put_clock(out, (uint32_t)(micros / 1000000), (uint32_t)(micros % 1000000) * 1000);
}

void cdc_text_of_instant(cdc_buffer *out, cdc_instant instant)
{
    int64_t seconds = instant.seconds % CDC_SECONDS_PER_DAY;

    cdc_text_of_days(out, cdc_floor_divide(instant.seconds, CDC_SECONDS_PER_DAY));
    cdc_buffer_append_byte(out, 'T');
    put_clock(out, (uint32_t)(seconds < 0 ? seconds + CDC_SECONDS_PER_DAY : seconds), instant.nanos);
    cdc_buffer_append_byte(out, 'Z');
}

/* The fewest decimals that read back as the value, found with exact integers. That covers the sizes that
 * tables mostly hold, at a tenth of the cost of printf and strtod. */
static bool put_plain_real(cdc_buffer *out, double value, bool is_float)
{
    int bits = is_float ? FLT_MANT_DIG : DBL_MANT_DIG, exponent = 0;
    uint64_t mantissa = (uint64_t)(frexp(fabs(value), &exponent) * (double)(UINT64_C(1) << bits));
    int shift = bits - exponent; /* the value is mantissa / 2^shift */

    if (shift < 1 || shift > 60 || (value != 0 && exponent < -8))
        return false;

    const uint64_t one = UINT64_C(1) << shift;
    /* The gap to the next real is 1 in these units, but half that below a power of two. */
    unsigned margin = mantissa == UINT64_C(1) << (bits - 1) ? 4 : 2;
    uint64_t fraction = mantissa & (one - 1);
    size_t fewest = 1;

    /* If some number of decimals reads back, so does any greater one. */
    for (size_t beyond = CDC_MAX_POWER_OF_TEN + 1; fewest < beyond;) {
        size_t decimals = (fewest + beyond) / 2;
        uint64_t unit = cdc_powers_of_ten[decimals], rest = fraction * unit & (one - 1);

        if ((rest > one / 2 ? one - rest : rest) * margin < unit)
            beyond = decimals;
        else
            fewest = decimals + 1;
    }
    if (fewest > CDC_MAX_POWER_OF_TEN)
        return false;
    __uint128_t scaled = (__uint128_t)fraction * cdc_powers_of_ten[fewest];
    put_digits(out, signbit(value) ? '-' : 0, mantissa >> shift, 1);
    put_digits(out, '.', (uint64_t)((scaled + one / 2 - 1) >> shift), fewest);
    return true;
}

[[gnu::noinline]] static void put_real(cdc_buffer *out, double value, bool is_float)
{
    char text[LONGEST_NUMBER];

    if (!isfinite(value)) {
        const char *infinity = value > 0 ? "Infinity" : "-Infinity";

        cdc_buffer_append_text(out, isnan(value) ? "NaN" : infinity);
        return;
    }
    if (put_plain_real(out, value, is_float))
        return;
    for (int digits = is_float ? 6 : 15; digits <= 17; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, value);
        if (is_float ? strtof(text, nullptr) == (float)value : strtod(text, nullptr) == value)
            break;
    }
    cdc_buffer_append_text(out, text);
    if (strpbrk(text, ".e") == nullptr)
        cdc_buffer_append_text(out, ".0");
}

[[gnu::noinline]] static void put_date_value(cdc_buffer *out, cdc_value date)
{
    int64_t parts[3];

    cdc_value_parts(date, parts);
    put_date(out, parts[0], (uint32_t)parts[1], (uint32_t)parts[2]);
}

[[gnu::noinline]] static void put_base64(cdc_buffer *out, cdc_bytes bytes)
{
    uint8_t *room = cdc_buffer_reserve(out, bytes.size / 3 * 4 + 5);

    out->size += (size_t)EVP_EncodeBlock(room, bytes.data, (int)bytes.size);
}

void cdc_text_of_value(cdc_buffer *out, cdc_type type, cdc_value value)
{
    switch (type) {
    case CDC_TYPE_INT32:
    case CDC_TYPE_INT64:
        cdc_text_of_integer(out, type == CDC_TYPE_INT32 ? (int32_t)value.bits : (int64_t)value.bits);
        break;
    case CDC_TYPE_FLOAT:
    case CDC_TYPE_DOUBLE:
        put_real(out, cdc_value_real(type, value), type == CDC_TYPE_FLOAT);
        break;
    case CDC_TYPE_BOOL:
        cdc_buffer_append_text(out, value.bits != 0 ? "true" : "false");
        break;
    case CDC_TYPE_BYTES:
        put_base64(out, value.bytes);
        break;
    case CDC_TYPE_DATE:
        put_date_value(out, value);
        break;
    case CDC_TYPE_TIMESTAMP:
    case CDC_TYPE_TIMESTAMP_MILLIS:
        cdc_text_of_instant(out, cdc_value_instant(value));
        break;
    default:
        cdc_buffer_append(out, value.bytes.data, value.bytes.size);
    }
}
