/* log.h - events on stderr: JSON lines, or text with detail and hint indented. Safe from any thread. */
#ifndef CDC_LOG_H
#define CDC_LOG_H

#include "base/error.h"
#include "config/config.h"

void cdc_log_configure(cdc_log_format format, cdc_log_level level);
[[gnu::format(printf, 2, 3)]] void cdc_log(cdc_log_level level, const char *format, ...);
void cdc_log_error(cdc_log_level level, const cdc_error *error);

#endif
