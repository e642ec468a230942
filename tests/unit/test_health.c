#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "ops/health.h"
#include "ops/monitor.h"

static void expect(cdc_phase phase, int64_t silent_seconds, bool healthy, bool ready, const char *words)
{
    const cdc_config config = {.http.stuck_seconds = 300};
    cdc_buffer reason = {};

    cdc_monitor.phase = phase;
    cdc_monitor.alive_at_ms = cdc_now_ms() - silent_seconds * 1000;
    assert_int_equal(cdc_is_healthy(&config, &reason), healthy);
    assert_non_null(strstr(cdc_buffer_text(&reason), words));
    assert_int_equal(cdc_is_ready(&config, &reason), ready);
    cdc_buffer_free(&reason);
}

static void only_silence_is_unhealthy(void **)
{
    expect(CDC_PHASE_STARTING, 0, true, false, "starting");
    expect(CDC_PHASE_STANDBY, 0, true, true, "standby");
    expect(CDC_PHASE_WAITING, 0, true, false, "waiting");
    expect(CDC_PHASE_STREAMING, 100, true, true, "streaming");
    expect(CDC_PHASE_STREAMING, 300, false, false, "stuck for 3");
    expect(CDC_PHASE_WAITING, 300, false, false, "stuck for 3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_silence_is_unhealthy)};

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
