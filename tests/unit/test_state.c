/* state_v1.bin is the state topic of a pipeline of the first release, stopped in a resync. Never change it.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bookmark.pb-c.h"
#include "state_support.h"

static int open_first_release(void **opened)
{
    static cdc_state state;
    uint8_t records[4096];
    FILE *file = fopen("tests/unit/state_v1.bin", "rb");
    cdc_error error;

    if (file == nullptr)
        return 1;
    size_t size = fread(records, 1, sizeof records, file);
    (void)fclose(file);
    *opened = &state;
    return !apply_records(&state, (cdc_bytes){records, size}, &error);
}

static int close_state(void **state)
{
    cdc_state_free(*state);
    return 0;
}

static void the_first_release_s_position_still_opens(void **opened)
{
    const Cdcstate__Position *position = ((cdc_state *)*opened)->position;
    Cdcpg__Bookmark *bookmark =
        cdcpg__bookmark__unpack(nullptr, position->bookmark.len, position->bookmark.data);

    assert_true(position->commit == 31742407 && position->ordinal == 28928 && !position->partial);
    assert_true(bookmark->version == 1 && bookmark->system_id == 7726229975373586778);
    assert_true(bookmark->timeline == 1 && bookmark->lsn == 31742408);
    cdcpg__bookmark__free_unpacked(bookmark, nullptr);
}

static void the_first_release_s_tables_still_open(void **opened)
{
    const cdc_stored *table = cdc_state_find(*opened, "public.t")->stored;
    const cdc_state_table *events = cdc_state_find(*opened, "public.events");
    Cdcpg__Cursor *cursor = cdcpg__cursor__unpack(nullptr, table->cursor.len, table->cursor.data);

    assert_string_equal(table->origin, "postgresql:7726229975373586778/16384");
    assert_string_equal(table->topic, "p7b7fdc5cae.public.t");
    assert_true(table->id == 16385 && table->partitions == 2 && table->keyed && table->written);
    assert_true(table->n_emptied_at == 2 && table->emptied_at[0] == 2 && table->extent == 40006);
    assert_true(table->codec.len > 0 && table->listed && table->fingerprint.len > 0 &&
                table->requests_before == 34);
    assert_true(table->need == CDCSTATE__NEED__NEED_ALL && table->begun && !table->read);
    assert_true(table->n_begun_at == 2 && table->begun_at[0] == 20086 && table->rows_read == 28928);
    assert_true(cursor->leaf == 16385 && cursor->filenode == 16397 && cursor->place == 262144);
    assert_true(!events->stored->keyed && events->requested > events->stored->requests_before);
    cdcpg__cursor__free_unpacked(cursor, nullptr);
}

static void expect_refusal(const char *key, const char *value, const char *cure)
{
    cdc_state state = {};
    cdc_error error;

    assert_false(cdc_state_apply(&state, cdc_text_bytes(key), cdc_text_bytes(value), 7, &error));
    assert_non_null(strstr(error.message, "offset 7"));
    assert_non_null(strstr(error.hint, cure));
    cdc_state_free(&state);
}

static void a_later_or_foreign_record_is_refused(void **)
{
    expect_refusal("position", "\x08\x02", "newer release");
    expect_refusal("table/t", "\x08\x02\x12\x01t", "newer release");
    expect_refusal("position", "{}", "Something else");
    expect_refusal("table/t", "\x08\x01\x12\x01u", "Something else");
}

static void a_stop_holds_until_the_next_position(void **opened)
{
    cdc_state state = {};
    cdc_error error;

    assert_null(((cdc_state *)*opened)->stop);
    assert_true(
        cdc_state_apply(&state, cdc_text_bytes("stop"), cdc_text_bytes("\x08\x01\x12\x01t"), 0, &error));
    assert_string_equal(state.stop->table, "t");
    assert_true(cdc_state_apply(&state, cdc_text_bytes("position"), cdc_text_bytes("\x08\x01"), 1, &error));
    assert_null(state.stop);
    cdc_state_free(&state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_release_s_position_still_opens),
        cmocka_unit_test(the_first_release_s_tables_still_open),
        cmocka_unit_test(a_later_or_foreign_record_is_refused),
        cmocka_unit_test(a_stop_holds_until_the_next_position),
    };

    return cmocka_run_group_tests(tests, open_first_release, close_state);
}
