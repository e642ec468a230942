#include "pipeline/table_status.h"

/* A table that has no topic yet has not been read. */
static bool needs_snapshot(const cdc_stored *stored)
{
    return stored->need != CDCSTATE__NEED__NEED_NOTHING || stored->partitions == 0;
}

cdc_table_status cdc_get_table_status(const cdc_state_table *table, const Cdcstate__Stop *stop)
{
    const cdc_stored *stored = table->stored;

    if (stop != nullptr && strcmp(stop->table, table->name) == 0)
        return CDC_TABLE_FAILED;
    if (stored->absent)
        return CDC_TABLE_GONE;
    if (stored->parked[0] != 0)
        return CDC_TABLE_PARKED;
    if (stored->damaged)
        return CDC_TABLE_RECOVERING;
    if (stored->stale)
        return CDC_TABLE_STALE;
    if (needs_snapshot(stored))
        return stored->read ? CDC_TABLE_SWEEPING : CDC_TABLE_RESYNCING;
    return table->requested > stored->requests_before ? CDC_TABLE_RESYNC_REQUESTED : CDC_TABLE_IN_SYNC;
}

bool cdc_is_table_degraded(cdc_table_status status)
{
    return status == CDC_TABLE_FAILED || status == CDC_TABLE_PARKED || status == CDC_TABLE_RECOVERING ||
           status == CDC_TABLE_STALE;
}

void cdc_publish_table_status(cdc_table_monitor *monitor, const cdc_state_table *table, bool is_committed)
{
    const cdc_stored *stored = table->stored;
    cdc_table_status status = cdc_get_table_status(table, nullptr);

    monitor->resync_rows = (int64_t)stored->rows_read;
    monitor->resync_permille = (int64_t)(stored->fraction_read * 1000);
    if (status == CDC_TABLE_IN_SYNC && !is_committed)
        return;
    monitor->status = status;
    monitor->parked = status == CDC_TABLE_PARKED;
    monitor->stale = stored->stale && !stored->absent;
    monitor->resyncing = needs_snapshot(stored) && !stored->absent;
}
