#include "source/file/picture.h"

#include <ctype.h>
#include <stdlib.h>

#include "source/file/decimal.h"
#include "source/file/options.h"

typedef struct {
    size_t of[128]; /* how often each symbol occurs; C stands for CR and DB */
    size_t total;
    char symbols[2 * CDC_DECIMAL_DIGITS + 1]; /* the first ones, with repeats written out */
} tally;

static size_t count_of(const tally *t, const char *symbols)
{
    size_t count = 0;

    for (; *symbols != 0; symbols++)
        count += t->of[(int)*symbols];
    return count;
}

static const char *count_symbols(const char *text, tally *t)
{
    while (*text != 0) {
        bool credit = strncmp(text, "CR", 2) == 0 || strncmp(text, "DB", 2) == 0;
        int symbol = credit ? 'C' : *text;
        size_t repeat = 1;

        if (!credit && strchr("AXNG9SVPZ*+-$.,B0/E", symbol) == nullptr)
            return "it has a character that is not a picture symbol";
        text += credit ? 2 : 1;
        if (*text == '(') {
            char *end = nullptr;

            repeat = strtoul(text + 1, &end, 10);
            if (!isdigit((unsigned char)text[1]) || *end != ')' || repeat == 0)
                return "its brackets must hold a number above zero";
            text = end + 1;
        }
        if (repeat > CDC_FILE_RECORD_MAX - t->total)
            return "it is longer than a record may be";
        for (size_t i = t->total; i < t->total + repeat && i + 1 < sizeof t->symbols; i++)
            t->symbols[i] = (char)symbol;
        t->of[symbol] += repeat;
        t->total += repeat;
    }
    return nullptr;
}

/* The first of a run of floating signs or currency symbols holds no digit. */
static int digits_in(const char *symbols, size_t count)
{
    int digits = 0;

    for (size_t i = 0; i < count; i++)
        digits += strchr("9Z*", symbols[i]) != nullptr ||
                  (strchr("+-$", symbols[i]) != nullptr && memchr(symbols, symbols[i], i) != nullptr);
    return digits;
}

/* Otherwise the comma may be the decimal point, which the program says and the copybook does not. */
static bool commas_group_thousands(const char *symbols)
{
    for (const char *comma = strchr(symbols, ','); comma != nullptr; comma = strchr(comma + 1, ','))
        if (strspn(comma + 1, "9Z*$+-") < 3 || comma > symbols + strcspn(symbols, ".V"))
            return false;
    return true;
}

static bool reads_as_number(const tally *t)
{
    const char *first = strchr(t->symbols, '9'), *last = strrchr(t->symbols, '9');

    if (first != nullptr && first + strcspn(first, "B+-") < last)
        return false;
    return count_of(t, "0/E") == 0 && t->of['.'] <= 1 && commas_group_thousands(t->symbols);
}

static const char *find_scale(const tally *t, cdc_picture *picture)
{
    const char *symbols = t->symbols;
    size_t point = strcspn(symbols, ".V"), before_p = strcspn(symbols, "P");
    int places = (int)t->of['P'];

    picture->digits = digits_in(symbols, t->total);
    picture->scale = picture->digits - digits_in(symbols, point);
    if (picture->digits == 0)
        return "it has no digit";
    if (picture->digits + places > CDC_DECIMAL_DIGITS)
        return "a number may have 63 digits at most";
    if (places == 0)
        return nullptr;

    int digits_before = digits_in(symbols, before_p);
    bool leading = digits_before == 0 && (point < before_p || point == t->total);
    bool trailing = digits_before == picture->digits && point > before_p;
    if (strspn(symbols + before_p, "P") != t->of['P'] || !(leading || trailing) || picture->has_point)
        return "its P symbols must stand together, between the digits and the assumed point";
    picture->scale = leading ? picture->digits + places : -places;
    return nullptr;
}

static const char *read_number(const tally *t, cdc_picture *picture)
{
    bool edited = count_of(t, "9SVP") < t->total;

    if (t->total >= sizeof t->symbols)
        return "a number may have 63 digits at most";
    if (t->of['S'] > (t->symbols[0] == 'S') || t->of['V'] + (t->of['.'] > 0) > 1)
        return "S may only come first, and there may be only one decimal point";
    if (edited && !reads_as_number(t))
        return nullptr;
    picture->category = edited ? CDC_PICTURE_EDITED : CDC_PICTURE_NUMERIC;
    picture->is_signed = t->of['S'] > 0;
    picture->has_point = t->of['.'] > 0;
    picture->blank_is_zero = t->of['9'] == 0;
    return find_scale(t, picture);
}

const char *cdc_picture_parse(const char *text, cdc_picture *picture)
{
    tally t = {};
    const char *wrong = count_symbols(text, &t);

    *picture = (cdc_picture){.category = CDC_PICTURE_TEXT, .size = t.total - count_of(&t, "SVP") + t.of['C']};
    if (wrong != nullptr)
        return wrong;
    if (count_of(&t, "NG") > 0) {
        picture->category = t.of['N'] > 0 ? CDC_PICTURE_NATIONAL : CDC_PICTURE_GRAPHIC;
        picture->size *= 2;
        return count_of(&t, t.of['N'] > 0 ? "NB0/" : "GB") < t.total ? "it mixes kinds of character"
                                                                     : nullptr;
    }
    if (count_of(&t, "AX") > 0)
        return count_of(&t, "AX9B0/") < t.total ? "it mixes text with the symbols of a number" : nullptr;
    return read_number(&t, picture);
}
