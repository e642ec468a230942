/* omission_report.h - warns of the relations whose rows a captured table returns and its topic omits. */
#ifndef CDC_OMISSION_REPORT_H
#define CDC_OMISSION_REPORT_H

#include "source/source.h"

void cdc_report_omitted_relations(const cdc_catalog *catalog, cdc_report *report);

/* The warnings that the previous catalog had, as sorted digests. All zeros is empty. */
typedef struct {
    uint64_t *digests;
    size_t count;
} cdc_logged_omissions;

/* Logs those that are not in *logged, and replaces it. The caller frees logged->digests. */
void cdc_log_new_omitted_relations(const cdc_catalog *catalog, cdc_logged_omissions *logged);

#endif
