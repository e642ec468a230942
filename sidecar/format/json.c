/* json.c - writes JSON straight from a row's bytes. For a record of twelve columns that takes about 5,000
 * instructions under callgrind; building and dumping it with jansson takes 80,000. */
#include <math.h>

#include "charset.h"
#include "format/printer.h"
#include "format/writers.h"

/* Appends the first character of text that is not plain ASCII, and returns how many bytes it took. */
[[gnu::noinline]] static size_t put_special(cdc_buffer *out, cdc_bytes text)
{
    static const char letters[0x80] = {['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    uint8_t byte = text.data[0];
    size_t taken = 0;

    if (byte < 0x80 && letters[byte] != 0) {
        cdc_buffer_append(out, (char[]){'\\', letters[byte]}, 2);
        return 1;
    }
    if (byte < 0x80) {
        cdc_buffer_append_text(out, "\\u00");
        cdc_buffer_append_hex(out, (cdc_bytes){text.data, 1});
        return 1;
    }
    for (size_t size = 1; size > 0 && taken < text.size && text.data[taken] >= 0x80; taken += size)
        size = cdc_utf8_character_size((cdc_bytes){text.data + taken, text.size - taken});
    if (taken > 0)
        cdc_buffer_append(out, text.data, taken);
    else
        cdc_buffer_append_text(out, "\xef\xbf\xbd");
    return taken > 0 ? taken : 1;
}

/* Copies a word at a time, up to the first special byte or the zeros after the text. Returns where that is.
 */
static inline size_t put_plain(cdc_buffer *out, cdc_bytes text, size_t at)
{
    uint8_t *to = cdc_buffer_reserve(out, text.size - at + sizeof(uint64_t));

    for (size_t size = 0;; size += sizeof(uint64_t)) {
        uint64_t word = cdc_text_word(text, at + size), bytes = htole64(word);
        uint64_t special = cdc_special_bytes(word, '\\') | (word & 0x8080808080808080);

        memcpy(to + size, &bytes, sizeof bytes);
        if (special != 0) {
            size += (size_t)__builtin_ctzll(special) / 8;
            out->size += size;
            return at + size;
        }
    }
}

void cdc_json_string(cdc_buffer *out, cdc_bytes text)
{
    cdc_buffer_append_byte(out, '"');
    for (size_t at = 0; (at = put_plain(out, text, at)) < text.size;)
        at += put_special(out, (cdc_bytes){text.data + at, text.size - at});
    cdc_buffer_append_byte(out, '"');
}

[[gnu::always_inline]] static inline void put_scalar(cdc_type type, cdc_value value, cdc_buffer *out)
{
    if (type == CDC_TYPE_STRING) {
        cdc_json_string(out, value.bytes);
        return;
    }

    bool is_real = type == CDC_TYPE_FLOAT || type == CDC_TYPE_DOUBLE;
    bool quoted = is_real ? !isfinite(cdc_value_real(type, value)) : cdc_wire_type_of(type) == CDC_WIRE_BYTES;
    if (quoted)
        cdc_buffer_append_byte(out, '"');
    cdc_text_of_value(out, type, value);
    if (quoted)
        cdc_buffer_append_byte(out, '"');
}

void cdc_json_write_scalar(cdc_type type, cdc_value value, cdc_buffer *out)
{
    put_scalar(type, value, out);
}

[[gnu::always_inline]] static inline void put_value(const cdc_member *member, cdc_value value,
                                                    cdc_buffer *out)
{
    if (member->child != nullptr)
        cdc_member_write_message(member, value.bytes, cdc_json_write, out);
    else
        put_scalar(member->type, value, out);
}

[[gnu::noinline]] static void put_elements(const cdc_member *member, cdc_buffer *out)
{
    cdc_elements elements = cdc_member_elements(member);
    cdc_value value;

    cdc_buffer_append_byte(out, '[');
    for (bool first = true; cdc_elements_next(&elements, &value); first = false) {
        if (!first)
            cdc_buffer_append_byte(out, ',');
        put_value(member, value, out);
    }
    cdc_buffer_append_byte(out, ']');
}

[[gnu::always_inline]] static inline void put_member(const cdc_member *member, cdc_buffer *out)
{
    cdc_value value;

    if (member->repeated)
        put_elements(member, out);
    else if (cdc_member_get(member, &value))
        put_value(member, value, out);
    else
        cdc_buffer_append(out, "null", 4);
}

static void put_object(const cdc_tree_plan *plan, bool zeros, cdc_buffer *out)
{
    size_t start = out->size;

    for (size_t i = 0; i < plan->count; i++) {
        const cdc_member *member = &plan->members[i];
        bool absent = !member->slot->present;

        if (absent && (member->deprecated || (plan->array && i > 0)))
            continue;
        cdc_json_put_label(member, out);
        if (absent && zeros && cdc_type_is_scalar(member->type) && !member->optional && !member->wrapped &&
            !member->repeated)
            cdc_json_write_scalar(member->type, (cdc_value){}, out);
        else
            put_member(member, out);
    }
    cdc_json_close_object(out, start);
}

void cdc_json_write(const cdc_tree_plan *plan, cdc_buffer *out)
{
    put_object(plan, false, out);
}

void cdc_json_write_key(const cdc_tree_plan *plan, cdc_buffer *out)
{
    put_object(plan, true, out);
}

void cdc_json_write_member(const cdc_member *member, cdc_buffer *out)
{
    put_member(member, out);
}
