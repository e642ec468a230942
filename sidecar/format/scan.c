#include "format/scan.h"

#include <jansson.h>
#include <openssl/evp.h>

/* From an opening quote to the one that closes it, or to the last byte. */
static const uint8_t *skip_string(const uint8_t *at, const uint8_t *end)
{
    while ((at = memchr(at + 1, '"', (size_t)(end - at - 1))) != nullptr) {
        const uint8_t *escapes = at;

        while (escapes[-1] == '\\')
            escapes--;
        if ((at - escapes) % 2 == 0)
            return at;
    }
    return end - 1;
}

/* The length of the value or name at the front, up to the comma, colon or bracket that ends it. */
static size_t measure(cdc_bytes text)
{
    enum { OTHER, QUOTE, OPENS, CLOSES, SEPARATES };
    static const uint8_t kinds[256] = {['"'] = QUOTE,  ['{'] = OPENS,     ['['] = OPENS,    ['}'] = CLOSES,
                                       [']'] = CLOSES, [','] = SEPARATES, [':'] = SEPARATES};
    const uint8_t *at = text.data, *end = at + text.size;

    for (size_t depth = 0; at < end; at++) {
        uint8_t kind = kinds[*at];

        if (kind == OTHER)
            continue;
        if (kind == QUOTE)
            at = skip_string(at, end);
        else if (kind == OPENS)
            depth++;
        else if (depth == 0)
            break;
        else
            depth -= kind == CLOSES;
    }
    return (size_t)(at - text.data);
}

/* Steps over the mark before a value or name, and then over that. */
static cdc_bytes take_token(cdc_bytes *rest)
{
    cdc_bytes token = {rest->data + 1, rest->size - 1};

    token.size = measure(token);
    *rest = (cdc_bytes){token.data + token.size, rest->size - 1 - token.size};
    return token;
}

bool cdc_json_take_part(cdc_bytes *rest, cdc_json_part *part)
{
    if (rest->size == 0 || (rest->data[0] != '{' && rest->data[0] != '[' && rest->data[0] != ','))
        return false;
    *part = (cdc_json_part){.value = take_token(rest)};
    if (rest->size > 0 && rest->data[0] == ':') {
        part->name = part->value;
        part->value = take_token(rest);
    }
    return part->value.size > 0;
}

cdc_bytes cdc_json_find(cdc_bytes object, cdc_bytes quoted_name)
{
    cdc_json_part part;

    while (cdc_json_take_part(&object, &part))
        if (cdc_bytes_equal(part.name, quoted_name))
            return part.value;
    return (cdc_bytes){};
}

cdc_bytes cdc_json_union_value(cdc_bytes value)
{
    static const char primitives[] = "\"int\"long\"float\"double\"boolean\"bytes\"string\"";
    cdc_bytes rest = value;
    cdc_json_part part;

    if (!cdc_json_take_part(&rest, &part) || part.name.size == 0 || rest.size != 1)
        return value;
    bool names_type = memchr(part.name.data, '.', part.name.size) != nullptr ||
                      memmem(primitives, sizeof primitives - 1, part.name.data, part.name.size) != nullptr;
    return names_type ? part.value : value;
}

bool cdc_json_unquote(cdc_bytes quoted, bool base64, cdc_buffer *out)
{
    json_t *string =
        json_loadb((const char *)quoted.data, quoted.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, nullptr);
    cdc_bytes text = {(const uint8_t *)json_string_value(string), json_string_length(string)};
    bool read = text.data != nullptr;

    if (read && base64 && text.size > 0) {
        int size = EVP_DecodeBlock(cdc_buffer_reserve(out, text.size), text.data, (int)text.size);

        read = size >= 3;
        if (read)
            out->size += (size_t)size - (text.data[text.size - 1] == '=') - (text.data[text.size - 2] == '=');
    } else if (read) {
        cdc_buffer_append(out, text.data, text.size);
    }
    json_decref(string);
    return read;
}
