/* transaction_monitor.h - detects hanging transactions on the pipeline's topics. A broker that loses a
 * transaction's marker leaves it open, and read-committed consumers stop at its first record. */
#ifndef CDC_TRANSACTION_MONITOR_H
#define CDC_TRANSACTION_MONITOR_H

#include "pipeline/session.h"

typedef struct cdc_transaction_monitor cdc_transaction_monitor;

cdc_transaction_monitor *cdc_transaction_monitor_open(cdc_session *session);
void cdc_transaction_monitor_close(cdc_transaction_monitor *monitor);

/* Reports each hanging transaction once, and requests a resync of its topic's tables. It examines those that
 * the previous call found open too, or all if `is_final`. It may commit, so call it between source
 * transactions. */
bool cdc_transaction_monitor_poll(cdc_transaction_monitor *monitor, bool is_final, cdc_error *error);

#endif
