#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#include <cmocka.h>

#include "base/memory.h"
#include "pipeline/checkpointer.h"

enum { COMMIT_INTERVAL_MS = 25, START_MICROS = 1000000000, EVENT_MICROS = 10, SIMULATED_SECONDS = 20 };

static struct {
    int64_t time_micros, commit_duration_ms;
    int commit_count, confirm_count;
    bool is_interrupted;
    cdc_sink *sink;
    cdc_checkpointer *checkpointer;
} fake;

static int64_t get_time_ms(void)
{
    return fake.time_micros / 1000;
}

static bool wait_until_durable(void *, cdc_error *error)
{
    return !fake.is_interrupted || cdc_fail(error, CDC_ERROR_RETRY, "stopped");
}

static void write_bookmark(void *, cdc_buffer *)
{
}

static bool confirm_bookmark(void *, cdc_bytes, cdc_error *)
{
    fake.confirm_count++;
    return true;
}

static bool write_state(void *, cdc_bytes, cdc_error *)
{
    fake.time_micros += fake.commit_duration_ms * 1000;
    fake.commit_count++;
    return true;
}

static int open_checkpointer(void **)
{
    static const cdc_source_ops ops = {
        .settle = wait_until_durable, .bookmark = write_bookmark, .confirm = confirm_bookmark};
    static const cdc_source source = {.ops = &ops};
    cdc_error error;

    fake =
        (typeof(fake)){.time_micros = START_MICROS, .sink = cdc_sink_open(nullptr, CDC_SINK_STDOUT, &error)};
    fake.checkpointer =
        cdc_checkpointer_open(&(cdc_checkpointer_options){.source = &source,
                                                          .sink = fake.sink,
                                                          .commit_interval_ms = COMMIT_INTERVAL_MS,
                                                          .get_time_ms = get_time_ms,
                                                          .write_state = write_state});
    return 0;
}

static int close_checkpointer(void **)
{
    cdc_checkpointer_close(fake.checkpointer);
    cdc_sink_close(fake.sink);
    return 0;
}

static void commit_in(int64_t duration_ms)
{
    cdc_error error;

    fake.commit_duration_ms = duration_ms;
    assert_true(cdc_checkpointer_commit(fake.checkpointer, &error));
}

static void receive_transaction(bool has_backlog)
{
    cdc_checkpointer_advance_position(fake.checkpointer, &(cdc_event){.behind = has_backlog});
    cdc_checkpointer_request_commit(fake.checkpointer, get_time_ms());
    cdc_checkpointer_record_poll(fake.checkpointer, true, get_time_ms());
}

static int64_t get_remaining_ms(cdc_activity activity)
{
    return cdc_checkpointer_get_deadline(fake.checkpointer, activity) - get_time_ms();
}

/* Runs an event loop on transactions at a constant rate. Returns the longest time from arrival to commit. */
static int64_t simulate_max_lag_ms(int64_t rate, int64_t commit_duration_ms, bool reports_backlog)
{
    int64_t start = fake.time_micros, interval = 1000000 / rate, total_count = rate * SIMULATED_SECONDS;
    int64_t received_count = 0, committed_count = 0, max_lag_ms = 0;

    while (committed_count < total_count) {
        if (received_count < total_count && start + received_count * interval <= fake.time_micros) {
            received_count++;
            fake.time_micros += EVENT_MICROS;
            receive_transaction(reports_backlog && received_count < total_count &&
                                start + received_count * interval <= fake.time_micros);
        } else {
            fake.time_micros += MIN(interval, 1000);
            cdc_checkpointer_record_poll(fake.checkpointer, false, get_time_ms());
        }
        if (get_remaining_ms(CDC_ACTIVITY_STREAMING) <= 0) {
            commit_in(commit_duration_ms);
            max_lag_ms = MAX(max_lag_ms, (fake.time_micros - start - committed_count * interval) / 1000);
            committed_count = received_count;
        }
    }
    return max_lag_ms;
}

static void lag_is_bounded_by_the_commit_duration(void **)
{
    const int64_t durations_ms[] = {0, 6, 25, 30, 150, 1000}, rates[] = {10, 200, 1000, 10000};

    for (size_t i = 0; i < CDC_COUNT_OF(durations_ms); i++)
        for (size_t j = 0; j < CDC_COUNT_OF(rates); j++)
            for (int reports_backlog = 0; reports_backlog <= 1; reports_backlog++) {
                commit_in(durations_ms[i]);
                assert_in_range(simulate_max_lag_ms(rates[j], durations_ms[i], reports_backlog),
                                durations_ms[i], COMMIT_INTERVAL_MS + 2 + durations_ms[i] * 5 / 2);
            }
}

static void an_idle_pipeline_commits_a_transaction_at_once(void **)
{
    assert_true(cdc_checkpointer_get_deadline(fake.checkpointer, CDC_ACTIVITY_STREAMING) == INT64_MAX);
    fake.time_micros += 1000000;
    receive_transaction(false);
    assert_int_equal(get_remaining_ms(CDC_ACTIVITY_STREAMING), 0);
}

static void the_interval_counts_from_the_start_of_a_fast_commit(void **)
{
    commit_in(5);
    receive_transaction(false);
    assert_int_equal(get_remaining_ms(CDC_ACTIVITY_STREAMING), COMMIT_INTERVAL_MS - 5);
}

static void a_backlog_defers_the_commit_until_it_is_consumed(void **)
{
    commit_in(100);
    receive_transaction(true);
    assert_int_equal(get_remaining_ms(CDC_ACTIVITY_STREAMING), 500 + 8 * 100);
    fake.time_micros += 60000;
    receive_transaction(false);
    assert_true(get_remaining_ms(CDC_ACTIVITY_STREAMING) <= 0);
}

static void a_backlog_ends_when_the_source_is_silent(void **)
{
    receive_transaction(true);
    fake.time_micros += 19000;
    cdc_checkpointer_record_poll(fake.checkpointer, false, get_time_ms());
    assert_true(cdc_checkpointer_has_backlog(fake.checkpointer));
    fake.time_micros += 1000;
    cdc_checkpointer_record_poll(fake.checkpointer, false, get_time_ms());
    assert_false(cdc_checkpointer_has_backlog(fake.checkpointer));
}

static void delays_are_capped_after_an_outage(void **)
{
    commit_in(25000);
    receive_transaction(false);
    assert_int_equal(get_remaining_ms(CDC_ACTIVITY_STREAMING), 250);
    assert_int_equal(get_remaining_ms(CDC_ACTIVITY_SNAPSHOT), 5000);
    assert_int_equal(get_remaining_ms(CDC_ACTIVITY_TRANSACTION), 5000);
}

static void a_position_without_records_is_committed_after_a_second(void **)
{
    cdc_checkpointer_advance_position(fake.checkpointer, &(cdc_event){});
    fake.time_micros += 400000;
    cdc_checkpointer_advance_position(fake.checkpointer, &(cdc_event){});
    assert_int_equal(get_remaining_ms(CDC_ACTIVITY_STREAMING), 600);
}

static void nothing_is_committed_after_an_interrupted_wait(void **)
{
    cdc_error error;

    fake.is_interrupted = true;
    assert_false(cdc_checkpointer_commit(fake.checkpointer, &error));
    fake.is_interrupted = false;
    assert_false(cdc_checkpointer_commit(fake.checkpointer, &error));
    assert_int_equal(fake.commit_count + fake.confirm_count, 0);
}

#define CHECKPOINTER_TEST(function)                                                                          \
    cmocka_unit_test_setup_teardown(function, open_checkpointer, close_checkpointer)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHECKPOINTER_TEST(lag_is_bounded_by_the_commit_duration),
        CHECKPOINTER_TEST(an_idle_pipeline_commits_a_transaction_at_once),
        CHECKPOINTER_TEST(the_interval_counts_from_the_start_of_a_fast_commit),
        CHECKPOINTER_TEST(a_backlog_defers_the_commit_until_it_is_consumed),
        CHECKPOINTER_TEST(a_backlog_ends_when_the_source_is_silent),
        CHECKPOINTER_TEST(delays_are_capped_after_an_outage),
        CHECKPOINTER_TEST(a_position_without_records_is_committed_after_a_second),
        CHECKPOINTER_TEST(nothing_is_committed_after_an_interrupted_wait),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
