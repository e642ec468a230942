#include "ops/monitor.h"

#include <pthread.h>
#include <uthash.h>

#include "base/clock.h"
#include "base/memory.h"

typedef struct {
    char *name;
    cdc_table_monitor figures;
    UT_hash_handle hh;
} table_entry;

cdc_pipeline_monitor cdc_monitor = {.lag_bytes = -1, .retained_bytes = -1};

const char *const cdc_phase_names[] = {"starting", "standby", "streaming", "waiting"};
const char *const cdc_monitor_op_names[] = {"insert", "update",   "delete", "before",
                                            "read",   "truncate", "commit", "partial"};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for what follows */
static table_entry *tables;
static cdc_error last_error;
static int64_t last_error_at_ms;

const char *cdc_get_table_status_name(cdc_table_status status, bool is_followed)
{
    static const char *const names[] = {"resyncing",  "sweeping", "resync requested", "in sync", "stale",
                                        "recovering", "parked",   "failed",           "gone"};

    return status == CDC_TABLE_IN_SYNC && !is_followed ? "unknown" : names[status];
}

int64_t cdc_monitor_get_lag_ms(void)
{
    return cdc_monitor.phase == CDC_PHASE_STREAMING ? cdc_monitor.lag_ms : -1;
}

cdc_table_monitor *cdc_monitor_table(const char *name)
{
    table_entry *entry = nullptr;

    pthread_mutex_lock(&lock);
    HASH_FIND_STR(tables, name, entry);
    if (entry == nullptr) {
        entry = cdc_allocate(1, sizeof *entry);
        entry->name = cdc_copy_text(name);
        entry->figures.resyncing = 1;
        HASH_ADD_KEYPTR(hh, tables, entry->name, strlen(entry->name), entry);
    }
    pthread_mutex_unlock(&lock);
    return &entry->figures;
}

void cdc_monitor_visit_tables(cdc_table_visitor *visit, void *context)
{
    pthread_mutex_lock(&lock);
    for (const table_entry *entry = tables; entry != nullptr; entry = entry->hh.next)
        visit(entry->name, &entry->figures, context);
    pthread_mutex_unlock(&lock);
}

void cdc_monitor_stand_by(void)
{
    cdc_monitor.queued_records = cdc_monitor.lag_ms = cdc_monitor.delivered_at_ms = cdc_monitor.moved_at_ms =
        0;
    cdc_monitor.lag_bytes = cdc_monitor.retained_bytes = -1;
    for (table_entry *entry = tables; entry != nullptr; entry = entry->hh.next)
        entry->figures.parked = entry->figures.stale = entry->figures.resyncing = 0;
    cdc_monitor.phase = CDC_PHASE_STANDBY;
}

void cdc_monitor_error(const cdc_error *error)
{
    pthread_mutex_lock(&lock);
    cdc_monitor.errors++;
    last_error = *error;
    last_error_at_ms = cdc_now_ms();
    pthread_mutex_unlock(&lock);
}

int64_t cdc_monitor_last_error(cdc_error *error)
{
    pthread_mutex_lock(&lock);
    int64_t at = last_error_at_ms;
    *error = last_error;
    pthread_mutex_unlock(&lock);
    return at;
}
