#include "source/odbc/cell.h"

#include <strings.h>

#include "base/memory.h"
#include "source/postgres/text_scalar.h"

enum { LONGEST_EXPONENT = 7000 /* DECFLOAT reaches 6176 */ };

typedef struct {
    int year, month, day;
    int64_t seconds; /* since midnight UTC */
    int64_t nanoseconds;
    bool finer; /* it has digits beyond nanoseconds */
} moment;

static bool is_digit_next(cdc_bytes text)
{
    return text.size > 0 && text.data[0] >= '0' && text.data[0] <= '9';
}

static int take_digit(cdc_bytes *text)
{
    text->size--;
    return *text->data++ - '0';
}

static inline bool take_number(cdc_bytes *text, int digits, int highest, int *value)
{
    for (*value = 0; digits > 0 && is_digit_next(*text); digits--)
        *value = *value * 10 + take_digit(text);
    return digits == 0 && *value <= highest;
}

static inline bool take_any(cdc_bytes *text, const char *characters)
{
    for (; *characters != 0; characters++)
        if (cdc_pg_take(text, *characters))
            return true;
    return false;
}

static bool take_zone(cdc_bytes *text, moment *when)
{
    int hours = 0, minutes = 0;

    cdc_pg_take(text, ' ');
    bool west = cdc_pg_take(text, '-');
    if (!west && !cdc_pg_take(text, '+'))
        return take_any(text, "Zz") || text->size == 0;
    if (!take_number(text, 2, 23, &hours) ||
        ((cdc_pg_take(text, ':') || text->size > 0) && !take_number(text, 2, 59, &minutes)))
        return false;
    when->seconds += (west ? 1 : -1) * (hours * 60 + minutes) * 60;
    return true;
}

/* Db2 writes full stops for the colons, and has an hour 24. */
static bool take_time(cdc_bytes *text, moment *when)
{
    int hour = 0, minute = 0, second = 0;

    if (!take_number(text, 2, 24, &hour) || !take_any(text, ":.") || !take_number(text, 2, 59, &minute) ||
        (take_any(text, ":.") && !take_number(text, 2, 59, &second)))
        return false;
    when->seconds = (hour * 60 + minute) * 60 + second;
    if (!cdc_pg_take(text, '.'))
        return true;
    for (int place = 0; place < 9; place++)
        when->nanoseconds = when->nanoseconds * 10 + (is_digit_next(*text) ? take_digit(text) : 0);
    while (is_digit_next(*text))
        when->finer |= take_digit(text) != 0;
    return true;
}

/* MariaDB allows a month or day of 0. */
static bool parse_moment(cdc_bytes text, moment *when)
{
    *when = (moment){};
    if (!take_number(&text, 4, 9999, &when->year) || !cdc_pg_take(&text, '-') ||
        !take_number(&text, 2, 12, &when->month) || !cdc_pg_take(&text, '-') ||
        !take_number(&text, 2, 31, &when->day))
        return false;
    if (when->month > 0 && cdc_month_lacks_day(when->year, when->month, when->day))
        return false;
    return text.size == 0 ||
           (take_any(&text, " Tt-") && take_time(&text, when) && take_zone(&text, when) && text.size == 0);
}

static int64_t seconds_of(const moment *when)
{
    return cdc_days_since_1970(when->year, when->month > 0 ? when->month : 1, when->day > 0 ? when->day : 1) *
               CDC_SECONDS_PER_DAY +
           when->seconds;
}

bool cdc_odbc_parse_ms(const char *text, int64_t *ms)
{
    moment when;

    if (text == nullptr || !parse_moment(cdc_text_bytes(text), &when))
        return false;
    *ms = seconds_of(&when) * 1000 + when.nanoseconds / 1000000;
    return true;
}

static bool put_timestamp(cdc_encoder *encoder, cdc_place place, cdc_bytes text)
{
    moment when;

    if (!parse_moment(text, &when))
        return cdc_pg_text_put_scalar(encoder, place, CDC_PG_TIMESTAMP, text); /* infinity, BC, five digits */
    encoder->clamped |= when.finer || (!encoder->for_key && (when.month == 0 || when.day == 0));
    cdc_put_unix_time(encoder, place, seconds_of(&when), when.nanoseconds);
    return true;
}

static bool put_date(cdc_encoder *encoder, cdc_place place, cdc_bytes text)
{
    moment when;

    if (!parse_moment(text, &when))
        return cdc_pg_text_put_scalar(encoder, place, CDC_PG_DATE, text);
    encoder->clamped |= when.seconds != 0 || when.nanoseconds != 0;
    if (!encoder->for_key) {
        encoder->clamped |= when.month == 0 || when.day == 0;
        when.month += when.month == 0;
        when.day += when.day == 0;
    }
    cdc_put_date(encoder, place, when.year, when.month, when.day);
    return true;
}

static bool put_time(cdc_buffer *out, cdc_place place, cdc_bytes text)
{
    enum { FIRST_COLON = 2, SECOND_COLON = 5, WHOLE_SECONDS = 8 };
    cdc_bytes rest = text;
    moment when = {};

    if (text.size < WHOLE_SECONDS || !take_time(&rest, &when) || rest.size > 0)
        return false;
    while (text.size > WHOLE_SECONDS && strchr("0.", text.data[text.size - 1]) != nullptr)
        text.size--;
    uint8_t *copy = memcpy(cdc_open_string(out, place, text.size), text.data, text.size);
    copy[FIRST_COLON] = copy[SECOND_COLON] = ':';
    return true;
}

static cdc_bytes take_digits(cdc_bytes *text)
{
    cdc_bytes digits = {text->data, 0};

    for (; is_digit_next(*text); digits.size++)
        take_digit(text);
    return digits;
}

static bool put_special_decimal(cdc_buffer *out, cdc_place place, bool negative, cdc_bytes text)
{
    static const char *const spellings[][2] = {
        {"NaN", "NaN"}, {"sNaN", "NaN"}, {"Infinity", "Infinity"}, {"Inf", "Infinity"}};

    for (size_t i = 0; i < CDC_COUNT_OF(spellings); i++)
        if (text.size == strlen(spellings[i][0]) &&
            strncasecmp((const char *)text.data, spellings[i][0], text.size) == 0) {
            cdc_put_string(
                out, place,
                cdc_text_bytes(negative && spellings[i][1][0] == 'I' ? "-Infinity" : spellings[i][1]));
            return true;
        }
    return false;
}

/* The digit at `place` in whole and fraction run together, with zeros without end on both sides. */
static uint8_t digit_at(cdc_bytes whole, cdc_bytes fraction, int64_t place)
{
    if (place < 0 || (size_t)place >= whole.size + fraction.size)
        return '0';
    return (size_t)place < whole.size ? whole.data[place] : fraction.data[(size_t)place - whole.size];
}

/* Drivers may leave out the 0 before the point, write a comma for it, or use an exponent. */
static bool put_decimal(cdc_buffer *out, cdc_place place, cdc_bytes text)
{
    bool negative = cdc_pg_take(&text, '-');
    cdc_bytes whole = take_digits(&text), fraction = {};
    int64_t exponent = 0;

    if (take_any(&text, ".,"))
        fraction = take_digits(&text);
    else if (whole.size == 0)
        return put_special_decimal(out, place, negative, text);
    if (take_any(&text, "eE")) {
        cdc_pg_take(&text, '+');
        if (!cdc_pg_take_integer(&text, -LONGEST_EXPONENT, LONGEST_EXPONENT, &exponent))
            return false;
    }
    int64_t count = (int64_t)(whole.size + fraction.size), point = (int64_t)whole.size + exponent;
    int64_t first = point > 0 ? 0 : point - 1, last = count > point ? count : point;

    if (text.size > 0 || count == 0)
        return false;
    while (first < point - 1 && digit_at(whole, fraction, first) == '0')
        first++;
    uint8_t *end = cdc_open_string(out, place, (size_t)(negative + last - first + (last > point)));
    if (negative)
        *end++ = '-';
    for (int64_t i = first; i < last; i++) {
        if (i == point)
            *end++ = '.';
        *end++ = digit_at(whole, fraction, i);
    }
    return true;
}

static bool put_bool(cdc_buffer *out, cdc_place place, cdc_bytes text)
{
    static const char *const words[] = {"0", "1", "false", "true", "f", "t"};

    for (size_t i = 0; i < CDC_COUNT_OF(words); i++)
        if (text.size == strlen(words[i]) && strncasecmp((const char *)text.data, words[i], text.size) == 0) {
            cdc_put_integer(out, place, (int64_t)(i % 2));
            return true;
        }
    return false;
}

bool cdc_odbc_put_value(cdc_encoder *encoder, cdc_place place, Cdcproto__Kind kind, cdc_bytes text)
{
    switch (kind) {
    case CDCPROTO__KIND__KIND_INT32:
        return cdc_pg_text_put_scalar(encoder, place, CDC_PG_INT4, text);
    case CDCPROTO__KIND__KIND_INT64:
        return cdc_pg_text_put_scalar(encoder, place, CDC_PG_INT8, text);
    case CDCPROTO__KIND__KIND_FLOAT:
        return cdc_pg_text_put_scalar(encoder, place, CDC_PG_FLOAT4, text);
    case CDCPROTO__KIND__KIND_DOUBLE:
        return cdc_pg_text_put_scalar(encoder, place, CDC_PG_FLOAT8, text);
    case CDCPROTO__KIND__KIND_BOOL:
        return put_bool(encoder->out, place, text);
    case CDCPROTO__KIND__KIND_DECIMAL:
        return put_decimal(encoder->out, place, text);
    case CDCPROTO__KIND__KIND_DATE:
        return put_date(encoder, place, text);
    case CDCPROTO__KIND__KIND_TIMESTAMP:
        return put_timestamp(encoder, place, text);
    case CDCPROTO__KIND__KIND_TIME:
        return put_time(encoder->out, place, text);
    case CDCPROTO__KIND__KIND_BYTES:
        cdc_put_string(encoder->out, place, text);
        return true;
    default:
        cdc_put_text(encoder, place, text);
        return true;
    }
}
