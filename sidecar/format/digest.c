/* digest.c - compares rows with records. Each of today's columns is looked up in every field that has carried
 * it, and the values are hashed. Protobuf is read as it is, and the other formats as JSON. A row is encoded
 * first, so both sides are masked and converted alike. */
#include <math.h>
#include <xxhash.h>

#include "base/memory.h"
#include "format/object.h"

struct cdc_digester {
    cdc_codec *codec;
    cdc_tree_plan *every_value, *every_wrapper; /* Protobuf: with all fields that the subject has ever had */
    cdc_printer *printer;                       /* Avro: for other versions */
    cdc_field_names meta, op, table, before, after, list, payload;
    cdc_field_names entry_name, entry_value, entry_before;
    cdc_field_names *values, *befores; /* by place among the published columns */
    cdc_bytes ops[CDC_OP_COUNT], table_name;
    cdc_buffer encoded, json, payload_bytes, root, members, entry;
};
typedef struct cdc_digester digester;

void cdc_digester_free(digester *d)
{
    if (d == nullptr)
        return;
    cdc_printer_close(d->printer);
    cdc_buffer_free(&d->encoded);
    cdc_buffer_free(&d->json);
    cdc_buffer_free(&d->payload_bytes);
    cdc_buffer_free(&d->root);
    cdc_buffer_free(&d->members);
    cdc_buffer_free(&d->entry);
    free(d);
}

static bool is_protobuf(const digester *d)
{
    return d->codec->encoding == CDC_AS_PROTOBUF;
}

static cdc_bytes spell(digester *d, const char *text)
{
    d->json.size = 0;
    if (is_protobuf(d))
        cdc_buffer_append_text(&d->json, text);
    else
        cdc_json_string(&d->json, cdc_text_bytes(text));
    return cdc_text_bytes(cdc_arena_text(&d->codec->arena, cdc_buffer_bytes(&d->json)));
}

static cdc_field_names names_of(digester *d, const cdc_tree_message *message, uint32_t source, bool by_column)
{
    cdc_arena *arena = &d->codec->arena;
    cdc_field_names found = {};

    for (size_t i = message != nullptr ? message->n_fields : 0; i-- > 0;) {
        const cdc_tree_field *field = message->fields[i];

        if (field->source != source)
            continue;
        found.types |= 1U << field->type;
        CDC_PUSH(arena, &found, items,
                 ((cdc_field_name){spell(d, by_column ? field->column : field->name), i}));
        for (size_t former = field->n_former_names; former-- > 0;)
            CDC_PUSH(arena, &found, items, ((cdc_field_name){spell(d, field->former_names[former]), i}));
    }
    return found;
}

static const cdc_tree_message *message_named(const cdc_tree *tree, const char *name)
{
    int index = cdc_tree_find_message(tree, name);

    return index >= 0 ? tree->messages[index] : nullptr;
}

static void learn_names(digester *d, const Cdcledger__Memory *memory)
{
    const cdc_envelope *envelope = &d->codec->envelope;
    const cdc_tree *tree = cdc_find_ledger(memory, CDC_ROLE_VALUE)->tree;
    bool flat = envelope->layout == CDC_LAYOUT_FLAT, generic = envelope->layout == CDC_LAYOUT_GENERIC;
    const cdc_tree_message *root = tree->messages[0], *meta = flat ? root : message_named(tree, "Meta");
    const cdc_tree_message *entry = message_named(tree, "Column");
    const cdc_tree_message *row =
        flat ? root : message_named(generic ? cdc_find_ledger(memory, CDC_ROLE_COLUMNS)->tree : tree, "Row");

    d->meta = names_of(d, root, CDC_CHANGE_META, false);
    d->before = names_of(d, root, CDC_CHANGE_BEFORE, false);
    d->after = names_of(d, root, CDC_CHANGE_AFTER, false);
    d->list = names_of(d, root, CDC_CHANGE_LIST, false);
    d->entry_name = names_of(d, entry, CDC_ENTRY_NAME, false);
    d->entry_value = names_of(d, entry, CDC_ENTRY_VALUE, false);
    d->entry_before = names_of(d, entry, CDC_ENTRY_BEFORE, false);
    d->op = names_of(d, meta, cdc_envelope_number(envelope, CDC_META_OP), false);
    d->table = names_of(d, meta, cdc_envelope_number(envelope, CDC_META_TABLE), false);
    d->values = cdc_arena_allocate(&d->codec->arena, envelope->columns.count, sizeof *d->values);
    d->befores = cdc_arena_allocate(&d->codec->arena, envelope->columns.count, sizeof *d->befores);
    for (size_t i = 0; i < envelope->columns.count; i++) {
        uint32_t number = envelope->columns.items[i].column->number;

        d->values[i] = names_of(d, row, number, generic);
        d->befores[i] =
            flat ? names_of(d, row, CDC_BAND_BEFORE * envelope->stride + number, false) : d->values[i];
        d->values[i].types = d->befores[i].types |= d->values[i].types;
    }
}

static digester *digester_of(cdc_codec *codec)
{
    if (codec->digester != nullptr)
        return codec->digester;

    digester *d = codec->digester = cdc_allocate(1, sizeof *d);
    const Cdcledger__Memory *memory =
        cdc_arena_unpack(&codec->arena, &cdcledger__memory__descriptor, cdc_codec_memory(codec));

    d->codec = codec;
    d->printer = cdc_printer_open(codec->registry, nullptr);
    d->every_value = cdc_tree_plan_new(&codec->arena, cdc_find_ledger(memory, CDC_ROLE_VALUE)->tree,
                                       CDC_PLAN_AS_WRITTEN, &codec->context);
    if (codec->wrapper.plan != nullptr) {
        const cdc_tree *tree = cdc_find_ledger(memory, CDC_ROLE_WRAPPER)->tree;

        d->every_wrapper = cdc_tree_plan_new(&codec->arena, tree, CDC_PLAN_AS_WRITTEN, &codec->context);
        d->payload = names_of(d, tree->messages[0], CDC_WRAPPER_PAYLOAD, false);
    }
    learn_names(d, memory);
    d->table_name = spell(d, codec->envelope.table);
    for (int op = 0; op < CDC_OP_COUNT; op++)
        d->ops[op] = spell(d, codec->envelope.ops[op]);
    return d;
}

/* Sets *read to false for bytes that are not such a record. Protobuf's faults show later, in the context. */
static bool open_record(digester *d, const cdc_part *part, cdc_tree_plan *every_field, cdc_bytes data,
                        cdc_object *root, bool *read, cdc_error *error)
{
    cdc_encoding encoding = d->codec->encoding;

    *root = (cdc_object){};
    *read = data.size >= part->frame_size && (part->frame_size == 0 || data.data[0] == 0);
    if (!*read || data.size == 0)
        return true;

    cdc_bytes body = {data.data + part->frame_size, data.size - part->frame_size};
    d->json.size = 0;
    if (encoding == CDC_AS_PROTOBUF) {
        *root = cdc_object_of_message(every_field, body);
        return true;
    }
    if (encoding == CDC_AS_JSON || encoding == CDC_AS_AVRO_JSON) {
        *root = cdc_object_of_json(body, &d->root);
        *read = body.size > 0 && body.data[0] == '{';
        return true;
    }
    if (encoding == CDC_AS_CSV)
        *read = cdc_csv_to_json(part->csv, body, &d->json);
    else if (memcmp(data.data, part->frame, part->frame_size) == 0)
        *read = cdc_avro_to_json(part->plan, body, CDC_AVRO_FOR_PEOPLE, &d->json);
    else if (!cdc_printer_print_framed(d->printer, data, false, &d->json, read, error))
        return false;
    *root = cdc_object_of_json(cdc_buffer_bytes(&d->json), &d->root);
    return true;
}

/* Returns whether the message is there. It lasts until the next one is entered. */
static bool enter(digester *d, cdc_object *in, const cdc_field_names *candidates, cdc_object *inner)
{
    const cdc_member *member = cdc_object_member(in, candidates);
    cdc_bytes value = cdc_object_value(d->codec, in, candidates);

    *inner = (cdc_object){};
    if (member != nullptr && member->child != nullptr)
        *inner = cdc_object_of_message(member->child, value);
    else if (!is_protobuf(d))
        *inner = cdc_object_of_json(value, &d->members);
    return value.data != nullptr;
}

/* Bytes that equal values share, however a source encoded them. A column that has had fields of several
 * types is compared as text. */
static cdc_bytes comparable(digester *d, const cdc_member *member, uint32_t types, int64_t numbers[3])
{
    cdc_value value = {};

    if (member == nullptr)
        return (cdc_bytes){};
    if (types != 1U << member->type || member->child != nullptr || member->repeated) {
        d->json.size = 0;
        cdc_buffer_reserve(&d->json, 1);
        cdc_text_write_member(member, &d->json);
        return cdc_buffer_bytes(&d->json);
    }
    if (member->type == CDC_TYPE_STRING || member->type == CDC_TYPE_BYTES)
        return cdc_member_string(member);
    cdc_member_get(member, &value);
    numbers[0] = (int64_t)value.bits;
    if (member->type == CDC_TYPE_INT32)
        numbers[0] = (int32_t)value.bits;
    else if (member->type == CDC_TYPE_BOOL)
        numbers[0] = value.bits != 0;
    else if (member->type == CDC_TYPE_FLOAT || member->type == CDC_TYPE_DOUBLE)
        numbers[0] = isnan(cdc_value_real(member->type, value)) ? -1 : numbers[0];
    else if (member->type != CDC_TYPE_INT64)
        cdc_value_parts(value, numbers);
    return (cdc_bytes){(const uint8_t *)numbers,
                       (cdc_type_is_scalar(member->type) ? 1 : 3) * sizeof *numbers};
}

/* Returns whether any column has a value. */
static bool digest_columns(digester *d, cdc_object row, const cdc_field_names *columns, uint64_t *digest)
{
    bool any = false;

    *digest = 0;
    for (size_t i = 0; (row.plan != nullptr || row.count > 0) && i < d->codec->envelope.columns.count; i++) {
        const cdc_member *member = cdc_object_member(&row, &columns[i]);
        int64_t numbers[3];
        cdc_bytes value = row.plan != nullptr ? comparable(d, member, columns[i].types, numbers)
                                              : cdc_object_value(d->codec, &row, &columns[i]);
        bool may_be_list = member != nullptr ? member->repeated : !is_protobuf(d);

        /* A list cannot be null, so an empty one is also how a record lacks it. */
        if (value.data != nullptr && !(may_be_list && cdc_bytes_equal(value, cdc_text_bytes("[]")))) {
            *digest += XXH3_64bits_withSeed(value.data, value.size, i);
            any = true;
        }
    }
    return any;
}

/* A generic record's list, as an object from each column's name to one of its values. */
static cdc_object split_entries(digester *d, cdc_object root, const cdc_field_names *which)
{
    const cdc_member *member = cdc_object_member(&root, &d->list);
    cdc_elements elements = member != nullptr ? cdc_member_elements(member) : (cdc_elements){};
    cdc_bytes list = cdc_object_value(d->codec, &root, &d->list);
    cdc_json_part item;
    cdc_value element;

    d->members.size = 0;
    while (member != nullptr ? member->child != nullptr && cdc_elements_next(&elements, &element)
                             : cdc_json_take_part(&list, &item)) {
        cdc_object entry = member != nullptr ? cdc_object_of_message(member->child, element.bytes)
                                             : cdc_object_of_json(item.value, &d->entry);
        cdc_json_part column = {cdc_object_value(d->codec, &entry, &d->entry_name),
                                cdc_object_value(d->codec, &entry, which)};

        cdc_buffer_append(&d->members, &column, sizeof column);
    }
    return cdc_object_of_parts(&d->members);
}

static void read_meta(digester *d, cdc_object root, cdc_summary *summary)
{
    cdc_object meta = root;

    if (d->codec->envelope.layout != CDC_LAYOUT_FLAT)
        enter(d, &root, &d->meta, &meta);
    cdc_bytes op = cdc_object_value(d->codec, &meta, &d->op),
              table = cdc_object_value(d->codec, &meta, &d->table);

    summary->op = 0;
    while (summary->op < CDC_OP_COUNT && !cdc_bytes_equal(op, d->ops[summary->op]))
        summary->op++;
    summary->other_table = table.data != nullptr && !cdc_bytes_equal(table, d->table_name);
}

/* In CSV a row of NULLs looks like no row, so the operation has a say too. */
static void read_nested(digester *d, cdc_object root, cdc_summary *summary)
{
    cdc_object row;

    summary->has_before = enter(d, &root, &d->before, &row) || summary->op == CDC_OP_BEFORE;
    digest_columns(d, row, d->values, &summary->before);
    summary->has_after = enter(d, &root, &d->after, &row) || summary->op == CDC_OP_INSERT ||
                         summary->op == CDC_OP_UPDATE || summary->op == CDC_OP_READ;
    digest_columns(d, row, d->values, &summary->after);
}

/* These layouts show an old row in the ordinary fields when there is no new one. */
static void read_flat_or_generic(digester *d, cdc_object root, cdc_summary *summary)
{
    const cdc_envelope *envelope = &d->codec->envelope;
    bool generic = envelope->layout == CDC_LAYOUT_GENERIC;
    bool whole_old_rows =
        envelope->columns.options->images != CDC_IMAGES_AFTER || envelope->columns.key_count == 0;
    bool any = digest_columns(d, generic ? split_entries(d, root, &d->entry_value) : root, d->values,
                              &summary->after);

    if (summary->op == CDC_OP_DELETE || summary->op == CDC_OP_BEFORE) {
        summary->has_before = summary->op == CDC_OP_BEFORE || (any && whole_old_rows);
        summary->before = summary->after;
        summary->after = 0;
    } else if (summary->op != CDC_OP_TRUNCATE) {
        summary->has_after = true;
        summary->has_before = (envelope->both_images || (generic && envelope->columns.key_count == 0)) &&
                              digest_columns(d, generic ? split_entries(d, root, &d->entry_before) : root,
                                             d->befores, &summary->before);
    }
}

static bool open_value(digester *d, cdc_bytes value, cdc_object *root, bool *read, cdc_error *error)
{
    const cdc_codec *codec = d->codec;

    if (codec->wrapper.plan != nullptr) {
        if (!open_record(d, &codec->wrapper, d->every_wrapper, value, root, read, error))
            return false;
        value = cdc_object_value(d->codec, root, &d->payload);
        *root = (cdc_object){};
        d->payload_bytes.size = 0;
        *read = *read && (is_protobuf(d) || cdc_json_unquote(value, cdc_encoding_is_binary(codec->encoding),
                                                             &d->payload_bytes));
        if (!*read)
            return true;
        if (!is_protobuf(d))
            value = cdc_buffer_bytes(&d->payload_bytes);
    }
    return open_record(d, &codec->value, d->every_value, value, root, read, error);
}

bool cdc_codec_summarize(cdc_codec *codec, cdc_bytes value, cdc_summary *summary, cdc_error *error)
{
    digester *d = digester_of(codec);
    bool read = false;
    cdc_object root;

    *summary = (cdc_summary){.op = CDC_OP_COUNT};
    if (!open_value(d, value, &root, &read, error))
        return false;
    read_meta(d, root, summary);
    (codec->envelope.layout == CDC_LAYOUT_NESTED ? read_nested : read_flat_or_generic)(d, root, summary);
    read &= !codec->context.malformed;
    codec->context.malformed = false;
    /* Another table's rows may not fit this one's schema, but the metadata before them does. */
    if (read || summary->other_table)
        return true;
    cdc_fail(error, CDC_ERROR_TABLE, "a record in the topic of table %s cannot be read",
             codec->envelope.table);
    cdc_detail(error, "It was written under other format settings, or by something else.");
    return cdc_hint(error, "Run `cdcproto resync %s` to publish the table again.", codec->envelope.table);
}

bool cdc_codec_digest_row(cdc_codec *codec, cdc_bytes row, cdc_caveats caveats, uint64_t *digest,
                          cdc_error *error)
{
    cdc_record record = {.op = CDC_OP_READ, .after = &row, .caveats = caveats};
    cdc_buffer *encoded = &digester_of(codec)->encoded;
    cdc_summary summary;

    encoded->size = 0;
    if (!cdc_codec_value(codec, &record, encoded, error) ||
        !cdc_codec_summarize(codec, cdc_buffer_bytes(encoded), &summary, error))
        return false;
    *digest = summary.after;
    return true;
}
