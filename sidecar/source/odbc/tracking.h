/* tracking.h - the value by which a polled table's new rows are told from its old ones. */
#ifndef CDC_ODBC_TRACKING_H
#define CDC_ODBC_TRACKING_H

#include "source/odbc/describe.h"
#include "source/odbc/progress.h"

typedef struct {
    char *sql;                     /* over the alias t */
    const cdc_odbc_column *column; /* the first that it is made of */
    const cdc_odbc_column *second; /* orders rows with equal times where no key does; or NULL */
    bool is_column;                /* it is that column and no more */
    bool is_time, nullable, indexed;
    uint64_t method; /* as in cdc_odbc_progress */
} cdc_odbc_tracking;

/* Fails with class TABLE. The caller frees `sql` in either case. */
bool cdc_odbc_tracking_of(const cdc_odbc_link *link, const cdc_config *config, const cdc_odbc_table *table,
                          cdc_odbc_tracking *tracking, cdc_error *error);

/* Adds "value `comparison` limit" to a list of conditions, unless `limit` is NULL. */
void cdc_odbc_tracking_compare(const cdc_odbc_tracking *tracking, const cdc_odbc_dialect *dialect,
                               const char *comparison, const char *limit, cdc_buffer *conditions);

/* Reads the server's clock that goes with a timestamp, in milliseconds since 1970 as if it showed UTC. */
bool cdc_odbc_tracking_clock(const cdc_odbc_tracking *tracking, cdc_odbc_link *link, const cdc_config *config,
                             int64_t *ms, cdc_error *error);

enum { CDC_ODBC_TIME_TEXT = 32 };
void cdc_odbc_format_seconds(int64_t seconds, char text[CDC_ODBC_TIME_TEXT]);

#endif
