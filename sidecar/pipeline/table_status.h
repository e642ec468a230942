/* table_status.h - derives a table's status from its state, for `status`, `verify` and /status alike. */
#ifndef CDC_TABLE_STATUS_H
#define CDC_TABLE_STATUS_H

#include "ops/monitor.h"
#include "pipeline/state.h"

/* `stop` is NULL unless an error has stopped the pipeline. */
cdc_table_status cdc_get_table_status(const cdc_state_table *table, const Cdcstate__Stop *stop);

/* Whether the topic is known to differ from its table for a reason other than an ordinary resync. */
bool cdc_is_table_degraded(cdc_table_status status);

/* Updates /status and the metrics. A table is in sync only once its records and state are committed. */
void cdc_publish_table_status(cdc_table_monitor *monitor, const cdc_state_table *table, bool is_committed);

#endif
