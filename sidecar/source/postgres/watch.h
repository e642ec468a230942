/* watch.h - reads the catalog after DDL, and emits it once the stream has passed all that it shows. */
#ifndef CDC_PG_WATCH_H
#define CDC_PG_WATCH_H

#include "source/postgres/adapter.h"

cdc_pg_watch *cdc_pg_watch_new(void);
void cdc_pg_watch_free(cdc_pg_watch *watch); /* accepts NULL */

/* Asks for a catalog that shows the first `commit_count` commits of cdc_pg_unseen. */
void cdc_pg_watch_request(cdc_pg_watch *watch, uint64_t commit_count);
/* Sets the event if a catalog is due. */
bool cdc_pg_watch_next(cdc_pg *pg, cdc_event *event, cdc_error *error);
/* The source's compare_fingerprint. */
void cdc_pg_watch_compare(void *self, const cdc_table_history *history, const cdc_catalog_entry *entry,
                          cdc_table_change *change);

#endif
