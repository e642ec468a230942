/* scan.h - reads a topic's committed records between two sets of offsets, in bounded memory. */
#ifndef CDC_SCAN_H
#define CDC_SCAN_H

#include "sink/sink.h"

typedef struct cdc_scan cdc_scan;

typedef enum {
    CDC_SCAN_PROMPT,
    CDC_SCAN_LAZY,        /* two fetches a second, for following a busy topic at no cost */
    CDC_SCAN_UNCOMMITTED, /* prompt, and with the records of open and aborted transactions */
} cdc_scan_pace;

/* `from` and `to` have an offset for each of the topic's partitions. With no `from` it starts at the
 * beginning, and with no `to` it never ends. */
cdc_scan *cdc_scan_open(const cdc_config *config, const cdc_topic *topic, const int64_t *from,
                        const int64_t *to, cdc_scan_pace pace, cdc_error *error);
void cdc_scan_close(cdc_scan *scan); /* accepts NULL */

/* Sets *record, which lasts until the next call, or NULL if none came in time or the scan is done. */
bool cdc_scan_next(cdc_scan *scan, int wait_ms, const rd_kafka_message_t **record, cdc_error *error);
bool cdc_scan_done(const cdc_scan *scan);

typedef bool cdc_record_visitor(void *context, const rd_kafka_message_t *record, cdc_error *error);

/* Visits every record from `from` to the topic's present end, and returns that end for free(); else NULL. */
int64_t *cdc_scan_to_end(cdc_sink *sink, cdc_topic *topic, const int64_t *from, cdc_record_visitor *visit,
                         void *context, cdc_error *error);

static inline cdc_bytes cdc_record_key(const rd_kafka_message_t *record)
{
    return (cdc_bytes){record->key, record->key_len};
}

static inline cdc_bytes cdc_record_value(const rd_kafka_message_t *record)
{
    return (cdc_bytes){record->payload, record->len};
}

#endif
