/* layout.c - gives a copybook's items their storage and their places, by the rules of IBM's compilers. */
#include <ctype.h>

#include "source/file/copybook.h"
#include "source/file/options.h"

/* Items that share bytes are each decoded, so this bounds the work for one record. */
enum { VIEWED_BYTES_MAX = 8 * CDC_FILE_RECORD_MAX, BINARY_DIGITS_MAX = 38, LEVEL_VARCHAR = 49 };

typedef struct {
    cdc_copybook *copybook;
    bool after_variable;
    cdc_flaw *flaw;
} surveyor;

static int folded(char c)
{
    return c == '_' ? '-' : toupper((unsigned char)c);
}

bool cdc_cobol_name_equal(const char *name, const char *other, size_t other_size)
{
    size_t i = 0;

    while (i < other_size && name[i] != 0 && folded(name[i]) == folded(other[i]))
        i++;
    return i == other_size && name[i] == 0;
}

static bool has_path(const cdc_item *item, const char *path, size_t size)
{
    for (const cdc_item *holder = item; holder->parent != nullptr; holder = holder->parent) {
        const char *dot = memrchr(path, '.', size), *last = dot != nullptr ? dot + 1 : path;

        if (cdc_cobol_name_equal(holder->name, last, size - (size_t)(last - path))) {
            if (dot == nullptr)
                return true;
            size = (size_t)(dot - path);
        } else if (holder == item) {
            break;
        }
    }
    return false;
}

size_t cdc_copybook_find(const cdc_copybook *copybook, const cdc_item *scope, const char *path,
                         const cdc_item **found)
{
    size_t count = 0, size = strlen(path);

    for (size_t i = scope->index + 1; i < scope->end; i++) {
        if (has_path(copybook->items[i], path, size)) {
            *found = copybook->items[i];
            count++;
        }
    }
    return count;
}

static size_t binary_size(int digits)
{
    if (digits <= 18)
        return digits <= 4 ? 2 : digits <= 9 ? 4 : 8;
    /* Beyond IBM's limit: the fewest bytes that hold the digits and a sign. A digit is 3.322 bits. */
    return ((size_t)digits * 3322 / 1000 + 2 + 7) / 8;
}

static bool store_number(surveyor *s, cdc_item *item)
{
    int digits = item->picture.digits;

    if (item->usage == CDC_USAGE_PACKED) {
        item->storage = CDC_STORED_PACKED;
        item->size = (size_t)digits / 2 + 1;
    } else if (item->usage == CDC_USAGE_BINARY || item->usage == CDC_USAGE_NATIVE) {
        item->storage = CDC_STORED_BINARY;
        item->size = binary_size(digits);
        if (digits > BINARY_DIGITS_MAX)
            return cdc_flaw_at(s->flaw, item->line, "a binary item may have %d digits at most",
                               BINARY_DIGITS_MAX);
    } else {
        item->storage = CDC_STORED_ZONED;
        if (item->sign == CDC_SIGN_NONE && item->picture.is_signed)
            item->sign = CDC_SIGN_TRAILING;
    }
    return true;
}

static bool usage_suits_picture(const cdc_item *item)
{
    switch (item->usage) {
    case CDC_USAGE_NATIONAL:
        return item->picture.category == CDC_PICTURE_NATIONAL;
    case CDC_USAGE_PACKED:
    case CDC_USAGE_BINARY:
    case CDC_USAGE_NATIVE:
        return item->picture.category == CDC_PICTURE_NUMERIC;
    case CDC_USAGE_FLOAT:
    case CDC_USAGE_DOUBLE:
    case CDC_USAGE_POINTER:
        return item->picture.category == CDC_PICTURE_NONE;
    default:
        return item->picture.category != CDC_PICTURE_NONE;
    }
}

static bool store_field(surveyor *s, cdc_item *item)
{
    static const cdc_storage storages[] = {
        [CDC_PICTURE_TEXT] = CDC_STORED_TEXT,
        [CDC_PICTURE_NATIONAL] = CDC_STORED_NATIONAL,
        [CDC_PICTURE_GRAPHIC] = CDC_STORED_BYTES,
        [CDC_PICTURE_EDITED] = CDC_STORED_EDITED,
    };
    cdc_picture_category category = item->picture.category;

    if (!usage_suits_picture(item))
        return cdc_flaw_at(s->flaw, item->line,
                           category == CDC_PICTURE_NONE
                               ? "%s has no PICTURE and no items below it"
                               : "%s has a USAGE that is not supported with its PICTURE",
                           item->name);
    if (category == CDC_PICTURE_NONE) {
        item->storage = item->usage == CDC_USAGE_POINTER ? CDC_STORED_BYTES : CDC_STORED_FLOAT;
        item->size = item->usage == CDC_USAGE_DOUBLE ? 8 : 4;
        return true;
    }
    item->storage = storages[category];
    item->size = item->picture.size +
                 (item->sign == CDC_SIGN_LEADING_SEPARATE || item->sign == CDC_SIGN_TRAILING_SEPARATE);
    return category != CDC_PICTURE_NUMERIC || store_number(s, item);
}

static bool is_varchar(const cdc_item *group)
{
    const cdc_item *length = group->child, *text = length->next;

    return text != nullptr && text->next == nullptr && length->level == LEVEL_VARCHAR && !text->redefines &&
           length->storage == CDC_STORED_BINARY && length->size == 2 && text->storage == CDC_STORED_TEXT &&
           length->occurs_max + text->occurs_max == 0 && group->level > 1;
}

static bool choose_storage(surveyor *s, cdc_item *group)
{
    for (cdc_item *item = group->child; item != nullptr; item = item->next) {
        if (item->usage == CDC_USAGE_UNSET)
            item->usage = group->usage;
        if (item->sign == CDC_SIGN_NONE && (item->child != nullptr || item->picture.is_signed))
            item->sign = group->sign;
        item->synchronized |= group->synchronized;
        item->in_array = group->in_array || item->occurs_max > 0;
        if (!(item->child != nullptr ? choose_storage(s, item) : store_field(s, item)))
            return false;
        if (item->child != nullptr && is_varchar(item))
            item->storage = CDC_STORED_VARCHAR;
    }
    return true;
}

bool cdc_item_comes_once_before(const cdc_item *field, const cdc_item *item)
{
    for (const cdc_item *holder = field; holder != nullptr; holder = holder->parent)
        if (holder->occurs_max > 0 && !(holder->index < item->index && item->index < holder->end))
            return false;
    return field->index < item->index;
}

static bool find_counter(surveyor *s, cdc_item *array)
{
    size_t found = 0;

    for (const cdc_item *scope = array->parent; scope != nullptr && found == 0; scope = scope->parent)
        found = cdc_copybook_find(s->copybook, scope, array->depends_on, &array->counter);

    const char *wrong = nullptr;
    if (found != 1)
        wrong = found == 0 ? "is not in the record" : "names several items: qualify it with OF";
    else if (!cdc_item_is_integer(array->counter))
        wrong = "is not a whole number";
    else if (!cdc_item_comes_once_before(array->counter, array))
        wrong = "does not come once before it";
    return wrong == nullptr || cdc_flaw_at(s->flaw, array->line, "%s depends on %s, which %s", array->name,
                                           array->depends_on, wrong);
}

static size_t own_alignment(const cdc_item *item)
{
    if (!item->synchronized ||
        (item->storage != CDC_STORED_BINARY && item->picture.category != CDC_PICTURE_NONE))
        return 1;
    return item->usage == CDC_USAGE_DOUBLE ? 8 : item->size == 2 ? 2 : 4;
}

static size_t padding(size_t offset, size_t alignment)
{
    return (alignment - offset % alignment) % alignment;
}

/* Slack follows the field before, so it lies outside a group that starts with an aligned field. */
static size_t slack_before(const cdc_item *item, size_t offset)
{
    while (item->child != nullptr)
        item = item->child;
    return padding(offset, own_alignment(item));
}

static size_t widest_alignment(const surveyor *s, const cdc_item *group)
{
    size_t widest = 1;

    for (size_t i = group->index; i < group->end; i++) {
        const cdc_item *item = s->copybook->items[i];

        if (item->child == nullptr && own_alignment(item) > widest)
            widest = own_alignment(item);
    }
    return widest;
}

static bool place_children(surveyor *s, cdc_item *group, size_t *viewed);

static bool place(surveyor *s, cdc_item *item, size_t *viewed)
{
    size_t element = item->size;

    item->after_variable = s->after_variable;
    if (item->child == nullptr && s->after_variable && own_alignment(item) > 1)
        return cdc_flaw_at(s->flaw, item->line, "SYNCHRONIZED is not supported after OCCURS DEPENDING ON");
    if (item->depends_on != nullptr && !find_counter(s, item))
        return false;
    if (item->occurs_min > 0 && item->counter == nullptr)
        return cdc_flaw_at(s->flaw, item->line, "%s has a range of sizes but no DEPENDING ON", item->name);
    if (item->child != nullptr && !place_children(s, item, &element))
        return false;
    if (item->child != nullptr && item->occurs_max > 0)
        item->tail = padding(item->size, widest_alignment(s, item));
    item->size += item->tail;
    s->after_variable |= item->counter != nullptr;
    *viewed += element * cdc_item_elements(item);
    if (item->offset + item->size * cdc_item_elements(item) > CDC_FILE_RECORD_MAX)
        return cdc_flaw_at(s->flaw, item->line, "%s makes the record longer than %d MiB", item->name,
                           CDC_FILE_RECORD_MAX >> 20);
    return *viewed <= VIEWED_BYTES_MAX ||
           cdc_flaw_at(s->flaw, item->line, "the fields, with those that REDEFINES adds, cover over %d MiB",
                       VIEWED_BYTES_MAX >> 20);
}

static bool place_children(surveyor *s, cdc_item *group, size_t *viewed)
{
    size_t end = group->offset;
    cdc_item *first = group->child;

    *viewed = 0;
    for (cdc_item *item = group->child; item != nullptr; item = item->next) {
        if (!item->redefines) {
            first = item;
            item->slack = slack_before(item, end);
        }
        item->offset = item->redefines ? first->offset : end + item->slack;
        if (!place(s, item, viewed))
            return false;

        size_t item_end = item->offset + item->size * cdc_item_elements(item);
        end = item_end > end ? item_end : end;
        if (item->redefines || (item->next != nullptr && item->next->redefines)) {
            /* Shared bytes are as many as the longest use of them, so what follows stays put. */
            first->area = end - first->offset;
            s->after_variable = first->after_variable;
        }
    }
    group->size = end - group->offset;
    return true;
}

bool cdc_copybook_lay_out(cdc_copybook *copybook, cdc_flaw *flaw)
{
    surveyor s = {.copybook = copybook, .flaw = flaw};
    cdc_item *root = copybook->items[0];
    const cdc_item *top = root->child;
    size_t viewed = 0;

    copybook->record =
        top->level == 1 && top->next == nullptr && top->child != nullptr && top->occurs_max == 0 ? top : root;
    return choose_storage(&s, root) && place_children(&s, root, &viewed);
}
