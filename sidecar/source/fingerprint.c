#include "source/fingerprint.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/order.h"

bool cdc_ids_contain(cdc_ids ids, uint64_t id)
{
    return ids.count > 0 && bsearch(&id, ids.items, ids.count, sizeof id, cdc_compare_uint64) != nullptr;
}

void cdc_ids_add(cdc_ids *ids, uint64_t id)
{
    if (cdc_ids_contain(*ids, id))
        return;
    size_t index = ids->count++;

    ids->items = cdc_reallocate(ids->items, ids->count * sizeof id);
    for (; index > 0 && ids->items[index - 1] > id; index--)
        ids->items[index] = ids->items[index - 1];
    ids->items[index] = id;
}

void cdc_table_change_require(cdc_table_change *change, cdc_resync_scope scope, const char *reason_format,
                              ...)
{
    va_list arguments;

    if (change->scope == scope || change->scope == CDC_SCOPE_TABLE)
        return;
    change->scope = change->scope == CDC_SCOPE_NONE ? scope : CDC_SCOPE_TABLE;
    va_start(arguments, reason_format);
    (void)vsnprintf(change->reason, sizeof change->reason, reason_format, arguments);
    va_end(arguments);
}

void cdc_table_change_require_partition(cdc_table_change *change, uint64_t partition_id)
{
    cdc_ids_add(&change->partitions, partition_id);
    cdc_table_change_require(change, CDC_SCOPE_PARTITIONS, "a partition (OID %" PRIu64 ") was attached",
                             partition_id);
}
