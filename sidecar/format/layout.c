#include "format/layout.h"

#include "base/memory.h"

static const char *const meta_names[] = {nullptr,       "op",      "position", "table",   "transaction",
                                         "commit_time", "caveats", "old_key",  "sequence"};

uint32_t cdc_layout_stride(const cdc_table *table)
{
    /* Above PostgreSQL's 1,600 columns, and low enough for tags of two bytes on the metadata. */
    enum { USUAL_STRIDE = 2000 };

    return table->n_columns > 0 && table->columns[table->n_columns - 1]->number >= USUAL_STRIDE
               ? 2 * CDC_TREE_MAX_FIELDS
               : USUAL_STRIDE;
}

bool cdc_meta_can_be_omitted(const char *name)
{
    for (int meta = CDC_META_OP; meta <= CDC_META_OLD_KEY; meta++)
        if (strcmp(meta_names[meta], name) == 0)
            return true;
    return strcmp(name, "*") == 0;
}

const char *cdc_meta_name(const cdc_format_options *options, cdc_meta meta)
{
    if (meta == CDC_META_TIMESTAMP)
        return options->timestamp.name;
    if (meta == CDC_META_SEQUENCE)
        return options->sequence ? meta_names[meta] : nullptr;
    for (size_t i = 0; i < options->omit_metadata.count; i++)
        if (strcmp(options->omit_metadata.items[i], meta_names[meta]) == 0 ||
            strcmp(options->omit_metadata.items[i], "*") == 0)
            return nullptr;
    return meta_names[meta];
}

/* Adds a field, and the new message that it holds. */
static cdc_tree_message *add_nested(const cdc_typing *typing, cdc_tree_message *parent, const char *name,
                                    uint32_t number, const char *type)
{
    cdc_add_plain(typing, parent, name, number, CDC_TYPE_MESSAGE)->message =
        (uint32_t)typing->tree->n_messages;
    return cdc_add_message(typing, type);
}

static cdc_tree_field *last_field(const cdc_tree_message *message)
{
    return message->fields[message->n_fields - 1];
}

static cdc_tree_message *add_list(const cdc_typing *typing, cdc_tree_message *parent, const char *name,
                                  uint32_t number, const char *type)
{
    cdc_tree_message *item = add_nested(typing, parent, name, number, type);

    last_field(parent)->repeated = true;
    return item;
}

/* In Protobuf any field may be left out; the other formats must be told. */
static void allow_absence(const cdc_typing *typing, cdc_tree_field *field)
{
    field->optional |= typing->format != CDC_FORMAT_PROTOBUF && !field->repeated;
}

static void add_caveats(const cdc_typing *typing, cdc_tree_message *meta)
{
    cdc_tree_message *caveat = add_list(typing, meta, "caveats", CDC_META_CAVEATS, "Caveat");

    cdc_add_plain(typing, caveat, "column", CDC_CAVEAT_COLUMN, CDC_TYPE_STRING);
    cdc_add_plain(typing, caveat, "kind", CDC_CAVEAT_KIND, CDC_TYPE_STRING);
    cdc_add_plain(typing, caveat, "exact", CDC_CAVEAT_EXACT, CDC_TYPE_STRING);
}

/* `base` is 0 unless the layout is flat, where caveats and the old key are JSON text. */
static void add_meta_fields(const cdc_typing *typing, cdc_tree_message *message, uint32_t base)
{
    for (cdc_meta meta = CDC_META_OP; meta < CDC_META_END; meta++) {
        const char *name = cdc_meta_name(&typing->options->record, meta);

        if (name == nullptr || (base == 0 && meta == CDC_META_OLD_KEY))
            continue;
        if (base == 0 && meta == CDC_META_CAVEATS) {
            add_caveats(typing, message);
            continue;
        }
        if (base != 0 && meta != CDC_META_TIMESTAMP)
            name = cdc_arena_format(typing->arena, "cdc_%s", name);
        cdc_tree_field *field =
            cdc_add_plain(typing, message, name, base + meta,
                          meta == CDC_META_COMMIT_TIME ? CDC_TYPE_TIMESTAMP : CDC_TYPE_STRING);
        if (meta > CDC_META_TABLE && meta != CDC_META_SEQUENCE)
            allow_absence(typing, field);
    }
}

static cdc_tree_message *add_change(const cdc_typing *typing)
{
    cdc_tree_message *change = cdc_add_message(typing, "Change");

    add_meta_fields(typing, add_nested(typing, change, "meta", CDC_CHANGE_META, "Meta"), 0);
    return change;
}

static void add_columns(const cdc_typing *typing, cdc_tree_message *message, const cdc_columns *columns)
{
    for (size_t i = 0; i < columns->count; i++)
        if (typing->use == CDC_USE_ROW || columns->items[i].in_key)
            cdc_add_column(typing, message, columns->items[i].column, columns->items[i].mask);
    message->drops_input = columns->excludes_some || typing->use != CDC_USE_ROW;
    for (size_t i = 0; typing->use != CDC_USE_ROW && i < message->n_fields; i++) {
        message->fields[i]->number = (uint32_t)i + 1;
        message->fields[i]->optional |= columns->key_count == 0; /* not every partition's identity has it */
    }
}

void cdc_layout_row(const cdc_typing *typing, const cdc_columns *columns)
{
    add_columns(typing, cdc_add_message(typing, "Row"), columns);
}

void cdc_layout_key(const cdc_typing *typing, const cdc_columns *columns)
{
    add_columns(typing, cdc_add_message(typing, "Key"), columns);
}

void cdc_layout_nested(const cdc_typing *typing, const cdc_columns *columns)
{
    cdc_tree_message *change = add_change(typing);
    cdc_typing key_typing = *typing;

    add_columns(typing, add_nested(typing, change, "before", CDC_CHANGE_BEFORE, "Row"), columns);
    uint32_t row = last_field(change)->message;
    cdc_add_plain(typing, change, "after", CDC_CHANGE_AFTER, CDC_TYPE_MESSAGE)->message = row;
    key_typing.use = CDC_USE_OLD_KEY;
    if (cdc_meta_name(&typing->options->record, CDC_META_OLD_KEY) != nullptr)
        add_columns(&key_typing, add_nested(typing, change, "old_key", CDC_CHANGE_OLD_KEY, "Key"), columns);
    for (size_t i = 1; i < change->n_fields; i++)
        allow_absence(typing, change->fields[i]);
}

static void add_flat_column(const cdc_typing *typing, cdc_tree_message *change, const cdc_published *item,
                            uint32_t stride)
{
    const cdc_table_options *options = typing->options;
    const char *name = item->column->name;
    uint32_t number = item->column->number;
    cdc_tree_field *value = cdc_add_column(typing, change, item->column, item->mask);

    allow_absence(typing, value); /* a delete or a truncate has no whole row */
    if (options->record.present_flags)
        cdc_add_plain(typing, change, cdc_arena_format(typing->arena, "%s_present", name),
                      CDC_BAND_PRESENT * stride + number, CDC_TYPE_BOOL);
    if (options->images != CDC_IMAGES_BOTH)
        return;

    cdc_tree_field *before = cdc_add_plain(typing, change, "", 0, CDC_TYPE_BOOL);
    *before = *value;
    before->name = before->column = cdc_arena_format(typing->arena, "%s_before", name);
    before->number = before->source = CDC_BAND_BEFORE * stride + number;
    cdc_make_nullable(typing, before);
    if (options->record.present_flags)
        cdc_add_plain(typing, change, cdc_arena_format(typing->arena, "%s_before_present", name),
                      CDC_BAND_BEFORE_PRESENT * stride + number, CDC_TYPE_BOOL);
}

static bool is_taken(const cdc_tree_message *change, size_t index, uint32_t stride)
{
    const cdc_tree_field *field = change->fields[index];

    for (size_t i = 0; i < change->n_fields; i++) {
        const cdc_tree_field *other = change->fields[i];
        bool goes_first =
            (other->number < stride) == (field->number < stride) ? i < index : field->number < stride;

        if (goes_first && strcmp(other->column, field->column) == 0)
            return true;
    }
    return false;
}

void cdc_layout_flat(const cdc_typing *typing, const cdc_columns *columns, uint32_t stride)
{
    cdc_tree_message *change = cdc_add_message(typing, "Change");

    add_meta_fields(typing, change, CDC_BAND_META * stride);
    for (size_t i = 0; i < columns->count; i++)
        add_flat_column(typing, change, &columns->items[i], stride);
    change->drops_input = columns->excludes_some;
    /* A column called cdc_op, or x_before beside x, gives way to the layout's own field. */
    for (size_t i = 0; i < change->n_fields; i++) {
        cdc_tree_field *field = change->fields[i];

        while (is_taken(change, i, stride))
            field->name = field->column = cdc_arena_format(typing->arena, "%s_column", field->column);
    }
}

void cdc_layout_generic(const cdc_typing *typing)
{
    cdc_tree_message *entry = add_list(typing, add_change(typing), "columns", CDC_CHANGE_LIST, "Column");

    cdc_add_plain(typing, entry, "name", CDC_ENTRY_NAME, CDC_TYPE_STRING);
    cdc_make_nullable(typing, cdc_add_plain(typing, entry, "value", CDC_ENTRY_VALUE, CDC_TYPE_STRING));
    cdc_add_plain(typing, entry, "present", CDC_ENTRY_PRESENT, CDC_TYPE_BOOL);
    cdc_make_nullable(typing, cdc_add_plain(typing, entry, "before", CDC_ENTRY_BEFORE, CDC_TYPE_STRING));
    cdc_add_plain(typing, entry, "before_present", CDC_ENTRY_BEFORE_PRESENT, CDC_TYPE_BOOL);
}

void cdc_layout_commit(const cdc_typing *typing)
{
    cdc_tree_message *count = add_list(typing, add_change(typing), "counts", CDC_CHANGE_LIST, "Count");

    cdc_add_plain(typing, count, "table", CDC_COUNT_TABLE, CDC_TYPE_STRING);
    cdc_add_plain(typing, count, "rows", CDC_COUNT_ROWS, CDC_TYPE_INT64);
}

void cdc_layout_wrapper(const cdc_typing *typing, bool binary_payload)
{
    cdc_tree_message *wrapper = cdc_add_message(typing, "Change");

    cdc_add_plain(typing, wrapper, "position", CDC_WRAPPER_POSITION, CDC_TYPE_STRING);
    cdc_add_plain(typing, wrapper, "table", CDC_WRAPPER_TABLE, CDC_TYPE_STRING);
    cdc_add_plain(typing, wrapper, "op", CDC_WRAPPER_OP, CDC_TYPE_STRING);
    cdc_add_plain(typing, wrapper, "payload", CDC_WRAPPER_PAYLOAD,
                  binary_payload ? CDC_TYPE_BYTES : CDC_TYPE_STRING);
}
