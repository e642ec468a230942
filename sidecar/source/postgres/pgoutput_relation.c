/* Describes a table as of a Relation message, which has names, types and the replica identity. Today's
 * catalog adds the order of the key and the other unique keys, where the message bears them out. */
#include "base/memory.h"
#include "source/postgres/pgoutput.h"
#include "table_rules.h"

enum { MIN_COLUMN_BYTES = 10 }; /* flags, an empty name, a type and its modifier */

typedef struct {
    cdc_table table;
    cdc_column *columns;
    char replica_identity;
    cdc_buffer types; /* for cdc_pg_describe_types */
    Cdcproto__UniqueKey *keys;
} draft;

static char *take_name(cdc_pg *pg, cdc_pgoutput_reader *in)
{
    cdc_buffer name = {};

    cdc_pg_text_to_utf8(pg->text, cdc_pgoutput_string(in), &name);
    return (char *)cdc_buffer_text(&name);
}

static void read_message(cdc_pg *pg, cdc_pgoutput_reader *in, draft *d)
{
    cdc_table *table = &d->table;

    table->schema = take_name(pg, in);
    table->name = take_name(pg, in);
    d->replica_identity = (char)cdc_pgoutput_number(in, 1);
    table->identity_full = d->replica_identity == 'f';
    table->n_columns = cdc_pgoutput_number(in, 2);
    in->failed |= table->n_columns > in->rest.size / MIN_COLUMN_BYTES;
    if (in->failed)
        table->n_columns = 0;
    table->columns = cdc_allocate(table->n_columns, sizeof(cdc_column *));
    table->identity = cdc_allocate(table->n_columns, sizeof *table->identity);
    d->columns = cdc_allocate(table->n_columns, sizeof *d->columns);
    cdc_buffer_append_text(&d->types, "{");
    for (uint32_t i = 0; i < table->n_columns; i++) {
        cdc_column *column = table->columns[i] = &d->columns[i];

        cdcproto__column__init(column);
        column->number = i + 1;
        if ((cdc_pgoutput_number(in, 1) & 1) != 0 && !table->identity_full)
            table->identity[table->n_identity++] = i; /* an index, until the numbers are settled */
        column->name = take_name(pg, in);
        uint32_t type = (uint32_t)cdc_pgoutput_number(in, 4);
        cdc_buffer_format(&d->types, "%s{%u,%d}", i > 0 ? "," : "", type,
                          (int32_t)cdc_pgoutput_number(in, 4));
    }
    cdc_buffer_append_text(&d->types, "}");
}

/* With today's numbers, a table that has not changed since has the very description that the catalog gives.
 */
static void settle_numbers(cdc_table *table, const cdc_table *today)
{
    bool same = today->n_columns == table->n_columns;

    for (size_t i = 0; same && i < table->n_columns; i++)
        same = strcmp(table->columns[i]->name, today->columns[i]->name) == 0;
    for (size_t i = 0; same && i < table->n_columns; i++)
        table->columns[i]->number = today->columns[i]->number;
    /* Other columns can have the same names and positions only after one was added. */
    table->position_epoch = same ? 0 : today->last_number + 1;
    for (size_t i = 0; i < table->n_identity; i++)
        table->identity[i] = table->columns[table->identity[i]]->number;
}

/* Returns NULL unless the table has a column of each one's name. */
static uint32_t *translate(const cdc_table *table, const cdc_table *today, const uint32_t *numbers,
                           size_t count)
{
    uint32_t *translated = cdc_allocate(count, sizeof *translated);

    for (size_t i = 0; i < count; i++) {
        const cdc_column *now = cdc_column_by_number(today, numbers[i]);
        const cdc_column *then = now != nullptr ? cdc_column_by_name(table, now->name) : nullptr;

        if (then == nullptr) {
            free(translated);
            return nullptr;
        }
        translated[i] = then->number;
    }
    return translated;
}

static void add_unique_key(draft *d, uint32_t *columns, size_t count)
{
    Cdcproto__UniqueKey *key = &d->keys[d->table.n_unique_keys];

    if (columns == nullptr)
        return;
    cdcproto__unique_key__init(key);
    key->columns = columns;
    key->n_columns = count;
    d->table.unique_keys[d->table.n_unique_keys++] = key;
}

static void settle_keys(draft *d, const cdc_table *today, bool is_partitioned)
{
    cdc_table *table = &d->table;

    d->keys = cdc_allocate(today->n_unique_keys + 1, sizeof *d->keys);
    table->unique_keys = cdc_allocate(today->n_unique_keys + 1, sizeof(void *));
    for (size_t i = 0; i < today->n_unique_keys; i++)
        add_unique_key(
            d, translate(table, today, today->unique_keys[i]->columns, today->unique_keys[i]->n_columns),
            today->unique_keys[i]->n_columns);
    uint32_t *current_key = translate(table, today, today->key, today->n_key);
    /* The message marks the columns of the identity's index, which under DEFAULT is the primary key of that
     * time. The current key gives their order, and stands in for the primary key where none is marked. */
    bool is_default = d->replica_identity == 'd';
    cdc_column_list key = cdc_choose_key(
        &(cdc_key_candidates){.replica_identity = (char)(is_default ? 'i' : d->replica_identity),
                              .is_partitioned = is_partitioned && !is_default,
                              .primary_key = {current_key, current_key != nullptr ? today->n_key : 0},
                              .identity_index = {table->identity, table->n_identity}});

    table->n_key = key.count;
    table->key = cdc_copy(key.numbers, key.count * sizeof *table->key);
    if (key.numbers == table->identity)
        add_unique_key(d, cdc_copy(key.numbers, key.count * sizeof *table->key), key.count);
    free(current_key);
}

/* The message gives the root's replica identity, while old rows follow each partition's. */
static void limit_identity(cdc_table *table, const cdc_table *today)
{
    if (today->identity_full && !table->identity_full && table->n_identity == 0) {
        memcpy(table->identity, table->key, table->n_key * sizeof *table->key);
        table->n_identity = table->n_key;
    }
    uint32_t *identity =
        today->identity_full ? nullptr : translate(table, today, today->identity, today->n_identity);

    if (identity == nullptr)
        return;
    free(table->identity);
    table->identity = identity;
    table->n_identity = today->n_identity;
    table->identity_full = false;
    table->relation_sql = today->relation_sql;
}

static void free_draft(draft *d)
{
    for (size_t i = 0; i < d->table.n_columns; i++)
        free(d->columns[i].name);
    for (size_t i = 0; i < d->table.n_unique_keys; i++)
        free(d->keys[i].columns);
    void *owned[] = {d->table.schema,      d->table.name, d->table.columns, d->table.identity, d->table.key,
                     d->table.unique_keys, d->columns,    d->keys,          d->types.data};
    for (size_t i = 0; i < CDC_COUNT_OF(owned); i++)
        free(owned[i]);
}

static void finish(cdc_pg *pg, draft *d, const cdc_pg_table *found, cdc_pgoutput_relation *relation)
{
    static const cdc_table gone = CDCPROTO__TABLE__INIT;
    const cdc_table *today = found != nullptr ? found->entry.relation.table : &gone;
    cdc_buffer sql = {};

    cdc_buffer_append_quoted(&sql, "\"", d->table.schema);
    cdc_buffer_append_byte(&sql, '.');
    cdc_buffer_append_quoted(&sql, "\"", d->table.name);
    d->table.relation_sql = (char *)cdc_buffer_text(&sql);
    d->table.id = d->table.relation = relation->oid;
    settle_numbers(&d->table, today);
    settle_keys(d, today, found != nullptr && found->partitioned);
    if (found != nullptr && found->partitioned)
        limit_identity(&d->table, today);
    cdc_pg_assume_nulls(&d->table);
    cdc_relation_set(&relation->described, &d->table);
    relation->captured = cdc_config_captures_relation(pg->config, relation->described.name,
                                                      found != nullptr && found->of_extension);
    cdc_buffer_free(&sql);
}

bool cdc_pgoutput_describe(cdc_pg *pg, cdc_pgoutput_relation *relation, cdc_error *error)
{
    cdc_pgoutput_reader in = {.rest = cdc_buffer_bytes(&relation->message)};
    draft d = {.table = CDCPROTO__TABLE__INIT};
    cdc_pg_tables today = {};

    read_message(pg, &in, &d);
    relation->traits = cdc_reallocate(relation->traits, d.table.n_columns * sizeof *relation->traits);
    bool ok = (!in.failed || cdc_pg_malformed(error, "a Relation message is cut short")) &&
              cdc_pg_describe_types(&pg->sql, cdc_buffer_text(&d.types), d.table.columns, relation->traits,
                                    error) &&
              cdc_pg_describe(&pg->sql, pg->text, pg->config, relation->oid, &today, error);
    if (ok)
        finish(pg, &d, today.count > 0 ? today.items : nullptr, relation);
    cdc_pg_tables_free(&today);
    free_draft(&d);
    return ok;
}
