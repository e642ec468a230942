/* memory.h - allocation that ends the process when it fails: a restart resumes from the stored position. */
#ifndef CDC_MEMORY_H
#define CDC_MEMORY_H

#include <stdarg.h>
#include <stdlib.h>

#include "buffer.h"

#define CDC_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Release all of these with free(). */
[[gnu::returns_nonnull]] void *cdc_allocate(size_t count, size_t size); /* zeroed */
[[gnu::returns_nonnull]] void *cdc_copy(const void *data, size_t size); /* a zero byte follows */
char *cdc_copy_text(const char *text);                                  /* NULL for NULL */
[[gnu::format(printf, 1, 2), gnu::returns_nonnull]] char *cdc_format(const char *format, ...);

[[gnu::format(printf, 2, 3)]] void cdc_buffer_format(cdc_buffer *buffer, const char *format, ...);

#endif
