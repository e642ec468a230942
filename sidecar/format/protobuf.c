#include "format/writers.h"

static void put_bits(cdc_buffer *out, cdc_wire_type wire, uint64_t bits)
{
    if (wire == CDC_WIRE_VARINT) {
        cdc_put_varint(out, bits);
        return;
    }
    uint8_t *room = cdc_buffer_reserve(out, sizeof bits);
    for (size_t i = 0; i < sizeof bits; i++)
        room[i] = (uint8_t)(bits >> (8 * i));
    out->size += wire == CDC_WIRE_FIXED32 ? 4 : 8;
}

static inline void put_scalar(cdc_buffer *out, uint32_t number, cdc_wire_type wire, cdc_value value)
{
    if (wire == CDC_WIRE_BYTES) {
        cdc_put_bytes_field(out, number, value.bytes);
    } else {
        cdc_put_tag(out, number, wire);
        put_bits(out, wire, value.bits);
    }
}

static inline bool is_zero(cdc_wire_type wire, cdc_value value)
{
    return wire == CDC_WIRE_BYTES ? value.bytes.size == 0 : value.bits == 0;
}

static void put_value(const cdc_member *member, cdc_value value, cdc_buffer *out)
{
    cdc_wire_type wire = cdc_wire_type_of(member->type);
    bool rewrites = member->child != nullptr && !member->child->verbatim;

    if (!rewrites && !member->wrapped) {
        put_scalar(out, member->number, wire, value);
        return;
    }
    size_t start = cdc_open_field(out, member->number);
    if (rewrites) {
        cdc_tree_plan_load(member->child, value.bytes);
        cdc_protobuf_write(member->child, out);
    } else if (!is_zero(wire, value)) {
        put_scalar(out, 1, wire, value);
    }
    cdc_close_field(out, start);
}

static void put_elements(const cdc_member *member, cdc_buffer *out)
{
    cdc_wire_type wire = cdc_wire_type_of(member->type);
    cdc_elements elements = cdc_member_elements(member);
    cdc_value value;

    if (wire == CDC_WIRE_BYTES) {
        while (cdc_elements_next(&elements, &value))
            put_value(member, value, out);
        return;
    }
    size_t start = cdc_open_field(out, member->number);
    while (cdc_elements_next(&elements, &value))
        put_bits(out, wire, value.bits);
    cdc_close_field(out, start);
}

static void put_member(const cdc_member *member, cdc_buffer *out)
{
    const cdc_slot *slot = member->slot;
    cdc_value value;

    if (!slot->present)
        return;
    if (slot->repeated)
        put_elements(member, out);
    else if (member->input_wrapped && member->wrapped && !member->converts)
        cdc_put_bytes_field(out, member->number, slot->value.bytes);
    else if (cdc_member_get(member, &value))
        put_value(member, value, out);
}

/* Most fields of a rewritten row stay as they are, and neighbours among them are copied in one piece. */
void cdc_protobuf_write(const cdc_tree_plan *plan, cdc_buffer *out)
{
    cdc_bytes run = {};

    for (const cdc_member *member = plan->members; member < plan->members + plan->count; member++) {
        const cdc_slot *slot = member->slot;
        bool stays = member->verbatim && !slot->repeated;

        if (!slot->present)
            continue;
        if (stays && run.size > 0 && run.data + run.size == slot->field.data) {
            run.size += slot->field.size;
            continue;
        }
        cdc_buffer_append(out, run.data, run.size);
        run = stays ? slot->field : (cdc_bytes){};
        if (!stays)
            put_member(member, out);
    }
    cdc_buffer_append(out, run.data, run.size);
}

/* Sources may differ in whether they write the zeros of a Date or a Timestamp; a key must not. */
static void put_without_zeros(uint32_t number, cdc_bytes message, cdc_buffer *out)
{
    size_t start = cdc_open_field(out, number);
    cdc_field part;

    while (cdc_take_field(&message, &part))
        if (part.value != 0)
            cdc_put_varint_field(out, part.number, part.value);
    cdc_close_field(out, start);
}

void cdc_protobuf_write_key(const cdc_tree_plan *plan, cdc_buffer *out)
{
    for (size_t i = 0; i < plan->count; i++) {
        const cdc_member *member = &plan->members[i];
        cdc_wire_type wire = cdc_wire_type_of(member->type);
        cdc_value value;

        if (member->child != nullptr || member->slot->repeated)
            put_member(member, out);
        else if (!cdc_member_get(member, &value))
            continue;
        else if (!cdc_type_is_scalar(member->type))
            put_without_zeros(member->number, value.bytes, out);
        else if (!is_zero(wire, value))
            put_scalar(out, member->number, wire, value);
    }
}
