/* fence.h - waits until no transaction can still commit a value below one that was just read.
 *
 * Databases hand out numbers and times before the commit, so a lower one may appear after a higher. Once
 * every transaction that was open after the higher one was read has ended, nothing more can appear below it.
 */
#ifndef CDC_ODBC_FENCE_H
#define CDC_ODBC_FENCE_H

#include "base/report.h"
#include "source/odbc/result.h"

enum { CDC_ODBC_FENCE_RETRY_MS = 100 };

/* All zeros is a fence that is not raised. */
typedef struct {
    bool raised;
    bool numbers_only; /* it guards no timestamp */
    int64_t raised_at, log_at;
    int stage;
    bool listed;
    cdc_odbc_grid awaited;
} cdc_odbc_fence;

void cdc_odbc_fence_raise(cdc_odbc_fence *fence, bool numbers_only);

/* Looks once, and clears `raised` if the wait is over. */
bool cdc_odbc_fence_try(cdc_odbc_fence *fence, cdc_odbc_link *link, const cdc_config *config,
                        cdc_error *error);
void cdc_odbc_fence_free(cdc_odbc_fence *fence);

/* Says whether late commits are safe here. */
void cdc_odbc_fence_check(cdc_odbc_link *link, const cdc_config *config, bool numbers_only,
                          cdc_report *report);

#endif
