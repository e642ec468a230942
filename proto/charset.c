#include "charset.h"

#include <iconv.h>

static const uint8_t replacement[] = {0xef, 0xbf, 0xbd}; /* U+FFFD */

typedef enum { UNICODE, SINGLE_BYTE, EUC } encoding_family;

typedef struct {
    const char *name;
    const char *iconv_name;
    encoding_family family;
} server_encoding;

/* MULE_INTERNAL has no conversion to Unicode, in PostgreSQL or in the C library. */
static const server_encoding encodings[] = {
    {"UTF8", nullptr, UNICODE},
    {"SQL_ASCII", nullptr, UNICODE},
    {"MULE_INTERNAL", "ASCII", SINGLE_BYTE},
    {"LATIN1", "ISO-8859-1", SINGLE_BYTE},
    {"LATIN2", "ISO-8859-2", SINGLE_BYTE},
    {"LATIN3", "ISO-8859-3", SINGLE_BYTE},
    {"LATIN4", "ISO-8859-4", SINGLE_BYTE},
    {"LATIN5", "ISO-8859-9", SINGLE_BYTE},
    {"LATIN6", "ISO-8859-10", SINGLE_BYTE},
    {"LATIN7", "ISO-8859-13", SINGLE_BYTE},
    {"LATIN8", "ISO-8859-14", SINGLE_BYTE},
    {"LATIN9", "ISO-8859-15", SINGLE_BYTE},
    {"LATIN10", "ISO-8859-16", SINGLE_BYTE},
    {"ISO_8859_5", "ISO-8859-5", SINGLE_BYTE},
    {"ISO_8859_6", "ISO-8859-6", SINGLE_BYTE},
    {"ISO_8859_7", "ISO-8859-7", SINGLE_BYTE},
    {"ISO_8859_8", "ISO-8859-8", SINGLE_BYTE},
    {"KOI8R", "KOI8-R", SINGLE_BYTE},
    {"KOI8U", "KOI8-U", SINGLE_BYTE},
    {"WIN866", "CP866", SINGLE_BYTE},
    {"WIN874", "CP874", SINGLE_BYTE},
    {"WIN1250", "CP1250", SINGLE_BYTE},
    {"WIN1251", "CP1251", SINGLE_BYTE},
    {"WIN1252", "CP1252", SINGLE_BYTE},
    {"WIN1253", "CP1253", SINGLE_BYTE},
    {"WIN1254", "CP1254", SINGLE_BYTE},
    {"WIN1255", "CP1255", SINGLE_BYTE},
    {"WIN1256", "CP1256", SINGLE_BYTE},
    {"WIN1257", "CP1257", SINGLE_BYTE},
    {"WIN1258", "CP1258", SINGLE_BYTE},
    {"EUC_CN", "EUC-CN", EUC},
    {"EUC_JP", "EUC-JP-MS", EUC},
    {"EUC_JIS_2004", "EUC-JISX0213", EUC},
    {"EUC_KR", "EUC-KR", EUC},
    {"EUC_TW", "EUC-TW", EUC},
};

struct cdc_charset {
    const server_encoding *encoding;
    iconv_t decoder;
    iconv_t encoder;
    cdc_buffer decoded;
    cdc_buffer round_trip;
    /* Byte by byte, because iconv would join a letter and its accent in CP1255 and CP1258. */
    struct {
        uint8_t bytes[3];
        uint8_t size; /* 0: no character */
    } characters[256];
};

static bool is_open(iconv_t converter)
{
    return (intptr_t)converter != -1;
}

/* Consumes *text up to its end or to the first character that has no conversion. */
static void convert(iconv_t converter, cdc_bytes *text, cdc_buffer *out)
{
    size_t room = text->size * 4 + 16;
    char *end = (char *)cdc_buffer_reserve(out, room);
    char *next = (char *)text->data;

    iconv(converter, &next, &text->size, &end, &room);
    iconv(converter, nullptr, nullptr, &end, &room);
    text->data = (const uint8_t *)next;
    out->size = (size_t)((uint8_t *)end - out->data);
}

static void skip(cdc_bytes *text, size_t count)
{
    count = count < text->size ? count : text->size;
    *text = (cdc_bytes){text->data + count, text->size - count};
}

size_t cdc_utf8_character_size(cdc_bytes text)
{
    uint8_t lead = text.data[0];

    if (lead < 0x80)
        return 1;
    size_t size = 2 + (size_t)(lead >= 0xe0) + (size_t)(lead >= 0xf0);

    if (lead < 0xc2 || lead > 0xf4 || text.size < size)
        return 0;
    for (size_t i = 1; i < size; i++) {
        if ((text.data[i] & 0xc0) != 0x80)
            return 0;
    }
    uint8_t second = text.data[1];
    bool overlong = (lead == 0xe0 && second < 0xa0) || (lead == 0xf0 && second < 0x90);
    bool not_a_character = (lead == 0xed && second > 0x9f) || (lead == 0xf4 && second > 0x8f);

    return overlong || not_a_character ? 0 : size;
}

static size_t utf8_prefix_size(cdc_bytes text)
{
    size_t valid = 0;

    for (size_t size = 1; valid < text.size && size > 0; valid += size)
        size = cdc_utf8_character_size((cdc_bytes){text.data + valid, text.size - valid});
    return valid;
}

static void repair_utf8(cdc_bytes text, cdc_buffer *out)
{
    while (text.size > 0) {
        size_t valid = utf8_prefix_size(text);

        cdc_buffer_append(out, text.data, valid);
        if (valid < text.size)
            cdc_buffer_append(out, replacement, sizeof replacement);
        skip(&text, valid + 1);
    }
}

static bool decode_single_bytes(const cdc_charset *charset, cdc_bytes text, cdc_buffer *out)
{
    uint8_t *end = cdc_buffer_reserve(out, text.size * 3);
    bool exact = true;

    for (size_t i = 0; i < text.size; i++) {
        size_t size = charset->characters[text.data[i]].size;

        memcpy(end, size > 0 ? charset->characters[text.data[i]].bytes : replacement, 3);
        end += size > 0 ? size : 3;
        exact &= size > 0;
    }
    out->size = (size_t)(end - out->data);
    return exact;
}

static size_t euc_character_size(const cdc_charset *charset, uint8_t lead)
{
    if (lead == 0x8e && strcmp(charset->encoding->name, "EUC_TW") == 0)
        return 4;
    return lead == 0x8f ? 3 : 2;
}

static bool decode_euc(cdc_charset *charset, cdc_bytes text, cdc_buffer *out)
{
    for (cdc_bytes rest = text; rest.size > 0;) {
        convert(charset->decoder, &rest, out);
        if (rest.size > 0) {
            cdc_buffer_append(out, replacement, sizeof replacement);
            skip(&rest, euc_character_size(charset, rest.data[0]));
        }
    }
    charset->round_trip.size = 0;
    cdc_charset_encode(charset, cdc_buffer_bytes(out), &charset->round_trip);
    return cdc_bytes_equal(text, cdc_buffer_bytes(&charset->round_trip));
}

bool cdc_charset_decode(cdc_charset *charset, cdc_bytes *text)
{
    cdc_buffer *out = &charset->decoded;
    bool exact = false;

    out->size = 0;
    switch (charset->encoding->family) {
    case UNICODE:
        if (utf8_prefix_size(*text) == text->size)
            return true;
        repair_utf8(*text, out);
        break;
    case SINGLE_BYTE:
        exact = decode_single_bytes(charset, *text, out);
        break;
    case EUC:
        exact = decode_euc(charset, *text, out);
        break;
    }
    *text = cdc_buffer_bytes(out);
    return exact;
}

void cdc_charset_encode(cdc_charset *charset, cdc_bytes text, cdc_buffer *out)
{
    if (charset->encoding->family == UNICODE) {
        cdc_buffer_append(out, text.data, text.size);
        return;
    }
    while (text.size > 0) {
        convert(charset->encoder, &text, out);
        if (text.size > 0) {
            size_t size = cdc_utf8_character_size(text);

            cdc_buffer_append_byte(out, '?');
            skip(&text, size > 0 ? size : 1);
        }
    }
}

static void tabulate(cdc_charset *charset)
{
    for (unsigned code = 0; code < 256; code++) {
        uint8_t byte = (uint8_t)code;
        cdc_bytes text = {&byte, 1};

        charset->decoded.size = 0;
        convert(charset->decoder, &text, &charset->decoded);
        memcpy(charset->characters[code].bytes, charset->decoded.data, charset->decoded.size);
        charset->characters[code].size = (uint8_t)charset->decoded.size;
    }
}

static cdc_charset *open_encoding(const server_encoding *encoding)
{
    cdc_charset *charset = cdc_reallocate(nullptr, sizeof *charset);

    *charset = (cdc_charset){.encoding = encoding};
    /* A buffer stays in the memory context that it was first given room in. */
    cdc_buffer_grow(&charset->decoded, 0);
    cdc_buffer_grow(&charset->round_trip, 0);
    if (encoding->family == UNICODE)
        return charset;
    charset->decoder = iconv_open("UTF-8", encoding->iconv_name);
    charset->encoder = iconv_open(encoding->iconv_name, "UTF-8");
    if (!is_open(charset->decoder) || !is_open(charset->encoder)) {
        cdc_charset_close(charset);
        return nullptr;
    }
    if (encoding->family == SINGLE_BYTE)
        tabulate(charset);
    return charset;
}

cdc_charset *cdc_charset_open(const char *encoding)
{
    for (size_t i = 0; i < sizeof encodings / sizeof encodings[0]; i++) {
        if (strcmp(encodings[i].name, encoding) == 0)
            return open_encoding(&encodings[i]);
    }
    return nullptr;
}

void cdc_charset_close(cdc_charset *charset)
{
    if (charset == nullptr)
        return;
    if (charset->encoding->family != UNICODE) {
        if (is_open(charset->decoder))
            iconv_close(charset->decoder);
        if (is_open(charset->encoder))
            iconv_close(charset->encoder);
    }
    cdc_buffer_free(&charset->decoded);
    cdc_buffer_free(&charset->round_trip);
    cdc_release(charset);
}
