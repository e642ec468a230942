/* decimal.h - decodes the numbers of mainframe records: zoned, packed, binary and edited. */
#ifndef CDC_DECIMAL_H
#define CDC_DECIMAL_H

#include "buffer.h"

enum {
    CDC_DECIMAL_DIGITS = 63, /* the most that a field may hold, and the largest scale either way */
    CDC_DECIMAL_TEXT_MAX = 2 * CDC_DECIMAL_DIGITS + 1,
};

/* An integer. The scale is not stored in the field, so it is not here either. */
typedef struct {
    char digits[CDC_DECIMAL_DIGITS + 1]; /* characters; leading zeros are allowed */
    size_t count;
    bool negative;
} cdc_decimal;

typedef enum {
    CDC_NUMBER_VALID,
    CDC_NUMBER_BLANK, /* all spaces or all low-values: the field was never set */
    CDC_NUMBER_INVALID,
} cdc_number_state;

typedef enum {
    CDC_SIGN_NONE,
    CDC_SIGN_TRAILING, /* in the zone of the last digit */
    CDC_SIGN_LEADING,
    CDC_SIGN_TRAILING_SEPARATE,
    CDC_SIGN_LEADING_SEPARATE,
} cdc_sign_place;

cdc_number_state cdc_decode_zoned(cdc_bytes field, cdc_sign_place sign, bool ebcdic, cdc_decimal *number);
cdc_number_state cdc_decode_packed(cdc_bytes field, cdc_decimal *number);

/* Reads a number as it is printed, from ASCII text. With `has_point`, the result has `scale` digits after it.
 */
cdc_number_state cdc_decode_edited(cdc_bytes text, bool has_point, int scale, cdc_decimal *number);

/* A field of 1 to 16 bytes. */
void cdc_decode_binary(cdc_bytes field, bool is_signed, bool little_endian, cdc_decimal *number);

/* A field of 1 to 8 bytes. If it is signed, cast the result to int64_t. */
static inline uint64_t cdc_binary_value(cdc_bytes field, bool is_signed, bool little_endian)
{
    uint64_t value = is_signed && field.data[little_endian ? field.size - 1 : 0] >= 0x80 ? UINT64_MAX : 0;

    for (size_t i = 0; i < field.size; i++)
        value = value << 8 | field.data[little_endian ? field.size - 1 - i : i];
    return value;
}

/* IBM hexadecimal floating point, of 4 or 8 bytes. */
double cdc_hex_float_value(cdc_bytes field);

/* Writes number / 10^scale in plain notation, with no zero byte, and returns the end of what it wrote. */
char *cdc_decimal_write(const cdc_decimal *number, int scale, char out[CDC_DECIMAL_TEXT_MAX]);

#endif
