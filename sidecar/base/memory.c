#include "base/memory.h"

#include <stdio.h>

static void *checked(void *memory)
{
    if (memory == nullptr) {
        (void)fputs("cdcproto: out of memory\n", stderr);
        _Exit(1);
    }
    return memory;
}

void *cdc_reallocate(void *memory, size_t size)
{
    return checked(realloc(memory, size > 0 ? size : 1));
}

void cdc_release(void *memory)
{
    free(memory);
}

void *cdc_allocate(size_t count, size_t size)
{
    return checked(calloc(count > 0 ? count : 1, size));
}

void *cdc_copy(const void *data, size_t size)
{
    char *copy = checked(malloc(size + 1));

    if (size > 0)
        memcpy(copy, data, size);
    copy[size] = 0;
    return copy;
}

char *cdc_copy_text(const char *text)
{
    return text == nullptr ? nullptr : cdc_copy(text, strlen(text));
}

static char *format_list(const char *format, va_list arguments)
{
    char *text = nullptr;

    return checked(vasprintf(&text, format, arguments) < 0 ? nullptr : text);
}

char *cdc_format(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

void cdc_buffer_format(cdc_buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    cdc_buffer_append_text(buffer, text);
    free(text);
}
