/* report.h - collects what `check` finds, so that one run names every problem. */
#ifndef CDC_REPORT_H
#define CDC_REPORT_H

#include <stddef.h>

#include "base/error.h"

typedef enum { CDC_FINDING_OK, CDC_FINDING_WARNING, CDC_FINDING_PROBLEM } cdc_severity;

typedef struct {
    cdc_severity severity;
    cdc_error text; /* its hint is the statement or setting that fixes it */
} cdc_finding;

/* All zeros is an empty report. */
typedef struct {
    cdc_finding *findings;
    size_t count;
} cdc_report;

/* Returns the finding's text for cdc_detail and cdc_hint; valid until the next one is added. */
[[gnu::format(printf, 3, 4)]] cdc_error *cdc_report_add(cdc_report *report, cdc_severity severity,
                                                        const char *format, ...);
void cdc_report_error(cdc_report *report, const cdc_error *error);
void cdc_report_free(cdc_report *report);

#endif
