#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void write_part(char *part, size_t size, const char *format, va_list arguments)
{
    (void)vsnprintf(part, size, format, arguments);
    /* Libraries end their messages with a line end. */
    for (size_t end = strlen(part); end > 0 && part[end - 1] == '\n'; end--)
        part[end - 1] = 0;
}

bool cdc_fail(cdc_error *error, cdc_error_class class, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_part(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->class = class;
    error->detail[0] = error->hint[0] = 0;
    return false;
}

bool cdc_detail(cdc_error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_part(error->detail, sizeof error->detail, format, arguments);
    va_end(arguments);
    return false;
}

bool cdc_hint(cdc_error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_part(error->hint, sizeof error->hint, format, arguments);
    va_end(arguments);
    return false;
}
