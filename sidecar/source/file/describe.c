/* describe.c - makes the table that a copybook's records are rows of. */
#include <ctype.h>
#include <xxhash.h>

#include "base/memory.h"
#include "source/file/plan.h"

/* Columns and names are indexed like the items. The children of all groups share one array. */
typedef struct {
    cdc_plan *plan;
    const cdc_table_options *options;
    cdc_column *columns;
    char **names;
    cdc_column **children;
    size_t children_used;
    const cdc_item *clash;
} describer;

/* What a group passes down to its fields. */
typedef struct {
    bool lenient;
    bool in_key;
} context;

static char *column_name(const char *cobol_name, size_t size)
{
    char *name = cdc_allocate(size + 1, 1), *end = name;

    for (size_t i = 0; i < size; i++)
        if (strchr(":()", cobol_name[i]) == nullptr)
            *end++ = (char)(cobol_name[i] == '-' ? '_' : tolower((unsigned char)cobol_name[i]));
    return name;
}

static char *table_name(const cdc_plan *plan)
{
    const cdc_item *record = plan->copybook.record;
    const char *file = basename(plan->options->copybook);

    if (plan->options->record_name != nullptr)
        return cdc_copy_text(plan->options->record_name);
    if (strcmp(record->name, "FILLER") != 0)
        return column_name(record->name, strlen(record->name));
    return column_name(file, file[0] != 0 ? 1 + strcspn(file + 1, ".") : 0);
}

static void name_column(describer *d, const cdc_item *item)
{
    char *name = column_name(item->name, strlen(item->name));
    size_t ordinal = 1;

    for (const cdc_item *elder = item->parent->child; elder != item; elder = elder->next)
        ordinal += d->names[elder->index] != nullptr && strcmp(elder->name, item->name) == 0;
    d->names[item->index] = ordinal > 1 ? cdc_format("%s_%zu", name, ordinal) : cdc_copy_text(name);
    free(name);
    for (const cdc_item *elder = item->parent->child; elder != item; elder = elder->next)
        if (d->names[elder->index] != nullptr && strcmp(d->names[elder->index], d->names[item->index]) == 0)
            d->clash = item;
}

/* True if several of the items that share `first`'s bytes have no rule, and so are live together. */
static bool has_undecided_views(const cdc_plan *plan, const cdc_item *first)
{
    size_t views = 0;

    for (const cdc_item *item = first; item == first || (item != nullptr && item->redefines);
         item = item->next)
        views += !plan->fields[item->index].left_out && plan->fields[item->index].rule.field == nullptr;
    return views > 1;
}

static bool is_message(Cdcproto__Kind kind)
{
    return kind == CDCPROTO__KIND__KIND_GROUP || kind == CDCPROTO__KIND__KIND_DATE ||
           kind == CDCPROTO__KIND__KIND_TIMESTAMP;
}

static bool can_be_blank(const cdc_field_plan *field)
{
    return (field->kind == CDCPROTO__KIND__KIND_DECIMAL && field->storage != CDC_STORED_BINARY) ||
           field->kind == CDCPROTO__KIND__KIND_DATE || field->kind == CDCPROTO__KIND__KIND_TIME ||
           field->kind == CDCPROTO__KIND__KIND_TIMESTAMP;
}

static void set_precision(const cdc_item *item, cdc_column *column)
{
    /* A binary field may hold more than its picture says: up to 2.41 digits for each byte. */
    int digits = item->storage == CDC_STORED_BINARY ? (int)item->size * 241 / 100 + 1 : item->picture.digits;
    int scale = item->picture.scale;

    column->scale = scale > 0 ? scale : 0;
    column->precision = (uint32_t)(scale < 0 ? digits - scale : digits > scale ? digits : scale);
}

static size_t describe_children(describer *d, const cdc_item *group, context above, cdc_column ***children);

static bool describe_item(describer *d, const cdc_item *item, context within)
{
    cdc_field_plan *field = &d->plan->fields[item->index];
    cdc_column *column = &d->columns[item->index];

    cdcproto__column__init(column);
    name_column(d, item);
    column->name = d->names[item->index];
    if (item->parent == d->plan->copybook.record) {
        within.in_key = cdc_strings_have(&d->options->key, column->name);
        /* Nobody is served by stopping at a column that is left out. */
        within.lenient |= !cdc_config_captures_column(d->options, column->name);
    }
    field->in_key = within.in_key;
    field->lenient = within.lenient && !within.in_key;
    field->nullable = item->occurs_max == 0 && (item->redefines || item->area > 0 || field->lenient ||
                                                (can_be_blank(field) && !within.in_key));
    field->place.form = field->nullable && !is_message(field->kind) ? CDC_FORM_WRAPPED : CDC_FORM_PLAIN;
    column->kind = field->kind;
    column->nullable = field->nullable;
    column->shape = item->occurs_max > 0 ? CDCPROTO__SHAPE__SHAPE_REPEATED : CDCPROTO__SHAPE__SHAPE_SINGLE;
    if (field->kind == CDCPROTO__KIND__KIND_DECIMAL)
        set_precision(item, column);
    if (field->kind != CDCPROTO__KIND__KIND_GROUP)
        return true;
    column->n_children = describe_children(d, item, within, &column->children);
    return column->n_children > 0;
}

static size_t describe_children(describer *d, const cdc_item *group, context above, cdc_column ***children)
{
    cdc_plan *plan = d->plan;
    uint32_t count = 0;
    bool undecided = false;

    *children = d->children + d->children_used;
    for (const cdc_item *item = group->child; item != nullptr; item = item->next)
        d->children_used++;
    for (const cdc_item *item = group->child; item != nullptr; item = item->next) {
        cdc_field_plan *field = &plan->fields[item->index];

        if (!item->redefines)
            undecided = has_undecided_views(plan, item);
        bool shared = undecided && field->rule.field == nullptr;
        if (field->left_out || !describe_item(d, item, (context){above.lenient || shared, above.in_key}))
            continue;
        d->columns[item->index].number = field->place.number = ++count;
        (*children)[count - 1] = &d->columns[item->index];
        if (shared && plan->undecided == nullptr)
            plan->undecided = item;
        /* In an array, the next element follows too. */
        if (plan->follower == nullptr &&
            (item->after_variable || (item->counter != nullptr && group->in_array)))
            plan->follower = item;
    }
    return count;
}

/* A copybook has no keys, so the configured one is taken on trust. */
static void set_key(const cdc_strings *names, cdc_table *table, Cdcproto__UniqueKey *key)
{
    for (size_t i = 0; i < names->count; i++) {
        const cdc_column *column = cdc_column_by_name(table, names->items[i]);

        if (column == nullptr || column->nullable || column->shape != CDCPROTO__SHAPE__SHAPE_SINGLE)
            return;
        key->columns[i] = column->number;
    }
    table->key = table->identity = key->columns;
    table->n_key = table->n_identity = key->n_columns = names->count;
    table->n_unique_keys = names->count > 0;
}

bool cdc_plan_describe(cdc_plan *plan, const cdc_config *config, cdc_error *error)
{
    size_t count = plan->copybook.count;
    cdc_table table = CDCPROTO__TABLE__INIT;
    Cdcproto__UniqueKey key = CDCPROTO__UNIQUE_KEY__INIT, *keys[] = {&key};

    table.name = table_name(plan);
    table.id = XXH3_64bits(table.name, strlen(table.name));
    table.unique_keys = keys;
    table.identity_full = true;

    describer d = {.plan = plan,
                   .options = cdc_config_table(config, table.name),
                   .columns = cdc_allocate(count, sizeof(cdc_column)),
                   .names = cdc_allocate(count, sizeof(char *)),
                   .children = cdc_allocate(count, sizeof(cdc_column *))};
    context top = {.lenient = plan->options->bad_fields == CDC_BAD_FIELDS_CAVEAT};
    table.n_columns = describe_children(&d, plan->copybook.record, top, &table.columns);
    plan->hides_any = cdc_config_hides_columns(d.options);
    key.columns = cdc_allocate(d.options->key.count, sizeof *key.columns);
    set_key(&d.options->key, &table, &key);
    cdc_relation_set(&plan->relation, &table);

    if (d.clash != nullptr)
        cdc_fail(error, CDC_ERROR_CONFIG,
                 "copybook \"%s\", line %d: another item of the group is also named %s",
                 plan->options->copybook, d.clash->line, d.names[d.clash->index]);
    else if (table.n_columns == 0)
        cdc_fail(error, CDC_ERROR_CONFIG, "copybook \"%s\" has no field but FILLER", plan->options->copybook);
    for (size_t i = 0; i < count; i++)
        free(d.names[i]);
    free(d.names);
    free(d.columns);
    free(d.children);
    free(key.columns);
    free(table.name);
    return d.clash == nullptr && table.n_columns > 0;
}
