/* error.h - what failed, the facts, and what to do. An error is logged once, by the caller that decides
 * what follows. No part of one may hold a secret or a column's value. */
#ifndef CDC_ERROR_H
#define CDC_ERROR_H

typedef enum {
    CDC_ERROR_FATAL,  /* exit 1 */
    CDC_ERROR_CONFIG, /* exit 2 */
    CDC_ERROR_RETRY,  /* an outage: `run` backs off and resumes from the stored position */
    CDC_ERROR_TABLE,  /* concerns one table, which on_table_error may park */
} cdc_error_class;

typedef struct {
    cdc_error_class class;
    char message[512];
    char detail[1024];
    char hint[1024];
} cdc_error;

/* Each returns false, for use in a return statement. cdc_fail clears detail and hint. */
[[gnu::format(printf, 3, 4)]] bool cdc_fail(cdc_error *error, cdc_error_class class, const char *format, ...);
[[gnu::format(printf, 2, 3)]] bool cdc_detail(cdc_error *error, const char *format, ...);
[[gnu::format(printf, 2, 3)]] bool cdc_hint(cdc_error *error, const char *format, ...);

#endif
