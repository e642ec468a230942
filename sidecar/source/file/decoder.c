#include "source/file/decoder.h"

#include "base/memory.h"
#include "source/file/field.h"
#include "wire.h"

enum { HEX_BYTES_IN_MESSAGE = 32, CAVEATS_MAX = 1000 };

/* Past the end of any record: where the fields are that follow an array of unknown size. */
static const size_t nowhere = SIZE_MAX / 2;

/* What the walk knows of an item. */
typedef struct {
    uint64_t record; /* the one in which it was last met */
    size_t place;
    size_t element;
} sighting;

struct cdc_decoder {
    const cdc_plan *plan;
    sighting *seen; /* by the item's index */
    uint64_t serial;
    cdc_bytes record;
    size_t at;
    bool array_ended; /* an element was left out, so the rest of its array are too */
    cdc_buffer row, scratch;
    cdc_buffer caveats; /* of cdc_caveat, whose texts follow each other in `texts` */
    cdc_buffer texts;
    cdc_error *error;
};

cdc_decoder *cdc_decoder_new(const cdc_plan *plan)
{
    cdc_decoder *d = cdc_allocate(1, sizeof *d);

    d->plan = plan;
    d->seen = cdc_allocate(plan->copybook.count, sizeof *d->seen);
    cdc_buffer_reserve(&d->row, 1);
    return d;
}

void cdc_decoder_free(cdc_decoder *decoder)
{
    if (decoder == nullptr)
        return;
    cdc_buffer_free(&decoder->row);
    cdc_buffer_free(&decoder->scratch);
    cdc_buffer_free(&decoder->caveats);
    cdc_buffer_free(&decoder->texts);
    free(decoder->seen);
    free(decoder);
}

/* Returns the item's ancestor that is a column of the table. */
static const cdc_item *append_path(cdc_decoder *d, const cdc_item *item)
{
    const cdc_item *column = item;

    if (item->parent != d->plan->copybook.record) {
        column = append_path(d, item->parent);
        cdc_buffer_append_byte(&d->texts, '.');
    }
    cdc_buffer_append_text(&d->texts, item->name);
    if (d->seen[item->index].element > 0)
        cdc_buffer_format(&d->texts, "(%zu)", d->seen[item->index].element);
    return column;
}

static const cdc_item *append_field(cdc_decoder *d, const cdc_item *item, cdc_bytes bytes)
{
    const cdc_item *column = append_path(d, item);

    cdc_buffer_append_text(&d->texts, bytes.size > 0 ? " = X'" : "");
    for (size_t i = 0; i < bytes.size; i++)
        cdc_buffer_format(&d->texts, "%02X", bytes.data[i]);
    cdc_buffer_append_text(&d->texts, bytes.size > 0 ? "'" : "");
    return column;
}

static void add_caveat(cdc_decoder *d, Cdcproto__CaveatKind kind, const cdc_item *item, cdc_bytes bytes)
{
    size_t start = d->texts.size, count = d->caveats.size / sizeof(cdc_caveat);
    cdc_caveat caveat = {.kind = CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_UNAVAILABLE};

    if (count > CAVEATS_MAX)
        return;
    if (count == CAVEATS_MAX)
        cdc_buffer_append_text(&d->texts, "more fields are invalid");
    else
        caveat = (cdc_caveat){.column = d->plan->fields[append_field(d, item, bytes)->index].place.number,
                              .kind = kind};
    caveat.exact.size = d->texts.size - start;
    if (count == CAVEATS_MAX || caveat.column != 0)
        cdc_buffer_append(&d->caveats, &caveat, sizeof caveat);
    else
        d->texts.size = start;
}

/* `culprit` is `item`, or the field that it depends on. Returns true if the record goes on without the item.
 */
static bool reject(cdc_decoder *d, const cdc_item *item, const cdc_item *culprit, cdc_bytes bytes,
                   const char *why, const char *what)
{
    if (d->plan->fields[item->index].lenient) {
        add_caveat(d, CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_UNAVAILABLE, culprit, bytes);
        return true;
    }
    d->texts.size = 0;
    bytes.size = bytes.size < HEX_BYTES_IN_MESSAGE ? bytes.size : HEX_BYTES_IN_MESSAGE;
    append_field(d, culprit, d->plan->hides_any ? (cdc_bytes){} : bytes);
    cdc_fail(d->error, CDC_ERROR_FATAL, "%s %s %s", cdc_buffer_text(&d->texts), why, what);
    return cdc_hint(d->error,
                    "Check the copybook and the source settings against the file, or correct the file. "
                    "With `source.bad_fields: caveat`, a field that is not in the key becomes NULL instead.");
}

/* Empty if the record ends before the field does. */
static cdc_bytes bytes_at(const cdc_decoder *d, size_t place, size_t size)
{
    return place + size <= d->record.size ? (cdc_bytes){d->record.data + place, size} : (cdc_bytes){};
}

/* The bytes of a counter or a discriminator. */
static cdc_bytes bytes_of(const cdc_decoder *d, const cdc_item *item)
{
    const sighting *seen = &d->seen[item->index];

    if (!item->in_array && !item->after_variable)
        return bytes_at(d, item->offset, item->size);
    return bytes_at(d, seen->record == d->serial ? seen->place : nowhere, item->size);
}

/* A variable record may stop where the text of its last field does. */
static bool may_end_record(const cdc_decoder *d, const cdc_field_plan *field, size_t left)
{
    if (d->plan->options->record_format == CDC_RECORDS_FIXED || field->kind != CDCPROTO__KIND__KIND_STRING)
        return false;
    return field->storage == CDC_STORED_TEXT || (field->storage == CDC_STORED_VARCHAR && left >= 2);
}

static bool decode_field(cdc_decoder *d, const cdc_item *item, const cdc_field_plan *field)
{
    size_t left = d->at < d->record.size ? d->record.size - d->at : 0;
    bool cut_short = left < item->size && may_end_record(d, field, left);
    cdc_bytes bytes = bytes_at(d, d->at, cut_short ? left : item->size);

    if (bytes.size == 0)
        return reject(d, item, item, bytes_at(d, d->at, left), "is cut off by", "the end of the record");

    cdc_value_outcome outcome = cdc_field_write(d->plan, item, bytes, &d->scratch, &d->row);
    if (outcome == CDC_VALUE_WRITTEN)
        return true;
    /* Two keys could become one, and compaction would then drop a row. */
    if (outcome == CDC_VALUE_CLAMPED && field->in_key)
        return reject(d, item, item, bytes, "is in the key, and", "cannot be converted exactly");
    if (outcome == CDC_VALUE_CLAMPED) {
        add_caveat(d, CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_CLAMPED, item, bytes);
        return true;
    }
    /* A repeated field has no NULL, and leaving an element out would renumber the rest. */
    bool stands_in = item->occurs_max > 0 && field->kind == CDCPROTO__KIND__KIND_DECIMAL;
    if (stands_in)
        cdc_put_bytes_field(&d->row, field->place.number, cdc_text_bytes("NaN"));
    d->array_ended = item->occurs_max > 0 && !stands_in;
    if (outcome == CDC_VALUE_BLANK && (field->nullable || stands_in))
        return true;
    return reject(d, item, item, bytes, "is not", cdc_field_expectation(d->plan, item));
}

static bool decode_children(cdc_decoder *d, const cdc_item *group);

static bool decode_element(cdc_decoder *d, const cdc_item *item, const cdc_field_plan *field)
{
    if (field->storage != CDC_STORED_GROUP) {
        bool decoded = field->place.number == 0 || d->array_ended || decode_field(d, item, field);

        d->at += item->size;
        return decoded;
    }

    size_t payload = field->place.number != 0 ? cdc_open_field(&d->row, field->place.number) : 0;
    if (!decode_children(d, item))
        return false;
    if (field->place.number != 0)
        cdc_close_field(&d->row, payload);
    d->at += item->tail;
    return true;
}

static bool decode_array(cdc_decoder *d, const cdc_item *item, const cdc_field_plan *field)
{
    bool stored_in_full = item->counter == nullptr || d->plan->options->occurs_storage == CDC_OCCURS_MAXIMUM;
    size_t end = d->at + item->occurs_max * item->size, *element = &d->seen[item->index].element;
    int64_t count = (int64_t)item->occurs_max;

    if (item->counter != nullptr) {
        cdc_bytes bytes = bytes_of(d, item->counter);

        if (bytes.size == 0 || !cdc_field_integer(d->plan, item->counter, bytes, &count) ||
            count < (int64_t)item->occurs_min || count > (int64_t)item->occurs_max) {
            d->at = stored_in_full ? end : nowhere;
            return reject(d, item, item->counter, bytes, "is not a count within the bounds of", item->name);
        }
    }
    bool decoded = true;
    for (*element = 1; decoded && *element <= (size_t)count; ++*element) {
        if (d->at >= d->record.size && field->place.number != 0) {
            decoded = reject(d, item, item, (cdc_bytes){}, "is cut off by", "the end of the record");
            break;
        }
        decoded = decode_element(d, item, field);
    }
    *element = 0;
    d->array_ended = false;
    if (item->counter != nullptr && stored_in_full)
        d->at = end;
    return decoded;
}

static bool decode_item(cdc_decoder *d, const cdc_item *item)
{
    const cdc_field_plan *field = &d->plan->fields[item->index];

    d->seen[item->index].record = d->serial;
    d->seen[item->index].place = d->at;
    return item->occurs_max > 0 ? decode_array(d, item, field) : decode_element(d, item, field);
}

static bool rule_matches(const cdc_decoder *d, const cdc_rule *rule)
{
    cdc_bytes bytes = bytes_of(d, rule->field);
    int64_t number = 0;

    if (bytes.size == 0)
        return false;
    if (!cdc_item_is_integer(rule->field))
        return cdc_rule_matches_bytes(rule, bytes);
    return cdc_field_integer(d->plan, rule->field, bytes, &number) && cdc_rule_matches_number(rule, number);
}

/* An item with no rule is live when no rule matches. */
static bool decode_variants(cdc_decoder *d, const cdc_item *first)
{
    const cdc_item *end = first->next, *ruled = nullptr;
    size_t start = d->at;
    bool matched = false, decoded = false;

    while (end != nullptr && end->redefines)
        end = end->next;
    for (int pass = 0; pass < 2 && !matched; pass++) {
        for (const cdc_item *item = first; item != end; item = item->next) {
            const cdc_field_plan *field = &d->plan->fields[item->index];
            bool has_rule = field->rule.field != nullptr;

            ruled = has_rule ? item : ruled;
            if (pass == 0 ? !has_rule || !rule_matches(d, &field->rule)
                          : has_rule || field->place.number == 0)
                continue;
            matched = pass == 0;
            decoded = true;
            d->at = start;
            if (!decode_item(d, item))
                return false;
        }
    }
    d->at = start + first->area;
    if (decoded || ruled == nullptr)
        return true;

    const cdc_item *tested = d->plan->fields[ruled->index].rule.field;
    return reject(d, ruled, tested, bytes_of(d, tested),
                  "matches no rule in source.variants for the bytes of", first->name);
}

static bool decode_children(cdc_decoder *d, const cdc_item *group)
{
    for (const cdc_item *item = group->child; item != nullptr; item = item->next) {
        d->at += item->slack;
        if (!item->redefines && !(item->area > 0 ? decode_variants(d, item) : decode_item(d, item)))
            return false;
    }
    return true;
}

static bool check_length(const cdc_decoder *d)
{
    const cdc_plan *plan = d->plan;

    if (d->record.size > plan->record_length) {
        cdc_fail(d->error, CDC_ERROR_FATAL, "it has %zu bytes, and the layout has %zu", d->record.size,
                 plan->record_length);
        return cdc_hint(d->error,
                        "Check the copybook and source.rdw_counts_itself. To pass over what follows the "
                        "last field, raise source.record_length.");
    }
    if (plan->follower == nullptr || plan->options->occurs_storage != CDC_OCCURS_AUTO ||
        d->at >= d->record.size)
        return true;
    cdc_fail(d->error, CDC_ERROR_FATAL, "it is longer than its counters say, so the place of %s is in doubt",
             plan->follower->name);
    return cdc_hint(d->error, "Set source.occurs_storage to `used` or `maximum`.");
}

bool cdc_decode_record(cdc_decoder *decoder, cdc_bytes record, cdc_bytes *row, cdc_caveats *caveats,
                       cdc_error *error)
{
    cdc_decoder *d = decoder;

    d->serial++;
    d->record = record;
    d->error = error;
    d->at = d->row.size = d->caveats.size = d->texts.size = 0;
    if (!decode_children(d, d->plan->copybook.record) || !check_length(d))
        return false;

    cdc_caveat *items = (cdc_caveat *)d->caveats.data;
    const uint8_t *text = d->texts.data;
    *caveats = (cdc_caveats){items, d->caveats.size / sizeof *items};
    for (size_t i = 0; i < caveats->count; text += items[i++].exact.size)
        items[i].exact.data = text;
    *row = cdc_buffer_bytes(&d->row);
    return true;
}
