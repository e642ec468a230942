#include "format/envelope.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/memory.h"
#include "format/writers.h"

/* One of a record's rows, as a flat or generic layout shows it. */
typedef struct {
    const cdc_bytes *row; /* NULL if there is none */
    bool is_old, key_only;
} image;

void cdc_envelope_free(cdc_envelope *envelope)
{
    cdc_buffer_free(&envelope->head.fields);
    cdc_buffer_free(&envelope->extras);
    cdc_buffer_free(&envelope->text);
    cdc_buffer_free(&envelope->caveat_name);
    cdc_buffer_free(&envelope->caveat_exact);
}

static const char *table_of(const cdc_envelope *envelope, const cdc_record *record)
{
    return envelope->commits && record->count_count > 0 ? record->counts[record->count_count - 1].table
                                                        : envelope->table;
}

static void put_meta_text(const cdc_envelope *envelope, cdc_meta meta, cdc_bytes text, cdc_buffer *out)
{
    if (envelope->has[meta])
        cdc_put_bytes_field(out, cdc_envelope_number(envelope, meta), text);
}

static void build_head(cdc_envelope *envelope, const cdc_record *record, const cdc_transaction *transaction)
{
    static const uint8_t blank_position[CDC_POSITION_WIDTH];
    cdc_buffer *out = &envelope->head.fields;

    out->size = 0;
    cdc_buffer_reserve(out, 1);
    put_meta_text(envelope, CDC_META_OP, cdc_text_bytes(envelope->ops[record->op]), out);
    put_meta_text(envelope, CDC_META_POSITION, (cdc_bytes){blank_position, sizeof blank_position}, out);
    envelope->head.position_at = out->size - CDC_POSITION_WIDTH;
    put_meta_text(envelope, CDC_META_TABLE, cdc_text_bytes(table_of(envelope, record)), out);
    if (transaction->id[0] != 0)
        put_meta_text(envelope, CDC_META_TRANSACTION, cdc_text_bytes(transaction->id), out);
    if (transaction->commit_time != 0 && envelope->has[CDC_META_COMMIT_TIME]) {
        size_t start = cdc_open_field(out, cdc_envelope_number(envelope, CDC_META_COMMIT_TIME));

        cdc_put_instant(out, cdc_instant_of_micros(transaction->commit_time));
        cdc_close_field(out, start);
    }
    envelope->head.op = envelope->commits ? CDC_OP_COUNT : record->op;
    envelope->head.transaction = *transaction;
}

static void put_sequence(const cdc_envelope *envelope, const cdc_record *record, cdc_buffer *out)
{
    char digits[48];

    (void)snprintf(digits, sizeof digits, "%020" PRIu64 "%013" PRIu64 "%02u", record->position.commit,
                   record->position.ordinal, record->sub_ordinal);
    put_meta_text(envelope, CDC_META_SEQUENCE, cdc_text_bytes(digits), out);
}

/* strftime knows no fractions of a second, so they go into the pattern first. */
static const char *pattern_with_fraction(const char *pattern, uint32_t nanos, cdc_buffer *out)
{
    out->size = 0;
    for (const char *at = pattern; *at != 0; at++) {
        if (at[0] == '%' && at[1] == 'f')
            cdc_buffer_format(out, "%06u", nanos / 1000);
        else if (at[0] == '%' && at[1] == 'L')
            cdc_buffer_format(out, "%03u", nanos / 1000000);
        else
            cdc_buffer_append(out, at, at[0] == '%' && at[1] != 0 ? 2 : 1);
        at += at[0] == '%' && at[1] != 0;
    }
    return cdc_buffer_text(out);
}

static void put_timestamp(cdc_envelope *envelope, int64_t commit_time, cdc_buffer *out)
{
    const cdc_format_options *options = envelope->options;
    int64_t micros = options->timestamp.clock == CDC_CLOCK_SOURCE ? commit_time : cdc_unix_micros();
    cdc_instant instant = cdc_instant_of_micros(micros);
    time_t seconds = (time_t)instant.seconds;
    struct tm parts;
    char text[CDC_TIMESTAMP_PATTERN_MAX * 16];

    if (micros == 0 ||
        (options->timestamp.zone == CDC_ZONE_LOCAL ? localtime_r : gmtime_r)(&seconds, &parts) == nullptr)
        return;
    size_t size =
        strftime(text, sizeof text,
                 pattern_with_fraction(options->timestamp.pattern, instant.nanos, &envelope->text), &parts);
    put_meta_text(envelope, CDC_META_TIMESTAMP, (cdc_bytes){(const uint8_t *)text, size}, out);
}

static void build_extras(cdc_envelope *envelope, const cdc_record *record, int64_t commit_time)
{
    cdc_buffer *out = &envelope->extras;

    out->size = 0;
    if ((record->caveats.count > 0 || envelope->rounded != nullptr) && envelope->has[CDC_META_CAVEATS])
        cdc_envelope_put_caveats(envelope, record, out);
    /* Only the old row says which row of a keyless table an update changed. */
    bool shows_old_row = envelope->columns.key_count == 0 && record->before != nullptr &&
                         record->after != nullptr && !envelope->both_images;
    const cdc_bytes *old_key = shows_old_row ? record->before : record->old_key;
    if (envelope->old_key != nullptr && old_key != nullptr) {
        cdc_tree_plan *plan = shows_old_row ? envelope->old_row : envelope->old_key;

        envelope->text.size = 0;
        cdc_tree_plan_load(plan, *old_key);
        cdc_json_write(plan, &envelope->text);
        put_meta_text(envelope, CDC_META_OLD_KEY, cdc_buffer_bytes(&envelope->text), out);
    }
    if (envelope->has[CDC_META_SEQUENCE])
        put_sequence(envelope, record, out);
    if (envelope->has[CDC_META_TIMESTAMP])
        put_timestamp(envelope, commit_time, out);
}

static size_t put_meta(cdc_envelope *envelope, const cdc_record *record, cdc_buffer *out)
{
    static const cdc_transaction none;
    const cdc_transaction *transaction = record->transaction != nullptr ? record->transaction : &none;
    const cdc_buffer *head = &envelope->head.fields, *extras = &envelope->extras;

    bool same = record->op == envelope->head.op &&
                transaction->commit_time == envelope->head.transaction.commit_time &&
                strcmp(transaction->id, envelope->head.transaction.id) == 0;
    bool had_extras = extras->size > 0;

    if (!same)
        build_head(envelope, record, transaction);
    build_extras(envelope, record, transaction->commit_time);
    envelope->head.recurs = same && !had_extras && extras->size == 0;

    uint8_t *at = cdc_buffer_reserve(out, 1 + CDC_VARINT_MAX + head->size + extras->size);
    if (envelope->layout != CDC_LAYOUT_FLAT) {
        *at++ = CDC_CHANGE_META << 3 | CDC_WIRE_BYTES;
        at = cdc_varint_write(at, head->size + extras->size);
    }
    memcpy(at, head->data, head->size);
    if (envelope->has[CDC_META_POSITION])
        cdc_position_write(record->position, record->sub_ordinal, (char *)at + envelope->head.position_at);
    if (extras->size > 0)
        memcpy(at + head->size, extras->data, extras->size);
    out->size = (size_t)(at - out->data) + head->size + extras->size;
    return (size_t)(at - out->data) + envelope->head.position_at;
}

static void put_nested(const cdc_envelope *envelope, const cdc_record *record, cdc_buffer *out)
{
    if (record->before != nullptr)
        cdc_put_bytes_field(out, CDC_CHANGE_BEFORE, *record->before);
    if (record->after != nullptr)
        cdc_put_bytes_field(out, CDC_CHANGE_AFTER, *record->after);
    if (record->old_key != nullptr && envelope->has[CDC_META_OLD_KEY])
        cdc_put_bytes_field(out, CDC_CHANGE_OLD_KEY, *record->old_key);
}

static image old_image(const cdc_record *record)
{
    return (image){record->before != nullptr ? record->before : record->old_key, true,
                   record->before == nullptr};
}

/* A record with no new row shows its old one in the ordinary fields. */
static image main_image(const cdc_record *record)
{
    return record->after != nullptr ? (image){record->after, false, false} : old_image(record);
}

static bool has_field(cdc_bytes row, uint32_t number)
{
    for (cdc_field field; cdc_take_field(&row, &field);)
        if (field.number == number)
            return true;
    return false;
}

static bool is_present(const cdc_envelope *envelope, const cdc_record *record, image shown,
                       const cdc_published *item)
{
    if (shown.row == nullptr || (shown.key_only && !item->in_key))
        return false;
    if (shown.key_only && envelope->columns.key_count == 0 && !has_field(*shown.row, item->column->number))
        return false; /* it is in the replica identity of another partition */
    for (size_t i = 0; i < record->caveats.count; i++) {
        const cdc_caveat *caveat = &record->caveats.items[i];

        if (caveat->kind == CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_UNAVAILABLE &&
            caveat->in_old_row == shown.is_old && caveat->column == item->column->number)
            return false;
    }
    return true;
}

/* Copies a row's fields into a band of numbers. */
static void put_band(const cdc_envelope *envelope, image shown, uint32_t base, cdc_buffer *out)
{
    cdc_bytes rest = *shown.row;
    cdc_field field;

    while ((base != 0 || shown.key_only) && cdc_take_field(&rest, &field)) {
        const cdc_published *item = cdc_columns_find(&envelope->columns, field.number);

        if (item == nullptr || (shown.key_only && !item->in_key))
            continue;
        cdc_put_tag(out, base + field.number, field.type);
        if (field.type == CDC_WIRE_VARINT || field.type == CDC_WIRE_BYTES)
            cdc_put_varint(out, field.type == CDC_WIRE_VARINT ? field.value : field.bytes.size);
        cdc_buffer_append(out, field.bytes.data, field.bytes.size);
    }
    cdc_buffer_append(out, rest.data, rest.size);
}

static void put_flat_image(const cdc_envelope *envelope, const cdc_record *record, image shown,
                           cdc_band values, cdc_band flags, cdc_buffer *out)
{
    if (shown.row != nullptr)
        put_band(envelope, shown, values * envelope->stride, out);
    for (size_t i = 0; envelope->options->present_flags && i < envelope->columns.count; i++) {
        const cdc_published *item = &envelope->columns.items[i];

        cdc_put_varint_field(out, flags * envelope->stride + item->column->number,
                             is_present(envelope, record, shown, item));
    }
}

static void put_flat(const cdc_envelope *envelope, const cdc_record *record, cdc_buffer *out)
{
    put_flat_image(envelope, record, main_image(record), CDC_BAND_VALUE, CDC_BAND_PRESENT, out);
    if (envelope->both_images)
        put_flat_image(envelope, record,
                       (image){record->after != nullptr ? record->before : nullptr, true, false},
                       CDC_BAND_BEFORE, CDC_BAND_BEFORE_PRESENT, out);
}

/* A generic entry's value, and the flag that follows it. */
static void put_entry_value(cdc_envelope *envelope, const cdc_member *member, bool present, uint32_t number,
                            cdc_buffer *out)
{
    envelope->text.size = 0;
    if (present && cdc_text_write_member(member, &envelope->text))
        cdc_put_bytes_field(out, number, cdc_buffer_bytes(&envelope->text));
    cdc_put_varint_field(out, number + 1, present);
}

static void put_generic(cdc_envelope *envelope, const cdc_record *record, cdc_buffer *out)
{
    image shown = main_image(record), old = record->after != nullptr ? old_image(record) : (image){};

    if (shown.row == nullptr)
        return;
    cdc_tree_plan_load(envelope->after, *shown.row);
    if (old.row != nullptr)
        cdc_tree_plan_load(envelope->before, *old.row);
    for (size_t i = 0; i < envelope->columns.count; i++) {
        const cdc_published *item = &envelope->columns.items[i];
        size_t start = cdc_open_field(out, CDC_CHANGE_LIST);

        cdc_put_bytes_field(out, CDC_ENTRY_NAME, cdc_text_bytes(item->column->name));
        put_entry_value(envelope, &envelope->after->members[i], is_present(envelope, record, shown, item),
                        CDC_ENTRY_VALUE, out);
        put_entry_value(envelope, &envelope->before->members[i], is_present(envelope, record, old, item),
                        CDC_ENTRY_BEFORE, out);
        cdc_close_field(out, start);
    }
}

static void put_counts(const cdc_record *record, cdc_buffer *out)
{
    for (size_t i = 0; i < record->count_count; i++) {
        size_t start = cdc_open_field(out, CDC_CHANGE_LIST);

        cdc_put_bytes_field(out, CDC_COUNT_TABLE, cdc_text_bytes(record->counts[i].table));
        cdc_put_varint_field(out, CDC_COUNT_ROWS, record->counts[i].rows);
        cdc_close_field(out, start);
    }
}

size_t cdc_envelope_write(cdc_envelope *envelope, const cdc_record *record, cdc_buffer *out)
{
    size_t position_at = put_meta(envelope, record, out);

    if (envelope->commits)
        put_counts(record, out);
    else if (envelope->layout == CDC_LAYOUT_NESTED)
        put_nested(envelope, record, out);
    else if (envelope->layout == CDC_LAYOUT_FLAT)
        put_flat(envelope, record, out);
    else
        put_generic(envelope, record, out);
    return position_at;
}

void cdc_envelope_wrap(const cdc_envelope *envelope, const cdc_record *record, cdc_bytes payload,
                       cdc_buffer *out)
{
    char position[CDC_POSITION_WIDTH];

    cdc_position_write(record->position, record->sub_ordinal, position);
    cdc_put_bytes_field(out, CDC_WRAPPER_POSITION, (cdc_bytes){(const uint8_t *)position, sizeof position});
    cdc_put_bytes_field(out, CDC_WRAPPER_TABLE, cdc_text_bytes(envelope->table));
    cdc_put_bytes_field(out, CDC_WRAPPER_OP, cdc_text_bytes(envelope->ops[record->op]));
    cdc_put_bytes_field(out, CDC_WRAPPER_PAYLOAD, payload);
}
