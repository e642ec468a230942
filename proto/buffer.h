/* buffer.h - borrowed and growable runs of bytes. */
#ifndef CDC_BUFFER_H
#define CDC_BUFFER_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *data;
    size_t size;
} cdc_bytes;

/* All zeros is an empty buffer. Set size to 0 to reuse one. */
typedef struct {
    uint8_t *data;
    size_t size;
    size_t capacity;
} cdc_buffer;

/* Each program supplies these, so the plugin's memory stays in PostgreSQL's contexts. Neither fails,
 * and both accept NULL. */
void *cdc_reallocate(void *memory, size_t size);
void cdc_release(void *memory);

void cdc_buffer_grow(cdc_buffer *buffer, size_t extra);
void cdc_buffer_free(cdc_buffer *buffer);

/* Returns room for `extra` bytes at the end; the caller adds what it wrote to size. */
static inline uint8_t *cdc_buffer_reserve(cdc_buffer *buffer, size_t extra)
{
    if (buffer->capacity - buffer->size <= extra)
        cdc_buffer_grow(buffer, extra);
    return buffer->data + buffer->size;
}

static inline void cdc_buffer_append(cdc_buffer *buffer, const void *data, size_t size)
{
    uint8_t *end = cdc_buffer_reserve(buffer, size);

    if (size > 0)
        memcpy(end, data, size);
    buffer->size += size;
}

static inline void cdc_buffer_append_byte(cdc_buffer *buffer, uint8_t byte)
{
    *cdc_buffer_reserve(buffer, 1) = byte;
    buffer->size++;
}

static inline void cdc_buffer_append_text(cdc_buffer *buffer, const char *text)
{
    cdc_buffer_append(buffer, text, strlen(text));
}

/* Writes two digits for each byte, and returns the end of them. */
uint8_t *cdc_write_hex(uint8_t *end, cdc_bytes bytes);
void cdc_buffer_append_hex(cdc_buffer *buffer, cdc_bytes bytes);

/* Quotes as SQL does: the first of `marks` goes around the text, and each of them is doubled inside it. */
void cdc_buffer_append_quoted(cdc_buffer *buffer, const char *marks, const char *text);

/* The contents as a C string, valid until the buffer next changes. */
static inline const char *cdc_buffer_text(cdc_buffer *buffer)
{
    *cdc_buffer_reserve(buffer, 1) = 0;
    return (const char *)buffer->data;
}

static inline cdc_bytes cdc_buffer_bytes(const cdc_buffer *buffer)
{
    return (cdc_bytes){buffer->data, buffer->size};
}

static inline cdc_bytes cdc_text_bytes(const char *text)
{
    return (cdc_bytes){(const uint8_t *)text, strlen(text)};
}

static inline bool cdc_bytes_equal(cdc_bytes a, cdc_bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

#endif
