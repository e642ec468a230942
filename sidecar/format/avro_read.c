/* avro_read.c - turns binary Avro into JSON, for people or in Avro's own JSON encoding. */
#include "base/memory.h"
#include "format/printer.h"
#include "format/writers.h"
#include "schema/dialect.h"

enum { MAX_DECIMAL_BYTES = CDC_MAX_PRECISION / 2 + 1 };

typedef struct {
    cdc_bytes rest;
    bool standard; /* Avro's JSON encoding */
    cdc_buffer *out;
} reader;

static bool take_long(reader *r, int64_t *value)
{
    uint64_t zigzag = 0;
    bool taken = cdc_take_varint(&r->rest, &zigzag);

    *value = (int64_t)(zigzag >> 1 ^ -(zigzag & 1));
    return taken;
}

static bool take(reader *r, uint64_t size, cdc_bytes *bytes)
{
    if (size > r->rest.size)
        return false;
    *bytes = (cdc_bytes){r->rest.data, size};
    if (size > 0)
        r->rest = (cdc_bytes){r->rest.data + size, r->rest.size - size};
    return true;
}

/* Each byte stands for the character of its value. */
static void put_byte_string(cdc_buffer *out, cdc_bytes bytes)
{
    cdc_buffer_append_byte(out, '"');
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];

        if (byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\') {
            cdc_buffer_append_byte(out, byte);
        } else {
            cdc_buffer_append_text(out, "\\u00");
            cdc_buffer_append_hex(out, (cdc_bytes){&byte, 1});
        }
    }
    cdc_buffer_append_byte(out, '"');
}

static bool put_decimal(cdc_buffer *out, cdc_bytes unscaled, size_t scale)
{
    uint8_t size[MAX_DECIMAL_BYTES];
    char digits[3 * MAX_DECIMAL_BYTES];
    size_t count = 0, first = 0;

    if (unscaled.size == 0 || unscaled.size > sizeof size)
        return false;
    bool negative = unscaled.data[0] >= 0x80;
    unsigned carry = negative;
    for (size_t i = unscaled.size; i-- > 0; carry >>= 8) {
        carry += (uint8_t)(negative ? ~unscaled.data[i] : unscaled.data[i]);
        size[i] = (uint8_t)carry;
    }
    do {
        unsigned rest = 0;

        for (size_t i = first; i < unscaled.size; i++) {
            rest = rest << 8 | size[i];
            size[i] = (uint8_t)(rest / 10);
            rest %= 10;
        }
        digits[count++] = (char)('0' + rest);
        while (first < unscaled.size && size[first] == 0)
            first++;
    } while (first < unscaled.size || count <= scale);

    cdc_buffer_append_text(out, negative ? "\"-" : "\"");
    while (count-- > 0) {
        cdc_buffer_append_byte(out, (uint8_t)digits[count]);
        if (count == scale && scale > 0)
            cdc_buffer_append_byte(out, '.');
    }
    cdc_buffer_append_byte(out, '"');
    return true;
}

static bool read_sized(reader *r, cdc_type type, size_t scale)
{
    cdc_value value = {};
    int64_t size = 0;

    if (!take_long(r, &size) || !take(r, (uint64_t)size, &value.bytes))
        return false;
    if (r->standard && type != CDC_TYPE_STRING)
        put_byte_string(r->out, value.bytes);
    else if (type == CDC_TYPE_DECIMAL)
        return put_decimal(r->out, value.bytes, scale);
    else
        cdc_json_write_scalar(type, value, r->out);
    return true;
}

static bool read_fixed(reader *r, cdc_type type, size_t size)
{
    cdc_value value = {};

    if (!take(r, size, &value.bytes))
        return false;
    for (size_t i = 0; i < size; i++)
        value.bits |= (uint64_t)value.bytes.data[i] << (8 * i);
    cdc_json_write_scalar(type, value, r->out);
    return true;
}

static bool read_long(reader *r, cdc_type type)
{
    int64_t value = 0;

    if (!take_long(r, &value))
        return false;
    if (r->standard || cdc_type_is_scalar(type) || type == CDC_TYPE_WHOLE_DECIMAL) {
        cdc_text_of_integer(r->out, value);
        return true;
    }
    uint64_t micros =
        (uint64_t)value * (type == CDC_TYPE_TIME_MILLIS || type == CDC_TYPE_TIMESTAMP_MILLIS ? 1000 : 1);
    cdc_buffer_append_byte(r->out, '"');
    if (type == CDC_TYPE_DATE)
        cdc_text_of_days(r->out, (int32_t)value);
    else if (type == CDC_TYPE_TIME || type == CDC_TYPE_TIME_MILLIS)
        cdc_text_of_time(r->out, micros);
    else
        cdc_text_of_instant(r->out, cdc_instant_of_micros((int64_t)micros));
    cdc_buffer_append_byte(r->out, '"');
    return true;
}

static bool read_record(reader *r, const cdc_tree_plan *plan);

static bool read_value(reader *r, const cdc_member *member, cdc_type type)
{
    switch (type) {
    case CDC_TYPE_MESSAGE:
        return read_record(r, member->child);
    case CDC_TYPE_BOOL:
        return read_fixed(r, type, 1);
    case CDC_TYPE_FLOAT:
        return read_fixed(r, type, sizeof(float));
    case CDC_TYPE_DOUBLE:
        return read_fixed(r, type, sizeof(double));
    case CDC_TYPE_BYTES:
    case CDC_TYPE_STRING:
    case CDC_TYPE_DECIMAL:
        return read_sized(r, type, member->scale);
    default:
        return read_long(r, type);
    }
}

static bool read_union(reader *r, const cdc_member *member)
{
    bool has_text = cdc_avro_has_text_branch(member->type);
    int64_t branch = 0, first = member->optional;

    if (first == 0 && !has_text)
        return read_value(r, member, member->type);
    if (!take_long(r, &branch) || branch < 0 || branch > first + has_text)
        return false;
    if (branch < first) {
        cdc_buffer_append_text(r->out, "null");
        return true;
    }
    cdc_type type = branch == first ? member->type : CDC_TYPE_STRING;
    if (!r->standard)
        return read_value(r, member, type);
    cdc_buffer_append_text(r->out, "{\"");
    cdc_buffer_append_text(r->out,
                           type == CDC_TYPE_MESSAGE ? member->child->full_name : cdc_avro_type_name(type));
    cdc_buffer_append_text(r->out, "\":");
    bool read = read_value(r, member, type);
    cdc_buffer_append_byte(r->out, '}');
    return read;
}

static bool read_array(reader *r, const cdc_member *member)
{
    int64_t count = 0, block_size = 0;
    size_t start = r->out->size;

    cdc_buffer_append_byte(r->out, '[');
    while (take_long(r, &count)) {
        if (count == 0) {
            cdc_buffer_append_byte(r->out, ']');
            return true;
        }
        if (count < 0 && !take_long(r, &block_size))
            return false;
        for (; count != 0; count += count < 0 ? 1 : -1) {
            size_t left = r->rest.size;

            if (r->out->size > start + 1)
                cdc_buffer_append_byte(r->out, ',');
            /* Items of no bytes would let a few bytes claim any amount of output. */
            if (!read_union(r, member) || r->rest.size == left)
                return false;
        }
    }
    return false;
}

static bool read_record(reader *r, const cdc_tree_plan *plan)
{
    size_t start = r->out->size;

    for (size_t i = 0; i < plan->count; i++) {
        const cdc_member *member = &plan->members[i];
        cdc_bytes end_of_array;

        if (member->deprecated)
            continue;
        if (!r->standard && plan->array && i > 0 && r->rest.size > 0 && r->rest.data[0] == 0) {
            take(r, 1, &end_of_array);
            continue;
        }
        cdc_json_put_label(member, r->out);
        if (!(member->repeated ? read_array(r, member) : read_union(r, member)))
            return false;
    }
    cdc_json_close_object(r->out, start);
    return true;
}

bool cdc_avro_to_json(const cdc_tree_plan *plan, cdc_bytes binary, cdc_avro_style style, cdc_buffer *out)
{
    reader r = {binary, style == CDC_AVRO_JSON_ENCODING, out};

    return read_record(&r, plan) && r.rest.size == 0;
}
