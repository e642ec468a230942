#include "buffer.h"

void cdc_buffer_grow(cdc_buffer *buffer, size_t extra)
{
    size_t needed = buffer->size + extra + 64;
    size_t grown = buffer->capacity + buffer->capacity / 2;
    size_t capacity = needed > grown ? needed : grown;

    buffer->data = cdc_reallocate(buffer->data, capacity);
    buffer->capacity = capacity;
}

void cdc_buffer_free(cdc_buffer *buffer)
{
    cdc_release(buffer->data);
    *buffer = (cdc_buffer){};
}

uint8_t *cdc_write_hex(uint8_t *end, cdc_bytes bytes)
{
#define SIXTEEN(d)                                                                                           \
    d "0" d "1" d "2" d "3" d "4" d "5" d "6" d "7" d "8" d "9" d "a" d "b" d "c" d "d" d "e" d "f"
#define FOUR(a, b, c, d) SIXTEEN(a) SIXTEEN(b) SIXTEEN(c) SIXTEEN(d)
    static const char pairs[] =
        FOUR("0", "1", "2", "3") FOUR("4", "5", "6", "7") FOUR("8", "9", "a", "b") FOUR("c", "d", "e", "f");

#pragma GCC unroll 4
    for (size_t i = 0; i < bytes.size; i++)
        memcpy(end + 2 * i, pairs + 2 * bytes.data[i], 2);
    return end + 2 * bytes.size;
}

void cdc_buffer_append_hex(cdc_buffer *buffer, cdc_bytes bytes)
{
    cdc_write_hex(cdc_buffer_reserve(buffer, 2 * bytes.size), bytes);
    buffer->size += 2 * bytes.size;
}

void cdc_buffer_append_quoted(cdc_buffer *buffer, const char *marks, const char *text)
{
    cdc_buffer_append_byte(buffer, (uint8_t)marks[0]);
    for (; *text != 0; text++) {
        if (strchr(marks, *text) != nullptr)
            cdc_buffer_append_byte(buffer, (uint8_t)*text);
        cdc_buffer_append_byte(buffer, (uint8_t)*text);
    }
    cdc_buffer_append_byte(buffer, (uint8_t)marks[0]);
}
