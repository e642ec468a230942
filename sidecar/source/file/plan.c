#include "source/file/plan.h"

#include <strings.h>

#include "base/memory.h"
#include "config/small_file.h"

enum { COPYBOOK_BYTES_MAX = 4 << 20 };

static const struct {
    const char *name;
    Cdcproto__Kind kind;
} field_types[] = {
    {"bytes", CDCPROTO__KIND__KIND_BYTES},         {"text", CDCPROTO__KIND__KIND_STRING},
    {"date", CDCPROTO__KIND__KIND_DATE},           {"time", CDCPROTO__KIND__KIND_TIME},
    {"timestamp", CDCPROTO__KIND__KIND_TIMESTAMP},
};

static bool choose_encodings(cdc_plan *plan, cdc_error *error)
{
    const cdc_file_options *options = plan->options;

    plan->page = cdc_code_page_open(options->code_page);
    plan->national = cdc_code_page_open("UTF-16BE");
    uint8_t zero = plan->page != nullptr && plan->national != nullptr ? cdc_code_page_zero(plan->page) : 0;
    if (zero != '0' && zero != 0xf0) {
        cdc_fail(error, CDC_ERROR_CONFIG,
                 "source.code_page \"%s\" is not an EBCDIC or ASCII page that iconv has", options->code_page);
        return cdc_hint(error, "Give a number such as 037, 500 or 1047, or a name from `iconv -l`.");
    }
    plan->ebcdic = zero != '0';
    plan->space = plan->ebcdic ? 0x40 : ' ';
    plan->hex_floats = options->floats == CDC_FLOATS_AUTO ? plan->ebcdic : options->floats == CDC_FLOATS_HEX;
    return true;
}

static Cdcproto__Kind binary_kind(const cdc_item *item)
{
    /* COMP-5 uses every bit, so an unsigned one needs the next wider type. */
    size_t width = item->size + (item->usage == CDC_USAGE_NATIVE && !item->picture.is_signed);

    if (item->picture.scale != 0 || width > 8)
        return CDCPROTO__KIND__KIND_DECIMAL;
    return width > 4 ? CDCPROTO__KIND__KIND_INT64 : CDCPROTO__KIND__KIND_INT32;
}

static Cdcproto__Kind kind_of(const cdc_item *item)
{
    switch (item->storage) {
    case CDC_STORED_GROUP:
        return CDCPROTO__KIND__KIND_GROUP;
    case CDC_STORED_TEXT:
    case CDC_STORED_VARCHAR:
    case CDC_STORED_NATIONAL:
        return CDCPROTO__KIND__KIND_STRING;
    case CDC_STORED_BYTES:
        return CDCPROTO__KIND__KIND_BYTES;
    case CDC_STORED_BINARY:
        return binary_kind(item);
    case CDC_STORED_FLOAT:
        return item->size == 4 ? CDCPROTO__KIND__KIND_FLOAT : CDCPROTO__KIND__KIND_DOUBLE;
    default:
        return CDCPROTO__KIND__KIND_DECIMAL;
    }
}

static void plan_fields(cdc_plan *plan)
{
    cdc_native_order order = plan->options->native_order;
    bool little = order == CDC_NATIVE_AUTO ? !plan->ebcdic : order == CDC_NATIVE_LITTLE;

    plan->fields = cdc_allocate(plan->copybook.count, sizeof *plan->fields);
    for (size_t i = 0; i < plan->copybook.count; i++) {
        const cdc_item *item = plan->copybook.items[i];
        const cdc_item *number = item->storage == CDC_STORED_VARCHAR ? item->child : item;

        plan->fields[i] = (cdc_field_plan){
            .kind = kind_of(item),
            .storage = item->storage,
            .little_endian =
                little && (number->usage == CDC_USAGE_NATIVE || item->storage == CDC_STORED_FLOAT),
            .left_out = item->child == nullptr && strcmp(item->name, "FILLER") == 0,
        };
    }
}

static const char *set_type(cdc_plan *plan, const cdc_item *item, const char *type)
{
    cdc_field_plan *field = &plan->fields[item->index];
    size_t i = 0;

    while (i < CDC_COUNT_OF(field_types) && strcasecmp(field_types[i].name, type) != 0)
        i++;
    if (i == CDC_COUNT_OF(field_types))
        return "the type must be bytes, text, date, time or timestamp";
    for (size_t below = item->index + 1; below < item->end; below++)
        if (plan->copybook.items[below]->counter != nullptr)
            return "the group has an OCCURS DEPENDING ON";
    field->kind = field_types[i].kind;
    if (field->kind == CDCPROTO__KIND__KIND_BYTES || field->kind == CDCPROTO__KIND__KIND_STRING) {
        field->storage = field->kind == CDCPROTO__KIND__KIND_BYTES ? CDC_STORED_BYTES : CDC_STORED_TEXT;
        return nullptr;
    }
    if (item->occurs_max > 0)
        return "an array cannot hold the NULL of a blank date or time";
    if (item->storage == CDC_STORED_GROUP)
        field->storage = CDC_STORED_TEXT;
    return field->storage == CDC_STORED_TEXT || cdc_item_is_integer(item)
               ? nullptr
               : "a date or time must be stored as text or as a whole number";
}

static const char *set_rule(cdc_plan *plan, const cdc_item *item, const char *text)
{
    cdc_field_plan *field = &plan->fields[item->index];

    if (!item->redefines && item->area == 0)
        return "the item shares its bytes with no other";
    if (field->rule.field != nullptr)
        return "the item has another rule";
    if (strcasecmp(text, "never") == 0) {
        field->left_out = true;
        return nullptr;
    }

    const char *wrong = cdc_rule_parse(&field->rule, text, &plan->copybook, plan->page);
    const cdc_item *tested = field->rule.field;
    if (wrong == nullptr && (tested->in_array || tested->after_variable) &&
        (tested->offset + tested->size > item->offset || !cdc_item_comes_once_before(tested, item)))
        return "a field in or after an array must come once before the item that it chooses";
    return wrong;
}

static bool apply(cdc_plan *plan, const char *option, const cdc_pairs *pairs,
                  const char *(*set)(cdc_plan *, const cdc_item *, const char *), cdc_error *error)
{
    for (size_t i = 0; i < pairs->count; i++) {
        const cdc_item *item = nullptr;
        size_t found = cdc_copybook_find(&plan->copybook, plan->copybook.items[0], pairs->keys[i], &item);
        const char *wrong = found == 0  ? "the copybook has no such item"
                            : found > 1 ? "several items have that name; write GROUP.ITEM"
                                        : set(plan, item, pairs->values[i]);

        if (wrong != nullptr)
            return cdc_fail(error, CDC_ERROR_CONFIG, "cannot apply %s to %s: %s", option, pairs->keys[i],
                            wrong);
    }
    return true;
}

static bool check_lengths(cdc_plan *plan, cdc_error *error)
{
    const cdc_file_options *options = plan->options;

    plan->record_length =
        options->record_length > 0 ? (size_t)options->record_length : plan->copybook.record->size;
    if (options->record_format != CDC_RECORDS_FIXED || plan->follower == nullptr ||
        options->occurs_storage != CDC_OCCURS_AUTO)
        return true;
    cdc_fail(error, CDC_ERROR_CONFIG, "the place of %s depends on how the array before it is stored",
             plan->follower->name);
    cdc_detail(error, "It follows an OCCURS DEPENDING ON, and records of one length do not show which way.");
    return cdc_hint(error,
                    "Set source.occurs_storage to `used` if later fields move up, as IBM's compilers have "
                    "it, or to `maximum` if they stay put.");
}

bool cdc_plan_make(cdc_plan *plan, cdc_bytes copybook, const cdc_config *config, cdc_error *error)
{
    const cdc_file_options *options = &config->source.file;
    cdc_flaw flaw = {};

    *plan = (cdc_plan){.options = options};
    if (!cdc_copybook_parse(copybook, &plan->copybook, &flaw)) {
        cdc_fail(error, CDC_ERROR_CONFIG, "copybook \"%s\", line %d: %s", options->copybook, flaw.line,
                 flaw.cause);
        return cdc_hint(
            error, "Correct the copybook. If it has sequence numbers, its code must lie in columns 8 to 72.");
    }
    if (!choose_encodings(plan, error))
        return false;
    plan_fields(plan);
    return apply(plan, "source.field_types", &options->field_types, set_type, error) &&
           apply(plan, "source.variants", &options->variants, set_rule, error) &&
           cdc_plan_describe(plan, config, error) && check_lengths(plan, error);
}

bool cdc_plan_load(cdc_plan *plan, const cdc_config *config, cdc_error *error)
{
    const char *path = config->source.file.copybook;

    *plan = (cdc_plan){};
    if (path == nullptr) {
        cdc_fail(error, CDC_ERROR_CONFIG, "a file source needs a copybook");
        return cdc_hint(error, "Set source.copybook to the path of the copybook that describes the records.");
    }

    cdc_buffer text = {};
    bool made = cdc_read_small_file(path, "the copybook", COPYBOOK_BYTES_MAX, &text, error) &&
                cdc_plan_make(plan, cdc_buffer_bytes(&text), config, error);

    cdc_buffer_free(&text);
    return made;
}

void cdc_plan_free(cdc_plan *plan)
{
    for (size_t i = 0; plan->fields != nullptr && i < plan->copybook.count; i++)
        cdc_rule_free(&plan->fields[i].rule);
    free(plan->fields);
    cdc_relation_clear(&plan->relation);
    cdc_code_page_close(plan->page);
    cdc_code_page_close(plan->national);
    cdc_copybook_free(&plan->copybook);
    *plan = (cdc_plan){};
}
