/* topic_sample.h - reads the first and the last records of each partition, to tell what wrote a topic. */
#ifndef CDC_TOPIC_SAMPLE_H
#define CDC_TOPIC_SAMPLE_H

#include "schema/registry.h"
#include "sink/sink.h"

typedef struct {
    size_t value_count;   /* records other than tombstones */
    size_t own_count;     /* of those, the ones with a schema whose package names this pipeline and table */
    size_t foreign_count; /* the ones that no cdcproto pipeline wrote */
} cdc_topic_sample;

/* `registry` may be NULL. `table` is NULL for a topic that tables share. */
bool cdc_sample_topic(cdc_sink *sink, cdc_registry *registry, cdc_topic *topic, const char *table,
                      const cdc_table_options *options, cdc_topic_sample *sample, cdc_error *error);

#endif
