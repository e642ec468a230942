/* consumers.h - finds the versions of a subject from which a consumer can no longer read every column. The
 * registry calls such changes compatible, and the consumer gets no error. */
#ifndef CDC_CONSUMERS_H
#define CDC_CONSUMERS_H

#include "base/error.h"
#include "schema/evolve.h"

typedef struct {
    const cdc_evolution *evolution;
    const cdc_ledger *ledger; /* bound to evolution->wanted, with every version absorbed */
    const cdc_tree *written;  /* the schema of new records, with its inputs set */
    cdc_buffer versions, reasons;
    size_t version_count;
} cdc_consumer_check;

void cdc_consumer_check_add_version(cdc_consumer_check *check, const cdc_tree *version,
                                    uint32_t version_number);

/* Frees the check. Returns whether any version is affected, and then sets `warning`. */
bool cdc_consumer_check_finish(cdc_consumer_check *check, cdc_error *warning);

#endif
