/* wire.h - writes and reads Protobuf's wire format, for rows, whose shape is known only at run time. */
#ifndef CDC_WIRE_H
#define CDC_WIRE_H

#include "buffer.h"

typedef enum {
    CDC_WIRE_VARINT = 0,
    CDC_WIRE_FIXED64 = 1,
    CDC_WIRE_BYTES = 2,
    CDC_WIRE_FIXED32 = 5
} cdc_wire_type;

enum { CDC_VARINT_MAX = 10 };

static inline size_t cdc_varint_size(uint64_t value)
{
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

/* Returns the end of what it wrote. */
static inline uint8_t *cdc_varint_write(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

static inline void cdc_put_varint(cdc_buffer *out, uint64_t value)
{
    uint8_t *end = cdc_varint_write(cdc_buffer_reserve(out, CDC_VARINT_MAX), value);

    out->size = (size_t)(end - out->data);
}

static inline void cdc_put_tag(cdc_buffer *out, uint32_t number, cdc_wire_type type)
{
    cdc_put_varint(out, (uint64_t)number << 3 | type);
}

static inline void cdc_put_varint_field(cdc_buffer *out, uint32_t number, uint64_t value)
{
    cdc_put_tag(out, number, CDC_WIRE_VARINT);
    cdc_put_varint(out, value);
}

static inline void cdc_put_bytes_field(cdc_buffer *out, uint32_t number, cdc_bytes value)
{
    cdc_put_tag(out, number, CDC_WIRE_BYTES);
    cdc_put_varint(out, value.size);
    cdc_buffer_append(out, value.data, value.size);
}

/* Starts a field whose length is not known yet. Pass the result to cdc_close_field. */
static inline size_t cdc_open_field(cdc_buffer *out, uint32_t number)
{
    cdc_put_tag(out, number, CDC_WIRE_BYTES);
    cdc_buffer_append_byte(out, 0);
    return out->size;
}

static inline void cdc_close_field(cdc_buffer *out, size_t start)
{
    size_t length = out->size - start;

    if (length >= 0x80) {
        size_t shift = cdc_varint_size(length) - 1;

        cdc_buffer_reserve(out, shift);
        memmove(out->data + start + shift, out->data + start, length);
        out->size += shift;
    }
    cdc_varint_write(out->data + start - 1, length);
}

typedef struct {
    uint32_t number;
    cdc_wire_type type;
    uint64_t value;  /* of a varint, or the bits of a fixed field */
    cdc_bytes bytes; /* the payload of any field but a varint */
} cdc_field;

/* The readers consume from the front of *in, and return false, consuming nothing, at its end or at
 * malformed input. So after a loop over the fields, in->size is 0 exactly if the message was sound. */
[[gnu::always_inline]] static inline bool cdc_take_varint(cdc_bytes *in, uint64_t *value)
{
    uint64_t result = 0;

    if (__builtin_expect(in->size > 0 && in->data[0] < 0x80, 1)) {
        *value = *in->data++;
        in->size--;
        return true;
    }

    for (size_t i = 0; i < in->size && i < CDC_VARINT_MAX; i++) {
        result |= (uint64_t)(in->data[i] & 0x7f) << (7 * i);
        if (in->data[i] < 0x80) {
            *in = (cdc_bytes){in->data + i + 1, in->size - i - 1};
            *value = result;
            return true;
        }
    }
    return false;
}

[[gnu::always_inline]] static inline bool cdc_take_field(cdc_bytes *in, cdc_field *field)
{
    cdc_bytes rest = *in;
    uint64_t tag = 0, length = 0, value = 0;

    if (!cdc_take_varint(&rest, &tag) || tag < 8 || tag > UINT32_MAX)
        return false;
    switch (tag & 7) {
    case CDC_WIRE_VARINT:
        if (!cdc_take_varint(&rest, &value))
            return false;
        break;
    case CDC_WIRE_BYTES:
        if (!cdc_take_varint(&rest, &length) || length > rest.size)
            return false;
        break;
    case CDC_WIRE_FIXED64:
    case CDC_WIRE_FIXED32:
        length = (tag & 7) == CDC_WIRE_FIXED64 ? 8 : 4;
        if (length > rest.size)
            return false;
        for (size_t i = 0; i < length; i++)
            value |= (uint64_t)rest.data[i] << (8 * i);
        break;
    default:
        return false;
    }
    *field = (cdc_field){(uint32_t)(tag >> 3), (cdc_wire_type)(tag & 7), value, {rest.data, length}};
    *in = (cdc_bytes){rest.data + length, rest.size - length};
    return true;
}

#endif
