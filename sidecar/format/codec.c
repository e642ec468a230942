#include "format/codec.h"

#include "base/memory.h"
#include "format/internal.h"

/* With a thousand tables, no codec can keep the room that its largest row took. */
enum { KEPT_SCRATCH_BYTES = 64 << 10 };

void cdc_codec_close(cdc_codec *codec)
{
    if (codec == nullptr)
        return;
    cdc_digester_free(codec->digester);
    cdc_csv_free(codec->key.csv);
    cdc_csv_free(codec->first_key.csv);
    for (size_t i = 0; i < codec->retired_key_count; i++)
        cdc_csv_free(codec->retired_keys[i].csv);
    cdc_csv_free(codec->value.csv);
    cdc_csv_free(codec->wrapper.csv);
    cdc_tree_plan_context_free(&codec->context);
    cdc_envelope_free(&codec->envelope);
    cdc_buffer_free(&codec->input);
    cdc_buffer_free(&codec->payload);
    cdc_buffer_free(&codec->binary);
    cdc_buffer_free(&codec->memory);
    cdc_arena_free(&codec->arena);
    free(codec);
}

cdc_bytes cdc_codec_memory(const cdc_codec *codec)
{
    return cdc_buffer_bytes(&codec->memory);
}

bool cdc_codec_key_changed(const cdc_codec *codec)
{
    return codec->key_changed;
}

bool cdc_codec_has_migrated_key(const cdc_codec *codec)
{
    return codec->first_key.plan != nullptr;
}

size_t cdc_codec_get_retired_key_count(const cdc_codec *codec)
{
    return codec->retired_key_count;
}

bool cdc_codec_has_rebound_fields(const cdc_codec *codec)
{
    return codec->has_rebound_fields;
}

const char *cdc_codec_schema(const cdc_codec *codec, bool of_key)
{
    return of_key ? codec->key.schema : codec->value.schema;
}

uint64_t cdc_codec_settings_digest(const cdc_codec *codec)
{
    return codec->settings_digest;
}

const char *cdc_codec_op_name(const cdc_codec *codec, cdc_op op)
{
    return codec->envelope.ops[op];
}

static inline void put_frame(const cdc_part *part, cdc_buffer *out)
{
    memcpy(cdc_buffer_reserve(out, sizeof part->frame), part->frame, sizeof part->frame);
    out->size += part->frame_size;
}

static void write_loaded(cdc_codec *codec, const cdc_part *part, cdc_buffer *out)
{
    switch (codec->encoding) {
    case CDC_AS_PROTOBUF:
        cdc_protobuf_write(part->plan, out);
        break;
    case CDC_AS_AVRO:
        cdc_avro_write(part->plan, out);
        break;
    case CDC_AS_AVRO_JSON:
        codec->binary.size = 0;
        cdc_avro_write(part->plan, &codec->binary);
        codec->context.malformed |=
            !cdc_avro_to_json(part->plan, cdc_buffer_bytes(&codec->binary), CDC_AVRO_JSON_ENCODING, out);
        break;
    case CDC_AS_JSON:
        cdc_json_write(part->plan, out);
        break;
    case CDC_AS_CSV:
        cdc_csv_write(part->csv, out);
        break;
    }
}

static bool fail_malformed(cdc_codec *codec, cdc_error *error)
{
    codec->context.malformed = false;
    return cdc_fail(error, CDC_ERROR_TABLE, "a row of table %s does not match the table's description",
                    codec->envelope.table);
}

/* Gives each clamped column the form that no other value shares. */
static void unclamp(const cdc_tree_plan *plan, cdc_caveats caveats, bool is_old)
{
    for (size_t c = 0; c < caveats.count; c++) {
        const cdc_caveat *caveat = &caveats.items[c];

        for (size_t i = 0; caveat->in_old_row == is_old && caveat->key_form.size > 0 && i < plan->count;
             i++) {
            cdc_slot *slot = plan->members[i].slot;

            if (slot->number == caveat->column && slot->present && !slot->repeated) {
                slot->value.bytes = caveat->key_form;
                slot->unwrapped = true;
            }
        }
    }
}

static bool fail_no_key(const cdc_codec *codec, const cdc_member *member, cdc_error *error)
{
    cdc_fail(error, CDC_ERROR_TABLE, "a row of table %s has no value for key column \"%s\"",
             codec->envelope.table,
             cdc_columns_find(&codec->envelope.columns, member->slot->number)->column->name);
    return cdc_hint(error, "Use only NOT NULL columns of the replica identity in `key` and `distribute_by`.");
}

static inline bool load_key(cdc_codec *codec, cdc_tree_plan *plan, cdc_bytes row, cdc_caveats caveats,
                            bool is_old, cdc_error *error)
{
    cdc_tree_plan_load(plan, row);
    if (codec->context.malformed)
        return fail_malformed(codec, error);
    for (size_t i = 0; i < plan->count; i++) {
        const cdc_slot *slot = plan->members[i].slot;

        if (!slot->present && slot->number != 0 && !slot->repeated)
            return fail_no_key(codec, &plan->members[i], error);
    }
    if (caveats.count > 0)
        unclamp(plan, caveats, is_old);
    return true;
}

/* The commonest key, one integer at the front of the row, is copied without loading the row. */
static bool put_leading_integer(const cdc_codec *codec, cdc_bytes row, cdc_buffer *out)
{
    uint64_t value = 0;

    if (row.size == 0 || row.data[0] != codec->leading_key_tag ||
        cdc_read_varint(row.data + 1, row.data + row.size, &value) == nullptr)
        return false;
    put_frame(&codec->key, out);
    if (value != 0)
        cdc_put_varint_field(out, 1, value);
    return true;
}

static inline bool write_key(cdc_codec *codec, const cdc_part *key, cdc_bytes row, cdc_caveats caveats,
                             bool is_old, cdc_buffer *out, cdc_error *error)
{
    if (!load_key(codec, key->plan, row, caveats, is_old, error))
        return false;
    put_frame(key, out);
    if (codec->encoding == CDC_AS_PROTOBUF)
        cdc_protobuf_write_key(key->plan, out);
    else
        write_loaded(codec, key, out);
    return !codec->context.malformed || fail_malformed(codec, error);
}

bool cdc_codec_key(cdc_codec *codec, cdc_bytes row, cdc_caveats caveats, bool is_old, cdc_buffer *out,
                   cdc_error *error)
{
    return codec->key.plan == nullptr ||
           (codec->leading_key_tag != 0 && put_leading_integer(codec, row, out)) ||
           write_key(codec, &codec->key, row, caveats, is_old, out, error);
}

bool cdc_codec_write_retired_key(cdc_codec *codec, size_t index, cdc_bytes row, cdc_caveats caveats,
                                 bool is_old, cdc_buffer *out)
{
    cdc_error missing_column;

    return write_key(codec, &codec->retired_keys[index], row, caveats, is_old, out, &missing_column);
}

bool cdc_codec_distribution(cdc_codec *codec, cdc_bytes row, cdc_caveats caveats, bool is_old,
                            cdc_buffer *out, cdc_error *error)
{
    cdc_tree_plan *plan = codec->distribution;

    if (plan == nullptr)
        return write_key(codec, &codec->first_key, row, caveats, is_old, out, error);
    if (!load_key(codec, plan, row, caveats, is_old, error))
        return false;
    for (size_t i = 0; i < plan->count; i++) {
        if (i > 0)
            cdc_buffer_append_byte(out, 0);
        cdc_text_write_member(&plan->members[i], out);
    }
    return !codec->context.malformed || fail_malformed(codec, error);
}

/* Encodes what was laid out in codec->input. */
static void transcode(cdc_codec *codec, const cdc_part *part, cdc_buffer *out)
{
    put_frame(part, out);
    cdc_tree_plan_load(part->plan, cdc_buffer_bytes(&codec->input));
    write_loaded(codec, part, out);
    codec->input.size = 0;
}

/* An old key is always rewritten, being cut from a row; a record with none may not need to be. */
static bool is_verbatim(const cdc_codec *codec, const cdc_record *record)
{
    return codec->encoding == CDC_AS_PROTOBUF &&
           (codec->value.plan->verbatim || (codec->rows_are_verbatim && record->old_key == nullptr));
}

static void release_large_scratch(cdc_codec *codec)
{
    cdc_buffer *buffers[] = {&codec->input, &codec->payload, &codec->binary, &codec->context.converted,
                             &codec->envelope.text};

    for (size_t i = 0; i < CDC_COUNT_OF(buffers); i++)
        if (buffers[i]->capacity > KEPT_SCRATCH_BYTES)
            cdc_buffer_free(buffers[i]);
}

bool cdc_codec_value(cdc_codec *codec, const cdc_record *record, cdc_buffer *out, cdc_error *error)
{
    bool wrapped = codec->wrapper.plan != nullptr;
    cdc_buffer *target = wrapped ? &codec->payload : out;

    if (is_verbatim(codec, record)) {
        put_frame(&codec->value, target);
        cdc_envelope_write(&codec->envelope, record, target);
    } else {
        size_t position_at = cdc_envelope_write(&codec->envelope, record, &codec->input);

        codec->context.meta.position =
            codec->envelope.has[CDC_META_POSITION] ? codec->input.data + position_at : nullptr;
        codec->context.meta.recurs = codec->envelope.head.recurs;
        transcode(codec, &codec->value, target);
    }
    if (wrapped) {
        cdc_envelope_wrap(&codec->envelope, record, cdc_buffer_bytes(&codec->payload), &codec->input);
        codec->payload.size = 0;
        transcode(codec, &codec->wrapper, out);
    }
    if (codec->input.capacity > KEPT_SCRATCH_BYTES)
        release_large_scratch(codec);
    return !codec->context.malformed || fail_malformed(codec, error);
}
