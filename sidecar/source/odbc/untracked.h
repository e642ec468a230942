/* untracked.h - follows the rows whose tracking value is NULL, which no range holds, by their contents. */
#ifndef CDC_ODBC_UNTRACKED_H
#define CDC_ODBC_UNTRACKED_H

#include "source/odbc/tracking.h"
#include "source/odbc/feed.h"

/* Sends those that are new or changed since the last call, and keeps progress->digest. `known` holds their
 * hashes between calls, up to a limit; a row that it lacks, as after a restart, is sent again only if the
 * digest shows that something changed. With `silently`, sends no rows. */
bool cdc_odbc_poll_untracked(cdc_odbc_worker *worker, const cdc_odbc_table *table,
                             const cdc_odbc_tracking *tracking, bool silently, cdc_buffer *known,
                             cdc_odbc_progress *progress, cdc_error *error);

#endif
