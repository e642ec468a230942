#include "format/plan.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <stdlib.h>

#include "base/memory.h"
#include "format/printer.h"

typedef struct {
    cdc_arena *arena;
    const cdc_tree *tree;
    cdc_tree_plan_source source;
    cdc_tree_plan_context *context;
    cdc_tree_plan *
        *built; /* by message: each is written out before it is loaded again, so its uses share a plan */
} builder;

static int compare_slots(const void *a, const void *b)
{
    uint32_t left = ((const cdc_slot *)a)->number, right = ((const cdc_slot *)b)->number;

    return (left > right) - (left < right);
}

static bool needs_conversion(const cdc_member *member)
{
    cdc_type from = member->input_type, to = member->type;

    if (member->mask != CDC_MASK_NONE)
        return true;
    /* Decimals and times arrive as text, and the writers that want more parse it. */
    return from != to && from != CDC_TYPE_STRING && !(from == CDC_TYPE_INT32 && to == CDC_TYPE_INT64) &&
           !(from == CDC_TYPE_TIMESTAMP && to == CDC_TYPE_TIMESTAMP_MILLIS);
}

static void make_label(const builder *b, cdc_member *member, const char *name)
{
    cdc_buffer *label = &b->context->converted;

    label->size = 0;
    cdc_buffer_append_byte(label, ',');
    cdc_json_string(label, cdc_text_bytes(name));
    cdc_buffer_append_byte(label, ':');
    member->label =
        memcpy(cdc_arena_allocate(b->arena, (label->size - 1) / CDC_LABEL_STEP + 1, CDC_LABEL_STEP),
               label->data, label->size);
    member->label_size = (uint32_t)label->size;
}

static cdc_tree_plan *build(const builder *b, uint32_t index, const cdc_tree_input *element);

/* Returns the number of the member's input, or 0 if it has none. */
static uint32_t build_member(const builder *b, cdc_member *member, const cdc_tree_field *field,
                             const cdc_tree_input *element)
{
    const cdc_tree_input *input = b->source == CDC_PLAN_FROM_INPUTS ? field->input : nullptr;

    *member = (cdc_member){.context = b->context,
                           .number = field->number,
                           .precision = field->precision,
                           .scale = field->scale,
                           .type = field->type,
                           .input_type = field->type,
                           .repeated = field->repeated,
                           .optional = field->optional,
                           .wrapped = field->wrapped,
                           .deprecated = field->deprecated,
                           .input_wrapped = field->wrapped};
    make_label(b, member, field->name);
    if (input != nullptr) {
        member->input_type = input->array ? CDC_TYPE_MESSAGE : (element != nullptr ? element : input)->type;
        member->input_wrapped = input->wrapped;
        member->mask = input->mask;
        member->converts = needs_conversion(member);
    }
    if (field->type == CDC_TYPE_MESSAGE)
        member->child = build(b, field->message, input != nullptr && input->array ? input : nullptr);
    if (b->source == CDC_PLAN_AS_WRITTEN)
        return field->number;
    return input != nullptr ? field->source : 0;
}

static bool is_verbatim(const cdc_member *member)
{
    return member->slot->number == 0 || (member->slot->number == member->number && !member->converts &&
                                         member->input_wrapped == member->wrapped &&
                                         (member->child == nullptr || member->child->verbatim));
}

bool cdc_tree_plan_is_verbatim_without(const cdc_tree_plan *plan, uint32_t source)
{
    for (size_t i = 0; i < plan->count; i++)
        if (plan->members[i].slot->number != source && !plan->members[i].verbatim)
            return false;
    return true;
}

/* `element` is the input of the array that the message holds, if it holds one. */
static cdc_tree_plan *build(const builder *b, uint32_t index, const cdc_tree_input *element)
{
    if (element == nullptr && b->built[index] != nullptr)
        return b->built[index];

    const cdc_tree_message *message = b->tree->messages[index];
    cdc_tree_plan *plan = cdc_arena_allocate(b->arena, 1, sizeof *plan);
    cdc_slot *slots = cdc_arena_allocate(b->arena, message->n_fields + 2, sizeof *slots);
    uint32_t *numbers = cdc_allocate(message->n_fields + 1, sizeof *numbers);

    *plan = (cdc_tree_plan){.context = b->context,
                            .count = message->n_fields,
                            .array = message->array,
                            .full_name = cdc_arena_format(b->arena, "%s.%s", b->tree->package, message->name),
                            .members = cdc_arena_allocate(b->arena, message->n_fields, sizeof *plan->members),
                            .slots = slots + 1,
                            .verbatim = !message->drops_input};
    for (size_t i = 0; i < plan->count; i++) {
        cdc_member *member = &plan->members[i];

        numbers[i] = build_member(b, member, message->fields[i], i == 0 ? element : nullptr);
        plan->slots[i] =
            (cdc_slot){.number = numbers[i],
                       .repeated = member->repeated,
                       .wire = member->input_wrapped ? CDC_WIRE_BYTES : cdc_wire_type_of(member->input_type)};
    }
    /* Fields with the same input share a slot, and those with none get slots[0], which is never filled. */
    qsort(plan->slots, plan->count, sizeof *slots, compare_slots);
    for (size_t i = 0; i < plan->count; i++)
        if (plan->slots[i].number != slots[plan->slot_count].number)
            slots[++plan->slot_count] = plan->slots[i];
    for (size_t i = 0; i < plan->slot_count; i++)
        plan->slots[i].tag = (uint64_t)plan->slots[i].number << 3 | plan->slots[i].wire;
    plan->slots[plan->slot_count] = (cdc_slot){.tag = UINT64_MAX}; /* ends every search */
    for (size_t i = 0; i < plan->count; i++) {
        plan->members[i].slot = bsearch(&(cdc_slot){.number = numbers[i]}, slots, plan->slot_count + 1,
                                        sizeof *slots, compare_slots);
        plan->members[i].verbatim = is_verbatim(&plan->members[i]);
        plan->verbatim &= plan->members[i].verbatim;
    }
    free(numbers);
    if (element == nullptr)
        b->built[index] = plan;
    return plan;
}

cdc_tree_plan *cdc_tree_plan_new(cdc_arena *arena, const cdc_tree *tree, cdc_tree_plan_source source,
                                 cdc_tree_plan_context *context)
{
    cdc_tree_plan **built = (cdc_tree_plan **)cdc_allocate(tree->n_messages, sizeof *built);
    cdc_tree_plan *plan = build(&(builder){arena, tree, source, context, built}, 0, nullptr);

    free((void *)built);
    return plan;
}

bool cdc_tree_plan_context_set_key(cdc_tree_plan_context *context, const char *key)
{
    OSSL_PARAM parameters[] = {OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0), OSSL_PARAM_END};
    EVP_MAC *hmac = EVP_MAC_fetch(nullptr, "HMAC", nullptr);

    context->hasher = hmac != nullptr ? EVP_MAC_CTX_new(hmac) : nullptr;
    EVP_MAC_free(hmac);
    return context->hasher != nullptr &&
           EVP_MAC_init(context->hasher, (const uint8_t *)key, strlen(key), parameters) == 1;
}

void cdc_tree_plan_context_free(cdc_tree_plan_context *context)
{
    EVP_MAC_CTX_free(context->hasher);
    cdc_buffer_free(&context->converted);
    cdc_buffer_free(&context->meta.output);
}

/* The first slot whose number is not below this one. */
static cdc_slot *seek(const cdc_tree_plan *plan, uint32_t number)
{
    size_t low = 0, high = plan->slot_count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (plan->slots[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return plan->slots + low;
}

/* For a field that is not the next one expected. Returns the slot after it, or NULL if it is malformed. */
[[gnu::noinline]] static cdc_slot *load_any(const cdc_tree_plan *plan, cdc_bytes *rest)
{
    const uint8_t *start = rest->data;
    cdc_field field;

    if (!cdc_take_field(rest, &field))
        return nullptr;

    cdc_slot *slot = seek(plan, field.number);
    if (slot->number != field.number)
        return slot;
    if (slot->repeated) {
        const uint8_t *first = slot->present ? slot->value.bytes.data : start;

        slot->value.bytes = (cdc_bytes){first, (size_t)(rest->data - first)};
    } else if (field.type == slot->wire) {
        slot->value = (cdc_value){field.value, field.bytes};
        slot->field = (cdc_bytes){start, (size_t)(rest->data - start)};
    } else {
        return nullptr;
    }
    slot->present = true;
    return slot + 1;
}

/* Returns the end of the value, or NULL if it is malformed. */
[[gnu::always_inline]] static inline const uint8_t *load_value(cdc_slot *slot, const uint8_t *at,
                                                               const uint8_t *end)
{
    uint64_t size = 0;

    if (slot->wire == CDC_WIRE_VARINT)
        return cdc_read_varint(at, end, &slot->value.bits);
    if (slot->wire != CDC_WIRE_BYTES)
        return cdc_read_fixed(at, end, slot->wire, &slot->value.bits);
    at = cdc_read_varint(at, end, &size);
    if (at == nullptr || size > (size_t)(end - at))
        return nullptr;
    slot->value.bytes = (cdc_bytes){at, size};
    return at + size;
}

void cdc_tree_plan_load(cdc_tree_plan *plan, cdc_bytes message)
{
    cdc_slot *next = plan->slots, *last = plan->slots + plan->slot_count;
    const cdc_slot *stop = plan->stops_early && plan->slot_count > 0 && !last[-1].repeated ? last : nullptr;

    for (cdc_slot *slot = next; slot < last; slot++)
        slot->present = slot->unwrapped = false;
    if (message.size == 0)
        return;
    for (const uint8_t *at = message.data, *end = at + message.size; at < end && next != stop;) {
        uint64_t tag = 0;
        const uint8_t *value = cdc_read_varint(at, end, &tag);

        while (next->tag < tag)
            next++;
        if (next->tag == tag && value != nullptr && !next->repeated && next != last) {
            next->field.data = at;
            at = load_value(next, value, end);
            next->field.size = at != nullptr ? (size_t)(at - next->field.data) : 0;
            next++->present = at != nullptr;
        } else {
            cdc_bytes rest = {at, (size_t)(end - at)};

            next = load_any(plan, &rest);
            at = next != nullptr ? rest.data : nullptr;
        }
        if (at == nullptr) {
            plan->context->malformed = true;
            return;
        }
    }
}

cdc_value cdc_member_unwrap(const cdc_member *member)
{
    cdc_bytes wrapper = member->slot->value.bytes;
    cdc_slot inner = {.wire = cdc_wire_type_of(member->input_type)};

    if (wrapper.size > 0) {
        const uint8_t *end = wrapper.data + wrapper.size;

        member->context->malformed |=
            wrapper.data[0] != (1 << 3 | inner.wire) || load_value(&inner, wrapper.data + 1, end) != end;
    }
    return inner.value;
}

static void keep_meta(cdc_tree_plan_context *context, cdc_bytes written)
{
    const uint8_t *position =
        context->meta.position != nullptr
            ? memmem(written.data, written.size, context->meta.position, CDC_POSITION_WIDTH)
            : nullptr;

    if (position != nullptr) {
        cdc_buffer_append(&context->meta.output, written.data, written.size);
        context->meta.position_at = (size_t)(position - written.data);
    }
}

void cdc_member_write_message(const cdc_member *member, cdc_bytes value,
                              void (*write)(const cdc_tree_plan *plan, cdc_buffer *out), cdc_buffer *out)
{
    cdc_tree_plan_context *context = member->context;
    bool is_meta = member == context->meta.member;
    size_t start = out->size;

    if (is_meta && context->meta.recurs && context->meta.output.size > 0) {
        cdc_buffer_append(out, context->meta.output.data, context->meta.output.size);
        memcpy(out->data + start + context->meta.position_at, context->meta.position, CDC_POSITION_WIDTH);
        return;
    }
    cdc_tree_plan_load(member->child, value);
    write(member->child, out);
    if (is_meta)
        context->meta.output.size = 0;
    /* A transaction of one row would pay for a copy that is never used. */
    if (is_meta && context->meta.recurs && out->size > start)
        keep_meta(context, (cdc_bytes){out->data + start, out->size - start});
}

static void put_hash(const cdc_member *member, cdc_value value, cdc_buffer *out)
{
    EVP_MAC_CTX *hasher = member->context->hasher;
    uint8_t digest[32];
    size_t size = 0;

    if (member->input_type != CDC_TYPE_BYTES && member->input_type != CDC_TYPE_STRING) {
        cdc_text_of_value(out, member->input_type, value);
        value.bytes = cdc_buffer_bytes(out);
    }
    if (EVP_MAC_init(hasher, nullptr, 0, nullptr) != 1 ||
        EVP_MAC_update(hasher, value.bytes.data, value.bytes.size) != 1 ||
        EVP_MAC_final(hasher, digest, &size, sizeof digest) != 1)
        abort(); /* out of memory */
    out->size = 0;
    cdc_buffer_append_hex(out, (cdc_bytes){digest, size});
}

static bool convert_real(const cdc_member *member, cdc_value *value)
{
    double wide = cdc_value_real(member->input_type, *value);
    float narrow = (float)wide;
    uint32_t narrow_bits = 0;

    memcpy(&narrow_bits, &narrow, sizeof narrow);
    memcpy(&value->bits, &wide, sizeof wide);
    if (member->type == CDC_TYPE_DOUBLE)
        return true;
    value->bits = narrow_bits;
    return narrow == wide || wide != wide;
}

bool cdc_member_convert(const cdc_member *member, cdc_value *value)
{
    cdc_buffer *out = &member->context->converted;

    out->size = 0;
    if (member->mask == CDC_MASK_REDACT)
        cdc_buffer_append_text(out, "[redacted]");
    else if (member->mask == CDC_MASK_HASH)
        put_hash(member, *value, out);
    else if (member->type == CDC_TYPE_INT32)
        return (int64_t)value->bits == (int32_t)value->bits;
    else if (member->type == CDC_TYPE_FLOAT || member->type == CDC_TYPE_DOUBLE)
        return convert_real(member, value);
    else if (member->type != CDC_TYPE_STRING)
        cdc_put_instant(out, (cdc_instant){cdc_value_days(*value) * (CDC_MICROS_PER_DAY / 1000000), 0});
    else if (member->input_type == CDC_TYPE_BYTES && member->context->binary == CDC_BINARY_HEX)
        cdc_buffer_append_hex(out, value->bytes);
    else
        cdc_text_of_value(out, member->input_type, *value);
    *value = (cdc_value){0, cdc_buffer_bytes(out)};
    return true;
}

static bool take_packed(cdc_bytes *packed, cdc_wire_type wire, cdc_value *value)
{
    *value = (cdc_value){};
    if (packed->size == 0)
        return false;

    const uint8_t *end = packed->data + packed->size;
    const uint8_t *next = wire == CDC_WIRE_VARINT ? cdc_read_varint(packed->data, end, &value->bits)
                                                  : cdc_read_fixed(packed->data, end, wire, &value->bits);
    if (next != nullptr)
        *packed = (cdc_bytes){next, (size_t)(end - next)};
    return next != nullptr;
}

static bool take_element(cdc_elements *elements, cdc_value *value)
{
    const cdc_slot *slot = elements->member->slot;
    cdc_field field;

    while (elements->packed.size == 0) {
        if (!cdc_take_field(&elements->fields, &field))
            return false;
        if (field.number != slot->number)
            continue;
        if (field.type == slot->wire) {
            *value = (cdc_value){field.value, field.bytes};
            return true;
        }
        if (field.type != CDC_WIRE_BYTES)
            break;
        elements->packed = field.bytes;
    }
    if (take_packed(&elements->packed, slot->wire, value))
        return true;
    elements->member->context->malformed = true;
    return false;
}

bool cdc_elements_next(cdc_elements *elements, cdc_value *value)
{
    return take_element(elements, value) &&
           (!elements->member->converts || cdc_member_convert(elements->member, value));
}
