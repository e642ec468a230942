#include "source/file/code_page.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <strings.h>

#include "base/memory.h"
#include "charset.h"

enum { UTF8_PER_BYTE = 4 };

struct cdc_code_page {
    iconv_t converter;
    uint8_t zero;
    /* What iconv makes of each byte alone. A size of 0 means that it depends on the bytes around it. */
    uint8_t utf8[256][UTF8_PER_BYTE];
    uint8_t utf8_size[256];
    uint8_t ascii[256]; /* 0x80 if the byte is not one ASCII character */
};

static const char replacement[] = "\xef\xbf\xbd";

/* From UTF-8, iconv lets through code points above U+10FFFF, which Protobuf readers refuse. */
static bool replace_excess(cdc_buffer *out, size_t start)
{
    cdc_bytes rest = {out->data + start, out->size - start};
    bool whole = true;

    for (out->size = start; rest.size > 0;) {
        size_t size = cdc_utf8_character_size(rest), kept = size > 0 ? size : strlen(replacement);

        memmove(out->data + out->size, size > 0 ? rest.data : (const uint8_t *)replacement, kept);
        out->size += kept;
        whole &= size > 0;
        if (size == 0)
            for (size = kept; size < rest.size && (rest.data[size] & 0xc0) == 0x80;)
                size++;
        rest = (cdc_bytes){rest.data + size, rest.size - size};
    }
    return whole;
}

static bool convert_with_iconv(cdc_code_page *page, cdc_bytes text, cdc_buffer *out)
{
    char *in = (char *)text.data;
    size_t left = text.size, start = out->size;
    bool whole = true, ended = false;

    iconv(page->converter, nullptr, nullptr, nullptr, nullptr);
    while (!ended) {
        size_t room = (left + 4) * UTF8_PER_BYTE;
        char *end = (char *)cdc_buffer_reserve(out, room);

        ended = left == 0; /* a last call with no input flushes a character held back for combining */
        size_t result = iconv(page->converter, ended ? nullptr : &in, &left, &end, &room);
        out->size = (size_t)((uint8_t *)end - out->data);
        if (result == (size_t)-1 && errno != E2BIG && left > 0) {
            cdc_buffer_append_text(out, replacement);
            whole = false;
            in++;
            left--;
        }
    }
    return replace_excess(out, start) && whole;
}

static void tabulate(cdc_code_page *page)
{
    cdc_buffer utf8 = {};

    for (unsigned value = 0; value < 256; value++) {
        uint8_t byte = (uint8_t)value;

        utf8.size = 0;
        page->ascii[byte] = 0x80;
        if (!convert_with_iconv(page, (cdc_bytes){&byte, 1}, &utf8) || utf8.size > UTF8_PER_BYTE)
            continue;
        memcpy(page->utf8[byte], utf8.data, utf8.size);
        page->utf8_size[byte] = (uint8_t)utf8.size;
        if (utf8.size == 1)
            page->ascii[byte] = utf8.data[0];
        if (page->ascii[byte] == '0')
            page->zero = byte;
    }
    cdc_buffer_free(&utf8);
}

static bool open_converter(const char *name, iconv_t *converter)
{
    *converter = iconv_open("UTF-8", name);
    return (intptr_t)*converter != -1;
}

static bool open_by_number(const char *name, iconv_t *converter)
{
    char canonical[32], *end = nullptr;

    if (strncasecmp(name, "ibm", 3) == 0)
        name += 3;
    else if (strncasecmp(name, "cp", 2) == 0)
        name += 2;
    unsigned long number = strtoul(name + (*name == '-'), &end, 10);
    (void)snprintf(canonical, sizeof canonical, "CP%03lu", number);
    return *end == 0 && open_converter(canonical, converter);
}

cdc_code_page *cdc_code_page_open(const char *name)
{
    iconv_t converter = nullptr;

    /* iconv takes an empty name for the locale's encoding, and a suffix as leave to drop characters. */
    if (name[0] == 0 || strchr(name, '/') != nullptr ||
        !(open_by_number(name, &converter) || open_converter(name, &converter)))
        return nullptr;
    cdc_code_page *page = cdc_allocate(1, sizeof *page);
    page->converter = converter;
    tabulate(page);
    return page;
}

void cdc_code_page_close(cdc_code_page *page)
{
    if (page != nullptr)
        iconv_close(page->converter);
    free(page);
}

uint8_t cdc_code_page_zero(const cdc_code_page *page)
{
    return page->zero;
}

bool cdc_code_page_convert(cdc_code_page *page, cdc_bytes text, cdc_buffer *out)
{
    uint8_t *end = cdc_buffer_reserve(out, text.size * UTF8_PER_BYTE);
    unsigned seen = 0;

    for (size_t i = 0; i < text.size; i++) {
        uint8_t ascii = page->ascii[text.data[i]];

        end[i] = ascii;
        seen |= ascii;
    }
    if (seen < 0x80) {
        out->size += text.size;
        return true;
    }
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];

        if (page->utf8_size[byte] == 0)
            return convert_with_iconv(page, text, out);
        memcpy(end, page->utf8[byte], UTF8_PER_BYTE);
        end += page->utf8_size[byte];
    }
    out->size = (size_t)(end - out->data);
    return true;
}

bool cdc_code_page_encode(const cdc_code_page *page, const char *utf8, cdc_buffer *out)
{
    while (*utf8 != 0) {
        unsigned byte = 0;

        while (byte < 256 && (page->utf8_size[byte] == 0 ||
                              strncmp(utf8, (const char *)page->utf8[byte], page->utf8_size[byte]) != 0))
            byte++;
        if (byte == 256)
            return false;
        cdc_buffer_append_byte(out, (uint8_t)byte);
        utf8 += page->utf8_size[byte];
    }
    return true;
}
