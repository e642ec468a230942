#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include <cmocka.h>

#include "base/memory.h"
#include "source/odbc/cell.h"
#include "source/odbc/connect.h"
#include "source/odbc/progress.h"
#include "source/odbc/sql.h"

/* NULL expects a refusal. */
static void assert_string_field(Cdcproto__Kind kind, const char *text, const char *expected)
{
    cdc_buffer out = {};
    cdc_encoder encoder = {.out = &out};
    cdc_field field = {};

    assert_int_equal(cdc_odbc_put_value(&encoder, (cdc_place){1, CDC_FORM_PLAIN}, kind, cdc_text_bytes(text)),
                     expected != nullptr);
    cdc_bytes row = {(const uint8_t *)cdc_buffer_text(&out), out.size};
    if (expected != nullptr) {
        assert_true(cdc_take_field(&row, &field));
        assert_string_equal((const char *)field.bytes.data, expected);
    }
    cdc_buffer_free(&out);
}

static void decimals_become_plain(void **)
{
    static const char *const cases[][2] = {{"1.50", "1.50"},
                                           {"-.5", "-0.5"},
                                           {"12,25", "12.25"},
                                           {"007", "7"},
                                           {"0", "0"},
                                           {"5.", "5"},
                                           {"1.5E+3", "1500"},
                                           {"0.015e2", "1.5"},
                                           {"1.50e-3", "0.00150"},
                                           {"0E+2", "0"},
                                           {"-Inf", "-Infinity"},
                                           {"SNAN", "NaN"},
                                           {"", nullptr},
                                           {".", nullptr},
                                           {"1e", nullptr},
                                           {"1e99999", nullptr},
                                           {"1 2", nullptr},
                                           {"12abc", nullptr}};

    for (size_t i = 0; i < CDC_COUNT_OF(cases); i++)
        assert_string_field(CDCPROTO__KIND__KIND_DECIMAL, cases[i][0], cases[i][1]);
    assert_string_field(CDCPROTO__KIND__KIND_TIME, "10.20.00", "10:20:00");
    assert_string_field(CDCPROTO__KIND__KIND_TIME, "10:20:30.1200000", "10:20:30.12");
    assert_string_field(CDCPROTO__KIND__KIND_TIME, "10:20:30.000", "10:20:30");
    assert_string_field(CDCPROTO__KIND__KIND_TIME, "10:61:30", nullptr);
}

static void timestamps_agree_with_the_c_library(void **)
{
    int64_t ms = 0;

    for (time_t moment = -62135596800; moment < 253402300800; moment += 86400 * 11 + 3601) {
        struct tm parts = {};
        char text[80];

        gmtime_r(&moment, &parts);
        snprintf(text, sizeof text, "%04d-%02d-%02d %02d:%02d:%02d.25", parts.tm_year + 1900,
                 parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec);
        assert_true(cdc_odbc_parse_ms(text, &ms));
        assert_int_equal(ms, moment * 1000 + 250);
    }
}

static void timestamps_in_each_spelling(void **)
{
    static const char *const same[] = {"1970-01-02",
                                       "1970-01-01-24.00.00.000000000000",
                                       "1970-01-02T00:00Z",
                                       "1970-01-02 05:45:00 +05:45",
                                       "1970-01-01T22:00:00-0200",
                                       "1970-01-02 01:00:00+01"};
    static const char *const wrong[] = {"1970-02-29",
                                        "1970-04-31",
                                        "1970-13-01",
                                        "1700000000",
                                        "1970-01-01 25:00",
                                        "1970-01-01 10:00 CET",
                                        ""};
    int64_t ms = 0;

    for (size_t i = 0; i < CDC_COUNT_OF(same); i++) {
        assert_true(cdc_odbc_parse_ms(same[i], &ms));
        assert_int_equal(ms, 86400000);
    }
    for (size_t i = 0; i < CDC_COUNT_OF(wrong); i++)
        assert_false(cdc_odbc_parse_ms(wrong[i], &ms));
}

static void a_value_stays_one_value(void **)
{
    static const struct {
        const char *product;
        int type;
        const char *value, *literal;
    } cases[] = {
        {"PostgreSQL", SQL_VARCHAR, "a\\'b", "E'a\\\\''b'"},
        {"MariaDB", SQL_VARCHAR, "a\\'b", "'a\\\\''b'"},
        {"SQLite", SQL_VARCHAR, "a\\'b", "'a\\''b'"},
        {"Microsoft SQL Server", SQL_VARCHAR, "'", "N''''"},
        {"SQLite", SQL_BIGINT, "-12", "-12"},
        {"SQLite", SQL_BIGINT, "1 OR 1", "'1 OR 1'"},
        {"SQLite", SQL_BIGINT, "--", "'--'"},
        {"Oracle", SQL_BINARY, "0a", "HEXTORAW('0a')"},
        {"DB2/NT64", SQL_BINARY, "0'", "'0'''"},
    };

    for (size_t i = 0; i < CDC_COUNT_OF(cases); i++) {
        char *literal = cdc_odbc_literal(cdc_odbc_dialect_of(cases[i].product),
                                         cdc_odbc_type_of(cases[i].type, false), cases[i].value);

        assert_string_equal(literal, cases[i].literal);
        free(literal);
    }
}

static void a_version_1_bookmark_opens(void **)
{
    static const char stored[] = "\x08\x01\x10\x07\x1a\x11\x09\x03\0\0\0\0\0\0\0\x1a\x02"
                                 "42\x2a\x02k\0";
    cdc_bytes bytes = {(const uint8_t *)stored, sizeof stored - 1};
    cdc_odbc_bookmark bookmark = {};
    cdc_buffer again = {};
    cdc_error error;

    assert_true(cdc_odbc_bookmark_read(&bookmark, bytes, &error));
    assert_int_equal(bookmark.counter, 7);
    assert_string_equal(cdc_odbc_bookmark_find(&bookmark, 3)->mark, "42");
    cdc_odbc_bookmark_write(&bookmark, &again);
    assert_true(cdc_bytes_equal(cdc_buffer_bytes(&again), bytes));
    assert_false(cdc_odbc_bookmark_read(&bookmark, cdc_text_bytes("\x08\x02"), &error));
    cdc_buffer_free(&again);
}

static void connect_settings_are_translated_or_named(void **)
{
    static const char *const cases[][3] = {
        {"name", "JDBC-source.1", "name=jdbc_source_1 "},
        {"connection.url", "jdbc:postgresql://db:5433/my%20db?sslmode=require&password=a%3Bb%7D",
         "source.url=odbc:Driver=PostgreSQL Unicode;Server=db;Port=5433;Database=my "
         "db;SSLmode=require;PWD={a;b}}}; "},
        {"connection.url", "jdbc:mysql://[::1]/shop",
         "source.url=odbc:Driver=MariaDB Unicode;Server=::1;Database=shop; "},
        {"connection.url", "jdbc:mysql://a%40b:%2Fp%40ss@db:3307/shop",
         "source.url=odbc:Driver=MariaDB Unicode;Server=db;Port=3307;Database=shop;UID=a@b;PWD=/p@ss; "},
        {"connection.url", "jdbc:sqlite:a.db", "source.url=odbc:Driver=SQLite3;Database=a.db; "},
        {"table.whitelist", " a , \"db\".\"s\".\"B\",",
         "source.include=a source.include=*.a source.include=s.B "},
        {"table.exclude.list", "s\\.tmp_.*", "source.exclude=s.tmp_* "},
        {"timestamp.columns.mapping", ".*orders:[a|b]",
         "source.timestamp_column=*orders:a source.timestamp_column=*orders:b "},
        {"timestamp.initial", "-1", "source.snapshot=never "},
        {"numeric.mapping", "none", ""},
        {"numeric.mapping", "best_fit", nullptr},
        {"transaction.isolation.mode", "read_committed", ""},
        {"query.retry.attempts", "1", nullptr},
        {"table.include.list", "(a|b)", nullptr},
        {"connection.url", "jdbc:mysql://db/shop?useSSL=true&password=hunter2", nullptr},
        {"connection.url", "jdbc:oracle:thin:scott/hunter2@db", nullptr},
        {"connector.class", "JdbcSinkConnector", nullptr},
        {"key.converter", "org.apache.kafka.connect.storage.StringConverter", nullptr},
        {"query.suffix", "LIMIT 5", nullptr},
    };

    for (size_t i = 0; i < CDC_COUNT_OF(cases); i++) {
        cdc_pairs connect = {}, settings = {};
        cdc_buffer found = {};
        cdc_error error;

        cdc_pairs_add(&connect, cases[i][0], cases[i][1]);
        assert_int_equal(cdc_connect_translate(&connect, &settings, &error), cases[i][2] != nullptr);
        for (size_t item = 0; item < settings.count; item++)
            if (strncmp(settings.keys[item], "defaults.", strlen("defaults.")) != 0)
                cdc_buffer_format(&found, "%s=%s ", settings.keys[item], settings.values[item]);
        if (cases[i][2] != nullptr) {
            assert_string_equal(cdc_buffer_text(&found), cases[i][2]);
        } else {
            assert_non_null(strstr(error.message, cases[i][0]));
            assert_null(strstr(error.detail, "hunter2"));
        }
        cdc_buffer_free(&found);
        cdc_pairs_free(&connect);
        cdc_pairs_free(&settings);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decimals_become_plain),
        cmocka_unit_test(timestamps_agree_with_the_c_library),
        cmocka_unit_test(timestamps_in_each_spelling),
        cmocka_unit_test(a_value_stays_one_value),
        cmocka_unit_test(a_version_1_bookmark_opens),
        cmocka_unit_test(connect_settings_are_translated_or_named),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
