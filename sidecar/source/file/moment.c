#include "source/file/moment.h"

#include <ctype.h>
#include <stdio.h>

typedef struct {
    const char *text;
    bool valid;
} scanner;

typedef struct {
    int year, month, day;
    int nanoseconds;
    bool finer; /* it has digits beyond nanoseconds */
} moment;

/* Takes a fixed number of digits, after one of the separators if it is there. */
static int take(scanner *s, const char *separators, int digits, int low, int high)
{
    int value = 0;

    s->text += *s->text != 0 && strchr(separators, *s->text) != nullptr;
    for (; digits > 0 && isdigit((unsigned char)*s->text); digits--)
        value = value * 10 + *s->text++ - '0';
    s->valid &= digits == 0 && value >= low && value <= high;
    return value;
}

static int64_t take_date(scanner *s, moment *when)
{
    when->year = take(s, "", 4, 1, 9999);
    when->month = take(s, "-/.", 2, 1, 12);
    when->day = take(s, "-/.", 2, 1, 31);
    s->valid &= !cdc_month_lacks_day(when->year, when->month, when->day);
    return cdc_days_since_1970(when->year, when->month, when->day) * CDC_SECONDS_PER_DAY;
}

static int take_time(scanner *s, const char *separators, moment *when)
{
    int seconds = take(s, separators, 2, 0, 24) * 3600;

    seconds += take(s, ".:", 2, 0, 59) * 60;
    seconds += take(s, ".:", 2, 0, 59);
    s->text += *s->text == '.';
    for (int place = 100000000; isdigit((unsigned char)*s->text); place /= 10, s->text++) {
        when->nanoseconds += place * (*s->text - '0');
        when->finer |= place == 0 && *s->text != '0';
    }
    s->valid &= seconds + (when->nanoseconds > 0) <= CDC_SECONDS_PER_DAY;
    return seconds;
}

static int take_zone(scanner *s)
{
    int sign = *s->text == '-' ? -1 : 1;

    if (*s->text != '+' && *s->text != '-') {
        s->text += *s->text == 'Z';
        return 0;
    }
    int minutes = take(s, "+-", 2, 0, 24) * 60;
    return sign * (minutes + take(s, ":", 2, 0, 59)) * 60;
}

static void write_time(cdc_buffer *out, cdc_place place, int seconds, int micros)
{
    char text[48];
    int size = snprintf(text, sizeof text, "%02d:%02d:%02d.%06d", seconds / 3600, seconds / 60 % 60,
                        seconds % 60, micros);

    cdc_put_string(out, place,
                   (cdc_bytes){(const uint8_t *)text, micros > 0 ? (size_t)size : strlen("HH:MM:SS")});
}

cdc_number_state cdc_moment_write(cdc_encoder *encoder, cdc_place place, const char *text,
                                  Cdcproto__Kind kind)
{
    bool has_date = kind != CDCPROTO__KIND__KIND_TIME, has_time = kind != CDCPROTO__KIND__KIND_DATE;
    scanner s = {text, true};
    moment when = {};

    if (text[strspn(text, has_date ? "0-/.: " : "")] == 0)
        return CDC_NUMBER_BLANK;
    int64_t seconds = has_date ? take_date(&s, &when) : 0;
    seconds += has_time ? take_time(&s, has_date ? "- T" : "", &when) : 0;
    seconds -= has_date && has_time ? take_zone(&s) : 0;
    if (!s.valid || *s.text != 0)
        return CDC_NUMBER_INVALID;
    encoder->clamped |= when.finer || (!has_date && when.nanoseconds % 1000 != 0);
    if (!has_time)
        cdc_put_date(encoder, place, when.year, when.month, when.day);
    else if (!has_date)
        write_time(encoder->out, place, (int)seconds, when.nanoseconds / 1000);
    else
        cdc_put_unix_time(encoder, place, seconds, when.nanoseconds);
    return CDC_NUMBER_VALID;
}
