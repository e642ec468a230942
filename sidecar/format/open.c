/* open.c - builds a codec: the trees that the table wants, settled against its memory and the registry. */
#include "base/memory.h"
#include "format/opening.h"
#include "schema/subject.h"

static const cdc_dialect *dialect_of(const cdc_opening *o)
{
    if (o->format == CDC_FORMAT_PROTOBUF)
        return &cdc_dialect_protobuf;
    if (o->format == CDC_FORMAT_AVRO)
        return &cdc_dialect_avro;
    return o->format == CDC_FORMAT_JSON && o->options->json_schema && o->spec->mode != CDC_CODEC_PRINT
               ? &cdc_dialect_json_schema
               : &cdc_dialect_untyped;
}

cdc_evolution cdc_opening_new_evolution(cdc_opening *o, const cdc_tree *wanted)
{
    return (cdc_evolution){.arena = &o->scratch,
                           .dialect = dialect_of(o),
                           .wanted = wanted,
                           .stable_numbers = o->table->stable_numbers};
}

cdc_subject cdc_opening_new_subject(cdc_opening *o, cdc_role role, char *name, const cdc_tree *wanted)
{
    return (cdc_subject){.evolution = cdc_opening_new_evolution(o, wanted),
                         .registry = o->codec->registry,
                         .may_register = o->spec->mode == CDC_CODEC_REGISTER,
                         .report = o->spec->report,
                         .ledger = cdc_opening_ledger_for(o, role, name),
                         .same_table = o->same_table};
}

cdc_typing cdc_opening_new_typing(cdc_opening *o, const char *package, cdc_format_kind format,
                                  cdc_column_use use)
{
    cdc_tree *tree = cdc_tree_new(&o->scratch, package);

    tree->docs = format == CDC_FORMAT_AVRO && o->options->avro.doc;
    tree->defaults = format == CDC_FORMAT_AVRO && (o->options->avro.defaults || use == CDC_USE_KEY);
    return (cdc_typing){&o->scratch, tree, o->spec->options, format, use};
}

static cdc_tree_plan *new_plan(const cdc_opening *o, const cdc_tree *tree)
{
    cdc_codec *codec = o->codec;

    return cdc_tree_plan_new(&codec->arena, tree, CDC_PLAN_FROM_INPUTS, &codec->context);
}

void cdc_opening_fill_part(cdc_opening *o, cdc_part *part, const cdc_settled *settled)
{
    cdc_codec *codec = o->codec;
    cdc_buffer schema = {};

    codec->has_rebound_fields |= settled->has_rebound_fields;
    part->plan = new_plan(o, settled->tree);
    if (codec->encoding == CDC_AS_CSV) {
        part->csv = cdc_csv_new(part->plan, settled->tree,
                                (o->options->csv_delimiter != nullptr ? o->options->csv_delimiter : ",")[0]);
        cdc_csv_write_header(part->csv, settled->tree, &schema);
    } else {
        cdc_buffer_append_text(&schema, settled->text);
    }
    part->schema = cdc_arena_text(o->spec->mode == CDC_CODEC_INSPECT ? &codec->arena : &o->scratch,
                                  cdc_buffer_bytes(&schema));
    cdc_buffer_free(&schema);
    for (int i = 1; i < CDC_FRAME_SIZE; i++)
        part->frame[i] = (uint8_t)(settled->id >> (8 * (CDC_FRAME_SIZE - 1 - i)));
    if (codec->registry != nullptr || codec->encoding == CDC_AS_PROTOBUF)
        part->frame_size = CDC_FRAME_SIZE + (codec->encoding == CDC_AS_PROTOBUF);
}

static void open_distribution(cdc_opening *o)
{
    cdc_typing typing = cdc_opening_new_typing(o, "", CDC_FORMAT_JSON, CDC_USE_KEY);
    cdc_tree_message *message = cdc_add_message(&typing, "Key");

    for (size_t i = 0; i < o->spec->distribute_count; i++) {
        const cdc_published *item = cdc_columns_find(&o->codec->envelope.columns, o->spec->distribute_by[i]);

        if (item != nullptr)
            cdc_add_column(&typing, message, item->column, item->mask);
    }
    o->codec->distribution = new_plan(o, typing.tree);
    o->codec->distribution->stops_early = true;
}

static bool settle(const cdc_opening *o, const cdc_subject *subject, cdc_settled *settled)
{
    if (cdc_tree_is_sound(subject->evolution.wanted))
        return cdc_subject_settle(subject, settled, o->error);
    cdc_fail(o->error, CDC_ERROR_TABLE, "the schema of table %s would have over %d fields",
             o->codec->envelope.table, CDC_TREE_MAX_FIELDS);
    cdc_hint(o->error, "Leave some out with exclude_columns.");
    return false;
}

static bool open_generic_columns(cdc_opening *o)
{
    cdc_envelope *envelope = &o->codec->envelope;
    cdc_typing typing = cdc_opening_new_typing(o, "", CDC_FORMAT_JSON, CDC_USE_ROW);
    cdc_settled settled = {};

    cdc_layout_row(&typing, &envelope->columns);
    cdc_subject names = cdc_opening_new_subject(o, CDC_ROLE_COLUMNS, "", typing.tree);
    names.registry = nullptr;
    names.evolution.dialect = &cdc_dialect_untyped;
    if (!settle(o, &names, &settled))
        return false;
    o->codec->has_rebound_fields |= settled.has_rebound_fields;
    envelope->after = new_plan(o, typing.tree);
    envelope->before = new_plan(o, typing.tree);
    return true;
}

static void open_flat_old_key(cdc_opening *o)
{
    cdc_envelope *envelope = &o->codec->envelope;
    cdc_typing typing = cdc_opening_new_typing(o, "", CDC_FORMAT_JSON, CDC_USE_OLD_KEY);

    cdc_layout_key(&typing, &envelope->columns);
    envelope->old_key = new_plan(o, typing.tree);
    if (envelope->columns.key_count > 0)
        return;
    typing = cdc_opening_new_typing(o, "", CDC_FORMAT_JSON, CDC_USE_ROW);
    cdc_layout_row(&typing, &envelope->columns);
    envelope->old_row = new_plan(o, typing.tree);
}

static void note_rounding(const cdc_opening *o, const cdc_typing *typing)
{
    cdc_envelope *envelope = &o->codec->envelope;

    for (size_t i = 0; i < envelope->columns.count; i++) {
        const cdc_published *item = &envelope->columns.items[i];
        cdc_type type =
            item->mask == CDC_MASK_NONE ? cdc_column_type(typing, item->column, true) : CDC_TYPE_STRING;

        /* PostgreSQL, whose columns have a type_oid, has no nanoseconds, so its rows need no search. */
        bool loses_nanos =
            type == CDC_TYPE_TIMESTAMP && o->format == CDC_FORMAT_AVRO && item->column->type_oid == 0;

        if (type != CDC_TYPE_TIME && type != CDC_TYPE_TIME_MILLIS && type != CDC_TYPE_TIMESTAMP_MILLIS &&
            !loses_nanos)
            continue;
        if (envelope->rounded == nullptr)
            envelope->rounded = cdc_arena_allocate(&o->codec->arena, envelope->columns.count, sizeof type);
        envelope->rounded[i] = type;
    }
}

static bool open_value(cdc_opening *o, bool wrapped)
{
    cdc_envelope *envelope = &o->codec->envelope;
    bool generic = envelope->layout == CDC_LAYOUT_GENERIC, of_table = !generic && !envelope->commits;
    const char *common_package = generic ? "cdcproto.generic" : "cdcproto.commits";
    cdc_typing typing = cdc_opening_new_typing(
        o, of_table ? cdc_opening_table_package(o, "") : common_package, o->format, CDC_USE_ROW);
    char *name = cdc_opening_value_subject(o, of_table);
    cdc_settled settled = {};

    if (envelope->commits) {
        cdc_layout_commit(&typing);
    } else if (generic) {
        cdc_layout_generic(&typing);
    } else if (envelope->layout == CDC_LAYOUT_FLAT) {
        cdc_layout_flat(&typing, &envelope->columns, envelope->stride);
        open_flat_old_key(o);
    } else {
        cdc_layout_nested(&typing, &envelope->columns);
    }
    if (wrapped)
        name = of_table ? cdc_opening_table_subject(o, "payload")
                        : cdc_arena_format(&o->scratch, "%s-payload", o->topic);
    cdc_subject subject = cdc_opening_new_subject(o, CDC_ROLE_VALUE, name, typing.tree);
    /* Each layout numbers its input in its own way. */
    if (subject.ledger->layout != envelope->layout) {
        subject.same_table = false;
        cdc_evolve_unbind(subject.ledger->tree);
    }
    subject.ledger->layout = envelope->layout;
    if (of_table) {
        subject.evolution.stride = envelope->stride;
        subject.evolution.last_column = o->table->stable_numbers ? o->table->last_number : 0;
        note_rounding(o, &typing);
    }
    /* A frame is not text, so a JSON payload is described by no schema. */
    if (wrapped && !cdc_encoding_is_binary(o->codec->encoding))
        subject.registry = nullptr;
    if (!settle(o, &subject, &settled) || (generic && !open_generic_columns(o)))
        return false;
    cdc_opening_fill_part(o, &o->codec->value, &settled);
    for (size_t i = 0; envelope->layout != CDC_LAYOUT_FLAT && i < o->codec->value.plan->count; i++)
        if (o->codec->value.plan->members[i].slot->number == CDC_CHANGE_META)
            o->codec->context.meta.member = &o->codec->value.plan->members[i];
    o->codec->rows_are_verbatim = envelope->layout == CDC_LAYOUT_NESTED &&
                                  cdc_tree_plan_is_verbatim_without(o->codec->value.plan, CDC_CHANGE_OLD_KEY);
    if (wrapped && subject.registry == nullptr && o->codec->encoding != CDC_AS_PROTOBUF)
        o->codec->value.frame_size = 0;
    return true;
}

static bool open_wrapper(cdc_opening *o)
{
    cdc_typing typing = cdc_opening_new_typing(o, "cdcproto.wrapper", o->format, CDC_USE_ROW);
    cdc_settled settled = {};

    cdc_layout_wrapper(&typing, cdc_encoding_is_binary(o->codec->encoding));
    cdc_subject subject =
        cdc_opening_new_subject(o, CDC_ROLE_WRAPPER, cdc_opening_value_subject(o, false), typing.tree);
    if (!settle(o, &subject, &settled))
        return false;
    cdc_opening_fill_part(o, &o->codec->wrapper, &settled);
    return true;
}

static void prepare_envelope(const cdc_opening *o)
{
    static const char *const letters[CDC_OP_COUNT] = {"I", "U", "D", "B", "R", "T", "C", "P"};
    const cdc_codec_spec *spec = o->spec;
    cdc_envelope *envelope = &o->codec->envelope;

    envelope->options = o->options;
    envelope->commits = spec->commits;
    envelope->layout = o->options->layout == CDC_LAYOUT_WRAPPER ? o->options->payload : o->options->layout;
    if (spec->commits)
        envelope->layout = CDC_LAYOUT_NESTED;
    envelope->both_images = spec->options->images == CDC_IMAGES_BOTH;
    envelope->stride = cdc_layout_stride(o->table);
    envelope->table = spec->relation != nullptr
                          ? cdc_arena_text(&o->codec->arena, cdc_text_bytes(spec->relation->name))
                          : "";
    envelope->head.op = CDC_OP_COUNT;
    for (int op = 0; op < CDC_OP_COUNT; op++)
        envelope->ops[op] = o->options->ops[op] != nullptr ? o->options->ops[op] : letters[op];
    for (cdc_meta meta = CDC_META_OP; meta < CDC_META_END; meta++)
        envelope->has[meta] = cdc_meta_name(o->options, meta) != nullptr;
}

static bool choose_columns(cdc_opening *o)
{
    cdc_envelope *envelope = &o->codec->envelope;

    if (!cdc_columns_choose(&o->codec->arena, o->spec, o->table, &envelope->columns, o->error))
        return false;
    cdc_opening_choose_old_key(o);
    envelope->hides_any = envelope->columns.excludes_some;
    for (size_t i = 0; i < envelope->columns.count; i++)
        envelope->hides_any |= cdc_column_is_masked(&envelope->columns, &envelope->columns.items[i]);
    return o->options->mask.hash.count == 0 ||
           cdc_tree_plan_context_set_key(&o->codec->context, o->options->mask.key) ||
           cdc_fail(o->error, CDC_ERROR_FATAL, "OpenSSL offers no HMAC-SHA-256 for mask.hash");
}

static bool build(cdc_opening *o)
{
    const cdc_codec_spec *spec = o->spec;
    cdc_codec *codec = o->codec;
    bool wrapped = o->options->layout == CDC_LAYOUT_WRAPPER && !spec->commits;

    prepare_envelope(o);
    if (!cdc_opening_recall(o) || (!spec->commits && !choose_columns(o)))
        return false;
    if (codec->envelope.columns.key_count > 0 && !cdc_opening_open_key(o))
        return false;
    if (!open_value(o, wrapped) || (wrapped && !open_wrapper(o)))
        return false;
    if (spec->distribute_count > 0)
        open_distribution(o);
    cdc_pack(&o->memory->base, &codec->memory);

    bool generic = codec->envelope.layout == CDC_LAYOUT_GENERIC;
    codec->settings_digest = cdc_settings_digest(
        codec, spec->options, generic ? cdc_find_ledger(o->memory, CDC_ROLE_COLUMNS)->tree : nullptr);
    if (spec->mode != CDC_CODEC_INSPECT)
        codec->key.schema = codec->value.schema = codec->wrapper.schema = nullptr;
    return true;
}

cdc_codec *cdc_codec_open(const cdc_codec_spec *spec, cdc_error *error)
{
    static const cdc_table no_table = CDCPROTO__TABLE__INIT;
    const cdc_format_options *options = &spec->options->record;

    if (!cdc_codec_validate(spec->options, spec->mode, spec->registry != nullptr, error))
        return nullptr;

    cdc_codec *codec = cdc_allocate(1, sizeof *codec);
    cdc_opening o = {.spec = spec,
                     .options = options,
                     .codec = codec,
                     .error = error,
                     .format = spec->mode == CDC_CODEC_PRINT ? CDC_FORMAT_JSON : options->format,
                     .table = spec->commits ? &no_table
                                            : cdc_arena_copy(&codec->arena, &spec->relation->table->base),
                     .topic = spec->topic != nullptr ? spec->topic : ""};

    codec->encoding = cdc_encoding_of(options, spec->mode);
    codec->context.binary = options->binary;
    if (dialect_of(&o) != &cdc_dialect_untyped && codec->encoding != CDC_AS_AVRO_JSON)
        codec->registry = spec->registry;
    bool built = build(&o);
    cdc_arena_free(&o.scratch);
    if (built)
        return codec;
    cdc_codec_close(codec);
    return nullptr;
}
