/* The two stores of keys in bounded memory: groups, and the key set. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"
#include "pipeline/groups.h"
#include "pipeline/key_set.h"

enum { PARTITIONS = 2, LONGEST_KEY = 20000 };

/* The digest depends on the order of the notes. */
static void fold(void *, cdc_tally *tally, cdc_note note)
{
    tally->digests[0] = tally->digests[0] * 31 + note.digest;
    tally->count++;
}

static cdc_bytes key_of(const uint32_t *number, size_t size)
{
    static uint8_t key[LONGEST_KEY];

    memcpy(key, number, sizeof *number);
    return (cdc_bytes){key, size};
}

/* With `crowded`, only keys whose hashes share their first byte are used, and so one bucket gets them all. */
static void expect_model(uint32_t key_count, size_t key_size, size_t notes, bool crowded)
{
    cdc_groups *groups = cdc_groups_new(fold, nullptr);
    cdc_tally *model = cdc_allocate((size_t)key_count * PARTITIONS, sizeof *model);
    const cdc_group *group = nullptr;
    uint64_t random = 1;
    cdc_error error;

    while (notes > 0) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        uint32_t place = (uint32_t)(random >> 33) % (key_count * PARTITIONS), number = place / PARTITIONS;
        int32_t partition = (int32_t)(place % PARTITIONS);
        cdc_bytes key = key_of(&number, key_size);

        if (crowded && XXH3_64bits_withSeed(key.data, key.size, (uint64_t)partition) >> 56 != 0)
            continue;
        assert_true(cdc_groups_add(groups, partition, key, (cdc_note){.digest = notes}, &error));
        fold(nullptr, &model[place], (cdc_note){.digest = notes--});
    }
    for (uint32_t number; cdc_groups_next(groups, &group, &error) && group != nullptr;) {
        assert_int_equal(group->key.size, key_size);
        memcpy(&number, group->key.data, sizeof number);
        cdc_tally *expected = &model[(size_t)number * PARTITIONS + (size_t)group->partition];
        assert_int_not_equal(expected->count, 0);
        assert_memory_equal(&group->tally, expected, sizeof *expected);
        expected->count = 0;
    }
    for (size_t i = 0; i < (size_t)key_count * PARTITIONS; i++)
        assert_int_equal(model[i].count, 0);
    cdc_groups_free(groups);
    free(model);
}

static void groups_fold_in_order_in_memory_and_on_disk(void **)
{
    expect_model(1, 4, 0, false);
    expect_model(100, 4, 1000, false);
    expect_model(1, 4, 50000, false);
    expect_model(60000, 12, 300000, false);
    expect_model(100, LONGEST_KEY, 500, false);
}

static void a_bucket_that_is_too_large_to_fold_is_split(void **)
{
    expect_model(500000, 2000, 5000, true); /* about 2,800 keys, and 5.6 MB of them */
}

static void only_what_spills_needs_a_folder(void **)
{
    cdc_groups *groups = cdc_groups_new(fold, nullptr);
    cdc_error error;

    setenv("TMPDIR", "/dev/null/none", true);
    assert_true(cdc_groups_add(groups, 0, key_of(&(uint32_t){1}, 4), (cdc_note){}, &error));
    assert_false(cdc_groups_add(groups, 0, key_of(&(uint32_t){2}, LONGEST_KEY), (cdc_note){}, &error));
    unsetenv("TMPDIR");
    assert_non_null(strstr(error.message, "/dev/null/none"));
    assert_non_null(strstr(error.hint, "TMPDIR"));
    cdc_groups_free(groups);
}

static void a_key_set_holds_exactly_what_was_added_until_it_is_cleared(void **)
{
    cdc_key_set set = {};
    uint32_t count = 0;

    assert_false(cdc_key_set_has(&set, 1, key_of(&count, 4)));
    for (int past_full = 0; past_full < 3; count++) {
        past_full += cdc_key_set_full(&set);
        cdc_key_set_add(&set, 1, key_of(&count, 4));
        cdc_key_set_add(&set, 1, key_of(&count, 4));
    }
    assert_int_equal(set.count, count);
    assert_in_range(count, 100000, 200000); /* the test of a read under many writes counts on it */
    for (uint32_t i = 0; i < count + 1000; i++) {
        assert_int_equal(cdc_key_set_has(&set, 1, key_of(&i, 4)), i < count);
        assert_false(cdc_key_set_has(&set, 2, key_of(&i, 4)));
    }
    cdc_key_set_clear(&set);
    assert_false(cdc_key_set_full(&set) || cdc_key_set_has(&set, 1, key_of(&(uint32_t){}, 4)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_fold_in_order_in_memory_and_on_disk),
        cmocka_unit_test(a_bucket_that_is_too_large_to_fold_is_split),
        cmocka_unit_test(only_what_spills_needs_a_folder),
        cmocka_unit_test(a_key_set_holds_exactly_what_was_added_until_it_is_cleared),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
