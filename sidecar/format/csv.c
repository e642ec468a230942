/* csv.c - a record as one line of RFC 4180, with no line end. NULL is an empty cell and the empty string is
 * "". Cells keep their places: those of dropped columns stay empty, and new ones go at the end. */
#include "base/memory.h"
#include "format/printer.h"
#include "format/writers.h"

typedef struct {
    uint32_t since;
    size_t leaf; /* its place in a walk of the plan */
} cell;

typedef struct {
    size_t start, end;
} span;

struct cdc_csv {
    const cdc_tree_plan *plan;
    uint8_t delimiter;
    size_t count;
    cell *cells;   /* in the line's order */
    bool in_order; /* which is the walk's */
    span *spans;   /* by leaf, in `text` */
    size_t next;
    cdc_buffer text;
};

static bool is_leaf(const cdc_member *member)
{
    return member->child == nullptr || member->child->array || member->repeated;
}

static void collect_cells(const cdc_tree_plan *plan, const cdc_tree *tree, uint32_t message, uint32_t since,
                          cdc_buffer *cells)
{
    for (size_t i = 0; i < plan->count; i++) {
        const cdc_member *member = &plan->members[i];
        const cdc_tree_field *field = tree->messages[message]->fields[i];
        cell found = {field->since > since ? field->since : since, cells->size / sizeof found};

        if (is_leaf(member))
            cdc_buffer_append(cells, &found, sizeof found);
        else
            collect_cells(member->child, tree, field->message, found.since, cells);
    }
}

static int compare_cells(const void *a, const void *b)
{
    const cell *left = a, *right = b;

    if (left->since != right->since)
        return left->since < right->since ? -1 : 1;
    return (left->leaf > right->leaf) - (left->leaf < right->leaf);
}

cdc_csv *cdc_csv_new(const cdc_tree_plan *plan, const cdc_tree *tree, char delimiter)
{
    cdc_csv *csv = cdc_allocate(1, sizeof *csv);
    cdc_buffer cells = {};

    cdc_buffer_reserve(&cells, 1);
    collect_cells(plan, tree, 0, 0, &cells);
    *csv = (cdc_csv){.plan = plan,
                     .delimiter = (uint8_t)delimiter,
                     .count = cells.size / sizeof(cell),
                     .cells = (void *)cells.data,
                     .in_order = true};
    csv->spans = cdc_allocate(csv->count + 1, sizeof *csv->spans);
    qsort(csv->cells, csv->count, sizeof *csv->cells, compare_cells);
    for (size_t i = 0; i < csv->count; i++)
        csv->in_order &= csv->cells[i].leaf == i;
    return csv;
}

void cdc_csv_free(cdc_csv *csv)
{
    if (csv == nullptr)
        return;
    free(csv->cells);
    free(csv->spans);
    cdc_buffer_free(&csv->text);
    free(csv);
}

static inline bool needs_quotes(cdc_bytes text, uint8_t delimiter)
{
    size_t at = 0;
    uint64_t special = 0;

    while ((special = cdc_special_bytes(cdc_text_word(text, at), delimiter)) == 0)
        at += sizeof special;
    return at + (size_t)__builtin_ctzll(special) / 8 < text.size;
}

/* Quotes, in place, the text from `start` on. */
[[gnu::noinline]] static void quote(cdc_buffer *out, size_t start)
{
    size_t size = out->size - start, quotes = 0;
    uint8_t *text = cdc_buffer_reserve(out, 1) - size;

    for (const uint8_t *at = text; (at = memchr(at, '"', (size_t)(text + size - at))) != nullptr; at++)
        quotes++;
    text = cdc_buffer_reserve(out, quotes + 2) - size;
    out->size += quotes + 2;
    /* From the back, each run moves up by the quotes that are added before it, and gets one after it. */
    for (size_t left = quotes + 1; left > 0; left--) {
        size_t searched = size - (left <= quotes);
        size_t from = left > 1 ? (size_t)((uint8_t *)memrchr(text, '"', searched) - text) + 1 : 0;

        memmove(text + from + left, text + from, size - from);
        text[size + left] = '"';
        size = from;
    }
    text[0] = '"';
}

static inline void quote_if_needed(const cdc_csv *csv, cdc_buffer *out, size_t start)
{
    if (out->size == start || needs_quotes((cdc_bytes){out->data + start, out->size - start}, csv->delimiter))
        quote(out, start);
}

static bool may_need_quotes(const cdc_member *member)
{
    return member->type == CDC_TYPE_STRING || member->type == CDC_TYPE_BYTES || member->child != nullptr ||
           member->repeated;
}

static inline void end_cell(cdc_csv *csv, cdc_buffer *out, size_t start)
{
    cdc_buffer_append_byte(out, csv->delimiter);
    csv->spans[csv->next++] = (span){start, out->size};
}

static void put_cells(const cdc_tree_plan *plan, cdc_buffer *out)
{
    cdc_csv *csv = plan->context->csv;

    for (size_t i = 0; i < plan->count; i++) {
        const cdc_member *member = &plan->members[i];
        bool present = member->slot->present;
        size_t start = out->size;

        if (!is_leaf(member) && csv->in_order && present) {
            cdc_member_write_message(member, member->slot->value.bytes, put_cells, out);
        } else if (!is_leaf(member)) {
            cdc_tree_plan_load(member->child, present ? member->slot->value.bytes : (cdc_bytes){});
            put_cells(member->child, out);
        } else {
            if (present && cdc_text_write_member(member, out) && may_need_quotes(member))
                quote_if_needed(csv, out, start);
            end_cell(csv, out, start);
        }
    }
}

static void put_names(cdc_csv *csv, const cdc_tree_plan *plan, const cdc_tree *tree, uint32_t message,
                      const char *prefix)
{
    for (size_t i = 0; i < plan->count; i++) {
        const cdc_member *member = &plan->members[i];
        const cdc_tree_field *field = tree->messages[message]->fields[i];
        char *name = cdc_format("%s%s%s", prefix, field->name, is_leaf(member) ? "" : ".");
        size_t start = csv->text.size;

        if (is_leaf(member)) {
            cdc_buffer_append_text(&csv->text, name);
            quote_if_needed(csv, &csv->text, start);
            end_cell(csv, &csv->text, start);
        } else {
            put_names(csv, member->child, tree, field->message, name);
        }
        free(name);
    }
}

static void put_in_order(const cdc_csv *csv, cdc_buffer *out)
{
    for (size_t i = 0; i < csv->count; i++) {
        span place = csv->spans[csv->cells[i].leaf];

        cdc_buffer_append(out, csv->text.data + place.start, place.end - place.start);
    }
}

void cdc_csv_write(cdc_csv *csv, cdc_buffer *out)
{
    csv->next = csv->text.size = 0;
    csv->plan->context->csv = csv;
    put_cells(csv->plan, csv->in_order ? out : &csv->text);
    if (!csv->in_order)
        put_in_order(csv, out);
    out->size -= csv->count > 0;
}

void cdc_csv_write_header(cdc_csv *csv, const cdc_tree *tree, cdc_buffer *out)
{
    csv->next = csv->text.size = 0;
    put_names(csv, csv->plan, tree, 0, "");
    put_in_order(csv, out);
    out->size -= csv->count > 0;
    cdc_buffer_append_byte(out, '\n');
}

/* Unquotes the cell at `*at` into csv->text, and steps past its delimiter. A NULL gets the empty span; any
 * other cell's has one more byte at its end. */
static bool take_cell(cdc_csv *csv, cdc_bytes line, size_t *at, span *place)
{
    bool quoted = *at < line.size && line.data[*at] == '"', open = quoted;

    place->start = csv->text.size;
    for (*at += quoted; *at < line.size && (open || line.data[*at] != csv->delimiter); ++*at) {
        if (open && line.data[*at] == '"') {
            open = *at + 1 < line.size && line.data[*at + 1] == '"';
            if (!open)
                continue;
            ++*at;
        }
        cdc_buffer_append_byte(&csv->text, line.data[*at]);
    }
    if (quoted || csv->text.size > place->start)
        cdc_buffer_append_byte(&csv->text, 0);
    place->end = csv->text.size;
    ++*at;
    return !open;
}

/* Returns whether any cell had a value. */
static bool put_object(cdc_csv *csv, const cdc_tree_plan *plan, cdc_buffer *out)
{
    size_t start = out->size;
    bool any = false;

    for (size_t i = 0; i < plan->count; i++) {
        const cdc_member *member = &plan->members[i];
        span place = is_leaf(member) ? csv->spans[csv->next++] : (span){};

        cdc_json_put_label(member, out);
        size_t value_start = out->size;
        if (is_leaf(member) ? place.end == place.start : !put_object(csv, member->child, out)) {
            out->size = value_start;
            cdc_buffer_append_text(out, "null");
            continue;
        }
        any = true;
        if (!is_leaf(member))
            continue;
        cdc_bytes text = {csv->text.data + place.start, place.end - place.start - 1};
        if (member->child != nullptr || member->repeated)
            cdc_buffer_append(out, text.data, text.size);
        else
            cdc_json_string(out, text);
    }
    cdc_json_close_object(out, start);
    return any;
}

bool cdc_csv_to_json(cdc_csv *csv, cdc_bytes line, cdc_buffer *out)
{
    size_t at = 0;

    csv->next = csv->text.size = 0;
    for (size_t i = 0; i < csv->count; i++)
        if (!take_cell(csv, line, &at, &csv->spans[csv->cells[i].leaf]))
            return false;
    put_object(csv, csv->plan, out);
    return true;
}
