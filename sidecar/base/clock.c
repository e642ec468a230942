#include "base/clock.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <time.h>

static atomic_bool stop_requested;

static int64_t micros_of(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t cdc_now_ms(void)
{
    return micros_of(CLOCK_MONOTONIC) / 1000;
}

int64_t cdc_unix_micros(void)
{
    return micros_of(CLOCK_REALTIME);
}

static void on_stop_signal(int)
{
    stop_requested = true;
}

void cdc_catch_stop_signals(void)
{
    struct sigaction action = {.sa_handler = on_stop_signal, .sa_flags = SA_RESETHAND | SA_RESTART};

    sigaction(SIGTERM, &action, nullptr);
    sigaction(SIGINT, &action, nullptr);
}

bool cdc_stop_requested(void)
{
    return stop_requested;
}

bool cdc_sleep_ms(int64_t duration)
{
    /* In slices, since another thread may take the signal. */
    for (int64_t end = cdc_now_ms() + duration; duration > 0 && !stop_requested;
         duration = end - cdc_now_ms())
        poll(nullptr, 0, duration < 100 ? (int)duration : 100);
    return !stop_requested;
}

bool cdc_wait_ms(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t duration)
{
    int64_t end = cdc_now_ms() + duration;

    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC,
                                  &(struct timespec){end / 1000, end % 1000 * 1000000}) == 0;
}
