#include "copybook_support.h"

#include "source/file/copybook.h"

/* Each field as NAME@offset+size, or the flaw. */
static char *layout_of(cdc_bytes text)
{
    cdc_copybook copybook;
    cdc_flaw flaw;
    cdc_buffer out = {};

    if (cdc_copybook_parse(text, &copybook, &flaw)) {
        for (size_t i = 1; i < copybook.count; i++)
            if (copybook.items[i]->child == nullptr)
                cdc_buffer_format(&out, "%s@%zu+%zu ", copybook.items[i]->name, copybook.items[i]->offset,
                                  copybook.items[i]->size);
        cdc_buffer_format(&out, "=%zu", copybook.record->size);
    } else {
        cdc_buffer_format(&out, "line %d: %s", flaw.line, flaw.cause);
    }
    cdc_copybook_free(&copybook);
    return (char *)cdc_buffer_text(&out);
}

static void expect(const char *text, const char *outcome)
{
    char *actual = layout_of(cdc_text_bytes(text));

    if (strncmp(actual, outcome, strlen(outcome)) != 0)
        fail_msg("%.200s\ngave \"%s\", not \"%s\"", text, actual, outcome);
    free(actual);
}

static void every_way_of_keeping_a_copybook_gives_one_layout(void **)
{
    static const char *const forms[] = {
        "       01  REC.\n           05  ID  PIC 9(4).\n           05  AMT PIC S9(5) COMP-3.\n",
        "000100 01  REC.                                                         CUST0001\n"
        "000200* it's a comment.  05 OLD PIC X.                                  CUST0002\n"
        "000300     05  ID  PIC 9(4).                                            CUST0003\n"
        "000400/\n000450D    05  DEBUG PIC X.\n"
        "000500     05  AMT                                      PIC S9(5) COMP-3CUST0004\n"
        "000600     .\n",
        "\xef\xbb\xbf       01  rec.\r\n\r\n\t05  id\tpic 9(4).\r\n\t05  amt picture is s9(5) usage is "
        "comp-3.\r\n\x1a",
        "01 REC. *> free format\r* comment\r  05 ID PIC 9999.\r  05 AMT COMP-3, PIC S9(5); VALUE ZERO.",
        "01 REC.\n    05\xc2\xa0ID PIC 9(4).\n*     05 OLD PIC X.\n    05 AMT PIC S9(5) PACKED-DECIMAL.\n",
        "       01  REC.\n*          05  OLD PIC X.\n           05  ID  PIC 9(4).\n           05  AMT PIC "
        "S9(5) COMP-3.\n",
        "   05 ID PIC 9(4).\n   05 AMT PIC S9(5) COMP-3.\n",
        "       01  REC.\n           05  ID  PIC 9(4).\n"
        "           05  AMT                                             PIC S9(5) COMP-3.\n",
        "       01  REC.\n           05  ID  PIC 9(4).\n"
        "               88  LONG VALUE 'it''s. Gr\xc3\xb6\xc3\x9f"
        "e, continued\n"
        "      -        'here. 05 NO PIC X.' \"B\".\n"
        "               88  SOME VALUES ARE 1 THRU 5, 7,\n                   10 THRU 12.\n"
        "           EJECT\n           05  AMT PIC S9(5) COM\n      -    P-3.\n"
        "       66  BOTH RENAMES ID THRU AMT.\n       77  OTHER PIC X(9) VALUE SPACES.\n",
        "           EXEC SQL DECLARE T TABLE ( ID CHAR(4), AMT DECIMAL(5, 0) )\n           END-EXEC.\n"
        "       01  :TAG:-REC.\n           10 ID PIC X(4) JUST RIGHT.\n           10 AMT PIC S9(5)V USAGE "
        "COMP-3.\n",
    };

    for (size_t i = 0; i < CDC_COUNT_OF(forms); i++)
        expect(forms[i], "ID@0+4 AMT@4+3 =7");
}

static void items_take_the_space_that_ibm_gives_them(void **)
{
    expect(
        "01 R. 05 A PIC 9(4) COMP. 05 B PIC S9(5) BINARY. 05 C PIC 9(10) COMP-5. 05 D COMP-1. 05 E COMP-2.",
        "A@0+2 B@2+4 C@6+8 D@14+4 E@18+8 =26");
    expect("01 R. 05 A PIC S99PPP. 05 B PIC S9V9 SIGN LEADING SEPARATE. 05 C PIC $$,$$9.99CR. 05 D PIC N(3). "
           "05 POINTER.",
           "A@0+2 B@2+3 C@5+11 D@16+6 FILLER@22+4 =26");
    expect("01 R. 05 G COMP-3. 10 A PIC 9(4). 05 H SIGN TRAILING SEPARATE. 10 B PIC S9. 10 C PIC 9.",
           "A@0+3 B@3+2 C@5+1 =6");
    expect("01 R. 05 A PIC X. 05 B REDEFINES A PIC X(3). 05 C REDEFINES A PIC XX. 05 D PIC X.",
           "A@0+1 B@0+3 C@0+2 D@3+1 =4");
    expect("01 ONE. 05 A PIC X. 01 TWO. 05 B PIC X(5).", "A@0+1 B@0+5 =5");
    expect("01 R. 05 T OCCURS 3 TIMES ASCENDING KEY IS A INDEXED BY I J. 10 A PIC XX OCCURS 2. 05 B PIC X.",
           "A@0+2 B@12+1 =13");
    expect("01 R. 05 A PIC X. 05 T OCCURS 10. 10 B PIC X. 10 C PIC S9(6) COMP SYNC. 10 D PIC S999 COMP SYNC. "
           "10 E PIC X(5). 05 F COMP-2 SYNC.",
           "A@0+1 B@1+1 C@4+4 D@8+2 E@10+5 F@168+8 =176");
}

static void a_bad_copybook_is_refused_with_line_and_cause(void **)
{
    static const char *const cases[][2] = {
        {"", "line 1: the copybook describes no record"},
        {"01 R.\n05 A PIC X\n05 B PIC X.", "line 3: expected a supported clause or a period, but found 05"},
        {"       01 R.\n       05 A PIC X\n       05 B PIC X.",
         "line 3: expected a supported clause or a period"},
        {"01 R.\n05 A PIC X.\n88 Y VALUE 'Y'\n05 G.\n10 B PIC X.", "line 4: expected a period, but found 05"},
        {"01 R.\n05 A PIC X", "line 2: expected a supported clause or a period, but found the end"},
        {"01 R.\n05 A PIC Q.", "line 2: the picture of A is not valid: it has a character"},
        {"000100 01 R.\n000200 05 A PIC X(0).", "line 2: the picture of A is not valid: its brackets"},
        {"000100 01 R PIC 9P9.", "line 1: the picture of R is not valid: its P symbols"},
        {"01 R.\n05 A PIC 9(64).", "line 2: the picture of A is not valid: a number may have 63"},
        {"01 R.\n05 A PIC 9V9V9.", "line 2: the picture of A is not valid: S may only come first"},
        {"01 R.\n05 A PIC X COMP-3.", "line 2: A has a USAGE that is not supported"},
        {"01 R.\n05 A PIC 9 COMP-6.", "line 2: expected a supported clause or a period, but found COMP-6"},
        {"01 R.\n05 A.", "line 2: A has no PICTURE"},
        {"01 R.\n05 A PIC X.\n10 B PIC X.", "line 3: B is below A"},
        {"01 R.\n55 A PIC X.", "line 2: 55 is not a level number"},
        {"01 R.\nCOPY OTHER.", "line 2: COPY is not followed"},
        {"01 R.\n05 A PIC X VALUE 'A.\n05 B PIC X.", "line 2: a literal has no closing quote"},
        {"01 R.\n05 A PIC X.\n05 B PIC X.\n05 C REDEFINES A PIC X.", "line 4: C redefines A, which is not"},
        {"01 R.\n05 A PIC X OCCURS 5 DEPENDING ON N.", "line 2: A depends on N, which is not in the record"},
        {"01 R.\n05 A PIC X OCCURS 5 DEPENDING N.\n05 N PIC 9.",
         "line 2: A depends on N, which does not come"},
        {"01 R.\n05 N PIC X.\n05 A PIC X OCCURS 5 DEPENDING N.",
         "line 3: A depends on N, which is not a whole"},
        {"01 R.\n05 A PIC X OCCURS 1 TO 5.", "line 2: A has a range of sizes but no DEPENDING ON"},
        {"01 R.\n05 T OCCURS 4000000.\n10 A PIC X OCCURS 4000000.",
         "line 2: T makes the record longer than 4 MiB"},
        {"01 R.\n05 A PIC X(99999999999999999999).", "line 2: the picture of A is not valid: it is longer"},
        {"\xf0\xf1\x40\xd9\x40\xd7\xc9\xc3\x40\xe7\x4b", "line 1: the file is UTF-16, EBCDIC or binary"},
    };

    for (size_t i = 0; i < CDC_COUNT_OF(cases); i++)
        expect(cases[i][0], cases[i][1]);
}

static void size_limits_are_stated(void **)
{
    cdc_buffer many = {}, views = {};

    for (int i = 0; i <= CDC_COPYBOOK_ITEMS_MAX; i++)
        cdc_buffer_append_text(&many, "05 PIC X.\n");
    expect(cdc_buffer_text(&many), "line 10001: a copybook may have 10000 items");
    for (int i = 0; i < 9; i++)
        cdc_buffer_format(&views, "01 V%d PIC X(4000000).\n", i);
    expect(cdc_buffer_text(&views), "line 9: the fields, with those that REDEFINES adds, cover over 32 MiB");
    cdc_buffer_free(&many);
    cdc_buffer_free(&views);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_keeping_a_copybook_gives_one_layout),
        cmocka_unit_test(items_take_the_space_that_ibm_gives_them),
        cmocka_unit_test(a_bad_copybook_is_refused_with_line_and_cause),
        cmocka_unit_test(size_limits_are_stated),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
