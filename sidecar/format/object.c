#include "format/object.h"

cdc_object cdc_object_of_parts(const cdc_buffer *parts)
{
    return (cdc_object){.parts = (const void *)parts->data, .count = parts->size / sizeof(cdc_json_part)};
}

cdc_object cdc_object_of_json(cdc_bytes text, cdc_buffer *parts)
{
    cdc_json_part part;

    parts->size = 0;
    while (cdc_json_take_part(&text, &part))
        cdc_buffer_append(parts, &part, sizeof part);
    return cdc_object_of_parts(parts);
}

cdc_object cdc_object_of_message(cdc_tree_plan *plan, cdc_bytes message)
{
    cdc_tree_plan_load(plan, message);
    return (cdc_object){.plan = plan};
}

const cdc_member *cdc_object_member(const cdc_object *in, const cdc_field_names *candidates)
{
    for (size_t n = 0; in->plan != nullptr && n < candidates->n_items; n++) {
        size_t place = candidates->items[n].place;

        if (place < in->plan->count && in->plan->members[place].slot->present)
            return &in->plan->members[place];
    }
    return nullptr;
}

cdc_bytes cdc_member_string(const cdc_member *member)
{
    cdc_value value;

    if (member == nullptr || member->slot->wire != CDC_WIRE_BYTES || !cdc_member_get(member, &value))
        return (cdc_bytes){};
    return value.bytes.size > 0 ? value.bytes : cdc_text_bytes("");
}

static cdc_bytes plain(const cdc_codec *codec, cdc_bytes json)
{
    if (cdc_json_is_null(json))
        return (cdc_bytes){};
    return codec->encoding == CDC_AS_AVRO_JSON ? cdc_json_union_value(json) : json;
}

/* Fields are mostly asked for in their order, so each search starts after the last hit. */
cdc_bytes cdc_object_value(const cdc_codec *codec, cdc_object *in, const cdc_field_names *candidates)
{
    /* CSV is read with today's fields, so one that the writer lacked shows as null. */
    bool null_is_final = codec->encoding != CDC_AS_CSV || codec->envelope.layout == CDC_LAYOUT_GENERIC;

    if (in->plan != nullptr)
        return cdc_member_string(cdc_object_member(in, candidates));
    for (size_t n = 0; n < candidates->n_items; n++) {
        for (size_t i = 0; i < in->count; i++) {
            size_t place = in->next + i - (in->next + i >= in->count ? in->count : 0);
            cdc_bytes value = in->parts[place].value;

            if (!cdc_bytes_equal(in->parts[place].name, candidates->items[n].name))
                continue;
            in->next = place + 1;
            if (null_is_final || !cdc_json_is_null(value))
                return codec->encoding == CDC_AS_PROTOBUF ? value : plain(codec, value);
            break;
        }
    }
    return (cdc_bytes){};
}
