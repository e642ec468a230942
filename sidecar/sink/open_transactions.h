/* open_transactions.h - finds the transactions that hold a partition's last stable offset back. */
#ifndef CDC_OPEN_TRANSACTIONS_H
#define CDC_OPEN_TRANSACTIONS_H

#include "sink/scan.h"

typedef struct {
    cdc_topic *topic;
    int64_t partition;
    int64_t offset; /* of its first record, which is the last stable offset */
} cdc_open_transaction;

/* Appends a cdc_open_transaction to `found` for each partition whose last stable offset is below its end.
 * `consumer` starts as all zeros, keeps the connections between calls, and needs cdc_client_close. */
bool cdc_find_open_transactions(cdc_sink *sink, cdc_client *consumer, cdc_topic *const *topics,
                                size_t topic_count, cdc_buffer *found, cdc_error *error);

/* Visits the transaction's first record, although it is uncommitted. */
bool cdc_visit_first_record(cdc_sink *sink, const cdc_open_transaction *transaction,
                            cdc_record_visitor *visit, void *context, cdc_error *error);

#endif
