#include "config/small_file.h"

#include <errno.h>
#include <stdio.h>

bool cdc_read_small_file(const char *path, const char *title, size_t limit, cdc_buffer *contents,
                         cdc_error *error)
{
    FILE *file = fopen(path, "rbe");

    if (file == nullptr)
        return cdc_fail(error, CDC_ERROR_CONFIG, "could not open %s: %s", title, strerror(errno));
    contents->size = fread(cdc_buffer_reserve(contents, limit + 1), 1, limit + 1, file);
    int failure = ferror(file) ? errno : 0;
    (void)fclose(file);
    if (failure != 0)
        return cdc_fail(error, CDC_ERROR_CONFIG, "could not read %s: %s", title, strerror(failure));
    if (contents->size > limit)
        return cdc_fail(error, CDC_ERROR_CONFIG, "%s is over the limit of %zu MiB", title, limit >> 20);
    return true;
}
