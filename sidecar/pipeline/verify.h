/* verify.h - compares a topic with its table while writes go on. */
#ifndef CDC_VERIFY_H
#define CDC_VERIFY_H

#include "pipeline/view.h"

typedef enum {
    CDC_DIFFERENCE_MISSING,
    CDC_DIFFERENCE_EXTRA,
    CDC_DIFFERENCE_ALTERED,
    CDC_DIFFERENCE_KINDS
} cdc_difference;

enum { CDC_NAMED_DIFFERENCES = 100 };

typedef struct {
    uint64_t rows;
    uint64_t rewritten; /* differed at first, and got a newer record before the pipeline had caught up */
    uint64_t differences[CDC_DIFFERENCE_KINDS];
    cdc_buffer named;       /* a line for each of the first differences of a keyed table */
    const char *impossible; /* why an event log cannot be compared, or NULL */
    bool pipeline_behind; /* it did not catch up, so the differences may be changes that it has yet to deliver
                           */
} cdc_outcome;

/* The view has its source, Kafka and registry open. The caller frees outcome->named. */
bool cdc_verify_table(cdc_view *view, const cdc_relation *listed, cdc_outcome *outcome, cdc_error *error);

static inline uint64_t cdc_outcome_differences(const cdc_outcome *outcome)
{
    return outcome->differences[CDC_DIFFERENCE_MISSING] + outcome->differences[CDC_DIFFERENCE_EXTRA] +
           outcome->differences[CDC_DIFFERENCE_ALTERED];
}

#endif
