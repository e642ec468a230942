#include "printed.h"

static unsigned group_at(const cdc_numeric *number, int index)
{
    uint16_t group = 0;

    if (index < 0 || index >= number->count)
        return 0;
    const uint8_t *bytes = number->groups + sizeof group * (size_t)index;

    memcpy(&group, bytes, sizeof group);
    return number->in_network_order ? (unsigned)bytes[0] << 8 | bytes[1] : group;
}

static const char *special_numeric(cdc_numeric_sign sign)
{
    if (sign == CDC_NUMERIC_INFINITY)
        return "Infinity";
    return sign == CDC_NUMERIC_MINUS_INFINITY ? "-Infinity" : "NaN";
}

void cdc_put_numeric(cdc_buffer *out, cdc_place place, const cdc_numeric *given)
{
    const cdc_numeric number = *given; /* or each byte written might have changed it */
    bool negative = number.sign == CDC_NUMERIC_NEGATIVE;

    if (number.sign >= CDC_NUMERIC_NAN) {
        cdc_put_string(out, place, cdc_text_bytes(special_numeric(number.sign)));
        return;
    }
    unsigned first = number.weight >= 0 ? group_at(&number, 0) : 0;
    int first_size = 1 + (first >= 10) + (first >= 100) + (first >= 1000);
    int whole_size = first_size + (number.weight > 0 ? 4 * number.weight : 0);
    int size = negative + whole_size + (number.scale > 0) + number.scale;
    uint8_t *end = cdc_open_string(out, place, (size_t)size);

    if (negative)
        *end++ = '-';
    end = cdc_write_digits(end, first, first_size);
    for (int i = 1; i <= number.weight; i++)
        end = cdc_write_digits(end, group_at(&number, i), 4);
    if (number.scale > 0)
        *end++ = '.';
    /* The last group may run up to three digits past the field, into room that was reserved with it. */
    for (int i = 0; 4 * i < number.scale; i++)
        end = cdc_write_digits(end, group_at(&number, number.weight + 1 + i), 4);
}

void cdc_put_uuid(cdc_buffer *out, cdc_place place, const uint8_t bytes[static 16])
{
    uint8_t digits[32];
    uint8_t *text = cdc_open_string(out, place, 36);

    cdc_write_hex(digits, (cdc_bytes){bytes, 16});
    memcpy(text, digits, 8);
    memcpy(text + 9, digits + 8, 4);
    memcpy(text + 14, digits + 12, 4);
    memcpy(text + 19, digits + 16, 4);
    memcpy(text + 24, digits + 20, 12);
    text[8] = text[13] = text[18] = text[23] = '-';
}

uint8_t *cdc_write_fraction(uint8_t *end, uint64_t microseconds)
{
    if (microseconds % CDC_MICROS_PER_SECOND == 0)
        return end;
    *end++ = '.';
    end = cdc_write_digits(end, (unsigned)(microseconds % CDC_MICROS_PER_SECOND), 6);
    while (end[-1] == '0')
        end--;
    return end;
}

uint8_t *cdc_write_time(uint8_t *end, uint64_t microseconds)
{
    unsigned seconds = (unsigned)(microseconds / CDC_MICROS_PER_SECOND);

    end = cdc_write_digits(end, seconds / 3600, 2);
    *end++ = ':';
    end = cdc_write_digits(end, seconds / 60 % 60, 2);
    *end++ = ':';
    return cdc_write_fraction(cdc_write_digits(end, seconds % 60, 2), microseconds);
}
