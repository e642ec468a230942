/* old_key.c - the columns of old_key in a table that has no key, but whose partitions each have a replica
 * identity. The identities may differ, so the set only grows, and each record has its partition's columns. */
#include "format/opening.h"
#include "wire.h"

static bool has_name(const Cdcledger__Memory *memory, const char *name)
{
    for (size_t i = 0; i < memory->n_old_key_columns; i++)
        if (strcmp(memory->old_key_columns[i], name) == 0)
            return true;
    return false;
}

void cdc_opening_choose_old_key(cdc_opening *o)
{
    const cdc_table *table = o->table;
    const Cdcledger__Memory stored = *o->memory;
    cdc_columns *columns = &o->codec->envelope.columns;

    o->memory->old_key_columns = nullptr;
    o->memory->n_old_key_columns = 0;
    for (size_t i = 0; columns->key_count == 0 && i < columns->count; i++) {
        cdc_published *item = &columns->items[i];

        item->in_key = has_name(&stored, item->column->name) ||
                       (!table->identity_full &&
                        cdc_numbers_cover(table->identity, table->n_identity, &item->column->number, 1));
        if (item->in_key)
            CDC_PUSH(&o->scratch, o->memory, old_key_columns, item->column->name);
    }
}

bool cdc_codec_can_write_old_key(const cdc_codec *codec, cdc_bytes old_row)
{
    for (cdc_field field; cdc_take_field(&old_row, &field);) {
        const cdc_published *item = cdc_columns_find(&codec->envelope.columns, field.number);

        if (item != nullptr && !item->in_key)
            return false;
    }
    return true;
}
