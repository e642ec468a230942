#include "print.h"

#include "utils/builtins.h"

/* A numeric is a 16-bit header, in the long form a 16-bit weight, and then digits in base 10,000. The
 * server's headers do not give this layout, but pg_upgrade depends on its never changing. */
enum {
    FORM_MASK = 0xc000,
    FORM_SHORT = 0x8000,
    FORM_SPECIAL = 0xc000,
    SPECIAL_MASK = 0xf000,
    SHORT_NEGATIVE = 0x2000,
    SHORT_SCALE_MASK = 0x1f80,
    SHORT_SCALE_SHIFT = 7,
    SHORT_WEIGHT_SIGN = 0x0040,
    SHORT_WEIGHT_MASK = 0x003f,
    LONG_SCALE_MASK = 0x3fff,
};

static uint16 word_at(const uint8_t *words, int index)
{
    uint16 word = 0;

    memcpy(&word, words + sizeof word * (size_t)index, sizeof word);
    return word;
}

static cdc_numeric split_numeric(cdc_bytes stored)
{
    uint16 header = word_at(stored.data, 0);
    int words = (int)(stored.size / 2);

    if ((header & FORM_MASK) == FORM_SPECIAL)
        return (cdc_numeric){.sign = header & SPECIAL_MASK};
    if ((header & FORM_MASK) == FORM_SHORT)
        return (cdc_numeric){
            .sign = header & SHORT_NEGATIVE ? CDC_NUMERIC_NEGATIVE : CDC_NUMERIC_POSITIVE,
            .scale = (header & SHORT_SCALE_MASK) >> SHORT_SCALE_SHIFT,
            .weight = (header & SHORT_WEIGHT_MASK) - (header & SHORT_WEIGHT_SIGN),
            .count = words - 1,
            .groups = stored.data + 2,
        };
    return (cdc_numeric){
        .sign = header & FORM_MASK,
        .scale = header & LONG_SCALE_MASK,
        .weight = (int16)word_at(stored.data, 1),
        .count = words - 2,
        .groups = stored.data + 4,
    };
}

void cdc_print_numeric(cdc_buffer *out, cdc_place place, cdc_bytes stored)
{
    cdc_numeric number = split_numeric(stored);

    cdc_put_numeric(out, place, &number);
}

static uint64 magnitude(int64 value)
{
    return value < 0 ? -(uint64)value : (uint64)value;
}

/* Writes value / unit, rounded towards zero but keeping its sign. */
static uint8_t *write_whole_part(uint8_t *end, int64 value, uint64 unit)
{
    if (value < 0)
        *end++ = '-';
    return end + pg_ulltoa_n(magnitude(value) / unit, (char *)end);
}

static void put_written(cdc_buffer *out, cdc_place place, const uint8_t *text, const uint8_t *end)
{
    cdc_put_string(out, place, (cdc_bytes){text, (size_t)(end - text)});
}

void cdc_print_money(cdc_buffer *out, cdc_place place, int64 minor_units, int scale)
{
    uint8_t text[32];
    uint8_t *end = text + sizeof text, *start = end;
    uint64 rest = magnitude(minor_units);

    for (int position = 0; rest != 0 || position <= scale; position++, rest /= 10) {
        if (position == scale && scale > 0)
            *--start = '.';
        *--start = (uint8_t)('0' + rest % 10);
    }
    if (minor_units < 0)
        *--start = '-';
    put_written(out, place, start, end);
}

void cdc_print_time(cdc_buffer *out, cdc_place place, TimeADT time)
{
    uint8_t text[32];

    put_written(out, place, text, cdc_write_time(text, (uint64)time));
}

void cdc_print_timetz(cdc_buffer *out, cdc_place place, const TimeTzADT *time)
{
    uint8_t text[32];
    uint8_t *end = cdc_write_time(text, (uint64)time->time);
    unsigned offset = (unsigned)magnitude(time->zone);

    *end++ = time->zone <= 0 ? '+' : '-'; /* the zone is stored as seconds west of Greenwich */
    end = cdc_write_time(end, (uint64)offset * USECS_PER_SEC);
    if (offset % SECS_PER_MINUTE == 0)
        end -= offset % SECS_PER_HOUR == 0 ? strlen(":00:00") : strlen(":00");
    put_written(out, place, text, end);
}

static uint8_t *write_quantity(uint8_t *end, int64 value, uint8_t unit)
{
    if (value == 0)
        return end;
    end = write_whole_part(end, value, 1);
    *end++ = unit;
    return end;
}

void cdc_print_interval(cdc_buffer *out, cdc_place place, const Interval *interval)
{
    uint8_t text[96] = "P";
    uint8_t *end = text + 1;
    int64 microseconds = interval->time % USECS_PER_MINUTE;

    if (cdc_interval_is_infinite(interval)) {
        cdc_put_string(out, place, cdc_text_bytes(interval->time < 0 ? "-infinity" : "infinity"));
        return;
    }
    end = write_quantity(end, interval->month / MONTHS_PER_YEAR, 'Y');
    end = write_quantity(end, interval->month % MONTHS_PER_YEAR, 'M');
    end = write_quantity(end, interval->day, 'D');
    bool is_zero = end == text + 1 && interval->time == 0;

    if (interval->time != 0 || is_zero)
        *end++ = 'T';
    end = write_quantity(end, interval->time / USECS_PER_HOUR, 'H');
    end = write_quantity(end, interval->time % USECS_PER_HOUR / USECS_PER_MINUTE, 'M');
    if (microseconds != 0 || is_zero) {
        end = cdc_write_fraction(write_whole_part(end, microseconds, USECS_PER_SEC), magnitude(microseconds));
        *end++ = 'S';
    }
    put_written(out, place, text, end);
}
