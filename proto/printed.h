/* printed.h - writes the values that both programs have in binary and give as text, as PostgreSQL prints
 * them. */
#ifndef CDC_PRINTED_H
#define CDC_PRINTED_H

#include "value.h"

/* The same in a stored numeric and on the wire. */
typedef enum : uint16_t {
    CDC_NUMERIC_POSITIVE = 0,
    CDC_NUMERIC_NEGATIVE = 0x4000,
    CDC_NUMERIC_NAN = 0xc000,
    CDC_NUMERIC_INFINITY = 0xd000,
    CDC_NUMERIC_MINUS_INFINITY = 0xf000,
} cdc_numeric_sign;

typedef struct {
    cdc_numeric_sign sign;
    int scale;  /* decimal places to print */
    int weight; /* the power of 10,000 of the first group */
    int count;
    const uint8_t *groups; /* 16-bit digits in base 10,000, at any alignment */
    bool in_network_order;
} cdc_numeric;

void cdc_put_numeric(cdc_buffer *out, cdc_place place, const cdc_numeric *given);
void cdc_put_uuid(cdc_buffer *out, cdc_place place, const uint8_t bytes[static 16]);

/* Writes the last `count` digits of the value. */
CDC_INLINE uint8_t *cdc_write_digits(uint8_t *end, unsigned value, int count)
{
#pragma GCC unroll 6
    for (int i = count - 1; i >= 0; i--, value /= 10)
        end[i] = (uint8_t)('0' + value % 10);
    return end + count;
}

/* HH:MM:SS, and a fraction of up to six digits if there is one. */
uint8_t *cdc_write_time(uint8_t *end, uint64_t microseconds);
uint8_t *cdc_write_fraction(uint8_t *end, uint64_t microseconds);

#endif
