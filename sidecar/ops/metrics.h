/* metrics.h - the monitor's figures in Prometheus's text format. */
#ifndef CDC_METRICS_H
#define CDC_METRICS_H

#include "buffer.h"

void cdc_metrics_write(const char *pipeline, cdc_buffer *out);

#endif
