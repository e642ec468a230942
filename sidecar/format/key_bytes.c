#include "format/key_bytes.h"

#include "format/internal.h"
#include "format/scan.h"
#include "wire.h"

static bool has_member_name(const cdc_member *member, cdc_bytes quoted_name)
{
    /* A label is a comma, the quoted name and a colon. */
    return cdc_bytes_equal((cdc_bytes){member->label + 1, member->label_size - 2}, quoted_name);
}

static bool has_json_members(const cdc_tree_plan *plan, cdc_bytes object)
{
    cdc_json_part part;

    for (size_t i = 0; i < plan->count; i++)
        if (!plan->members[i].deprecated &&
            !(cdc_json_take_part(&object, &part) && has_member_name(&plan->members[i], part.name)))
            return false;
    return !cdc_json_take_part(&object, &part);
}

/* The size of the first `cell_count` cells, without the delimiter after them. */
static size_t measure_csv_cells(cdc_bytes line, size_t cell_count, const cdc_codec *codec)
{
    const char *delimiter = codec->envelope.options->csv_delimiter;
    bool is_quoted = false;

    for (size_t size = 0; size < line.size; size++) {
        is_quoted ^= line.data[size] == '"';
        if (!is_quoted && line.data[size] == (delimiter != nullptr ? delimiter[0] : ',') && --cell_count == 0)
            return size;
    }
    return line.size;
}

bool cdc_key_matches_schema(cdc_codec *codec, cdc_bytes key)
{
    const cdc_part *part = &codec->key;
    size_t member_count = part->plan->count;

    if (part->frame_size > 0)
        return key.size >= part->frame_size && memcmp(key.data, part->frame, part->frame_size) == 0;
    if (codec->encoding == CDC_AS_CSV)
        return measure_csv_cells(key, member_count, codec) == key.size &&
               (member_count == 1 || measure_csv_cells(key, member_count - 1, codec) < key.size);
    if (codec->encoding != CDC_AS_AVRO)
        return has_json_members(part->plan, key);
    codec->binary.size = 0;
    return cdc_avro_to_json(part->plan, key, CDC_AVRO_FOR_PEOPLE, &codec->binary);
}

/* A migration appends fields, so those of the first key normally lead every later key. */
static size_t count_leading_members(const cdc_codec *codec)
{
    const cdc_tree_plan *first = codec->first_key.plan, *current = codec->key.plan;
    size_t count = 0;

    while (count < first->count && count < current->count && !first->members[count].deprecated &&
           first->members[count].child == nullptr &&
           cdc_bytes_equal((cdc_bytes){first->members[count].label, first->members[count].label_size},
                           (cdc_bytes){current->members[count].label, current->members[count].label_size}))
        count++;
    return count;
}

/* Advances `rest` past the member's value, if it is there. */
static void skip_member(cdc_encoding encoding, const cdc_member *member, cdc_bytes *rest)
{
    cdc_bytes next = *rest;
    cdc_json_part part;
    cdc_field field;
    uint64_t zigzag = 0, size = 0;

    if (encoding == CDC_AS_PROTOBUF) {
        if (cdc_take_field(&next, &field) && field.number == member->number)
            *rest = next;
        return;
    }
    if (encoding != CDC_AS_AVRO) {
        cdc_json_take_part(rest, &part);
        return;
    }
    if (member->type == CDC_TYPE_DOUBLE) {
        size = sizeof(double);
    } else { /* a boolean's byte is a varint too */
        const uint8_t *end = cdc_read_varint(rest->data, rest->data + rest->size, &zigzag);
        bool has_length = member->type == CDC_TYPE_STRING || member->type == CDC_TYPE_BYTES;

        size = end == nullptr ? rest->size : (size_t)(end - rest->data) + (has_length ? zigzag / 2 : 0);
    }
    size = size < rest->size ? size : rest->size;
    *rest = (cdc_bytes){rest->data + size, rest->size - size};
}

cdc_bytes cdc_key_find_first_columns(const cdc_codec *codec, cdc_bytes key)
{
    size_t frame_size = codec->key.frame_size, member_count = count_leading_members(codec);

    if (key.size <= frame_size || member_count == 0)
        return (cdc_bytes){key.data, 0};
    cdc_bytes payload = {key.data + frame_size, key.size - frame_size}, rest = payload;
    if (codec->encoding == CDC_AS_CSV)
        return (cdc_bytes){payload.data, measure_csv_cells(payload, member_count, codec)};
    for (size_t i = 0; i < member_count; i++)
        skip_member(codec->encoding, &codec->first_key.plan->members[i], &rest);
    return (cdc_bytes){payload.data, payload.size - rest.size};
}
