/* health.h - what /healthz, /readyz and /status say. */
#ifndef CDC_HEALTH_H
#define CDC_HEALTH_H

#include "buffer.h"
#include "config/config.h"

/* Each appends a line that gives the reason.
 * Healthy: a restart would not help. That holds for a standby, and while another service is out.
 * Ready: streaming, or standing by to take over. */
bool cdc_is_healthy(const cdc_config *config, cdc_buffer *reason);
bool cdc_is_ready(const cdc_config *config, cdc_buffer *reason);

void cdc_status_write(const cdc_config *config, cdc_buffer *out);

#endif
