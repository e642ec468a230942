/* pipeline.h - runs a source's changes into a sink. */
#ifndef CDC_PIPELINE_H
#define CDC_PIPELINE_H

#include "base/report.h"
#include "pipeline/lease.h"

typedef struct {
    cdc_lease *lease;
    bool until_caught_up;
    bool recover;    /* cleared once the pipeline has caught up */
    bool started;    /* out: a session has begun to stream */
    bool progressed; /* out: it has stored a position since this was last cleared */
} cdc_run;

/* Runs one session. Returns true after a stop signal, or once it has caught up if that was asked for. */
bool cdc_pipeline_run(const cdc_config *config, cdc_run *run, cdc_error *error);

typedef enum {
    CDC_CHECK_BEFORE_RUN, /* asks the registry nothing about schemas */
    CDC_CHECK_ONLY,
    CDC_CHECK_REGISTER,
} cdc_check_mode;

/* Tests the source, the tables, Kafka and the registry. Sets *resuming if the pipeline has run before. */
void cdc_pipeline_check(const cdc_config *config, cdc_check_mode mode, cdc_report *report, bool *resuming);

#endif
