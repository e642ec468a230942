#include "source/file/tokens.h"

#include <ctype.h>
#include <stdio.h>

#include "base/memory.h"

enum { INDICATOR = 6, CODE_START = 7, CODE_END = 72, TAB_WIDTH = 8, END_OF_FILE_MARK = 0x1a };

/* Joins the code of the lines. A continued line moves up, and its line end follows it. */
typedef struct {
    cdc_buffer code;
    cdc_buffer line;
    int number;
    int line_ends_owed;
    char open_quote;
    int quote_line;
} joiner;

bool cdc_flaw_at(cdc_flaw *flaw, int line, const char *format, ...)
{
    va_list arguments;

    flaw->line = line;
    va_start(arguments, format);
    (void)vsnprintf(flaw->cause, sizeof flaw->cause, format, arguments);
    va_end(arguments);
    return false;
}

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

/* Takes a line off the text, with tabs expanded. With `columns` it is cut or padded to the right margin. */
static char *take_line(cdc_bytes *text, bool columns, cdc_buffer *line)
{
    size_t at = 0, column = 0;

    line->size = 0;
    for (; at < text->size && text->data[at] != '\n' && text->data[at] != '\r'; at++) {
        uint8_t c = text->data[at];
        bool no_break_space = c == 0xc2 && at + 1 < text->size && text->data[at + 1] == 0xa0;
        size_t width = c == '\t' ? TAB_WIDTH - column % TAB_WIDTH : (c & 0xc0) != 0x80;

        at += no_break_space;
        if (no_break_space || isspace(c) || c == END_OF_FILE_MARK)
            c = ' ';
        column += width;
        for (size_t i = 0; (i == 0 || i < width) && !(columns && column > CODE_END); i++)
            cdc_buffer_append_byte(line, c);
    }
    for (; columns && column < CODE_END; column++)
        cdc_buffer_append_byte(line, ' ');
    if (at + 1 < text->size && text->data[at] == '\r' && text->data[at + 1] == '\n')
        at++;
    at += at < text->size;
    *text = (cdc_bytes){text->data + at, text->size - at};
    return (char *)cdc_buffer_text(line);
}

static void append_code(joiner *j, const char *code)
{
    for (; *code != 0 && (j->open_quote || strncmp(code, "*>", 2) != 0); code++) {
        if (*code == j->open_quote) {
            j->open_quote = 0;
        } else if (!j->open_quote && is_quote(*code)) {
            j->open_quote = *code;
            j->quote_line = j->number;
        }
        cdc_buffer_append_byte(&j->code, (uint8_t)*code);
    }
    while (!j->open_quote && j->code.size > 0 && j->code.data[j->code.size - 1] == ' ')
        j->code.size--;
}

static bool end_line(joiner *j, cdc_flaw *flaw)
{
    for (; j->line_ends_owed > 0; j->line_ends_owed--)
        cdc_buffer_append_byte(&j->code, '\n');
    return !j->open_quote || cdc_flaw_at(flaw, j->quote_line, "a literal has no closing quote");
}

static bool continue_line(joiner *j, const char *code, cdc_flaw *flaw)
{
    if (j->code.size == 0 || (j->open_quote && *code != j->open_quote))
        return cdc_flaw_at(flaw, j->number, "column 7 has a hyphen, but the line does not continue the last");
    append_code(j, code + (j->open_quote != 0));
    return true;
}

/* True if what should be a sequence number is a level number and a name. */
static bool has_entry_in_margin(const char *line)
{
    size_t level = strspn(line, " "), gap = level + strspn(line + level, "0123456789");
    size_t name = gap + strspn(line + gap, " ");

    return gap > level && gap - level <= 2 && name > gap && name < INDICATOR &&
           isalpha((unsigned char)line[name]);
}

static bool join_line(joiner *j, const char *line, bool columns, cdc_flaw *flaw)
{
    const char *code = line + (columns ? CODE_START : 0);
    int indicator = columns ? toupper((unsigned char)line[INDICATOR]) : ' ';
    size_t indent = strspn(line, " ");

    if (columns && indicator != '*' && has_entry_in_margin(line))
        return cdc_flaw_at(flaw, j->number, "an entry starts before column 8");
    if (indicator == '*' || indicator == '/' || (indicator == 'D' && *code == ' '))
        return true;
    if (columns && indent < INDICATOR && line[indent] == '*' && strchr(" >", line[indent + 1]) != nullptr)
        return cdc_flaw_at(flaw, j->number, "the asterisk of a comment must be in column 7");
    code += strspn(code, " ");
    if (indicator == '-')
        return continue_line(j, code, flaw);
    if (indicator != ' ')
        return cdc_flaw_at(flaw, j->number, "column 7 must be blank, or hold *, /, - or D");
    if (*code == 0 || *code == '*' || strncmp(code, ">>", 2) == 0)
        return true;
    if (!end_line(j, flaw))
        return false;
    append_code(j, code);
    return true;
}

static bool join_lines(joiner *j, cdc_bytes text, bool columns, cdc_flaw *flaw)
{
    while (text.size > 0) {
        const char *line = take_line(&text, columns, &j->line);

        j->number++;
        if (columns && j->line.size < CODE_START)
            return cdc_flaw_at(flaw, j->number, "the line is not text");
        if (!join_line(j, line, columns, flaw))
            return false;
        j->line_ends_owed++;
    }
    return end_line(j, flaw);
}

static bool is_gap(char c)
{
    return c == 0 || c == ' ' || c == '\n';
}

static const char *take_literal(const char *code, char **out)
{
    char quote = *code++;

    for (; *code != quote || code[1] == quote; code++) {
        code += *code == quote;
        *(*out)++ = *code;
    }
    return code + 1;
}

/* Punctuation inside a word, as in the picture ZZ,ZZ9.99, belongs to it. */
static const char *take_word(const char *code, char **out)
{
    while (!is_gap(*code) && !is_quote(*code) && !(strchr(".,;", *code) != nullptr && is_gap(code[1])))
        *(*out)++ = (char)toupper((unsigned char)*code++);
    return code;
}

static void split(const char *code, size_t size, cdc_tokens *tokens)
{
    cdc_buffer items = {};
    char *out = tokens->texts = cdc_allocate(size + 1, 2);
    cdc_token token = {.line = 1};

    for (int line = 1; *code != 0; *out++ = 0) {
        if (is_gap(*code) || *code == ',' || *code == ';') {
            line += *code++ == '\n';
            continue;
        }
        token = (cdc_token){CDC_TOKEN_WORD, line, out};
        bool prefixed = strchr("XxNnGgZz", *code) != nullptr && is_quote(code[1]);
        if (prefixed || is_quote(*code)) {
            token.type = toupper((unsigned char)*code) == 'X' ? CDC_TOKEN_HEX : CDC_TOKEN_TEXT;
            code = take_literal(code + prefixed, &out);
        } else if (*code == '.' && is_gap(code[1])) {
            token.type = CDC_TOKEN_PERIOD;
            *out++ = *code++;
        } else {
            code = take_word(code, &out);
        }
        cdc_buffer_append(&items, &token, sizeof token);
    }
    token = (cdc_token){CDC_TOKEN_END, token.line, "the end of the file"};
    cdc_buffer_append(&items, &token, sizeof token);
    tokens->items = (cdc_token *)items.data;
}

bool cdc_tokenize(cdc_bytes text, bool columns, cdc_tokens *tokens, cdc_flaw *flaw)
{
    joiner j = {};
    bool joined = join_lines(&j, text, columns, flaw);

    *tokens = (cdc_tokens){};
    if (joined)
        split(cdc_buffer_text(&j.code), j.code.size, tokens);
    cdc_buffer_free(&j.code);
    cdc_buffer_free(&j.line);
    return joined;
}

void cdc_tokens_free(cdc_tokens *tokens)
{
    free(tokens->items);
    free(tokens->texts);
    *tokens = (cdc_tokens){};
}
