/* clock.h - time, and waiting that a stop signal cuts short. */
#ifndef CDC_CLOCK_H
#define CDC_CLOCK_H

#include <pthread.h>
#include <stdint.h>

int64_t cdc_now_ms(void);      /* monotonic */
int64_t cdc_unix_micros(void); /* the wall clock */

/* Makes SIGTERM and SIGINT ask for a stop; a second one ends the process. */
void cdc_catch_stop_signals(void);
bool cdc_stop_requested(void);

/* Returns false if a stop was asked for. */
bool cdc_sleep_ms(int64_t duration);

/* Waits on a condition. Returns false if the time ran out. */
bool cdc_wait_ms(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t duration);

#endif
