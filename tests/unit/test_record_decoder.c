#include "copybook_support.h"

#include <inttypes.h>

#include "source/file/decoder.h"

static void show_row(cdc_column *const *columns, cdc_bytes row, cdc_buffer *out);

static void show_value(const cdc_column *column, cdc_field field, cdc_buffer *out)
{
    cdc_bytes inner = field.bytes;
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } real;

    if (column->kind == CDCPROTO__KIND__KIND_GROUP) {
        cdc_buffer_append_byte(out, '{');
        show_row(column->children, inner, out);
        cdc_buffer_append_byte(out, '}');
        return;
    }
    if (column->kind == CDCPROTO__KIND__KIND_DATE || column->kind == CDCPROTO__KIND__KIND_TIMESTAMP) {
        while (cdc_take_field(&inner, &field))
            cdc_buffer_format(out, "/%" PRId64, (int64_t)field.value);
        return;
    }
    if (column->nullable && !cdc_take_field(&inner, &field))
        field = (cdc_field){};
    real.bits = field.value;
    if (column->kind == CDCPROTO__KIND__KIND_INT32 || column->kind == CDCPROTO__KIND__KIND_INT64)
        cdc_buffer_format(out, "%" PRId64 "i%d", (int64_t)field.value,
                          column->kind == CDCPROTO__KIND__KIND_INT32 ? 32 : 64);
    else if (column->kind == CDCPROTO__KIND__KIND_FLOAT || column->kind == CDCPROTO__KIND__KIND_DOUBLE)
        cdc_buffer_format(out, "%g", column->kind == CDCPROTO__KIND__KIND_FLOAT ? real.narrow : real.wide);
    else
        cdc_buffer_append(out, field.bytes.data, field.bytes.size);
}

static void show_row(cdc_column *const *columns, cdc_bytes row, cdc_buffer *out)
{
    cdc_field field;

    for (const char *gap = ""; cdc_take_field(&row, &field); gap = " ") {
        cdc_buffer_format(out, "%s%s=", gap, columns[field.number - 1]->name);
        show_value(columns[field.number - 1], field, out);
    }
    assert_int_equal(row.size, 0);
}

/* `outcome` is the row with its caveats in brackets, or "!" and the start of an error. */
static void expect(const char *fields, const char *settings, const char *record, const char *outcome)
{
    cdc_config *config = config_with(settings);
    cdc_buffer bytes = {}, shown = {};
    cdc_plan plan;
    cdc_error error;
    cdc_bytes row;
    cdc_caveats caveats;
    bool planned = cdc_plan_make(&plan, cdc_text_bytes(fields), config, &error);
    cdc_decoder *decoder = planned ? cdc_decoder_new(&plan) : nullptr;

    if (planned && cdc_decode_record(decoder, bytes_from(record, &bytes), &row, &caveats, &error)) {
        show_row(plan.relation.table->columns, row, &shown);
        for (const cdc_caveat *caveat = caveats.items; caveats.count-- > 0; caveat++)
            cdc_buffer_format(&shown, " [%u %.*s]", caveat->column, (int)caveat->exact.size,
                              caveat->exact.data);
    } else {
        cdc_buffer_format(&shown, "!%.*s", outcome[0] == '!' ? (int)strlen(outcome) - 1 : 500, error.message);
    }
    if (strcmp(cdc_buffer_text(&shown), outcome) != 0)
        fail_msg("%s\nwith %s gave \"%s\", not \"%s\"", fields, record, cdc_buffer_text(&shown), outcome);
    cdc_decoder_free(decoder);
    cdc_plan_free(&plan);
    cdc_buffer_free(&bytes);
    cdc_buffer_free(&shown);
    cdc_config_free(config);
}

#define ASCII "code_page=ascii;"

static void expect_fields(const char *const (*cases)[4], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *fields = cdc_format("05 A %s.", cases[i][0]);

        expect(fields, cases[i][1], cases[i][2], cases[i][3]);
        free(fields);
    }
}

static void numbers_keep_every_digit(void **)
{
    static const char *const cases[][4] = {
        {"PIC 9(4)", "", "F0F0F4F2", "a=42"},
        {"PIC 9(4)", "", "4040F4F2", "a=42"},
        {"PIC S9V99", "", "F0F0D5", "a=-0.05"},
        {"PIC S99", "", "F0D0", "a=0"},
        {"PIC S99 SIGN LEADING", "", "D1F2", "a=-12"},
        {"PIC S99 LEADING SEPARATE", "", "60F1F2", "a=-12"},
        {"PIC S99 TRAILING SEPARATE", "", "F1F24E", "a=12"},
        {"PIC S99", ASCII, "'1}'", "a=-10"},
        {"PIC S99", ASCII, "'1R'", "a=-19"},
        {"PIC S99", ASCII, "'1A'", "a=11"},
        {"PIC S99", ASCII, "'1y'", "a=-19"},
        {"PIC 99PPP", "", "F1F2", "a=12000"},
        {"PIC SVPP99 COMP-3", "", "012D", "a=-0.0012"},
        {"PIC S9(29)V99 COMP-3", "", "9999999999999999999999999999999B",
         "a=-99999999999999999999999999999.99"},
        {"PIC S9(4) COMP", "", "FFFE", "a=-2i32"},
        {"PIC 9(4) COMP", "", "0000", "a=0i32"},
        {"PIC S9(18) COMP", "", "8000000000000000", "a=-9223372036854775808i64"},
        {"PIC S9(3)V99 COMP", "", "FFFFFF85", "a=-1.23"},
        {"PIC 9(9) COMP-5", "", "FFFFFFFF", "a=4294967295i64"},
        {"PIC 9(18) COMP-5", "", "FFFFFFFFFFFFFFFF", "a=18446744073709551615"},
        {"PIC S9(4) COMP-5", ASCII, "FEFF", "a=-2i32"},
        {"PIC S9(20) COMP", "", "FE0000000000000000", "a=-36893488147419103232"},
        {"COMP-1", "", "434D2000", "a=1234"},
        {"COMP-2", "", "C080000000000000", "a=-0.5"},
        {"COMP-1", "", "7FFFFFFF", "a=3.40282e+38 [1 A = X'7FFFFFFF']"},
        {"COMP-1", "floats=ieee", "449A4000", "a=1234"},
        {"COMP-2", ASCII, "000000000000E0BF", "a=-0.5"},
        {"PIC $$,$$9.99CR", ASCII, "'$1,234.50CR'", "a=-1234.50"},
        {"PIC S9.99", "", "F14BF0D3", "a=-1.03"},
        {"PIC ---9", ASCII, "' -12'", "a=-12"},
        {"PIC ***.**", ASCII, "'***.**'", "a=0.00"},
        {"PIC ZZVZZ-", ASCII, "'   5-'", "a=-0.05"},
        {"PIC ZZZ", "", "404040", "a=0"},
        {"PIC 9V9 BLANK WHEN ZERO", "", "4040", "a=0.0"},
        {"PIC ZZ9,99", ASCII, "' 12,50'", "a= 12,50"},
        {"PIC 99/99", ASCII, "'01/02'", "a=01/02"},
    };

    expect_fields(cases, CDC_COUNT_OF(cases));
}

static void a_bad_field_is_named_with_its_bytes_and_is_never_zero(void **)
{
    static const char *const cases[][4] = {
        {"PIC 99", "", "4040", ""},
        {"PIC 999 COMP-3", "", "0000", ""},
        {"PIC 99", "", "C1F2", "!A = X'C1F2' is not a zoned decimal"},
        {"PIC 99", "", "F140", "!A = X'F140' is not a zoned"},
        {"PIC 99", "", "F1D2", "!A = X'F1D2' is not a zoned"},
        {"PIC 99", "", "FFFF", "!A = X'FFFF' is not a zoned"},
        {"PIC S9 LEADING SEPARATE", "", "F1F2", "!A = X'F1F2' is not a zoned"},
        {"PIC 999 COMP-3", "", "1A3C", "!A = X'1A3C' is not a packed decimal"},
        {"PIC 999 COMP-3", "", "1234", "!A = X'1234' is not a packed"},
        {"PIC 99 COMP-3", "", "123C", "!A = X'123C' is not a packed"},
        {"PIC 9(9) COMP", "", "80000000", "!A = X'80000000' is not within the range"},
        {"PIC Z9.9", ASCII, "'1 .5'", "!A = X'31202E35' is not an edited"},
        {"PIC Z9.9", ASCII, "'1234'", "!A = X'31323334' is not an edited"},
        {"PIC 99", "bad_fields=caveat", "C1F2", " [1 A = X'C1F2']"},
        {"PIC 99", "bad_fields=caveat;defaults.key=a", "C1F2", "!A = X'C1F2' is not"},
        {"PIC 99", "defaults.mask.redact=a", "C1F2", "!A is not a zoned decimal"},
        {"PIC X(2)", "code_page=utf-8;defaults.key=a", "'k'FF",
         "!A = X'6BFF' is in the key, and cannot be converted"},
        {"PIC 99", "defaults.key=a", "4040", "!A = X'4040' is not"},
        {"PIC 9 OCCURS 3", "", "F140F3", "a=1 a=NaN a=3"},
        {"PIC 9 OCCURS 3", "", "F15BF3", "!A(2) = X'5B' is not"},
        {"PIC 9 OCCURS 3", "bad_fields=caveat", "F15BF3", "a=1 a=NaN a=3 [1 A(2) = X'5B']"},
        {"PIC 999", "record_format=rdw", "F1F2", "!A = X'F1F2' is cut off by the end of the record"},
        {"PIC 9", "record_format=rdw", "F1F2", "!it has 2 bytes, and the layout has 1"},
    };

    expect_fields(cases, CDC_COUNT_OF(cases));
}

static void text_becomes_utf8(void **)
{
    static const char *const cases[][4] = {
        {"PIC X(12)", "", "40C14A400040404040404040", "a= A¢"},
        {"PIC XX", "trim=false", "C140", "a=A "},
        {"PIC X", "code_page=273", "4A", "a=Ä"},
        {"PIC X", "code_page=IBM-1140", "9F", "a=€"},
        {"PIC X(6)", "code_page=cp939", "C10E45620FC2", "a=A日B"},
        {"PIC X(3)", "code_page=utf-8", "C3A4FF", "a=ä\xef\xbf\xbd [1 A = X'C3A4FF']"},
        {"PIC X(5)", "code_page=utf-8", "F4908080'z'", "a=\xef\xbf\xbdz [1 A = X'F49080807A']"},
        {"PIC N(3)", "", "65E500410020", "a=日A"},
        {"PIC X(9)", "record_format=rdw", "C1C2", "a=AB"},
        {"PIC XX", "field_types.a=bytes", "'Z@'", "a=Z@"},
        {"PIC 999", "field_types.a=text", "F0F0F7", "a=007"},
        {". 49 L PIC S9(4) COMP. 49 T PIC X(4)", "", "0002C140C3C4", "a=A "},
        {". 49 L PIC S9(4) COMP. 49 T PIC X(4)", "", "0005C140C3C4", "!A = X'0005C140C3C4' is not a text"},
        {"PIC X", "code_page=99999", "", "!source.code_page \"99999\" is not"},
        {"PIC X", "code_page=utf-16", "", "!source.code_page \"utf-16\" is not"},
    };

    expect_fields(cases, CDC_COUNT_OF(cases));
}

static void dates_and_times_are_read_when_asked_for(void **)
{
    static const char *const cases[][4] = {
        {"PIC X(10)", ASCII "field_types.a=date", "'2024-02-29'", "a=/2024/2/29"},
        {"PIC X(10)", ASCII "field_types.a=date", "'2023-02-29'",
         "!A = X'323032332D30322D3239' is not a date"},
        {"PIC 9(8) COMP-3", "field_types.a=date", "019991231F", "a=/1999/12/31"},
        {"PIC 9(8) COMP-3", "field_types.a=date", "000000000F", ""},
        {"PIC 9(6)", ASCII "field_types.a=time", "'000509'", "a=00:05:09"},
        {"PIC X(10)", ASCII "field_types.a=time", "'23.59.58.5'", "a=23:59:58.500000"},
        {"PIC X(26)", ASCII "field_types.a=timestamp", "'1970-01-02-00.00.01.000002'", "a=/86401/2000"},
        {"PIC X(32)", ASCII "field_types.a=timestamp", "'1970-01-02-00.00.01.123456789000'",
         "a=/86401/123456789"},
        {"PIC X(30)", ASCII "field_types.a=timestamp", "'1970-01-02-00.00.01.0000000001'",
         "a=/86401 [1 A = X'313937302D30312D30322D30302E30302E30312E30303030303030303031']"},
        {"PIC X(16)", ASCII "field_types.a=time", "'00.00.01.0000001'",
         "a=00:00:01 [1 A = X'30302E30302E30312E30303030303031']"},
        {"PIC X(25)", ASCII "field_types.a=timestamp", "'1970-01-01T00:00:00+01:00'", "a=/-3600"},
        {"PIC 9V9", "field_types.a=date", "",
         "!cannot apply source.field_types to a: a date or time must be"},
    };

    expect_fields(cases, CDC_COUNT_OF(cases));
}

static void groups_nest_and_filler_is_left_out(void **)
{
    expect("01 R. 05 FILLER PIC X. 05 MY-G OCCURS 2. 10 A PIC X. 10 PIC X. 05 FILLER. 10 A PIC X. "
           "05 FILLER. 10 A PIC X. 05 PAD. 10 FILLER PIC X. 05 :X:-Z PIC X.",
           ASCII, "'-a-b-cd-e'", "my_g={a=a} my_g={a=b} filler={a=c} filler_2={a=d} x_z=e");
    expect("01 R. 05 FILLER PIC X.", "", "", "!copybook \"test.cpy\" has no field but FILLER");
}

static void counters_size_their_arrays(void **)
{
    const char *followed = "01 R. 05 N PIC 9. 05 A PIC X OCCURS 1 TO 3 DEPENDING ON N. 05 Z PIC X.";

    expect(followed, ASCII "record_format=rdw", "'2abz'", "n=2 a=a a=b z=z");
    expect(followed, ASCII "occurs_storage=used", "'2abz-'", "n=2 a=a a=b z=z");
    expect(followed, ASCII "occurs_storage=maximum", "'2ab-z'", "n=2 a=a a=b z=z");
    expect(followed, ASCII, "", "!the place of Z depends on how the array before it is stored");
    expect(followed, ASCII "record_format=rdw", "'2ab-z'", "!it is longer than its counters say");
    expect(followed, ASCII "record_format=rdw", "'4abcz'",
           "!N = X'34' is not a count within the bounds of A");
    expect(followed, ASCII "record_format=rdw", "'0z'", "!N = X'30' is not a count");
    expect(followed, ASCII "record_format=rdw;bad_fields=caveat", "'4abcz'", "n=4 [1 N = X'34'] [3 Z]");
    expect("01 R. 05 H. 10 N PIC 9 COMP-3. 05 T OCCURS 2 DEPENDING ON N OF H. 10 N PIC 9. "
           "10 A PIC X OCCURS 0 TO 2 DEPENDING N.",
           ASCII "record_format=rdw", "2F'02ab'", "h={n=2} t={n=0} t={n=2 a=a a=b}");
}

static void a_discriminator_chooses_the_variant(void **)
{
    const char *shared = "01 R. 05 K PIC X. 88 IS-TEXT VALUE 'T' 'a' THRU 'c'. 05 A PIC XX. "
                         "05 B REDEFINES A PIC 99. 05 Z PIC 9.";
    const char *layouts = "01 HEAD. 05 K PIC 9 COMP. 05 A PIC X. 01 BODY. 05 K PIC 9 COMP. 05 B PIC 99.";

    expect(shared, ASCII "variants.b=K = N, 'M'", "'M129'", "k=M b=12 z=9");
    expect(shared, ASCII "variants.b=K = N, 'M'", "'Q129'", "k=Q a=12 z=9");
    expect(shared, ASCII "variants.b=k=X'4E';variants.a=is-text", "'bxy9'", "k=b a=xy z=9");
    expect(shared, ASCII "variants.b=k=X'4E';variants.a=is-text", "'Nxy9'", "!B = X'7879' is not");
    expect(shared, ASCII "variants.b=k=N;variants.a=is-text", "'Qxy9'", "!K = X'51' matches no rule");
    expect(shared, ASCII "variants.b=z=9", "'Q129'", "k=Q b=12 z=9");
    expect(shared, ASCII "variants.a=never", "'Q129'", "k=Q b=12 z=9");
    expect(shared, ASCII, "'Q129'", "k=Q a=12 b=12 z=9");
    expect(shared, ASCII, "'Qxy9'", "k=Q a=xy z=9 [3 B = X'7879']");
    expect(shared, "variants.z=k=N", "",
           "!cannot apply source.variants to z: the item shares its bytes with no");
    expect(shared, "variants.b=z=N", "", "!cannot apply source.variants to b: the field is a number, and a");
    expect(shared, "variants.b=k=NO", "", "!cannot apply source.variants to b: a value is longer");
    expect(shared, "variants.c=k=N", "", "!cannot apply source.variants to c: the copybook has no such item");
    expect(layouts, ASCII "record_format=rdw;variants.head=head.k=0", "0000'a'", "head={k=0i32 a=a}");
    expect(layouts, ASCII "record_format=rdw;variants.head=head.k=0", "0001'42'", "body={k=1i32 b=42}");
    expect("01 R. 05 T OCCURS 2. 10 K PIC X. 10 A PIC X. 10 B REDEFINES A PIC 9.", ASCII "variants.b=k=N",
           "'N1Tx'", "t={k=N b=1} t={k=T a=x}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_keep_every_digit),
        cmocka_unit_test(a_bad_field_is_named_with_its_bytes_and_is_never_zero),
        cmocka_unit_test(text_becomes_utf8),
        cmocka_unit_test(dates_and_times_are_read_when_asked_for),
        cmocka_unit_test(groups_nest_and_filler_is_left_out),
        cmocka_unit_test(counters_size_their_arrays),
        cmocka_unit_test(a_discriminator_chooses_the_variant),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
