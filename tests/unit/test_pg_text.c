/* Text that no server prints. tests/plugin/test_values.py has what servers do print. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/memory.h"
#include "pattern.h"
#include "source/postgres/text_row.h"
#include "value.h"

enum {
    BOOL = 16,
    BYTEA = 17,
    INT8 = 20,
    INT4 = 23,
    TEXT = 25,
    FLOAT4 = 700,
    FLOAT8 = 701,
    MONEY = 790,
    DATE = 1082,
    TIMESTAMPTZ = 1184
};

static void assert_refused(uint32_t type, Cdcproto__Shape shape, const char *text)
{
    cdc_error error;
    cdc_pg_text *reader = cdc_pg_text_open("UTF8", &error);
    cdc_column column = CDCPROTO__COLUMN__INIT;
    cdc_buffer row = {};
    cdc_buffer caveats = {};

    column.number = 1;
    column.name = "amount";
    column.type_oid = type;
    column.shape = shape;
    cdc_pg_describe_type(&column, -1);
    cdc_buffer_append_text(&row, "earlier");
    if (cdc_pg_text_encode(reader, &column, ',', cdc_text_bytes(text), false, &row, &caveats, &error))
        fail_msg("accepted %s", text);
    assert_string_equal(cdc_buffer_text(&row), "earlier");
    assert_non_null(strstr(error.message, "\"amount\""));
    cdc_buffer_free(&row);
    cdc_pg_text_close(reader);
}

static void text_under_other_settings_or_out_of_range_is_refused(void **)
{
    static const struct {
        uint32_t type;
        const char *text;
    } cases[] = {
        {BOOL, "true"},
        {BYTEA, "\\001"},
        {BYTEA, "\\x0g"},
        {INT4, "2147483648"},
        {INT4, ""},
        {INT4, "12:4"},
        {INT4, "1/34"},
        {INT8, "-9223372036854775809"},
        {INT8, "18446744073709551617"},
        {FLOAT8, "1,5"},
        {MONEY, "1.234,50 €"},
        {MONEY, "$1,500"},
        {DATE, "02.01.2030"},
        {DATE, "01-02-2030"},
        {TIMESTAMPTZ, "2030-01-02 03:04:05+09"},
        {TIMESTAMPTZ, "5000000-01-01 00:00:00+00"},
    };

    for (size_t i = 0; i < CDC_COUNT_OF(cases); i++)
        assert_refused(cases[i].type, CDCPROTO__SHAPE__SHAPE_SINGLE, cases[i].text);
}

static void malformed_arrays_are_refused(void **)
{
    static const char *const cases[] = {
        "", "a", "{a", "{a}b", "{a,}", "{\"a}", "{{a},{b,c}}", "{a,{b}}", "[0:2]={a,b}", "{{{{{{{a}}}}}}}",
    };

    for (size_t i = 0; i < CDC_COUNT_OF(cases); i++)
        assert_refused(TEXT, CDCPROTO__SHAPE__SHAPE_ARRAY, cases[i]);
}

static void expect_real(cdc_pg_text *reader, const char *text)
{
    cdc_buffer row = {}, expected = {};
    cdc_column column = CDCPROTO__COLUMN__INIT;
    cdc_error error;

    column.number = 1;
    for (column.type_oid = FLOAT4; column.type_oid <= FLOAT8; column.type_oid++)
        assert_true(
            cdc_pg_text_encode(reader, &column, ',', cdc_text_bytes(text), false, &row, nullptr, &error));
    cdc_put_float(&expected, (cdc_place){1, CDC_FORM_PLAIN}, strtof(text, nullptr));
    cdc_put_double(&expected, (cdc_place){1, CDC_FORM_PLAIN}, strtod(text, nullptr));
    if (!cdc_bytes_equal(cdc_buffer_bytes(&row), cdc_buffer_bytes(&expected)))
        fail_msg("misread %s", text);
    cdc_buffer_free(&row);
    cdc_buffer_free(&expected);
}

static void reals_are_rounded_as_the_c_library_does(void **)
{
    /* Zeros, the extremes of one division, and ties with their neighbours. */
    static const char *const cases[] = {"0",
                                        "-0",
                                        "0.0000000000000000001",
                                        "9999999999999999999",
                                        "99999999999999999999",
                                        "16777217",
                                        "16777219",
                                        "16777217.00000000001",
                                        "9007199254740993",
                                        "9007199254740993.001",
                                        "4503599627370497.5",
                                        "1e-05"};
    cdc_error error;
    cdc_pg_text *reader = cdc_pg_text_open("UTF8", &error);
    uint64_t bits = 1;
    char text[64];

    for (size_t i = 0; i < CDC_COUNT_OF(cases); i++)
        expect_real(reader, cases[i]);
    for (int i = 0; i < 100000; i++) {
        bits = bits * 6364136223846793005U + 1442695040888963407U;
        (void)snprintf(text, sizeof text, "%.*f", i % 21, ldexp((double)(int64_t)bits, -(i % 97)));
        if (strlen(text) < 30)
            expect_real(reader, text);
    }
    cdc_pg_text_close(reader);
}

static void an_unknown_encoding_is_named(void **)
{
    cdc_error error;

    assert_null(cdc_pg_text_open("EBCDIC", &error));
    assert_non_null(strstr(error.message, "EBCDIC"));
}

static void a_star_gives_back_what_the_rest_of_the_pattern_needs(void **)
{
    assert_true(cdc_pattern_matches("*_log", "public.a_log_log"));
    assert_true(cdc_pattern_matches("*??", "éé"));
    assert_false(cdc_pattern_matches("*???", "éé"));
    assert_false(cdc_pattern_matches("*_log", "public.a_logs"));
    assert_false(cdc_pattern_matches("", "public.a"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_under_other_settings_or_out_of_range_is_refused),
        cmocka_unit_test(malformed_arrays_are_refused),
        cmocka_unit_test(reals_are_rounded_as_the_c_library_does),
        cmocka_unit_test(an_unknown_encoding_is_named),
        cmocka_unit_test(a_star_gives_back_what_the_rest_of_the_pattern_needs),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
