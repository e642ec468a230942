#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "source/postgres/visibility.h"

/* `seen` has a 1 or a 0 for each transaction from `first` on. */
static void expect_seen(const char *snapshot, uint32_t first, const char *seen)
{
    cdc_pg_cut cut;

    cdc_pg_cut_parse(snapshot, &cut);
    for (uint32_t i = 0; seen[i] != 0; i++)
        assert_int_equal(cdc_pg_cut_sees(&cut, first + i), seen[i] == '1');
    free(cut.running);
}

static void a_snapshot_sees_what_had_ended(void **)
{
    expect_seen("748:748:", 746, "1100");
    expect_seen("10:15:10,12,14", 9, "10101000");
    expect_seen("0:0:", 5, "11");
}

static void a_snapshot_s_epoch_is_left_out_and_ids_wrap_around(void **)
{
    expect_seen("8589934602:8589934604:8589934602", 9, "1010");
    expect_seen("4294967294:4294967301:4294967294,4294967299", UINT32_MAX - 2, "101");
    expect_seen("4294967294:4294967301:4294967294,4294967299", 3, "010");
}

static void a_read_waits_only_for_transactions_streamed_before_it(void **)
{
    cdc_pg_unseen unseen = {.count = UINT32_MAX};

    assert_true(cdc_pg_unseen_cleared(&unseen, unseen.count));
    assert_int_equal(cdc_pg_unseen_newest(&unseen), 0);
    cdc_pg_unseen_add(&unseen, 5);
    cdc_pg_unseen_add(&unseen, UINT32_MAX - 5);
    assert_int_equal(cdc_pg_unseen_newest(&unseen), 5);
    assert_true(cdc_pg_unseen_cleared(&unseen, UINT32_MAX));
    assert_false(cdc_pg_unseen_cleared(&unseen, unseen.count - 1));
    assert_false(cdc_pg_unseen_cleared(&unseen, unseen.count));

    unseen.earlier = 9;
    assert_int_equal(cdc_pg_unseen_newest(&unseen), 9);
    assert_false(cdc_pg_unseen_cleared(&unseen, UINT32_MAX));
    cdc_buffer_free(&unseen.entries);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_snapshot_sees_what_had_ended),
        cmocka_unit_test(a_snapshot_s_epoch_is_left_out_and_ids_wrap_around),
        cmocka_unit_test(a_read_waits_only_for_transactions_streamed_before_it),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
