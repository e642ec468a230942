#include "text_scalar.h"

#include <endian.h>
#include <stdckdint.h>
#include <stdlib.h>

#include "base/powers.h"

enum { LONGEST_INTEGER = 19, LONGEST_NUMBER = 40, LAST_YEAR = 5874897 };

/* Inlined, these would make every value pay for the registers and the stack of the largest. */
#define APART [[gnu::noinline]] static

CDC_INLINE bool is_text(cdc_bytes text, const char *expected)
{
    return text.size == strlen(expected) && memcmp(text.data, expected, strlen(expected)) == 0;
}

CDC_INLINE unsigned digit_of(uint8_t character)
{
    return (unsigned)character - '0';
}

/* Returns how many digits it took. */
CDC_INLINE size_t take_digits(cdc_bytes *text, size_t most, uint64_t *value)
{
    size_t limit = most < text->size ? most : text->size;
    size_t count = 0;
    uint64_t result = 0;

    for (uint32_t four = 0; limit - count >= sizeof four; count += sizeof four) {
        memcpy(&four, text->data + count, sizeof four);
        four = le32toh(four) - 0x30303030;
        if (((four | (four + 0x76767676)) & 0x80808080) != 0)
            break; /* one of them is not a digit */
        result = result * 10000 + (((four * 10 + (four >> 8)) & 0x00ff00ff) * (100 << 16 | 1) >> 16);
    }
    for (; count < limit && digit_of(text->data[count]) < 10; count++)
        result = result * 10 + digit_of(text->data[count]);
    *text = (cdc_bytes){text->data + count, text->size - count};
    *value = result;
    return count;
}

CDC_INLINE bool take_integer(cdc_bytes *text, int64_t lowest, int64_t highest, int64_t *value)
{
    bool negative = cdc_pg_take(text, '-');
    uint64_t size = 0;

    if (take_digits(text, LONGEST_INTEGER, &size) == 0 ||
        size > (negative ? -(uint64_t)lowest : (uint64_t)highest))
        return false;
    *value = (int64_t)(negative ? -size : size);
    return true;
}

bool cdc_pg_take_integer(cdc_bytes *text, int64_t lowest, int64_t highest, int64_t *value)
{
    return take_integer(text, lowest, highest, value);
}

APART bool put_integer(cdc_buffer *out, cdc_place place, cdc_bytes text, int64_t lowest, int64_t highest)
{
    int64_t value = 0;

    if (!take_integer(&text, lowest, highest, &value) || text.size > 0)
        return false;
    cdc_put_integer(out, place, value);
    return true;
}

/* Reads digits with at most a sign and a point, as reals mostly print, by one exact division. The quotient
 * has over 60 bits, and its last is set if anything is left over, so converting it rounds as strtod does. */
static bool read_plain_real(cdc_bytes text, bool is_float, double *value)
{
    bool negative = cdc_pg_take(&text, '-');
    uint64_t whole = 0, fraction = 0;
    size_t digits = take_digits(&text, CDC_MAX_POWER_OF_TEN, &whole);
    size_t room = CDC_MAX_POWER_OF_TEN - (whole > 0 ? digits : 0);
    size_t decimals = cdc_pg_take(&text, '.') ? take_digits(&text, room, &fraction) : 0;
    uint64_t divisor = cdc_powers_of_ten[decimals], dividend = whole * divisor + fraction;

    if (digits == 0 || text.size > 0 || dividend == 0)
        return false;
    int shift = 63 + __builtin_clzll(dividend) - __builtin_clzll(divisor);
    __uint128_t scaled = (__uint128_t)dividend << shift;
    uint64_t quotient = (uint64_t)(scaled / divisor);

    quotient |= quotient * divisor != (uint64_t)scaled;
    *value = ldexp(is_float ? (double)(float)quotient : (double)quotient, -shift) * (negative ? -1 : 1);
    return true;
}

/* The program never leaves the C locale, so strtod expects a full stop. */
static bool read_any_real(cdc_bytes text, bool is_float, double *value)
{
    char copy[LONGEST_NUMBER];
    char *end = nullptr;

    if (text.size == 0 || text.size >= sizeof copy)
        return false;
    memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    *value = is_float ? strtof(copy, &end) : strtod(copy, &end);
    return end == copy + text.size;
}

APART bool put_real(cdc_buffer *out, cdc_place place, bool is_float, cdc_bytes text)
{
    double value = 0;

    if (!read_plain_real(text, is_float, &value) && !read_any_real(text, is_float, &value))
        return false;
    if (is_float)
        cdc_put_float(out, place, (float)value);
    else
        cdc_put_double(out, place, value);
    return true;
}

/* -$1,234.50 becomes -1234.50. With the default scale the text is that of locale C. Other locales order sign,
 * symbol and separators in their own way, but all print `scale` decimals and at least one digit before them.
 */
APART bool put_money(cdc_buffer *out, cdc_place place, cdc_bytes text, size_t scale)
{
    uint8_t plain[LONGEST_NUMBER] = "-";
    bool is_negative =
        memchr(text.data, '-', text.size) != nullptr || memchr(text.data, '(', text.size) != nullptr;
    size_t size = is_negative;

    for (size_t i = 0; i < text.size && size < sizeof plain; i++)
        if (digit_of(text.data[i]) <= 9)
            plain[size++] = text.data[i];
    if (size - is_negative <= scale || size == sizeof plain)
        return false;
    if (scale == CDC_DEFAULT_MONEY_SCALE &&
        (text.data[is_negative] != '$' || text.data[text.size - scale - 1] != '.'))
        return false;
    if (scale > 0) {
        memmove(plain + size - scale + 1, plain + size - scale, scale);
        plain[size++ - scale] = '.';
    }
    cdc_put_string(out, place, (cdc_bytes){plain, size});
    return true;
}

/* Above 15 for any other character. */
CDC_INLINE unsigned hex_digit_of(uint8_t character)
{
    static const uint8_t plus_one[256] = {
        ['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ['a'] = 11, 12, 13, 14, 15, 16,
    };

    return plus_one[character] - 1U;
}

APART bool put_bytea(cdc_buffer *out, cdc_place place, cdc_bytes text)
{
    unsigned seen = 0;

    if (!cdc_pg_take(&text, '\\') || !cdc_pg_take(&text, 'x') || text.size % 2 != 0)
        return false;
    uint8_t *bytes = cdc_open_string(out, place, text.size / 2);

    for (size_t i = 0; i < text.size / 2; i++) {
        unsigned high = hex_digit_of(text.data[2 * i]);
        unsigned low = hex_digit_of(text.data[2 * i + 1]);

        bytes[i] = (uint8_t)(high << 4 | low);
        seen |= high | low;
    }
    return seen < 16;
}

/* A separator and two digits. */
CDC_INLINE bool take_part(cdc_bytes *text, char separator, unsigned highest, int *value)
{
    if (text->size < 3 || text->data[0] != (uint8_t)separator)
        return false;
    unsigned tens = digit_of(text->data[1]);
    unsigned units = digit_of(text->data[2]);

    *text = (cdc_bytes){text->data + 3, text->size - 3};
    *value = (int)(tens * 10 + units);
    return tens < 10 && units < 10 && tens * 10 + units <= highest;
}

/* Also takes the era, which ends a timestamp as it does a date. */
CDC_INLINE bool take_date(cdc_bytes *text, cdc_date *date)
{
    bool before_christ = text->size > 3 && memcmp(text->data + text->size - 3, " BC", 3) == 0;
    uint64_t year = 0;

    if (before_christ)
        text->size -= 3;
    if (take_digits(text, 7, &year) < 4 || year == 0 || year > LAST_YEAR)
        return false;
    date->year = before_christ ? 1 - (int32_t)year : (int32_t)year;
    return take_part(text, '-', 12, &date->month) && take_part(text, '-', 31, &date->day) &&
           date->month > 0 && date->day > 0;
}

APART bool put_date(cdc_encoder *encoder, cdc_place place, cdc_bytes text)
{
    cdc_date date = {.month = 1, .day = 1};

    if (is_text(text, "infinity"))
        date.year = CDC_YEAR_INFINITY;
    else if (is_text(text, "-infinity"))
        date.year = CDC_YEAR_MINUS_INFINITY;
    else if (!take_date(&text, &date) || text.size > 0)
        return false;
    cdc_put_date(encoder, place, (int32_t)date.year, date.month, date.day);
    return true;
}

static bool read_timestamp(cdc_bytes text, int64_t *microseconds)
{
    cdc_date date = {};
    int hour = 0;
    int minute = 0;
    int second = 0;
    uint64_t fraction = 0;

    if (!take_date(&text, &date) || !take_part(&text, ' ', 23, &hour) ||
        !take_part(&text, ':', 59, &minute) || !take_part(&text, ':', 59, &second))
        return false;
    if (cdc_pg_take(&text, '.')) {
        size_t digits = take_digits(&text, 6, &fraction);

        fraction *= cdc_powers_of_ten[6 - digits];
    }
    int64_t days =
        cdc_days_since_1970((int32_t)date.year, date.month, date.day) - cdc_days_since_1970(2000, 1, 1);
    int64_t seconds = days * CDC_SECONDS_PER_DAY + ((hour * 60 + minute) * 60 + second);

    return (text.size == 0 || is_text(text, "+00")) &&
           !ckd_mul(microseconds, seconds, CDC_MICROS_PER_SECOND) &&
           !ckd_add(microseconds, *microseconds, fraction);
}

APART bool put_timestamp(cdc_encoder *encoder, cdc_place place, cdc_bytes text)
{
    int64_t microseconds = 0;

    if (is_text(text, "infinity"))
        microseconds = INT64_MAX;
    else if (is_text(text, "-infinity"))
        microseconds = INT64_MIN;
    else if (!read_timestamp(text, &microseconds))
        return false;
    cdc_put_timestamp(encoder, place, microseconds);
    return true;
}

APART bool put_boolean(cdc_buffer *out, cdc_place place, cdc_bytes text)
{
    cdc_put_integer(out, place, is_text(text, "t"));
    return is_text(text, "t") || is_text(text, "f");
}

APART bool put_text(cdc_encoder *encoder, cdc_place place, cdc_bytes text)
{
    cdc_put_text(encoder, place, text);
    return true;
}

bool cdc_pg_text_put_scalar(cdc_encoder *encoder, cdc_place place, cdc_pg_type type, cdc_bytes text)
{
    cdc_buffer *out = encoder->out;

    switch (type) {
    case CDC_PG_BOOL:
        return put_boolean(out, place, text);
    case CDC_PG_INT2:
    case CDC_PG_INT4:
        return put_integer(out, place, text, INT32_MIN, INT32_MAX);
    case CDC_PG_INT8:
    case CDC_PG_OID:
        return put_integer(out, place, text, INT64_MIN, INT64_MAX);
    case CDC_PG_FLOAT4:
    case CDC_PG_FLOAT8:
        return put_real(out, place, type == CDC_PG_FLOAT4, text);
    case CDC_PG_MONEY:
        return put_money(out, place, text, (size_t)encoder->scale);
    case CDC_PG_BYTEA:
        return put_bytea(out, place, text);
    case CDC_PG_DATE:
        return put_date(encoder, place, text);
    case CDC_PG_TIMESTAMP:
        return put_timestamp(encoder, place, text);
    default:
        return put_text(encoder, place, text);
    }
}
