#include "source/table.h"

#include <xxhash.h>

#include "base/memory.h"

void cdc_pack(const ProtobufCMessage *message, cdc_buffer *out)
{
    uint8_t *room = cdc_buffer_reserve(out, protobuf_c_message_get_packed_size(message));

    out->size += protobuf_c_message_pack(message, room);
}

static uint64_t shape_of(cdc_table table, cdc_buffer *scratch)
{
    table.last_number = 0;
    table.relation = 0;
    table.relation_sql = nullptr;
    table.n_identity = 0;
    table.identity_full = false;
    scratch->size = 0;
    cdc_pack(&table.base, scratch);
    return XXH3_64bits(scratch->data, scratch->size);
}

void cdc_relation_set(cdc_relation *relation, const cdc_table *table)
{
    cdc_buffer packed = {};

    cdc_pack(&table->base, &packed);
    cdc_relation_clear(relation);
    cdc_table *copy = cdcproto__table__unpack(nullptr, packed.size, packed.data);
    if (copy == nullptr)
        abort(); /* out of memory: we packed these bytes ourselves */
    relation->table = copy;
    relation->name = cdc_format("%s%s%s", copy->schema, copy->schema[0] ? "." : "", copy->name);
    relation->shape = shape_of(*copy, &packed);
    cdc_buffer_free(&packed);
}

void cdc_relation_clear(cdc_relation *relation)
{
    if (relation->table != nullptr)
        cdcproto__table__free_unpacked(relation->table, nullptr);
    free(relation->name);
    *relation = (cdc_relation){};
}

const cdc_column *cdc_column_by_number(const cdc_table *table, uint32_t number)
{
    for (size_t i = 0; i < table->n_columns; i++)
        if (table->columns[i]->number == number)
            return table->columns[i];
    return nullptr;
}

const cdc_column *cdc_column_by_name(const cdc_table *table, const char *name)
{
    for (size_t i = 0; i < table->n_columns; i++)
        if (strcmp(table->columns[i]->name, name) == 0)
            return table->columns[i];
    return nullptr;
}

bool cdc_numbers_cover(const uint32_t *all, size_t all_count, const uint32_t *part, size_t part_count)
{
    for (size_t i = 0; i < part_count; i++) {
        size_t at = 0;

        while (at < all_count && all[at] != part[i])
            at++;
        if (at == all_count)
            return false;
    }
    return true;
}
