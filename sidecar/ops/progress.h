/* progress.h - shows how far a table has been read: a bar on a terminal, and a line now and then in a log. */
#ifndef CDC_PROGRESS_H
#define CDC_PROGRESS_H

#include <stdint.h>

/* `fraction` is 0 if unknown. *shown_at_ms limits how often; set it to the time at which the read began. */
void cdc_progress_show(const char *table, uint64_t rows, double fraction, int64_t *shown_at_ms);
void cdc_progress_clear(void);

#endif
