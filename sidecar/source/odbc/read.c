#include "base/memory.h"
#include "source/odbc/jobs.h"
#include "source/odbc/scan.h"
#include "source/odbc/sql.h"
#include "source/odbc/tracking.h"

/* The rows that polling has passed: an event log must not get the others twice. A range that is partly
 * delivered counts as passed. */
static bool filter_delivered(cdc_odbc_worker *worker, const cdc_odbc_table *table, char **filter,
                             cdc_error *error)
{
    const cdc_odbc_progress *progress = cdc_odbc_bookmark_find(&worker->resume, table->id);
    cdc_odbc_tracking tracking;
    cdc_buffer passed = {};
    bool ok = cdc_odbc_tracking_of(&worker->link, worker->config, table, &tracking, error);

    if (ok && progress != nullptr && progress->method == tracking.method)
        cdc_odbc_tracking_compare(&tracking, worker->link.dialect,
                                  "<=", progress->cursor.size > 0 ? progress->bound : progress->mark,
                                  &passed);
    if (ok)
        cdc_odbc_join(&passed, " OR ", cdc_format("%s IS NULL", tracking.sql));
    *filter = cdc_odbc_take(&passed);
    free(tracking.sql);
    return ok;
}

bool cdc_odbc_read_table(cdc_odbc_worker *worker, cdc_error *error)
{
    const cdc_odbc_table *table = worker->tables.items[0];
    cdc_odbc_mode mode = worker->config->source.odbc.mode;
    cdc_odbc_progress *place = cdc_odbc_bookmark_find(&worker->resume, 0);
    cdc_odbc_scan scan;
    char *filter = nullptr;
    bool ok = cdc_odbc_table_unchanged(&worker->link, table, error) &&
              (!worker->exact || mode == CDC_ODBC_BULK || mode == CDC_ODBC_CHANGES ||
               filter_delivered(worker, table, &filter, error));

    cdc_odbc_scan_init(&scan, worker->config);
    scan.from = cdc_format("%s t", table->from);
    cdc_odbc_scan_select_columns(&scan, table);
    if (!worker->exact)
        cdc_odbc_scan_order_by_key(&scan, table);
    cdc_odbc_scan_restart(&scan, filter, cdc_odbc_scan_load(&scan, cdc_buffer_bytes(&place->cursor)));
    while (ok && !scan.done && cdc_odbc_wanted(worker)) {
        cdc_odbc_batch *batch = cdc_odbc_batch_new();

        ok = cdc_odbc_scan_fill(&scan, worker, table, CDC_EVENT_READ_ROW, batch, error);
        cdc_odbc_scan_save(&scan, &place->cursor);
        cdc_odbc_bookmark_put(&batch->progress, place);
        batch->last = scan.done;
        if (ok)
            cdc_odbc_send(worker, batch);
        else
            cdc_odbc_batch_free(batch);
    }
    cdc_odbc_scan_free(&scan);
    return ok;
}
