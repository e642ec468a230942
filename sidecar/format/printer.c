#include "format/printer.h"

#include <jansson.h>
#include <uthash.h>

#include "base/memory.h"
#include "format/internal.h"
#include "format/scan.h"

typedef struct {
    uint32_t id;
    const cdc_dialect *dialect; /* NULL if the registry has no such schema */
    cdc_tree_plan *plan;        /* NULL if it cannot be read */
    UT_hash_handle hh;
} known_schema;

struct cdc_printer {
    cdc_registry *registry;
    const cdc_codec *codec;
    known_schema *schemas;
    cdc_arena arena;
    cdc_tree_plan_context context;
    cdc_buffer payload;
};

cdc_printer *cdc_printer_open(cdc_registry *registry, const struct cdc_codec *codec)
{
    cdc_printer *printer = cdc_allocate(1, sizeof *printer);

    printer->registry = registry;
    printer->codec = codec;
    return printer;
}

void cdc_printer_close(cdc_printer *printer)
{
    if (printer == nullptr)
        return;
    HASH_CLEAR(hh, printer->schemas);
    cdc_arena_free(&printer->arena);
    cdc_tree_plan_context_free(&printer->context);
    cdc_buffer_free(&printer->payload);
    free(printer);
}

static const known_schema *schema_by_id(cdc_printer *printer, uint32_t id, cdc_error *error)
{
    static const cdc_dialect *const dialects[] = {&cdc_dialect_protobuf, &cdc_dialect_avro,
                                                  &cdc_dialect_json_schema};
    known_schema *known = nullptr;
    cdc_registered registered;

    HASH_FIND(hh, printer->schemas, &id, sizeof id, known);
    if (known != nullptr)
        return known;
    if (!cdc_registry_fetch(printer->registry, id, &registered, error))
        return nullptr;
    known = cdc_arena_allocate(&printer->arena, 1, sizeof *known);
    known->id = id;
    for (size_t i = 0; registered.id != 0 && i < CDC_COUNT_OF(dialects); i++)
        if (strcmp(dialects[i]->name, registered.type) == 0)
            known->dialect = dialects[i];

    const cdc_tree *tree =
        known->dialect != nullptr ? known->dialect->parse(&printer->arena, registered.text) : nullptr;
    if (tree != nullptr)
        known->plan = cdc_tree_plan_new(&printer->arena, tree, CDC_PLAN_AS_WRITTEN, &printer->context);
    HASH_ADD(hh, printer->schemas, id, sizeof id, known);
    return known;
}

/* A JSON object goes out as it is, so that its numbers keep their digits. */
static bool put_if_json(cdc_bytes text, cdc_buffer *out)
{
    json_t *parsed =
        json_loadb((const char *)text.data, text.size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, nullptr);

    for (size_t i = 0; parsed != nullptr && i < text.size; i++)
        if (text.data[i] != '\n' && text.data[i] != '\r')
            cdc_buffer_append_byte(out, text.data[i]);
    json_decref(parsed);
    return parsed != nullptr;
}

static bool put_protobuf(cdc_tree_plan *plan, cdc_bytes body, bool is_key, cdc_buffer *out)
{
    if (body.size == 0 || body.data[0] != 0)
        return false; /* it is not the schema's first message */
    plan->context->malformed = false;
    cdc_tree_plan_load(plan, (cdc_bytes){body.data + 1, body.size - 1});
    (is_key ? cdc_json_write_key : cdc_json_write)(plan, out);
    return !plan->context->malformed;
}

bool cdc_printer_print_framed(cdc_printer *printer, cdc_bytes data, bool is_key, cdc_buffer *out, bool *read,
                              cdc_error *error)
{
    uint32_t id = 0;

    *read = false;
    if (printer->registry == nullptr || data.size < CDC_FRAME_SIZE || data.data[0] != 0)
        return true;
    for (int i = 1; i < CDC_FRAME_SIZE; i++)
        id = id << 8 | data.data[i];

    const known_schema *schema = schema_by_id(printer, id, error);
    cdc_bytes body = {data.data + CDC_FRAME_SIZE, data.size - CDC_FRAME_SIZE};
    if (schema == nullptr)
        return false;
    if (schema->dialect == &cdc_dialect_json_schema)
        *read = put_if_json(body, out);
    else if (schema->plan != nullptr && schema->dialect == &cdc_dialect_avro)
        *read = cdc_avro_to_json(schema->plan, body, CDC_AVRO_FOR_PEOPLE, out);
    else if (schema->plan != nullptr)
        *read = put_protobuf(schema->plan, body, is_key, out);
    return true;
}

/* Appends nothing, and sets *read to false, for bytes in no known form. `own` is the codec's schema for them.
 */
static bool decode(cdc_printer *printer, cdc_bytes data, bool is_key, const cdc_part *own, cdc_buffer *out,
                   bool *read, cdc_error *error)
{
    const cdc_codec *codec = printer->codec;
    size_t start = out->size;

    if (own != nullptr && own->plan != nullptr && own->frame_size == 0 && codec->encoding == CDC_AS_AVRO)
        *read = cdc_avro_to_json(own->plan, data, CDC_AVRO_FOR_PEOPLE, out);
    else if (data.size > 0 && data.data[0] == '{')
        *read = put_if_json(data, out);
    else if (!cdc_printer_print_framed(printer, data, is_key, out, read, error))
        return false;
    if (!*read)
        out->size = start;
    return true;
}

/* If the JSON from `start` on is a wrapper, shows its payload decoded. */
static bool open_payload(cdc_printer *printer, size_t start, cdc_buffer *out, cdc_error *error)
{
    cdc_bytes object = {out->data + start, out->size - start};
    cdc_bytes opening = cdc_text_bytes("{\"position\":");
    size_t end = out->size;
    bool read = false;

    if (object.size < opening.size || memcmp(object.data, opening.data, opening.size) != 0)
        return true;
    cdc_bytes quoted = cdc_json_find(object, cdc_text_bytes("\"payload\""));
    if (quoted.size == 0 || quoted.data + quoted.size != object.data + object.size - 1 ||
        cdc_json_find(object, cdc_text_bytes("\"position\"")).size != CDC_POSITION_WIDTH + 2)
        return true;
    printer->payload.size = 0;
    if (!cdc_json_unquote(quoted, quoted.size > 1 && quoted.data[1] != '{', &printer->payload))
        return true;
    if (!decode(printer, cdc_buffer_bytes(&printer->payload), false,
                printer->codec != nullptr ? &printer->codec->value : nullptr, out, &read, error))
        return false;
    if (read) {
        memmove(out->data + end - 1 - quoted.size, out->data + end, out->size - end);
        out->size -= quoted.size + 1;
        cdc_buffer_append_byte(out, '}');
    }
    return true;
}

bool cdc_printer_print(cdc_printer *printer, cdc_bytes data, bool is_key, cdc_buffer *out, cdc_error *error)
{
    const cdc_codec *codec = printer->codec;
    const cdc_part *own = nullptr;
    size_t start = out->size;
    bool read = false;

    if (codec != nullptr && is_key)
        own = &codec->key;
    else if (codec != nullptr)
        own = codec->wrapper.plan != nullptr ? &codec->wrapper : &codec->value;
    if (!decode(printer, data, is_key, own, out, &read, error))
        return false;
    if (!read)
        cdc_json_string(out, data);
    return !read || is_key || open_payload(printer, start, out, error);
}
