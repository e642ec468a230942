/* caveats.c - says where a record's field is not simply the column's value at the time of the change. */
#include "format/envelope.h"
#include "format/printer.h"

typedef struct {
    cdc_envelope *envelope;
    const cdc_record *record;
    cdc_buffer *out;
} listing;

/* What goes before the column's name; NULL if the record does not show that value. */
static const char *prefix_for(const listing *l, const cdc_published *item, bool in_old_row)
{
    const cdc_record *record = l->record;
    bool in_ordinary_fields = l->envelope->layout != CDC_LAYOUT_NESTED && record->after == nullptr;

    if (!in_old_row)
        return record->after != nullptr ? "" : nullptr;
    if (record->before != nullptr)
        return in_ordinary_fields ? "" : "before.";
    if (record->old_key != nullptr && item->in_key)
        return in_ordinary_fields ? "" : "old_key.";
    return nullptr;
}

static void add(const listing *l, const char *prefix, const char *column, const char *kind, cdc_bytes exact)
{
    cdc_buffer *name = &l->envelope->caveat_name;

    name->size = 0;
    cdc_buffer_append_text(name, prefix);
    cdc_buffer_append_text(name, column);
    if (l->envelope->layout == CDC_LAYOUT_FLAT) {
        cdc_buffer_append_text(l->out, ",{\"column\":");
        cdc_json_string(l->out, cdc_buffer_bytes(name));
        cdc_buffer_append_text(l->out, ",\"kind\":");
        cdc_json_string(l->out, cdc_text_bytes(kind));
        cdc_buffer_append_text(l->out, ",\"exact\":");
        cdc_json_string(l->out, exact);
        cdc_buffer_append_byte(l->out, '}');
        return;
    }
    size_t start = cdc_open_field(l->out, CDC_META_CAVEATS);
    cdc_put_bytes_field(l->out, CDC_CAVEAT_COLUMN, cdc_buffer_bytes(name));
    cdc_put_bytes_field(l->out, CDC_CAVEAT_KIND, cdc_text_bytes(kind));
    cdc_put_bytes_field(l->out, CDC_CAVEAT_EXACT, exact);
    cdc_close_field(l->out, start);
}

static void add_from_source(const listing *l, const cdc_caveat *caveat)
{
    const cdc_columns *columns = &l->envelope->columns;
    bool clamped = caveat->kind == CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_CLAMPED;
    const char *kind =
        caveat->kind == CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_REFETCHED ? "refetched" : "unavailable";

    if (clamped)
        kind = "clamped";
    if (caveat->column == 0) {
        add(l, "", "", kind, l->envelope->hides_any ? (cdc_bytes){} : caveat->exact);
        return;
    }
    const cdc_published *item = cdc_columns_find(columns, caveat->column);
    const char *prefix = item != nullptr ? prefix_for(l, item, caveat->in_old_row) : nullptr;
    if (prefix != nullptr && !(clamped && item->mask != CDC_MASK_NONE))
        add(l, prefix, item->column->name, kind,
            cdc_column_is_masked(columns, item) ? (cdc_bytes){} : caveat->exact);
}

static bool is_clamped_by_source(const listing *l, uint32_t column, bool in_old_row)
{
    for (size_t i = 0; i < l->record->caveats.count; i++) {
        const cdc_caveat *caveat = &l->record->caveats.items[i];

        if (caveat->column == column && caveat->in_old_row == in_old_row &&
            caveat->kind == CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_CLAMPED)
            return true;
    }
    return false;
}

static bool loses_part(cdc_type type, const cdc_column *column, cdc_value *value)
{
    cdc_field inner;

    if (type == CDC_TYPE_TIMESTAMP || type == CDC_TYPE_TIMESTAMP_MILLIS)
        return column->kind == CDCPROTO__KIND__KIND_TIMESTAMP &&
               cdc_value_instant(*value).nanos % (type == CDC_TYPE_TIMESTAMP ? 1000 : 1000000) != 0;
    if (type != CDC_TYPE_TIME && type != CDC_TYPE_TIME_MILLIS)
        return false;
    if (column->nullable && cdc_take_field(&value->bytes, &inner))
        value->bytes = inner.bytes;
    for (size_t i = sizeof "HH:MM:SS.ffffff" - 1; i < value->bytes.size; i++)
        if (value->bytes.data[i] != '0')
            return true;
    int64_t micros = cdc_value_time_micros(*value);
    return micros >= CDC_MICROS_PER_DAY || (type == CDC_TYPE_TIME_MILLIS && micros % 1000 != 0);
}

/* Avro has no 24:00, and its types hold only milliseconds or microseconds. */
static void add_for_rounding(const listing *l, const cdc_bytes *row, bool in_old_row)
{
    cdc_buffer *exact = &l->envelope->caveat_exact;
    const cdc_columns *columns = &l->envelope->columns;
    cdc_bytes rest = row != nullptr ? *row : (cdc_bytes){};
    cdc_field field;

    while (cdc_take_field(&rest, &field)) {
        const cdc_published *item = cdc_columns_find(columns, field.number);
        cdc_value value = {0, field.bytes};

        if (item == nullptr)
            continue;
        cdc_type type = l->envelope->rounded[item - columns->items];
        const char *prefix = prefix_for(l, item, in_old_row);
        if (prefix == nullptr || !loses_part(type, item->column, &value) ||
            is_clamped_by_source(l, field.number, in_old_row))
            continue;
        exact->size = 0;
        cdc_text_of_value(exact, type, value);
        add(l, prefix, item->column->name, "clamped", cdc_buffer_bytes(exact));
    }
}

void cdc_envelope_put_caveats(cdc_envelope *envelope, const cdc_record *record, cdc_buffer *out)
{
    bool as_json = envelope->layout == CDC_LAYOUT_FLAT;
    listing l = {envelope, record, as_json ? &envelope->text : out};

    envelope->text.size = 0;
    for (size_t i = 0; i < record->caveats.count; i++)
        add_from_source(&l, &record->caveats.items[i]);
    if (envelope->rounded != nullptr) {
        add_for_rounding(&l, record->before != nullptr ? record->before : record->old_key, true);
        add_for_rounding(&l, record->after, false);
    }
    if (as_json && envelope->text.size > 0) {
        envelope->text.data[0] = '['; /* over the first comma */
        cdc_buffer_append_byte(&envelope->text, ']');
        cdc_put_bytes_field(out, cdc_envelope_number(envelope, CDC_META_CAVEATS),
                            cdc_buffer_bytes(&envelope->text));
    }
}
