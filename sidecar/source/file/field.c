#include "source/file/field.h"

#include <float.h>
#include <math.h>

#include "source/file/moment.h"

static cdc_value_outcome outcome_of(cdc_number_state state)
{
    if (state == CDC_NUMBER_VALID)
        return CDC_VALUE_WRITTEN;
    return state == CDC_NUMBER_BLANK ? CDC_VALUE_BLANK : CDC_VALUE_INVALID;
}

static cdc_bytes without_padding(cdc_bytes text, uint8_t space)
{
    uint64_t spaces = space * UINT64_C(0x0101010101010101), word = 0;

    for (; text.size >= sizeof word; text.size -= sizeof word) {
        memcpy(&word, text.data + text.size - sizeof word, sizeof word);
        if ((word & ~spaces) != 0) /* a space has one bit set, so this passes low-values too */
            break;
    }
    while (text.size > 0 && (text.data[text.size - 1] & ~space) == 0)
        text.size--;
    return text;
}

static cdc_number_state read_digits(const cdc_plan *plan, const cdc_item *item, cdc_bytes bytes,
                                    cdc_decimal *number)
{
    if (item->storage == CDC_STORED_ZONED)
        return cdc_decode_zoned(bytes, item->sign, plan->ebcdic, number);
    if (item->storage == CDC_STORED_BINARY) {
        cdc_decode_binary(bytes, item->picture.is_signed, plan->fields[item->index].little_endian, number);
        return CDC_NUMBER_VALID;
    }

    cdc_number_state state = cdc_decode_packed(bytes, number);
    bool has_spare_digit = item->picture.digits % 2 == 0;
    return state == CDC_NUMBER_VALID && has_spare_digit && number->digits[0] != '0' ? CDC_NUMBER_INVALID
                                                                                    : state;
}

bool cdc_field_integer(const cdc_plan *plan, const cdc_item *item, cdc_bytes bytes, int64_t *value)
{
    cdc_decimal number;
    uint64_t magnitude = 0;

    if (read_digits(plan, item, bytes, &number) != CDC_NUMBER_VALID)
        return false;
    for (size_t i = 0; i < number.count; i++)
        magnitude = magnitude * 10 + (uint64_t)(number.digits[i] - '0');
    *value = (int64_t)(number.negative ? 0 - magnitude : magnitude);
    return magnitude <= INT64_MAX;
}

static cdc_number_state read_edited(const cdc_plan *plan, const cdc_item *item, cdc_bytes bytes,
                                    cdc_buffer *text, cdc_decimal *number)
{
    cdc_decimal last;
    /* Some compilers allow S beside a stored point, and then sign the last digit. */
    bool zoned = item->picture.is_signed &&
                 cdc_decode_zoned((cdc_bytes){bytes.data + bytes.size - 1, 1}, CDC_SIGN_TRAILING,
                                  plan->ebcdic, &last) == CDC_NUMBER_VALID;

    cdc_code_page_convert(plan->page, (cdc_bytes){bytes.data, bytes.size - zoned}, text);
    if (zoned)
        cdc_buffer_append(text, (char[]){last.digits[0], '-'}, 1 + last.negative);
    return cdc_decode_edited(cdc_buffer_bytes(text), item->picture.has_point, item->picture.scale, number);
}

static cdc_value_outcome write_decimal(const cdc_plan *plan, const cdc_item *item, cdc_bytes bytes,
                                       cdc_buffer *scratch, cdc_buffer *out)
{
    cdc_decimal number;
    cdc_number_state state = item->storage == CDC_STORED_EDITED
                                 ? read_edited(plan, item, bytes, scratch, &number)
                                 : read_digits(plan, item, bytes, &number);
    char text[CDC_DECIMAL_TEXT_MAX];

    if (state == CDC_NUMBER_BLANK && item->picture.blank_is_zero && bytes.data[0] == plan->space)
        number = (cdc_decimal){};
    else if (state != CDC_NUMBER_VALID)
        return outcome_of(state);

    size_t size = (size_t)(cdc_decimal_write(&number, item->picture.scale, text) - text);
    cdc_put_string(out, plan->fields[item->index].place, (cdc_bytes){(const uint8_t *)text, size});
    return CDC_VALUE_WRITTEN;
}

static cdc_value_outcome write_integer(const cdc_field_plan *field, const cdc_item *item, cdc_bytes bytes,
                                       cdc_buffer *out)
{
    uint64_t value = cdc_binary_value(bytes, item->picture.is_signed, field->little_endian);

    if (!item->picture.is_signed &&
        value > (field->kind == CDCPROTO__KIND__KIND_INT32 ? INT32_MAX : INT64_MAX))
        return CDC_VALUE_INVALID;
    cdc_put_integer(out, field->place, (int64_t)value);
    return CDC_VALUE_WRITTEN;
}

static cdc_value_outcome write_float(const cdc_plan *plan, const cdc_field_plan *field, cdc_bytes bytes,
                                     cdc_buffer *out)
{
    if (!plan->hex_floats) {
        cdc_put_fixed(out, field->place, cdc_binary_value(bytes, false, field->little_endian), bytes.size);
        return CDC_VALUE_WRITTEN;
    }

    double value = cdc_hex_float_value(bytes);
    if (bytes.size == sizeof value) {
        cdc_put_double(out, field->place, value);
        return CDC_VALUE_WRITTEN;
    }
    float single = (float)fmax(-FLT_MAX, fmin(FLT_MAX, value));
    cdc_put_float(out, field->place, single);
    return single == value ? CDC_VALUE_WRITTEN : CDC_VALUE_CLAMPED;
}

static cdc_value_outcome write_text(const cdc_plan *plan, const cdc_item *item, cdc_bytes bytes,
                                    cdc_buffer *scratch, cdc_buffer *out)
{
    const cdc_field_plan *field = &plan->fields[item->index];
    cdc_code_page *page = plan->page;

    if (field->storage == CDC_STORED_VARCHAR) {
        size_t size = cdc_binary_value((cdc_bytes){bytes.data, 2}, false, field->little_endian);

        if (size > bytes.size - 2 || size > item->child->next->size)
            return CDC_VALUE_INVALID;
        bytes = (cdc_bytes){bytes.data + 2, size};
    } else if (field->storage == CDC_STORED_NATIONAL) {
        page = plan->national;
        while (plan->options->trim && bytes.size > 0 && bytes.data[bytes.size - 2] == 0 &&
               (bytes.data[bytes.size - 1] & ~' ') == 0)
            bytes.size -= 2;
    } else if (plan->options->trim) {
        bytes = without_padding(bytes, plan->space);
    }

    bool whole = cdc_code_page_convert(page, bytes, scratch);
    cdc_put_string(out, field->place, cdc_buffer_bytes(scratch));
    return whole ? CDC_VALUE_WRITTEN : CDC_VALUE_CLAMPED;
}

/* Appends the digits of a date or time that is stored as a number. */
static cdc_number_state spell_moment(const cdc_plan *plan, const cdc_item *item, cdc_bytes bytes,
                                     cdc_buffer *text)
{
    Cdcproto__Kind kind = plan->fields[item->index].kind;
    int width = (int)strlen(kind == CDCPROTO__KIND__KIND_TIME   ? "HHMMSS"
                            : kind == CDCPROTO__KIND__KIND_DATE ? "YYYYMMDD"
                                                                : "YYYYMMDDHHMMSS");
    cdc_decimal number;
    cdc_number_state state = read_digits(plan, item, bytes, &number);
    char digits[CDC_DECIMAL_TEXT_MAX];

    if (state != CDC_NUMBER_VALID)
        return state;
    int count = (int)(cdc_decimal_write(&number, 0, digits) - digits);
    for (int i = count; i < width; i++)
        cdc_buffer_append_byte(text, '0');
    cdc_buffer_append(text, digits, (size_t)count);
    /* A packed field may be declared a digit wider, to fill its bytes. Any wider, and it holds something
     * else. */
    return number.negative || count > width || item->picture.digits > width + 1 ? CDC_NUMBER_INVALID : state;
}

static cdc_value_outcome write_moment(const cdc_plan *plan, const cdc_item *item, cdc_bytes bytes,
                                      cdc_buffer *scratch, cdc_buffer *out)
{
    const cdc_field_plan *field = &plan->fields[item->index];
    cdc_encoder encoder = {.out = out};
    cdc_number_state state = CDC_NUMBER_VALID;

    if (field->storage == CDC_STORED_TEXT)
        cdc_code_page_convert(plan->page, without_padding(bytes, plan->space), scratch);
    else
        state = spell_moment(plan, item, bytes, scratch);

    const char *text = cdc_buffer_text(scratch);
    if (state == CDC_NUMBER_VALID)
        state = strlen(text) < scratch->size ? CDC_NUMBER_INVALID
                                             : cdc_moment_write(&encoder, field->place, text, field->kind);
    return encoder.clamped ? CDC_VALUE_CLAMPED : outcome_of(state);
}

cdc_value_outcome cdc_field_write(const cdc_plan *plan, const cdc_item *item, cdc_bytes bytes,
                                  cdc_buffer *scratch, cdc_buffer *out)
{
    const cdc_field_plan *field = &plan->fields[item->index];

    scratch->size = 0;
    switch (field->kind) {
    case CDCPROTO__KIND__KIND_DECIMAL:
        return write_decimal(plan, item, bytes, scratch, out);
    case CDCPROTO__KIND__KIND_STRING:
        return write_text(plan, item, bytes, scratch, out);
    case CDCPROTO__KIND__KIND_INT32:
    case CDCPROTO__KIND__KIND_INT64:
        return write_integer(field, item, bytes, out);
    case CDCPROTO__KIND__KIND_FLOAT:
    case CDCPROTO__KIND__KIND_DOUBLE:
        return write_float(plan, field, bytes, out);
    case CDCPROTO__KIND__KIND_BYTES:
        cdc_put_string(out, field->place, bytes);
        return CDC_VALUE_WRITTEN;
    default:
        return write_moment(plan, item, bytes, scratch, out);
    }
}

const char *cdc_field_expectation(const cdc_plan *plan, const cdc_item *item)
{
    const cdc_field_plan *field = &plan->fields[item->index];

    switch (field->kind) {
    case CDCPROTO__KIND__KIND_DATE:
        return "a date";
    case CDCPROTO__KIND__KIND_TIME:
        return "a time";
    case CDCPROTO__KIND__KIND_TIMESTAMP:
        return "a timestamp";
    case CDCPROTO__KIND__KIND_STRING:
        return "a text with a length that fits it";
    case CDCPROTO__KIND__KIND_DECIMAL:
        return field->storage == CDC_STORED_PACKED  ? "a packed decimal of its picture"
               : field->storage == CDC_STORED_ZONED ? "a zoned decimal of its picture"
                                                    : "an edited number of its picture";
    default:
        return "within the range of its picture (COMP-5 allows all bits)";
    }
}
