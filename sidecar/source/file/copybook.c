#include "source/file/copybook.h"

#include <ctype.h>

#include "base/memory.h"
#include "source/file/options.h"

enum { LEVEL_MAX = 49, LEVEL_RENAMES = 66, LEVEL_ALONE = 77, LEVEL_CONSTANT = 78, LEVEL_CONDITION = 88 };
enum { NAME_SIZE_MAX = 128 };

typedef struct {
    cdc_copybook *copybook;
    const cdc_token *token;
    cdc_item *last;     /* the latest item */
    bool skipping;      /* the latest entry is not part of a record */
    cdc_item *previous; /* the latest item's elder sibling */
    cdc_flaw *flaw;
} parser;

static const struct {
    const char *words;
    cdc_usage usage;
} usages[] = {
    {"DISPLAY DISPLAY-1", CDC_USAGE_DISPLAY},
    {"NATIONAL", CDC_USAGE_NATIONAL},
    {"COMP-3 COMPUTATIONAL-3 PACKED-DECIMAL", CDC_USAGE_PACKED},
    {"COMP COMPUTATIONAL COMP-0 COMP-4 COMPUTATIONAL-4 BINARY", CDC_USAGE_BINARY},
    {"COMP-5 COMPUTATIONAL-5", CDC_USAGE_NATIVE},
    {"COMP-1 COMPUTATIONAL-1 FLOAT-SHORT", CDC_USAGE_FLOAT},
    {"COMP-2 COMPUTATIONAL-2 FLOAT-LONG", CDC_USAGE_DOUBLE},
    {"POINTER INDEX", CDC_USAGE_POINTER},
};

static const char clause_words[] =
    "PIC PICTURE USAGE REDEFINES OCCURS DEPENDING SIGN LEADING TRAILING VALUE VALUES SYNC SYNCHRONIZED JUST "
    "JUSTIFIED BLANK ASCENDING DESCENDING INDEXED GLOBAL EXTERNAL IS COMP-6 COMP-X";

static bool is_one_of(const cdc_token *token, const char *words)
{
    size_t size = strlen(token->text);

    while (token->type == CDC_TOKEN_WORD && *words != 0) {
        size_t word_size = strcspn(words, " ");

        if (word_size == size && memcmp(words, token->text, size) == 0)
            return true;
        words += word_size + (words[word_size] == ' ');
    }
    return false;
}

static bool accept(parser *p, const char *words)
{
    bool found = is_one_of(p->token, words);

    p->token += found;
    return found;
}

static bool expected(parser *p, const char *what)
{
    for (const char *c = p->token->text; *c != 0; c++)
        if (!isprint((unsigned char)*c))
            return cdc_flaw_at(p->flaw, p->token->line, "expected %s, but found the byte %02X", what,
                               (unsigned char)*c);
    return cdc_flaw_at(p->flaw, p->token->line, "expected %s, but found %.60s", what, p->token->text);
}

static cdc_usage usage_named(const cdc_token *token)
{
    for (size_t i = 0; i < CDC_COUNT_OF(usages); i++)
        if (is_one_of(token, usages[i].words))
            return usages[i].usage;
    return CDC_USAGE_UNSET;
}

static bool at_number(const parser *p)
{
    return p->token->type == CDC_TOKEN_WORD && p->token->text[strspn(p->token->text, "0123456789")] == 0;
}

/* Colons and brackets mark the tags that COPY REPLACING fills in, which do not change the layout. */
static bool at_name(const parser *p)
{
    const char *text = p->token->text;
    size_t size = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_#@$:()");

    return p->token->type == CDC_TOKEN_WORD && text[size] == 0 && size <= NAME_SIZE_MAX &&
           strpbrk(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != nullptr && !is_one_of(p->token, clause_words) &&
           usage_named(p->token) == CDC_USAGE_UNSET;
}

static bool take_count(parser *p, size_t *count)
{
    if (!at_number(p))
        return expected(p, "a number of elements");
    *count = strtoul(p->token++->text, nullptr, 10);
    return *count <= CDC_FILE_RECORD_MAX || cdc_flaw_at(p->flaw, p->token[-1].line, "OCCURS is too large");
}

static bool take_occurs(parser *p, cdc_item *item)
{
    if (!take_count(p, &item->occurs_max))
        return false;
    if (accept(p, "TO")) {
        item->occurs_min = item->occurs_max;
        if (!take_count(p, &item->occurs_max))
            return false;
    }
    accept(p, "TIMES");
    if (item->occurs_max == 0 || item->occurs_max < item->occurs_min)
        return cdc_flaw_at(p->flaw, item->line, "OCCURS needs a maximum above zero and its minimum");
    return true;
}

/* Turns COUNT OF HEADER into the path HEADER.COUNT. */
static bool take_depending(parser *p, cdc_item *item)
{
    accept(p, "ON");
    if (item->occurs_max == 0 || item->depends_on != nullptr)
        return cdc_flaw_at(p->flaw, item->line, "DEPENDING ON must follow OCCURS");
    for (int depth = 0; depth == 0 || (depth < LEVEL_MAX && accept(p, "OF IN")); depth++) {
        char *inner = item->depends_on;

        if (!at_name(p))
            return expected(p, "the name of the counter");
        item->depends_on = cdc_format("%s%s%s", p->token++->text, inner ? "." : "", inner ? inner : "");
        free(inner);
    }
    return true;
}

static bool take_picture(parser *p, cdc_item *item)
{
    bool blank_is_zero = item->picture.blank_is_zero;

    accept(p, "IS");
    if (item->picture.category != CDC_PICTURE_NONE)
        return cdc_flaw_at(p->flaw, p->token->line, "%s has a second PICTURE", item->name);
    if (p->token->type != CDC_TOKEN_WORD)
        return expected(p, "a picture");
    const char *wrong = cdc_picture_parse(p->token++->text, &item->picture);
    item->picture.blank_is_zero |= blank_is_zero;
    return wrong == nullptr ||
           cdc_flaw_at(p->flaw, p->token[-1].line, "the picture of %s is not valid: %s", item->name, wrong);
}

static bool take_redefines(parser *p, cdc_item *item)
{
    if (!at_name(p))
        return expected(p, "the name of the item that is redefined");
    const char *name = p->token++->text;
    const cdc_item *area = nullptr;

    for (const cdc_item *elder = item->parent->child; elder != item; elder = elder->next)
        if (strcmp(elder->name, name) == 0 || !elder->redefines)
            area = strcmp(elder->name, name) == 0 ? elder : nullptr;
    /* The 01 level that a first one redefines is in the program. */
    item->redefines = p->previous != nullptr;
    return area != nullptr || item->level == 1 ||
           cdc_flaw_at(p->flaw, item->line, "%s redefines %s, which is not the item before it on its level",
                       item->name, name);
}

static bool take_sign(parser *p, cdc_item *item)
{
    accept(p, "IS");
    bool leading = accept(p, "LEADING");

    if (!leading && !accept(p, "TRAILING"))
        return expected(p, "LEADING or TRAILING");
    item->sign = leading ? CDC_SIGN_LEADING : CDC_SIGN_TRAILING;
    if (accept(p, "SEPARATE")) {
        item->sign = leading ? CDC_SIGN_LEADING_SEPARATE : CDC_SIGN_TRAILING_SEPARATE;
        accept(p, "CHARACTER");
    }
    return true;
}

static bool skip_value(parser *p)
{
    accept(p, "IS ARE");
    accept(p, "ALL");
    if (p->token->type == CDC_TOKEN_END || p->token->type == CDC_TOKEN_PERIOD)
        return expected(p, "a value");
    p->token++;
    return true;
}

static bool take_usage(parser *p, cdc_item *item, const char *what)
{
    item->usage = usage_named(p->token);
    if (item->usage == CDC_USAGE_UNSET)
        return expected(p, what);
    p->token++;
    return true;
}

static bool take_clause(parser *p, cdc_item *item)
{
    if (accept(p, "PIC PICTURE"))
        return take_picture(p, item);
    if (accept(p, "REDEFINES"))
        return take_redefines(p, item);
    if (accept(p, "OCCURS"))
        return take_occurs(p, item);
    if (accept(p, "DEPENDING"))
        return take_depending(p, item);
    if (accept(p, "SIGN") || is_one_of(p->token, "LEADING TRAILING"))
        return take_sign(p, item);
    if (accept(p, "VALUE VALUES"))
        return skip_value(p);
    if (accept(p, "USAGE")) {
        accept(p, "IS");
        return take_usage(p, item, "a supported usage");
    }
    if (accept(p, "SYNC SYNCHRONIZED")) {
        item->synchronized = true;
        accept(p, "LEFT RIGHT");
    } else if (accept(p, "JUST JUSTIFIED")) {
        accept(p, "RIGHT");
    } else if (accept(p, "BLANK")) {
        item->picture.blank_is_zero = true;
        accept(p, "WHEN");
        return accept(p, "ZERO ZEROS ZEROES") || expected(p, "ZERO");
    } else if (accept(p, "ASCENDING DESCENDING INDEXED")) {
        while (at_name(p) || is_one_of(p->token, "IS"))
            p->token++;
    } else if (!accept(p, "IS GLOBAL EXTERNAL")) {
        return take_usage(p, item, "a supported clause or a period");
    }
    return true;
}

static cdc_item *add_item(cdc_copybook *copybook, int level, int line)
{
    cdc_item *item = cdc_allocate(1, sizeof *item);

    *item = (cdc_item){.name = "FILLER", .level = level, .line = line, .index = copybook->count};
    copybook->items[copybook->count++] = item;
    return item;
}

static bool take_item(parser *p, int level, int line)
{
    if (p->copybook->count > CDC_COPYBOOK_ITEMS_MAX)
        return cdc_flaw_at(p->flaw, line, "a copybook may have %d items at most", CDC_COPYBOOK_ITEMS_MAX);
    cdc_item *item = add_item(p->copybook, level, line), *parent = p->last;

    for (p->previous = nullptr; parent->level >= level; parent = parent->parent)
        p->previous = parent;
    item->parent = parent;
    *(p->previous != nullptr ? &p->previous->next : &parent->child) = item;
    for (cdc_item *holder = item; holder != nullptr; holder = holder->parent)
        holder->end = item->index + 1;
    p->last = item;
    if (at_name(p))
        item->name = p->token++->text;
    if (parent->picture.category != CDC_PICTURE_NONE)
        return cdc_flaw_at(p->flaw, line, "%s is below %s, which has a PICTURE and so is not a group",
                           item->name, parent->name);
    item->redefines = level == 1 && p->previous != nullptr;
    if (item->redefines && p->previous->level != 1)
        return cdc_flaw_at(p->flaw, line, "an 01 level follows items that have none");
    while (p->token->type != CDC_TOKEN_PERIOD)
        if (!take_clause(p, item))
            return false;
    return true;
}

/* If its period were missing, the entry would swallow the next, and move every later field. */
static bool skip_entry(parser *p)
{
    for (; p->token->type != CDC_TOKEN_PERIOD; p->token++) {
        bool starts_entry = at_number(p) && p->token[1].type == CDC_TOKEN_WORD &&
                            p->token[-1].line < p->token->line &&
                            isalpha((unsigned char)p->token[1].text[0]) &&
                            !is_one_of(p->token + 1, "THRU THROUGH ZERO ZEROS ZEROES");

        if (p->token->type == CDC_TOKEN_END || starts_entry || is_one_of(p->token, "PIC PICTURE"))
            return expected(p, "a period");
    }
    return true;
}

static bool take_condition(parser *p)
{
    cdc_copybook *copybook = p->copybook;

    if (!at_name(p))
        return expected(p, "the name of a condition");
    const char *name = p->token++->text;
    if (!accept(p, "VALUE VALUES"))
        return expected(p, "VALUE");
    accept(p, "IS ARE");
    if (!p->skipping)
        copybook->conditions[copybook->condition_count++] = (cdc_condition_name){name, p->last, p->token};
    return skip_entry(p);
}

/* Db2 writes a table's declaration above the record that it generates. */
static bool skip_declaration(parser *p)
{
    for (; !accept(p, "END-EXEC"); p->token++)
        if (p->token->type == CDC_TOKEN_END)
            return expected(p, "END-EXEC");
    return true;
}

/* A level 77 is a variable of the program, and no part of a record. */
static bool skip_variable(parser *p, int line)
{
    cdc_item variable = {.name = at_name(p) ? p->token++->text : "FILLER", .line = line};

    if (accept(p, "REDEFINES") && at_name(p))
        p->token++;
    while (p->token->type != CDC_TOKEN_PERIOD && !is_one_of(p->token, "REDEFINES OCCURS"))
        if (!take_clause(p, &variable))
            return false;
    return skip_entry(p);
}

static bool take_entry(parser *p)
{
    int line = p->token->line;

    if (accept(p, "EJECT SKIP1 SKIP2 SKIP3"))
        return true;
    if (is_one_of(p->token, "EXEC") && is_one_of(p->token + 1, "SQL") && is_one_of(p->token + 2, "DECLARE"))
        return skip_declaration(p);
    if (accept(p, "COPY REPLACE EXEC"))
        return cdc_flaw_at(p->flaw, line, "%s is not followed: put the text that it stands for in its place",
                           p->token[-1].text);
    if (!at_number(p) || strlen(p->token->text) > 2)
        return expected(p, "a level number");

    int level = (int)strtol(p->token++->text, nullptr, 10);
    if (level == LEVEL_CONDITION)
        return take_condition(p);
    p->skipping = level == LEVEL_ALONE || level == LEVEL_RENAMES || level == LEVEL_CONSTANT;
    if (p->skipping)
        return level == LEVEL_ALONE ? skip_variable(p, line) : skip_entry(p);
    if (level < 1 || level > LEVEL_MAX)
        return cdc_flaw_at(p->flaw, line, "%d is not a level number", level);
    return take_item(p, level, line);
}

static bool parse_as(cdc_bytes text, bool columns, cdc_copybook *copybook, cdc_flaw *flaw)
{
    size_t periods = 1;

    *copybook = (cdc_copybook){};
    if (!cdc_tokenize(text, columns, &copybook->tokens, flaw))
        return false;
    for (const cdc_token *token = copybook->tokens.items; token->type != CDC_TOKEN_END; token++)
        periods += token->type == CDC_TOKEN_PERIOD;
    copybook->items = cdc_allocate(periods + 1, sizeof(cdc_item *));
    copybook->conditions = cdc_allocate(periods, sizeof *copybook->conditions);

    parser p = {copybook, copybook->tokens.items, add_item(copybook, 0, 1), .flaw = flaw};
    while (p.token->type != CDC_TOKEN_END) {
        if (p.token->type == CDC_TOKEN_PERIOD)
            p.token++;
        else if (!take_entry(&p))
            return false;
    }
    return copybook->count > 1 || cdc_flaw_at(flaw, 1, "the copybook describes no record");
}

/* The four bytes are " PIC" in EBCDIC. */
static bool is_plain_text(cdc_bytes text)
{
    return text.size == 0 || (memchr(text.data, 0, text.size) == nullptr &&
                              memmem(text.data, text.size, "\x40\xd7\xc9\xc3", 4) == nullptr);
}

bool cdc_copybook_parse(cdc_bytes text, cdc_copybook *copybook, cdc_flaw *flaw)
{
    cdc_flaw in_columns = {};

    *copybook = (cdc_copybook){};
    if (!is_plain_text(text))
        return cdc_flaw_at(flaw, 1, "the file is UTF-16, EBCDIC or binary: save it as UTF-8");
    if (text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0)
        text = (cdc_bytes){text.data + 3, text.size - 3};

    /* Nothing in a copybook says which format it has. The one that reads further has the real flaw. */
    if (parse_as(text, true, copybook, &in_columns))
        return cdc_copybook_lay_out(copybook, flaw);
    bool starts_in_columns = copybook->count > 1;
    cdc_copybook_free(copybook);
    if (parse_as(text, false, copybook, flaw))
        return cdc_copybook_lay_out(copybook, flaw);
    if (in_columns.line > flaw->line || (in_columns.line == flaw->line && starts_in_columns))
        *flaw = in_columns;
    return false;
}

void cdc_copybook_free(cdc_copybook *copybook)
{
    for (size_t i = 0; i < copybook->count; i++) {
        free(copybook->items[i]->depends_on);
        free(copybook->items[i]);
    }
    free(copybook->items);
    free(copybook->conditions);
    cdc_tokens_free(&copybook->tokens);
    *copybook = (cdc_copybook){};
}
