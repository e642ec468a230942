/* monitor.h - what the pipeline tells the metrics and health endpoints about itself.
 * The pipeline's thread writes and the HTTP thread reads. Everything lasts as long as the process. */
#ifndef CDC_MONITOR_H
#define CDC_MONITOR_H

#include <stdatomic.h>

#include "base/error.h"
#include "config/config.h"
#include "format/record.h"

typedef enum {
    CDC_PHASE_STARTING,
    CDC_PHASE_STANDBY,
    CDC_PHASE_STREAMING,
    CDC_PHASE_WAITING, /* for a service that is out */
} cdc_phase;

typedef enum {
    CDC_TABLE_RESYNCING, /* first, as the status of a table of which nothing is known yet */
    CDC_TABLE_SWEEPING,
    CDC_TABLE_RESYNC_REQUESTED,
    CDC_TABLE_IN_SYNC,
    CDC_TABLE_STALE,
    CDC_TABLE_RECOVERING,
    CDC_TABLE_PARKED,
    CDC_TABLE_FAILED,
    CDC_TABLE_GONE,
} cdc_table_status;

/* Unless a working pipeline follows the table, the stored CDC_TABLE_IN_SYNC is named "unknown". */
const char *cdc_get_table_status_name(cdc_table_status status, bool is_followed);

typedef _Atomic int64_t cdc_gauge;

typedef struct {
    cdc_gauge records[CDC_OP_COUNT];
    cdc_gauge bytes[CDC_OP_COUNT];
    cdc_gauge caveats;
    cdc_gauge schema_versions;          /* taken into use by this process */
    cdc_gauge status;                   /* a cdc_table_status */
    cdc_gauge parked, stale, resyncing; /* 0 or 1 */
    cdc_gauge resync_rows, resync_permille;
} cdc_table_monitor;

typedef struct {
    cdc_gauge phase;
    cdc_gauge alive_at_ms;     /* cdc_now_ms of the last turn of the pipeline, or of any wait in it */
    cdc_gauge moved_at_ms;     /* the same, but waits do not count; a stored position does */
    cdc_gauge delivered_at_ms; /* cdc_now_ms when a position was last stored */
    cdc_gauge position;        /* its commit part */
    cdc_gauge lag_ms;          /* from the commit of the last delivered change to its delivery; 0 when idle */
    cdc_gauge lag_bytes, retained_bytes; /* -1 if unknown */
    cdc_gauge queued_records;
    cdc_gauge errors;
} cdc_pipeline_monitor;

extern cdc_pipeline_monitor cdc_monitor;

/* Finds or adds a table's figures. */
cdc_table_monitor *cdc_monitor_table(const char *name);

/* Enters that phase. What this instance knew while it held the claim is now for another to tell. */
void cdc_monitor_stand_by(void);

/* Counts an error, and keeps its message for /status. */
void cdc_monitor_error(const cdc_error *error);

/* For the endpoints: calls `visit` for each table, in the order in which they were added. */
typedef void cdc_table_visitor(const char *name, const cdc_table_monitor *table, void *context);
void cdc_monitor_visit_tables(cdc_table_visitor *visit, void *context);

/* Returns the cdc_now_ms of the last error, or 0 if there was none. */
int64_t cdc_monitor_last_error(cdc_error *error);

/* Returns lag_ms, or -1 while nothing is being delivered. */
int64_t cdc_monitor_get_lag_ms(void);

extern const char *const cdc_phase_names[CDC_PHASE_WAITING + 1];
extern const char *const cdc_monitor_op_names[CDC_OP_COUNT];

/* With one writer, no locked instruction is needed. */
static inline void cdc_gauge_add(cdc_gauge *gauge, int64_t amount)
{
    atomic_store_explicit(gauge, atomic_load_explicit(gauge, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

#endif
