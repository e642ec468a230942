#include "copybook_support.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ops/log.h"
#include "source/file/file.h"
#include "source/file/stream.h"

enum { LARGE = 200000 }; /* records: several times what the reader holds at once */

static const cdc_source_ops *const ops = &cdc_file_source;
static char folder[64];
static cdc_config *config;
static void *source;
static cdc_buffer bookmark, seen;
static cdc_position last_position;
static cdc_event event;
static cdc_error error;

static void put_bytes(const char *path, const char *mode, cdc_bytes bytes)
{
    FILE *file = fopen(path, mode);

    assert_non_null(file);
    assert_int_equal(fwrite(bytes.data, 1, bytes.size, file), bytes.size);
    assert_int_equal(fclose(file), 0);
}

static void put(const char *path, const char *mode, const char *text)
{
    cdc_buffer bytes = {};

    put_bytes(path, mode, bytes_from(text, &bytes));
    cdc_buffer_free(&bytes);
}

static void put_many(const char *path, char letter)
{
    char *text = cdc_allocate(LARGE, 4);

    memset(text, letter, (size_t)LARGE * 4);
    put_bytes(path, "wb", (cdc_bytes){(uint8_t *)text, (size_t)LARGE * 4});
    free(text);
}

static void stop(void)
{
    if (source != nullptr)
        ops->close(source);
    source = nullptr;
    cdc_config_free(config);
    config = nullptr;
}

static void open_with(const char *settings)
{
    char *all = cdc_format("settle_ms=20;code_page=ascii;%s", settings);

    stop();
    config = config_with(all);
    source = ops->open(config, &error);
    assert_non_null(source);
    free(all);
}

/* Resumes from the last boundary, as after a crash. */
static void restart(const char *settings, cdc_start start)
{
    open_with(settings);
    start.bookmark = cdc_buffer_bytes(&bookmark);
    assert_true(ops->start(source, &start, &error));
    assert_true(ops->next(source, 0, &event, &error));
    assert_int_equal(event.type, CDC_EVENT_CATALOG);
}

static bool advance(void)
{
    cdc_field field = {};

    if (!ops->next(source, 5, &event, &error))
        return false;
    if (event.type == CDC_EVENT_INSERT || event.type == CDC_EVENT_READ_ROW) {
        assert_true(cdc_take_field(&event.new_row, &field));
        cdc_buffer_append(&seen, field.bytes.data, field.bytes.size);
        cdc_buffer_append_byte(&seen, ' ');
    } else if (event.type == CDC_EVENT_TRUNCATE) {
        cdc_buffer_append_text(&seen, "<truncate> ");
    } else if (event.type == CDC_EVENT_BOUNDARY) {
        assert_true(cdc_position_before(last_position, event.position));
        last_position = event.position;
        bookmark.size = 0;
        ops->bookmark(source, &bookmark);
    }
    return true;
}

static void until(cdc_event_type type)
{
    do {
        if (!advance())
            fail_msg("%s", error.message);
    } while (event.type != type);
}

static void expect_seen(const char *rows)
{
    assert_string_equal(cdc_buffer_text(&seen), rows);
    seen.size = 0;
}

static void expect_next(const char *rows)
{
    while (seen.size < strlen(rows))
        until(CDC_EVENT_BOUNDARY);
    expect_seen(rows);
}

static void expect_catch_up(const char *settings, const char *rows)
{
    restart(settings, (cdc_start){.once = true});
    until(CDC_EVENT_CAUGHT_UP);
    expect_seen(rows);
}

static void expect_failure(const char *settings, const char *rows, const char *words)
{
    restart(settings, (cdc_start){.once = true});
    while (advance())
        assert_int_not_equal(event.type, CDC_EVENT_CAUGHT_UP);
    expect_seen(rows);
    assert_contains(error.message, words);
}

static size_t count_seen(const char *row)
{
    size_t count = 0;

    for (size_t at = 0; at + strlen(row) <= seen.size; at++)
        count += memcmp(seen.data + at, row, strlen(row)) == 0;
    return count;
}

static void open_read(cdc_bytes cursor)
{
    cdc_catalog catalog;

    assert_true(ops->list(source, &catalog, &error));
    cdc_read read = {.table_id = catalog.entries[0].relation.table->id, .cursor = cursor};
    assert_true(ops->open_read(source, &read, &error));
    cdc_catalog_free(&catalog);
}

static void a_lone_file_is_continued_if_it_grew_and_truncates_if_it_changed(void **)
{
    put("data", "wb", "'aaaabbbbcccc'");
    expect_catch_up("", "aaaa bbbb cccc ");
    expect_catch_up("", "");
    put("data", "ab", "'dddd'");
    expect_next("dddd ");
    put("data", "wb", "'aaaaXXXXccccddddeeee'");
    expect_catch_up("", "<truncate> aaaa XXXX cccc dddd eeee ");
    put("data", "wb", "'aaaa'");
    expect_next("<truncate> aaaa ");
}

static void a_file_that_ends_inside_a_record_is_waited_for_or_refused(void **)
{
    put("data", "wb", "'aaaabb'");
    expect_failure("", "", "has 6 bytes, which is not a whole number of 4-byte records");
    restart("", (cdc_start){});
    until(CDC_EVENT_NONE);
    put("data", "ab", "'bb'");
    until(CDC_EVENT_CAUGHT_UP);
    expect_seen("aaaa bbbb ");
}

static void a_fresh_file_is_left_to_settle(void **)
{
    put("data", "wb", "'aaaa'");
    restart("settle_ms=3600000", (cdc_start){});
    until(CDC_EVENT_NONE);
    expect_seen("");
}

static void a_file_overwritten_in_mid_read_gives_no_mixed_rows(void **)
{
    put_many("data", 'a');
    restart("", (cdc_start){});
    until(CDC_EVENT_BOUNDARY);
    put_many("data", 'b');
    until(CDC_EVENT_TRUNCATE);
    assert_int_equal(count_seen("b"), 0);
    seen.size = 0;
    until(CDC_EVENT_CAUGHT_UP);
    assert_int_equal(count_seen("bbbb "), LARGE);
    assert_int_equal(seen.size, LARGE * 5);
}

static void a_file_replaced_in_mid_read_is_read_to_its_end_first(void **)
{
    put_many("data", 'a');
    restart("", (cdc_start){});
    until(CDC_EVENT_BOUNDARY);
    put("new", "wb", "'bbbb'");
    assert_int_equal(rename("new", "data"), 0);
    until(CDC_EVENT_CAUGHT_UP);
    assert_int_equal(count_seen("aaaa "), LARGE);
    seen.size = 0;
    expect_next("<truncate> bbbb ");
}

static void a_bookmark_taken_inside_a_batch_resumes_at_the_boundary(void **)
{
    put_many("data", 'a');
    restart("", (cdc_start){});
    until(CDC_EVENT_BOUNDARY);
    until(CDC_EVENT_INSERT);
    bookmark.size = seen.size = 0;
    ops->bookmark(source, &bookmark);
    restart("", (cdc_start){});
    until(CDC_EVENT_CAUGHT_UP);
    assert_int_equal(count_seen("aaaa "), LARGE - CDC_FILE_BATCH_ROWS);
}

static void a_folder_gives_each_delivery_once(void **)
{
    assert_int_equal(mkdir("data", 0700), 0);
    put("data/2", "wb", "'bbbb'");
    put("data/1", "wb", "'aaaa'");
    put("data/0.part", "wb", "'cccc'");
    put("data/.hidden", "wb", "'xxxx'");
    expect_catch_up("", "aaaa bbbb ");
    assert_int_equal(rename("data/0.part", "data/0"), 0);
    expect_next("cccc ");

    stop();
    assert_int_equal(rename("data/1", "data/1.done"), 0);
    put("data/1", "wb", "'aaaa'");
    assert_int_equal(unlink("data/2"), 0);
    put("data/3", "wb", "'bbbb'");
    put("data/0", "wb", "'dddd'");
    expect_catch_up("", "dddd aaaa bbbb ");
    expect_catch_up("", "");
}

static void a_file_that_went_half_read_is_a_gap(void **)
{
    assert_int_equal(mkdir("data", 0700), 0);
    put_many("data/1", 'a');
    restart("", (cdc_start){});
    until(CDC_EVENT_BOUNDARY);
    seen.size = 0;
    assert_int_equal(unlink("data/1"), 0);
    put("data/2", "wb", "'bbbb'");
    expect_failure("", "", "\"1\" has gone, and only its first 2000 records were delivered");
    restart("", (cdc_start){.recover = true});
    until(CDC_EVENT_CAUGHT_UP);
    expect_seen("bbbb ");
    expect_catch_up("", "");
}

static void a_bad_record_stops_the_stream_until_it_is_mended(void **)
{
    put("test.cpy", "wb", "'01 R. 05 A PIC XX. 05 N PIC 99.'");
    put("data", "wb", "'aa01bb?2cc03'");
    expect_failure("", "aa ", "record 2 of \"data\": N = X'3F32' is not a zoned decimal");
    put("data", "wb", "'aa01bb02cc03'");
    expect_catch_up("", "bb cc ");
}

static void descriptor_words_frame_records(void **)
{
    static const char *const cases[][4] = {
        {"record_format=rdw", "00050000'a' 00060000'bb'", "a bb ", nullptr},
        {"record_format=rdw;rdw_order=little;rdw_counts_itself=false", "00000100'a' 00000200'bb'", "a bb ",
         nullptr},
        {"record_format=blocked",
         "000E0000 00050000'a' 00050100'b' 80000009 00050300'c' 000E0000 00050200'd' 00050000'e'", "a bcd e ",
         nullptr},
        {"record_format=rdw", "00050000'a' 00060000'b'", "a ", "record 2 of \"data\": the file ends inside"},
        {"record_format=blocked", "000E0000 00050000'a'", "a ",
         "the file ends inside the record or its block"},
        {"record_format=rdw", "00000500'a'", "", "X'00000500' is not that of a record"},
        {"record_format=rdw", "00050200'a'", "", "is out of order among the segments"},
        {"record_format=blocked", "00090000 00060000'ab'", "", "reaches past the end of its block"},
        {"record_format=blocked", "00050000'a'", "", "is not that of a block"},
        {"record_format=rdw", "00090000 00050000'a'", "", "it has 5 bytes, and the layout has 4"},
    };

    for (size_t i = 0; i < CDC_COUNT_OF(cases); i++) {
        bookmark.size = 0;
        last_position = (cdc_position){};
        put("data", "wb", cases[i][1]);
        if (cases[i][3] == nullptr)
            expect_catch_up(cases[i][0], cases[i][2]);
        else
            expect_failure(cases[i][0], cases[i][2], cases[i][3]);
    }
}

static void a_blocked_file_resumes_inside_a_block(void **)
{
    put("data", "wb", "000E0000 00050000'a'");
    expect_failure("record_format=blocked", "a ", "the file ends inside");
    put("data", "ab", "00050000'b' 00090000 00050000'c'");
    expect_catch_up("record_format=blocked", "b c ");
}

static void a_read_resumes_at_its_cursor_unless_the_files_changed(void **)
{
    cdc_buffer cursor = {};

    put_many("data", 'a');
    open_with("");
    open_read((cdc_bytes){});
    until(CDC_EVENT_READ_CHUNK);
    cdc_buffer_append(&cursor, event.cursor.data, event.cursor.size);
    open_with("");
    open_read(cdc_buffer_bytes(&cursor));
    until(CDC_EVENT_READ_END);
    assert_int_equal(count_seen("aaaa "), LARGE);
    put("data", "ab", "'bbbb'");
    open_read(cdc_buffer_bytes(&cursor));
    assert_true(advance());
    assert_int_equal(event.type, CDC_EVENT_READ_VOID);
    assert_null(event.problem);
    cdc_buffer_free(&cursor);
}

static void a_read_holds_what_the_stream_gave_or_is_refused(void **)
{
    assert_int_equal(mkdir("data", 0700), 0);
    put("data/1", "wb", "'aaaa'");
    expect_catch_up("", "aaaa ");
    put("data/2", "wb", "'bbbb'");
    open_read((cdc_bytes){});
    until(CDC_EVENT_READ_START);
    expect_seen("bbbb ");
    until(CDC_EVENT_READ_END);
    expect_seen("aaaa bbbb ");

    assert_int_equal(unlink("data/1"), 0);
    open_read((cdc_bytes){});
    until(CDC_EVENT_READ_VOID);
    assert_contains(event.problem->message, "files that were delivered have been removed");
}

static void a_bookmark_of_version_1_opens(void **)
{
    put("data", "wb", "'aaaabbbb'");
    bytes_from("0801 1007 1A17 0A04'data' 1204 0804 1801 19 273739C5C14E134B 3004", &bookmark);
    expect_catch_up("", "bbbb ");
    assert_int_equal(last_position.commit, 9);

    cdc_start start = {.bookmark = bytes_from("0802", &bookmark)};
    open_with("");
    assert_false(ops->start(source, &start, &error));
    assert_contains(error.message, "not one that this release's file source wrote");
}

static int enter_folder(void **)
{
    memcpy(folder, "/tmp/cdcproto-files-XXXXXX", sizeof "/tmp/cdcproto-files-XXXXXX");
    if (mkdtemp(folder) == nullptr || chdir(folder) != 0)
        return -1;
    put("test.cpy", "wb", "'01 R. 05 A PIC X(4).'");
    last_position = (cdc_position){};
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int leave_folder(void **)
{
    stop();
    cdc_buffer_free(&bookmark);
    cdc_buffer_free(&seen);
    return chdir("/") != 0 ? -1 : nftw(folder, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_lone_file_is_continued_if_it_grew_and_truncates_if_it_changed),
        IN_FOLDER(a_file_that_ends_inside_a_record_is_waited_for_or_refused),
        IN_FOLDER(a_fresh_file_is_left_to_settle),
        IN_FOLDER(a_file_overwritten_in_mid_read_gives_no_mixed_rows),
        IN_FOLDER(a_file_replaced_in_mid_read_is_read_to_its_end_first),
        IN_FOLDER(a_bookmark_taken_inside_a_batch_resumes_at_the_boundary),
        IN_FOLDER(a_folder_gives_each_delivery_once),
        IN_FOLDER(a_file_that_went_half_read_is_a_gap),
        IN_FOLDER(a_bad_record_stops_the_stream_until_it_is_mended),
        IN_FOLDER(descriptor_words_frame_records),
        IN_FOLDER(a_blocked_file_resumes_inside_a_block),
        IN_FOLDER(a_read_resumes_at_its_cursor_unless_the_files_changed),
        IN_FOLDER(a_read_holds_what_the_stream_gave_or_is_refused),
        IN_FOLDER(a_bookmark_of_version_1_opens),
    };

    alarm(120); /* an event that never comes would be waited for forever */
    cdc_log_configure(CDC_LOG_TEXT, CDC_LOG_ERROR);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
