/* charset.h - converts a database's text to UTF-8. Both programs use it, so they agree on every byte. */
#ifndef CDC_CHARSET_H
#define CDC_CHARSET_H

#include "buffer.h"

typedef struct cdc_charset cdc_charset;

/* Takes PostgreSQL's name for a server encoding; SQL_ASCII is read as UTF-8. Returns NULL if the name is
 * unknown or the C library lacks the encoding. One per thread. */
cdc_charset *cdc_charset_open(const char *encoding);
void cdc_charset_close(cdc_charset *charset); /* accepts NULL */

/* Points *text at its UTF-8 form, which lasts until the next call. Returns false if that form does not
 * identify the bytes: it has U+FFFD for some, or a character that the encoding spells in two ways. */
bool cdc_charset_decode(cdc_charset *charset, cdc_bytes *text);

/* The reverse. A character that the encoding lacks becomes '?'. */
void cdc_charset_encode(cdc_charset *charset, cdc_bytes text, cdc_buffer *out);

/* The size of the well-formed UTF-8 character that starts the text, which must not be empty, or 0. */
size_t cdc_utf8_character_size(cdc_bytes text);

/* ASCII needs no conversion in any server encoding. */
static inline bool cdc_is_ascii(cdc_bytes text)
{
    uint64_t seen = 0;
    uint64_t word = 0;

    if (text.size < sizeof word) {
        for (size_t i = 0; i < text.size; i++)
            seen |= text.data[i];
        return seen < 0x80;
    }
    for (size_t i = 0; i < text.size - sizeof word; i += sizeof word) {
        memcpy(&word, text.data + i, sizeof word);
        seen |= word;
    }
    memcpy(&word, text.data + text.size - sizeof word, sizeof word);
    return ((seen | word) & 0x8080808080808080U) == 0;
}

#endif
