#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "pipeline/pipeline.h"

static void print_finding(const cdc_finding *finding)
{
    static const char *const labels[] = {"ok", "warning", "problem"};
    const cdc_error *text = &finding->text;

    printf("%-8s %s\n", labels[finding->severity], text->message);
    for (const char *line = text->detail; *line != 0; line += strspn(line, "\n")) {
        int length = (int)strcspn(line, "\n");

        printf("         %.*s\n", length, line);
        line += length;
    }

    if (text->hint[0] != 0)
        printf("    fix: %s\n", text->hint);
}

int cdc_command_check(const cdc_config *config, const cdc_arguments *arguments)
{
    cdc_report report = {};
    size_t problems = 0;
    bool resuming = false, bad_configuration = false;

    cdc_pipeline_check(config, arguments->register_schemas ? CDC_CHECK_REGISTER : CDC_CHECK_ONLY, &report,
                       &resuming);
    /* The worst come last, where many tables cannot bury them. */
    for (cdc_severity severity = CDC_FINDING_OK; severity <= CDC_FINDING_PROBLEM; severity++)
        for (size_t i = 0; i < report.count; i++)
            if (report.findings[i].severity == severity)
                print_finding(&report.findings[i]);
    for (size_t i = 0; i < report.count; i++) {
        const cdc_finding *finding = &report.findings[i];

        problems += finding->severity == CDC_FINDING_PROBLEM;
        bad_configuration |=
            finding->severity == CDC_FINDING_PROBLEM && finding->text.class == CDC_ERROR_CONFIG;
    }
    printf(problems == 1 ? "%zu problem\n" : "%zu problems\n", problems);
    cdc_report_free(&report);
    return bad_configuration ? 2 : problems > 0;
}
