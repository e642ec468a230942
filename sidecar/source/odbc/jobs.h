/* jobs.h - what a worker thread can be set to do. */
#ifndef CDC_ODBC_JOBS_H
#define CDC_ODBC_JOBS_H

#include "source/odbc/feed.h"

/* Each sends a batch marked `last` once: when it has caught up, or when the read is over. */
cdc_odbc_job cdc_odbc_poll;           /* follows its tables by their tracking values */
cdc_odbc_job cdc_odbc_follow_changes; /* merges its tables' changes into one stream */
cdc_odbc_job cdc_odbc_read_table;     /* reads its one table; a cursor, in or out, is that of progress 0 */

#endif
