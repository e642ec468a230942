/* small_file.h - reads a file or a pipe whole, up to a limit. */
#ifndef CDC_SMALL_FILE_H
#define CDC_SMALL_FILE_H

#include "base/error.h"
#include "buffer.h"

/* Errors call the file `title`. `limit` is a whole number of MiB. */
bool cdc_read_small_file(const char *path, const char *title, size_t limit, cdc_buffer *contents,
                         cdc_error *error);

#endif
