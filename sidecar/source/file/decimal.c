#include "source/file/decimal.h"

#include <math.h>

enum { EBCDIC_SPACE = 0x40, EBCDIC_PLUS = 0x4e, EBCDIC_MINUS = 0x60, EBCDIC_ZERO = 0xf0 };

static bool filled_with(cdc_bytes field, uint8_t byte)
{
    for (size_t i = 0; i < field.size; i++)
        if (field.data[i] != byte)
            return false;
    return true;
}

static cdc_number_state blank_or_invalid(cdc_bytes field, uint8_t space)
{
    return filled_with(field, space) || filled_with(field, 0) ? CDC_NUMBER_BLANK : CDC_NUMBER_INVALID;
}

static bool is_minus_nibble(unsigned nibble)
{
    return nibble == 0xb || nibble == 0xd;
}

/* Returns the digit that shares its byte with the sign, or more than 9. */
static unsigned overpunched_digit(uint8_t byte, bool ebcdic, bool *negative)
{
    if (ebcdic) {
        *negative = is_minus_nibble(byte >> 4);
        return byte >= 0xa0 ? byte & 0xfU : 10;
    }
    /* Compilers for ASCII write p to y. Text converted from EBCDIC has braces and capitals. */
    *negative = byte == '}' || (byte >= 'J' && byte <= 'R') || (byte >= 'p' && byte <= 'y');
    if (byte == '{' || byte == '}')
        return 0;
    if (byte >= 'A' && byte <= 'R')
        return (byte - 'A') % 9U + 1;
    return (unsigned)(byte - (*negative ? 'p' : '0'));
}

static bool take_separate_sign(cdc_bytes *field, bool leading, bool ebcdic, bool *negative)
{
    uint8_t sign = field->data[leading ? 0 : field->size - 1];

    *field = (cdc_bytes){field->data + leading, field->size - 1};
    *negative = sign == (ebcdic ? EBCDIC_MINUS : '-');
    return field->size > 0 && (*negative || sign == (ebcdic ? EBCDIC_PLUS : '+'));
}

static bool read_zoned(cdc_bytes field, cdc_sign_place sign, bool ebcdic, cdc_decimal *number)
{
    uint8_t zero = ebcdic ? EBCDIC_ZERO : '0', space = ebcdic ? EBCDIC_SPACE : ' ';
    bool separate = sign == CDC_SIGN_LEADING_SEPARATE || sign == CDC_SIGN_TRAILING_SEPARATE;

    if (separate && !take_separate_sign(&field, sign == CDC_SIGN_LEADING_SEPARATE, ebcdic, &number->negative))
        return false;
    while (sign != CDC_SIGN_LEADING && field.size > 1 && field.data[0] == space)
        field = (cdc_bytes){field.data + 1, field.size - 1};
    if (field.size > CDC_DECIMAL_DIGITS)
        return false;

    size_t signed_at = sign == CDC_SIGN_LEADING ? 0 : field.size - 1;
    for (size_t i = 0; i < field.size; i++) {
        unsigned digit = field.data[i] ^ zero;

        if (digit > 9 && i == signed_at && !separate)
            digit = overpunched_digit(field.data[i], ebcdic, &number->negative);
        if (digit > 9)
            return false;
        number->digits[i] = (char)('0' + digit);
    }
    number->count = field.size;
    /* Programs leave a plus sign on unsigned fields. Any other zone there is a stray letter. */
    return sign != CDC_SIGN_NONE ||
           (ebcdic ? field.data[signed_at] >> 4 == 0xf || field.data[signed_at] >> 4 == 0xc
                   : !number->negative);
}

cdc_number_state cdc_decode_zoned(cdc_bytes field, cdc_sign_place sign, bool ebcdic, cdc_decimal *number)
{
    number->negative = false;
    if (field.size > 0 && read_zoned(field, sign, ebcdic, number))
        return CDC_NUMBER_VALID;
    return blank_or_invalid(field, ebcdic ? EBCDIC_SPACE : ' ');
}

cdc_number_state cdc_decode_packed(cdc_bytes field, cdc_decimal *number)
{
    if (field.size == 0 || field.size > sizeof number->digits / 2)
        return CDC_NUMBER_INVALID;

    size_t last = field.size - 1;
    unsigned sign = field.data[last] & 0xfU;
    bool valid = sign > 9 && field.data[last] < 0xa0;

    for (size_t i = 0; i < last; i++) {
        unsigned high = field.data[i] >> 4, low = field.data[i] & 0xfU;

        valid &= high <= 9 && low <= 9;
        number->digits[2 * i] = (char)('0' + high);
        number->digits[2 * i + 1] = (char)('0' + low);
    }
    number->digits[2 * last] = (char)('0' + (field.data[last] >> 4));
    number->count = 2 * last + 1;
    number->negative = is_minus_nibble(sign);
    if (valid)
        return CDC_NUMBER_VALID;
    return blank_or_invalid(field, field.data[0] == ' ' ? ' ' : EBCDIC_SPACE);
}

/* Passes over what editing puts around the digits, and counts the signs in it. */
static size_t skip_decoration(cdc_bytes text, size_t at, cdc_decimal *number, int *signs)
{
    for (; at < text.size; at++) {
        uint8_t c = text.data[at];
        bool credit = text.size - at >= 2 &&
                      (memcmp(text.data + at, "CR", 2) == 0 || memcmp(text.data + at, "DB", 2) == 0);

        if (credit || c == '+' || c == '-') {
            number->negative = c != '+';
            at += credit;
            ++*signs;
        } else if (c != ' ' && c != '*' && c != '$') {
            break;
        }
    }
    return at;
}

cdc_number_state cdc_decode_edited(cdc_bytes text, bool has_point, int scale, cdc_decimal *number)
{
    int signs = 0, missing = has_point ? scale : 0;
    bool after_point = false;

    if (blank_or_invalid(text, ' ') == CDC_NUMBER_BLANK)
        return CDC_NUMBER_BLANK;
    *number = (cdc_decimal){};
    size_t at = skip_decoration(text, 0, number, &signs);
    for (; at < text.size && number->count < CDC_DECIMAL_DIGITS; at++) {
        uint8_t c = text.data[at];

        if (c >= '0' && c <= '9') {
            number->digits[number->count++] = (char)c;
            missing -= after_point;
        } else if (c == '.' && has_point && !after_point) {
            after_point = true;
        } else if (c != ',' || after_point) {
            break;
        }
    }
    /* Check protection prints zero as asterisks alone. */
    bool has_value = number->count > 0 || text.data[0] == '*';
    if (skip_decoration(text, at, number, &signs) < text.size || signs > 1 || !has_value || missing < 0 ||
        after_point != has_point || number->count + (size_t)missing > CDC_DECIMAL_DIGITS)
        return CDC_NUMBER_INVALID;
    memset(number->digits + number->count, '0', (size_t)missing);
    number->count += (size_t)missing;
    return CDC_NUMBER_VALID;
}

void cdc_decode_binary(cdc_bytes field, bool is_signed, bool little_endian, cdc_decimal *number)
{
    char text[40], *first = text + sizeof text;

    number->negative = is_signed && field.data[little_endian ? field.size - 1 : 0] >= 0x80;
    __uint128_t wide = number->negative ? ~(__uint128_t)0 : 0;
    for (size_t i = 0; i < field.size; i++)
        wide = wide << 8 | field.data[little_endian ? field.size - 1 - i : i];
    if (number->negative)
        wide = -wide;
    for (; wide > UINT64_MAX; wide /= 10)
        *--first = (char)('0' + wide % 10);
    for (uint64_t narrow = (uint64_t)wide; narrow > 0; narrow /= 10)
        *--first = (char)('0' + narrow % 10);
    number->count = (size_t)(text + sizeof text - first);
    memcpy(number->digits, first, number->count);
}

double cdc_hex_float_value(cdc_bytes field)
{
    cdc_bytes fraction = {field.data + 1, field.size - 1};
    int exponent = 4 * ((field.data[0] & 0x7f) - 64) - 8 * (int)fraction.size;
    double magnitude = ldexp((double)cdc_binary_value(fraction, false, false), exponent);

    return field.data[0] >= 0x80 && magnitude != 0 ? -magnitude : magnitude;
}

char *cdc_decimal_write(const cdc_decimal *number, int scale, char out[CDC_DECIMAL_TEXT_MAX])
{
    const char *digit = number->digits, *end = digit + number->count;

    while (digit < end && *digit == '0')
        digit++;
    bool zero = digit == end;
    if (number->negative && !zero)
        *out++ = '-';
    ptrdiff_t fraction = scale > 0 ? scale : 0;
    if (end - digit <= fraction)
        *out++ = '0';
    while (end - digit > fraction)
        *out++ = *digit++;
    for (; scale < 0 && !zero; scale++)
        *out++ = '0';
    if (fraction > 0)
        *out++ = '.';
    for (; fraction > end - digit; fraction--)
        *out++ = '0';
    while (digit < end)
        *out++ = *digit++;
    return out;
}
