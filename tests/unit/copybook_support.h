/* copybook_support.h - makes settings and record bytes from short texts. */
#ifndef CDC_COPYBOOK_SUPPORT_H
#define CDC_COPYBOOK_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"
#include "config/load.h"

/* `settings` is "key=value;key=value", each under `source` unless it has a section of its own. */
static inline cdc_config *config_with(const char *settings)
{
    cdc_config_inputs inputs = {};
    cdc_error error;
    char *copy = cdc_format("url=file:data;copybook=test.cpy;%s", settings), *rest = copy;

    for (char *value = nullptr; (value = strsep(&rest, ";")) != nullptr && *value != 0;) {
        const char *name = strsep(&value, "=");
        char *key = cdc_format("%s%s", strncmp(name, "defaults.", 9) == 0 ? "" : "source.", name);

        cdc_pairs_add(&inputs.overrides, key, value);
        free(key);
    }
    cdc_config *config = cdc_config_load(&inputs, &error);
    if (config == nullptr)
        fail_msg("%s", error.message);
    cdc_pairs_free(&inputs.overrides);
    free(copy);
    return config;
}

/* Hex digits give bytes, and so does ASCII text between single quotes. */
static inline cdc_bytes bytes_from(const char *text, cdc_buffer *out)
{
    bool quoted = false;

    cdc_buffer_reserve(out, 1);
    for (out->size = 0; *text != 0; text++) {
        if (*text == '\'') {
            quoted = !quoted;
        } else if (quoted) {
            cdc_buffer_append_byte(out, (uint8_t)*text);
        } else if (*text != ' ') {
            cdc_buffer_append_byte(out, (uint8_t)strtoul((char[]){text[0], text[1], 0}, nullptr, 16));
            text++;
        }
    }
    return cdc_buffer_bytes(out);
}

static inline void assert_contains(const char *text, const char *part)
{
    if (strstr(text, part) == nullptr)
        fail_msg("\"%s\" lacks \"%s\"", text, part);
}

#endif
