#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include <cmocka.h>

#include "codec_support.h"
#include "format/printer.h"
#include "format/scalar.h"
#include "schema/dialect.h"

#define LIST(...) ((cdc_strings){(char *[]){__VA_ARGS__}, CDC_COUNT_OF(((char *[]){__VA_ARGS__}))})

static const cdc_caveats no_caveats;

static void describe(bench *b, const char *columns)
{
    if (!try_describe(b, columns))
        fail_msg("%s: %s", columns, b->error.message);
}

static cdc_bytes encode_record(bench *b, cdc_record record)
{
    b->out.size = 0;
    assert_true(cdc_codec_value(b->codec, &record, &b->out, &b->error));
    cdc_buffer_text(&b->out);
    return cdc_buffer_bytes(&b->out);
}

static cdc_bytes encode(bench *b, cdc_bytes row)
{
    return encode_record(b, (cdc_record){.op = CDC_OP_INSERT, .after = &row});
}

static cdc_bytes key_of(bench *b, cdc_bytes row, cdc_caveats caveats)
{
    b->out.size = 0;
    assert_true(cdc_codec_key(b->codec, row, caveats, false, &b->out, &b->error));
    return cdc_buffer_bytes(&b->out);
}

static void expect_end(cdc_bytes actual, cdc_bytes end)
{
    assert_true(actual.size >= end.size);
    assert_memory_equal(actual.data + actual.size - end.size, end.data, end.size);
}

static void expect_text(const void *actual, const char *part)
{
    if (strstr(actual, part) == nullptr)
        fail_msg("%s\nlacks\n%s", (const char *)actual, part);
}

static void expect_schema(const bench *b, const char *part)
{
    expect_text(cdc_codec_schema(b->codec, false), part);
}

static void positions_sort_as_text(void **)
{
    char text[CDC_POSITION_WIDTH + 1] = "";

    cdc_position_write((cdc_position){0x0123456789ABCDEF, 0xFEDCBA9876}, 10, text);
    assert_string_equal(text, "0123456789ABCDEFFEDCBA9876A");
}

static void the_calendar_agrees_with_the_c_library(void **)
{
    cdc_buffer text = {}, date = {};
    char expected[64];

    for (int64_t days = -719162; days <= 2932896; days += 37) {
        struct tm parts;

        gmtime_r(&(time_t){days * 86400}, &parts);
        (void)snprintf(expected, sizeof expected, "%04d-%02d-%02d", parts.tm_year + 1900, parts.tm_mon + 1,
                       parts.tm_mday);
        text.size = date.size = 0;
        cdc_text_of_days(&text, days);
        assert_string_equal(cdc_buffer_text(&text), expected);
        cdc_put_varint_field(&date, 1, (uint64_t)parts.tm_year + 1900);
        cdc_put_varint_field(&date, 2, (uint64_t)parts.tm_mon + 1);
        cdc_put_varint_field(&date, 3, (uint64_t)parts.tm_mday);
        assert_int_equal(cdc_value_days((cdc_value){0, cdc_buffer_bytes(&date)}), days);
    }
    cdc_buffer_free(&text);
    cdc_buffer_free(&date);
}

static void reals_read_back_exactly(void **)
{
    cdc_buffer text = {};
    uint64_t bits = 1;

    for (int i = 0; i < 20000; i++) {
        bits = bits * 6364136223846793005U + 1442695040888963407U;
        double wide = i % 2 ? (double)(int32_t)(bits >> (32 + i % 23)) / pow(i % 4 == 1 ? 10 : 7, i % 9)
                            : cdc_value_real(CDC_TYPE_DOUBLE, (cdc_value){.bits = bits});
        float narrow = (float)wide;
        cdc_value value = {};
        uint32_t narrow_bits = 0;

        memcpy(&value.bits, &wide, sizeof wide);
        text.size = 0;
        cdc_text_of_value(&text, CDC_TYPE_DOUBLE, value);
        assert_true(isnan(wide) || strtod(cdc_buffer_text(&text), nullptr) == wide);
        memcpy(&narrow_bits, &narrow, sizeof narrow);
        text.size = 0;
        cdc_text_of_value(&text, CDC_TYPE_FLOAT, (cdc_value){.bits = narrow_bits});
        assert_true(isnan(narrow) || strtof(cdc_buffer_text(&text), nullptr) == narrow);
    }
    cdc_buffer_free(&text);
}

static void json_strings_are_always_valid(void **)
{
    cdc_buffer out = {};

    cdc_json_string(&out, BYTES("a long run\"\\\n\x01\0 \xc3\xb6 \xf6 \xed\xa0\x80 \xc3"));
    assert_string_equal(cdc_buffer_text(&out), "\"a long run\\\"\\\\\\n\\u0001\\u0000 ö � ��� �\"");
    cdc_buffer_free(&out);
}

static void a_row_that_the_schema_agrees_with_is_copied(void **)
{
    bench b = new_bench(CDC_FORMAT_PROTOBUF, CDC_LAYOUT_NESTED);

    describe(&b, "1 id int32, 3 note string?");
    /* Rewriting would shorten the padded varint. */
    expect_end(encode(&b, BYTES("\x08\x81\x00\x1a\x00")), BYTES("\x1a\x05\x08\x81\x00\x1a\x00"));
    free_bench(&b);
}

static void numbers_stay_with_their_columns_through_a_restore(void **)
{
    bench b = new_bench(CDC_FORMAT_PROTOBUF, CDC_LAYOUT_NESTED);

    describe(&b, "1 id int32, 2 nick string, 3 city string");
    describe(&b, "1 id int32, 3 town string, 4 nick int32");
    expect_schema(&b, "  optional string nick = 2 [deprecated = true];\n  string town = 3;\n"
                      "  int32 nick_2 = 4 [json_name = \"nick#4\"];\n");
    b.table_id++;
    describe(&b, "1 id int32, 2 town string, 3 nick int32");
    expect_end(encode(&b, BYTES("\x08\x01\x12\x01L\x18\x05")), BYTES("\x08\x01\x1a\x01L\x20\x05"));
    describe(&b, "1 id int32, 2 town string, 3 nick int32, 4 late bool");
    expect_schema(&b, "bool late = 5;");
    free_bench(&b);
}

static void an_old_field_is_written_while_the_value_fits(void **)
{
    bench b = new_bench(CDC_FORMAT_PROTOBUF, CDC_LAYOUT_NESTED);

    describe(&b, "1 id int32, 2 n int32?");
    describe(&b, "1 id int64, 2 n int64?");
    expect_schema(&b, "  int64 id = 1;\n  optional google.protobuf.Int32Value n = 2 [deprecated = true];\n"
                      "  optional google.protobuf.Int64Value n_v2 = 3;\n");
    expect_end(encode(&b, BYTES("\x08\x01\x12\x02\x08\x07")),
               BYTES("\x08\x01\x12\x02\x08\x07\x1a\x02\x08\x07"));
    expect_end(encode(&b, BYTES("\x08\x01\x12\x06\x08\x80\x80\x80\x80\x08")),
               BYTES("\x08\x01\x1a\x06\x08\x80\x80\x80\x80\x08"));
    free_bench(&b);
}

static void descriptions_by_turns_settle_on_one_schema(void **)
{
    bench b = new_bench(CDC_FORMAT_PROTOBUF, CDC_LAYOUT_NESTED);

    b.last_number = 3;
    describe(&b, "1 id int64, 2 a string?, 3 b string?");
    char *newer = cdc_copy_text(cdc_codec_schema(b.codec, false));
    b.last_number = 2;
    describe(&b, "1 id int32, 2 a string");
    assert_string_equal(cdc_codec_schema(b.codec, false), newer);
    expect_end(encode(&b, BYTES("\x08\x01\x12\x01x")), BYTES("\x08\x01\x12\x03\x0a\x01x"));
    b.last_number = 3;
    describe(&b, "1 id int64, 2 a string?");
    expect_schema(&b, "b = 3 [deprecated = true]");
    free(newer);
    free_bench(&b);
}

static void key_bytes_survive_all_but_a_real_change(void **)
{
    static const char *const expected[] = {"\x12\x01k", "\x02k", "{\"a\":0,\"b\":\"k\"}", "0,k"};

    for (cdc_format_kind format = CDC_FORMAT_PROTOBUF; format <= CDC_FORMAT_CSV; format++) {
        bench b = new_bench(format, CDC_LAYOUT_NESTED);

        b.key[1] = 2;
        describe(&b, "1 a int32, 2 b string, 3 c string");
        expect_end(key_of(&b, BYTES("\x08\x00\x12\x01k\xff"), no_caveats), cdc_text_bytes(expected[format]));
        /* Made again with its columns in another order, widened, renamed, and described as nullable. */
        b.table_id++;
        describe(&b, "1 renamed string?, 2 a int64?, 3 c string?");
        expect_end(key_of(&b, BYTES("\x0a\x03\x0a\x01k\x12\x00"), no_caveats),
                   cdc_text_bytes(expected[format]));
        assert_false(cdc_codec_key_changed(b.codec));
        assert_false(cdc_codec_key(b.codec, BYTES("\x12\x00"), no_caveats, false, &b.out, &b.error));
        expect_text(b.error.message, "no value for key column \"renamed\"");

        assert_false(try_describe(&b, "1 renamed string?, 2 a string?, 3 c string?"));
        assert_int_equal(b.error.class, CDC_ERROR_TABLE);
        b.key[0] = 3;
        b.table_id++;
        assert_false(try_describe(&b, "1 renamed string?, 2 a int64?, 3 c string?"));
        b.allow_key_change = true;
        describe(&b, "1 renamed string?, 2 a int64?, 3 c string?");
        assert_true(cdc_codec_key_changed(b.codec));
        free_bench(&b);
    }
}

static void a_key_is_never_clamped(void **)
{
    bench b = new_bench(CDC_FORMAT_JSON, CDC_LAYOUT_NESTED);
    cdc_caveat caveats[] = {{1, CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_CLAMPED, false, {}, BYTES("new")},
                            {1, CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_CLAMPED, true, {}, BYTES("old")}};

    describe(&b, "1 name string?");
    expect_end(key_of(&b, BYTES("\x0a\x03\x0a\x01?"), (cdc_caveats){caveats, 2}),
               BYTES("{\"name\":\"new\"}"));
    expect_end(key_of(&b, BYTES("\x0a\x03\x0a\x01?"), no_caveats), BYTES("{\"name\":\"?\"}"));
    free_bench(&b);
}

static void groups_repeat_and_are_masked_in_every_format(void **)
{
    const cdc_bytes row = BYTES("\x08\x01\x12\x0b\x0a\x03SSN\x10\x01\x10\x02\x18\x09\x12\x05\x0a\x03SSN");
    uint64_t digest = 0;
    cdc_summary summary;

    for (int choice = 0; choice < 256; choice++) {
        bench b = bench_of_byte((uint8_t)choice);

        b.options.record.mask.redact = LIST("ssn");
        b.options.exclude_columns = LIST("pin");
        describe(&b, "1 id int32, 2 kids group* { 1 ssn string, 2 ages int32*, 3 pin int32 }");
        cdc_bytes value = encode(&b, row);
        assert_null(memmem(value.data, value.size, "SSN", 3));
        if (choice == CDC_FORMAT_JSON)
            expect_text(
                value.data,
                "\"kids\":[{\"ssn\":\"[redacted]\",\"ages\":[1,2]},{\"ssn\":\"[redacted]\",\"ages\":[]}]");
        assert_true(cdc_codec_summarize(b.codec, value, &summary, &b.error));
        assert_true(summary.op == CDC_OP_INSERT && summary.has_after && !summary.has_before &&
                    !summary.other_table);
        assert_true(cdc_codec_digest_row(b.codec, row, no_caveats, &digest, &b.error));
        assert_int_equal(summary.after, digest);
        assert_true(cdc_codec_digest_row(b.codec, (cdc_bytes){row.data, 15}, no_caveats, &digest, &b.error));
        assert_int_not_equal(summary.after, digest);
        free_bench(&b);
    }
}

static void digests_read_records_of_earlier_versions(void **)
{
    const cdc_bytes before = BYTES("\x08\x01\x12\x01x\x18\x04"), after = BYTES("\x08\x01\x12\x01y\x18\x05");
    uint64_t digest = 0;
    cdc_summary summary;

    for (int choice = 128; choice < 256; choice++) {
        bench b = bench_of_byte((uint8_t)choice);

        describe(&b, "1 id int32, 2 gone string, 3 n int32");
        cdc_bytes value =
            encode_record(&b, (cdc_record){.op = CDC_OP_UPDATE, .before = &before, .after = &after});
        uint64_t settings = cdc_codec_settings_digest(b.codec);
        describe(&b, "1 id int64, 3 renamed int32?, 4 added string?");
        const cdc_format_options *options = &b.options.record;
        cdc_layout inner = options->layout == CDC_LAYOUT_WRAPPER ? options->payload : options->layout;
        /* Avro with no frame cannot be read by another version, so it asks for the table again. */
        if (options->format == CDC_FORMAT_AVRO && inner != CDC_LAYOUT_GENERIC) {
            assert_int_not_equal(cdc_codec_settings_digest(b.codec), settings);
        } else {
            assert_int_equal(cdc_codec_settings_digest(b.codec), settings);
            assert_true(cdc_codec_summarize(b.codec, value, &summary, &b.error));
            assert_true(cdc_codec_digest_row(b.codec, BYTES("\x08\x01\x1a\x02\x08\x05"), no_caveats, &digest,
                                             &b.error));
            assert_int_equal(summary.after, digest);
            assert_true(cdc_codec_digest_row(b.codec, BYTES("\x08\x01\x1a\x02\x08\x04"), no_caveats, &digest,
                                             &b.error));
            assert_true(summary.has_before && summary.before == digest);
        }
        free_bench(&b);
    }
}

static void digests_tell_values_apart_but_not_their_encodings(void **)
{
    /* The first two are one row: with and without a padded varint and a Timestamp's zero. */
    const cdc_bytes rows[] = {BYTES("\x08\x01\x1a\x02\x08\x05"),
                              BYTES("\x08\x81\x00\x1a\x04\x08\x05\x10\x00"),
                              BYTES("\x08\x01\x1a\x05\x08\x05\x10\xe8\x07"),
                              BYTES("\x08\x01\x1a\x00"),
                              BYTES("\x08\x01"),
                              BYTES("\x08\x01\x12\x00"),
                              BYTES("\x08\x01\x12\x04\x0a\x02[]"),
                              BYTES("\x08\x01\x12\x06\x0a\x04null"),
                              BYTES("\x08\x01\x12\x03\x0a\x01\\"),
                              BYTES("\x08\x01\x12\x04\x0a\x02\\\""),
                              BYTES("\x08\x01\x22\x00"),
                              BYTES("\x08\x01\x22\x05\x0d\0\0\0\x80"),
                              BYTES("\x08\x01\x2a\x00"),
                              BYTES("\x08\x01\x2a\x03\x0a\x01\x00")};
    uint64_t digests[CDC_COUNT_OF(rows)];

    for (int choice = 0; choice < 256; choice++) {
        bench b = bench_of_byte((uint8_t)choice);

        describe(&b, "1 id int32, 2 note string?, 3 at timestamp?, 4 size float?, 5 codes int32[]?");
        for (size_t i = 0; i < CDC_COUNT_OF(rows); i++) {
            assert_true(cdc_codec_digest_row(b.codec, rows[i], no_caveats, &digests[i], &b.error));
            for (size_t earlier = 0; earlier < i; earlier++)
                if ((digests[earlier] == digests[i]) != (i == 1))
                    fail_msg("rows %zu and %zu, with settings %d", earlier, i, choice);
        }
        free_bench(&b);
    }
}

static void another_table_s_records_are_recognized(void **)
{
    cdc_summary summary;

    for (uint8_t choice = 0; choice < 128; choice++) {
        bench ours = bench_of_byte(choice), theirs = bench_of_byte(choice);

        theirs.name = "other";
        describe(&ours, "1 id int32, 2 n double");
        describe(&theirs, "1 code string");
        assert_true(
            cdc_codec_summarize(ours.codec, encode(&theirs, BYTES("\x0a\x01x")), &summary, &ours.error));
        assert_true(summary.other_table);
        free_bench(&ours);
        free_bench(&theirs);
    }
}

static void a_masked_value_is_in_no_caveat(void **)
{
    bench b = new_bench(CDC_FORMAT_JSON, CDC_LAYOUT_NESTED);
    cdc_bytes row = BYTES("\x08\x01\x12\x04"
                          "4111");
    cdc_caveat caveat = {2, CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_CLAMPED, false, BYTES("4111"), BYTES("4111")};
    cdc_record record = {.after = &row, .caveats = {&caveat, 1}};

    b.options.record.mask.redact = LIST("card");
    describe(&b, "1 id int32, 2 card string");
    uint64_t settings = cdc_codec_settings_digest(b.codec);
    assert_null(strstr((const char *)encode_record(&b, record).data, "4111"));
    b.options.record.mask.redact = (cdc_strings){};
    describe(&b, "1 id int32, 2 pan string");
    expect_text(encode_record(&b, record).data, "\"pan\":\"4111\"");
    assert_int_not_equal(cdc_codec_settings_digest(b.codec), settings);
    free_bench(&b);
}

static void nanoseconds_that_avro_cuts_are_in_a_caveat(void **)
{
    bench b = new_bench(CDC_FORMAT_AVRO, CDC_LAYOUT_NESTED);

    b.options.record.avro.encoding = CDC_AVRO_JSON;
    describe(&b, "1 id int32, 2 at timestamp, 3 hour time");
    encode(&b, BYTES("\x08\x01\x12\x02\x10\x64\x1a\x10"
                     "01:02:03.0000001"));
    expect_text(b.out.data, "\"exact\":\"1970-01-01T00:00:00.000000100Z\"");
    expect_text(b.out.data, "\"exact\":\"01:02:03.0000001\"");
    free_bench(&b);
}

static void settings_that_would_leak_or_merge_keys_are_refused(void **)
{
    bench b = new_bench(CDC_FORMAT_JSON, CDC_LAYOUT_NESTED);

    b.options.exclude_columns = LIST("id");
    assert_false(try_describe(&b, "1 id int32"));
    expect_text(b.error.message, "cannot be excluded");
    b.options.exclude_columns = (cdc_strings){};
    b.options.record.mask.hash = LIST("id");
    assert_false(try_describe(&b, "1 id int32"));
    expect_text(b.error.message, "mask.hash needs mask.key");
    free_bench(&b);
}

/* Metadata is reused from one record to the next, so each is compared with what a new codec writes. */
static void records_in_a_run_equal_records_alone(void **)
{
    const cdc_bytes row = BYTES("\x08\x01");
    const cdc_transaction transactions[] = {{"7", 1}, {"8", 1}, {"8", 2}};
    const cdc_caveat caveat = {1, CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_REFETCHED, false, {}, {}};

    for (uint8_t choice = 0; choice < 16; choice++) {
        bench run = bench_of_byte(choice);

        describe(&run, "1 id int32");
        for (uint64_t i = 0; i < 30; i++) {
            cdc_record record = {.op = i < 25 ? CDC_OP_INSERT : CDC_OP_UPDATE,
                                 .position = {i / 3, i},
                                 .after = &row,
                                 .transaction = &transactions[i / 10],
                                 .caveats = {&caveat, i == 4}};
            bench alone = bench_of_byte(choice);

            describe(&alone, "1 id int32");
            assert_true(cdc_bytes_equal(encode_record(&run, record), encode_record(&alone, record)));
            free_bench(&alone);
        }
        free_bench(&run);
    }
}

static void a_malformed_row_is_an_error(void **)
{
    cdc_bytes rows[] = {BYTES("\x08\x01\x12\x05x"), BYTES("\x08\x01\x10\x05")};

    for (cdc_format_kind format = CDC_FORMAT_AVRO; format <= CDC_FORMAT_CSV; format++) {
        bench b = new_bench(format, CDC_LAYOUT_NESTED);

        describe(&b, "1 id int32, 2 note string");
        for (size_t i = 0; i < CDC_COUNT_OF(rows); i++)
            assert_false(cdc_codec_value(b.codec, &(cdc_record){.after = &rows[i]}, &b.out, &b.error));
        encode(&b, BYTES("\x08\x01\x12\x00"));
        free_bench(&b);
    }
}

static void reprinted_proto_text_is_understood(void **)
{
    cdc_arena arena = {};
    cdc_buffer text = {};

    const cdc_tree *tree = cdc_proto_parse(
        &arena,
        "// head\r\nsyntax = 'proto3'; package a.b; import \"google/type/date.proto\";\n"
        "message Change { /* } */ .a.b.Row after = 3; }\n"
        "message Row { option (x) = { y: [1, 2] }; reserved 2, 9 to 11; reserved \"old\";\n"
        "  optional .google.type.Date gr__e = 0x4 [\n (m) = {a: \"]\"},\n json_name = \"gr\\303\\xb6#4\",\n"
        "    deprecated = true\n ]; // tail\n}");
    assert_non_null(tree);
    cdc_proto_print(tree, &text);
    expect_text(
        cdc_buffer_text(&text),
        "message Row {\n  option (x) = { y: [1, 2] };\n  reserved 2;\n  reserved 9 to 11;\n  reserved "
        "\"old\";\n"
        "  optional google.type.Date gr__e = 4 [deprecated = true, json_name = \"grö\", (m) = {a: \"]\"}];");
    assert_null(cdc_proto_parse(&arena, "message A { A next = 1; }"));
    assert_null(cdc_proto_parse(&arena, "message A { oneof x { int32 a = 1; } }"));
    cdc_buffer_free(&text);
    cdc_arena_free(&arena);
}

/* The file is what the first release stored for this table, and must never be made again. */
static void the_first_release_s_memory_still_opens(void **)
{
    bench b = new_bench(CDC_FORMAT_PROTOBUF, CDC_LAYOUT_NESTED);
    FILE *file = fopen("tests/unit/codec_memory_v1.bin", "rb");

    assert_non_null(file);
    b.memory.size = fread(cdc_buffer_reserve(&b.memory, 1 << 16), 1, 1 << 16, file);
    (void)fclose(file);
    describe(&b, "1 ident int64, 3 city string");
    expect_schema(&b, "  optional string nick = 2 [deprecated = true];\n  string city = 3;\n");
    expect_text(cdc_codec_schema(b.codec, true), "int64 id = 1;");
    assert_int_equal(cdc_codec_settings_digest(b.codec), 0x70344b24cd87c6beU);
    b.memory.data[1]++;
    assert_false(try_describe(&b, "1 id int32"));
    expect_text(b.error.message, "later release");
    free_bench(&b);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(positions_sort_as_text),
        cmocka_unit_test(the_calendar_agrees_with_the_c_library),
        cmocka_unit_test(reals_read_back_exactly),
        cmocka_unit_test(json_strings_are_always_valid),
        cmocka_unit_test(a_row_that_the_schema_agrees_with_is_copied),
        cmocka_unit_test(numbers_stay_with_their_columns_through_a_restore),
        cmocka_unit_test(an_old_field_is_written_while_the_value_fits),
        cmocka_unit_test(descriptions_by_turns_settle_on_one_schema),
        cmocka_unit_test(key_bytes_survive_all_but_a_real_change),
        cmocka_unit_test(a_key_is_never_clamped),
        cmocka_unit_test(groups_repeat_and_are_masked_in_every_format),
        cmocka_unit_test(digests_read_records_of_earlier_versions),
        cmocka_unit_test(digests_tell_values_apart_but_not_their_encodings),
        cmocka_unit_test(another_table_s_records_are_recognized),
        cmocka_unit_test(a_masked_value_is_in_no_caveat),
        cmocka_unit_test(nanoseconds_that_avro_cuts_are_in_a_caveat),
        cmocka_unit_test(settings_that_would_leak_or_merge_keys_are_refused),
        cmocka_unit_test(records_in_a_run_equal_records_alone),
        cmocka_unit_test(a_malformed_row_is_an_error),
        cmocka_unit_test(reprinted_proto_text_is_understood),
        cmocka_unit_test(the_first_release_s_memory_still_opens),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
