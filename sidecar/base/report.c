#include "base/report.h"

#include <stdio.h>

#include "base/memory.h"

static cdc_error *append(cdc_report *report, cdc_severity severity)
{
    report->findings = cdc_reallocate(report->findings, (report->count + 1) * sizeof *report->findings);
    report->findings[report->count] = (cdc_finding){.severity = severity};
    return &report->findings[report->count++].text;
}

cdc_error *cdc_report_add(cdc_report *report, cdc_severity severity, const char *format, ...)
{
    cdc_error *text = append(report, severity);
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text->message, sizeof text->message, format, arguments);
    va_end(arguments);
    return text;
}

void cdc_report_error(cdc_report *report, const cdc_error *error)
{
    *append(report, CDC_FINDING_PROBLEM) = *error;
}

void cdc_report_free(cdc_report *report)
{
    free(report->findings);
    *report = (cdc_report){};
}
