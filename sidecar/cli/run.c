#include "base/clock.h"
#include "base/memory.h"
#include "cli/commands.h"
#include "ops/log.h"
#include "ops/monitor.h"
#include "pipeline/pipeline.h"
#include "source/source.h"

enum { FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 5000, REPEAT_MS = 60000 };

static bool stops_the_run(const cdc_config *config, const cdc_finding *finding, bool resuming)
{
    if (finding->severity != CDC_FINDING_PROBLEM)
        return false;
    if (finding->text.class != CDC_ERROR_TABLE)
        return true;
    /* The pipeline meets a table's error itself, and knows whether to park that table. */
    bool parks = config->defaults.on_table_error == CDC_TABLE_ERROR_PARK;
    for (size_t i = 0; i < config->table_count; i++)
        parks |= config->tables[i].options.on_table_error == CDC_TABLE_ERROR_PARK;
    return !resuming && !parks;
}

/* Logs all findings but the one that it returns: a lasting problem if there is one, else an outage. */
static bool passes_checks(const cdc_config *config, cdc_error *error)
{
    cdc_report report = {};
    const cdc_finding *worst = nullptr;
    bool resuming = false, outage = false;

    cdc_pipeline_check(config, CDC_CHECK_BEFORE_RUN, &report, &resuming);
    const cdc_finding *end = report.findings + report.count;
    for (const cdc_finding *finding = report.findings; finding < end; finding++)
        outage |= finding->severity == CDC_FINDING_PROBLEM && finding->text.class == CDC_ERROR_RETRY;
    /* During an outage it is not known whether the pipeline has run before. */
    for (const cdc_finding *finding = report.findings; finding < end; finding++)
        if (stops_the_run(config, finding, resuming || outage) &&
            (worst == nullptr || finding->text.class != CDC_ERROR_RETRY))
            worst = finding;
    for (const cdc_finding *finding = report.findings; finding < end; finding++)
        if (finding != worst && finding->severity != CDC_FINDING_OK &&
            (worst == nullptr || worst->text.class != CDC_ERROR_RETRY))
            cdc_log_error(stops_the_run(config, finding, resuming) ? CDC_LOG_ERROR : CDC_LOG_WARNING,
                          &finding->text);
    if (worst != nullptr)
        *error = worst->text;
    cdc_report_free(&report);
    return worst == nullptr;
}

typedef struct {
    cdc_error error;
    int64_t at_ms;
} logged_outage;

static void log_outage(const cdc_error *error, bool is_new, logged_outage *last)
{
    if (!is_new && strcmp(error->message, last->error.message) == 0 && cdc_now_ms() - last->at_ms < REPEAT_MS)
        return;
    *last = (logged_outage){*error, cdc_now_ms()};
    cdc_log_error(CDC_LOG_WARNING, error);
    cdc_log(CDC_LOG_INFO, "trying again every few seconds, from the stored position");
}

/* WAL piles up fastest while Kafka or the registry is out, when no session is there to measure it. */
static void measure_backlog(const cdc_config *config)
{
    cdc_source source = {};
    cdc_source_status status;
    cdc_error ignored;

    if (config->http.listen == nullptr)
        return;
    bool known = cdc_source_open(&source, config, &ignored) && source.ops->status != nullptr &&
                 source.ops->status(source.self, &status, &ignored);
    cdc_monitor.lag_bytes = known ? status.lag_bytes : -1;
    cdc_monitor.retained_bytes = known ? status.retained_bytes : -1;
    cdc_source_close(&source);
}

static int run_sessions(const cdc_config *config, cdc_run run)
{
    int64_t pause = FIRST_PAUSE_MS;
    logged_outage last = {};
    cdc_error error;

    cdc_catch_stop_signals();
    while (!((run.started || passes_checks(config, &error)) && cdc_pipeline_run(config, &run, &error))) {
        if (error.class == CDC_ERROR_RETRY && cdc_stop_requested())
            break;
        /* With no brokers there is no stored position to go on from. */
        if (error.class != CDC_ERROR_RETRY || config->kafka.brokers == nullptr)
            return cdc_exit_with(&error);
        pause = run.progressed ? FIRST_PAUSE_MS : pause * 2 < LONGEST_PAUSE_MS ? pause * 2 : LONGEST_PAUSE_MS;
        bool progressed = run.progressed;
        run.progressed = false;
        cdc_monitor_error(&error);
        log_outage(&error, progressed, &last);
        cdc_monitor.phase = CDC_PHASE_WAITING;
        cdc_monitor.alive_at_ms = cdc_now_ms();
        measure_backlog(config);
        if (!cdc_sleep_ms(pause / 2 + cdc_unix_micros() % (pause / 2)))
            break;
    }
    if (!cdc_stop_requested())
        return 0;
    cdc_log(CDC_LOG_INFO, run.until_caught_up ? "stopped before it had caught up" : "stopped");
    return run.until_caught_up ? 1 : 0;
}

int cdc_command_run(const cdc_config *config, const cdc_arguments *arguments)
{
    cdc_run run = {.lease = cdc_lease_new(config),
                   .until_caught_up =
                       arguments->until_caught_up || config->source.snapshot == CDC_SNAPSHOT_ONLY,
                   .recover = arguments->recover};
    int exit_code = run_sessions(config, run);

    cdc_lease_free(run.lease);
    return exit_code;
}
