/* calendar.h - counts days in the Gregorian calendar, in which year 0 is 1 BC. */
#ifndef CDC_CALENDAR_H
#define CDC_CALENDAR_H

#include <stdint.h>

constexpr int CDC_SECONDS_PER_DAY = 86'400;
constexpr int CDC_MICROS_PER_SECOND = 1'000'000;
constexpr int64_t CDC_MICROS_PER_DAY = 86'400'000'000;

/* PostgreSQL counts from 2000. */
constexpr int64_t CDC_SECONDS_1970_TO_2000 = 946'684'800;
constexpr int64_t CDC_MICROS_1970_TO_2000 = CDC_SECONDS_1970_TO_2000 * CDC_MICROS_PER_SECOND;

/* Counts years from March, so a leap day ends its year, and from a multiple of 400 before any date. */
static inline int64_t cdc_days_from_origin(int32_t year, int month, int day)
{
    uint64_t years = (uint64_t)(year + INT64_C(2400000000) - (month <= 2));
    unsigned months = month <= 2 ? (unsigned)month + 9 : (unsigned)month - 3;

    return (int64_t)(years * 365 + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5) + day;
}

static inline int64_t cdc_days_since_1970(int32_t year, int month, int day)
{
    return cdc_days_from_origin(year, month, day) - cdc_days_from_origin(1970, 1, 1);
}

typedef struct {
    int64_t year;
    int month, day;
} cdc_date;

/* For a positive divisor. */
static inline int64_t cdc_floor_divide(int64_t value, int64_t divisor)
{
    return value / divisor - (value % divisor < 0);
}

/* The reverse of cdc_days_since_1970. An era is 400 years, and the first starts in March of year 0. */
static inline cdc_date cdc_date_of_days(int64_t days)
{
    enum { DAYS_PER_ERA = 146'097, DAYS_BEFORE_1970 = 719'468 };
    int64_t era = cdc_floor_divide(days + DAYS_BEFORE_1970, DAYS_PER_ERA);
    uint32_t day_of_era = (uint32_t)(days + DAYS_BEFORE_1970 - era * DAYS_PER_ERA);
    uint32_t year =
        (day_of_era - day_of_era / 1460 + day_of_era / 36524 - day_of_era / (DAYS_PER_ERA - 1)) / 365;
    uint32_t day_of_year = day_of_era - (365 * year + year / 4 - year / 100);
    uint32_t month = (5 * day_of_year + 2) / 153; /* from March */

    return (cdc_date){era * 400 + year + (month >= 10), (int)(month < 10 ? month + 3 : month - 9),
                      (int)(day_of_year - (153 * month + 2) / 5 + 1)};
}

/* Whether the month is too short for a day of up to 31. */
static inline bool cdc_month_lacks_day(int32_t year, int month, int day)
{
    return day > 28 && cdc_days_from_origin(year, month, day) >=
                           cdc_days_from_origin(year + (month == 12), month % 12 + 1, 1);
}

#endif
