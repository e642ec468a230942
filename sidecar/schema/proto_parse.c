/* proto_parse.c - reads back .proto text as a registry returns it: perhaps reprinted, with comments, leading
 * dots, options over several lines, or reservations that someone added. libprotobuf-c has no parser. */
#include <ctype.h>
#include <stdlib.h>

#include "schema/annotations.h"
#include "schema/names.h"

typedef struct {
    cdc_tree_field *field;
    const char *type;
} reference;

typedef struct {
    cdc_arena *arena;
    const char *rest;
    cdc_bytes token; /* empty at the end */
    const char *previous_token_end;
    cdc_tree *tree;
    reference *references;
    size_t n_references;
} parser;

static const char *skip_blanks(const char *at)
{
    for (;;) {
        if (isspace((unsigned char)*at)) {
            at++;
        } else if (at[0] == '/' && at[1] == '/') {
            at += strcspn(at, "\n");
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at + 2, "*/");
            at = end != nullptr ? end + 2 : at + strlen(at);
        } else {
            return at;
        }
    }
}

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '.';
}

/* Returns the token that it steps over. */
static cdc_bytes advance(parser *p)
{
    cdc_bytes passed = p->token;
    const char *start = skip_blanks(p->rest), *end = start;

    if (*start == '"' || *start == '\'') {
        for (end++; *end != 0 && *end != *start;)
            end += end[0] == '\\' && end[1] != 0 ? 2 : 1;
    }
    if (is_word_character(*start)) {
        while (is_word_character(*end))
            end++;
    } else if (*end != 0) {
        end++;
    }
    p->token = (cdc_bytes){(const uint8_t *)start, (size_t)(end - start)};
    p->previous_token_end = p->rest;
    p->rest = end;
    return passed;
}

static bool at(const parser *p, const char *token)
{
    return cdc_bytes_equal(p->token, cdc_text_bytes(token));
}

static bool accept(parser *p, const char *token)
{
    if (!at(p, token))
        return false;
    advance(p);
    return true;
}

static char *take_word(parser *p)
{
    if (p->token.size == 0 || !is_word_character((char)p->token.data[0]))
        return nullptr;
    return cdc_arena_text(p->arena, advance(p));
}

static bool take_number(parser *p, uint32_t *number)
{
    char *word = take_word(p), *end = nullptr;
    unsigned long value = word != nullptr ? strtoul(word, &end, 0) : 0;

    *number = (uint32_t)value;
    return value >= 1 && value <= CDC_MAX_FIELD_NUMBER && *end == 0;
}

/* `*in` follows a backslash, in text that ends with a zero. */
static char take_escape(char **in)
{
    static const char letters[] = "abfnrtv", meanings[] = "\a\b\f\n\r\t\v";
    bool hex = **in == 'x' || **in == 'X';
    char digits[4] = {}, *end = nullptr;

    memcpy(digits, *in + hex, strnlen(*in + hex, hex ? 2 : 3));
    long code = isxdigit((unsigned char)digits[0]) ? strtol(digits, &end, hex ? 16 : 8) : 0;
    if (end != nullptr && end != digits) {
        *in += hex + (end - digits);
        return (char)code;
    }
    char letter = *(*in)++;
    const char *known = strchr(letters, letter);
    if (known != nullptr)
        return meanings[known - letters];
    return letter;
}

static char *take_string(parser *p)
{
    if (p->token.size < 2 || (p->token.data[0] != '"' && p->token.data[0] != '\''))
        return nullptr;

    cdc_bytes quoted = advance(p);
    char *text = cdc_arena_text(p->arena, (cdc_bytes){quoted.data + 1, quoted.size - 2}), *out = text;
    for (char *in = text; *in != 0;) {
        char c = *in++;

        if (c == '\\' && *in != 0)
            c = take_escape(&in);
        *out++ = c;
    }
    *out = 0;
    return text;
}

/* Stops before the first of `ends` that is outside all brackets. */
static bool skip_until(parser *p, const char *ends)
{
    for (int depth = 0; p->token.size > 0; advance(p)) {
        char c = (char)p->token.data[0];

        if (depth == 0 && strchr(ends, c) != nullptr)
            return true;
        depth += (c == '{' || c == '[' || c == '(') - (c == '}' || c == ']' || c == ')');
    }
    return false;
}

static bool skip_statement(parser *p)
{
    return skip_until(p, ";") && accept(p, ";");
}

/* The text before the first of `ends` that is outside all brackets; NULL if there is none. */
static char *take_text_until(parser *p, const char *ends)
{
    const uint8_t *start = p->token.data;

    if (!skip_until(p, ends) || p->token.data == start)
        return nullptr;
    return cdc_arena_text(p->arena,
                          (cdc_bytes){start, (size_t)(p->previous_token_end - (const char *)start)});
}

static bool parse_option(parser *p, const char *ends, cdc_annotations **annotations)
{
    char *option = take_text_until(p, ends);

    if (option == nullptr)
        return false;
    cdc_annotations *target = cdc_annotations_ensure(p->arena, annotations);
    CDC_PUSH(p->arena, target, options, option);
    return true;
}

static bool parse_file_option(parser *p)
{
    parser lookahead = *p;

    if (accept(&lookahead, CDC_PROTO_FILE_OPTION) && accept(&lookahead, "=") && accept(&lookahead, "true"))
        return skip_until(p, ";");
    return parse_option(p, ";", &p->tree->annotations);
}

static bool parse_import(parser *p)
{
    for (size_t i = 0; i < CDC_IMPORT_COUNT; i++)
        if (accept(p, cdc_proto_imports[i]))
            return accept(p, ";");

    char *import = take_text_until(p, ";");
    if (import == nullptr)
        return false;
    cdc_annotations *target = cdc_annotations_ensure(p->arena, &p->tree->annotations);
    CDC_PUSH(p->arena, target, imports, import);
    return accept(p, ";");
}

static bool parse_field_options(parser *p, cdc_tree_field *field)
{
    do {
        if (accept(p, "deprecated") && accept(p, "=")) {
            field->deprecated = at(p, "true");
        } else if (accept(p, "json_name") && accept(p, "=")) {
            char *column = take_string(p);

            if (column == nullptr)
                return false;
            char *number = strrchr(column, '#');
            if (number != nullptr && strtoul(number + 1, nullptr, 10) == field->number)
                *number = 0;
            field->column = column;
        } else if (!parse_option(p, ",]", &field->annotations)) {
            return false;
        }
        if (!skip_until(p, ",]"))
            return false;
    } while (accept(p, ","));
    return accept(p, "]");
}

static bool parse_field(parser *p, cdc_tree_message *message)
{
    bool repeated = accept(p, "repeated");
    bool optional = !repeated && accept(p, "optional");
    const char *type = take_word(p), *name = take_word(p);
    uint32_t number = 0;

    if (type == nullptr || name == nullptr || !accept(p, "=") || !take_number(p, &number) ||
        p->n_references == CDC_TREE_MAX_FIELDS)
        return false;

    cdc_tree_field *field = cdc_tree_add_field(p->arena, message, name, number, CDC_TYPE_MESSAGE);
    field->repeated = repeated;
    field->optional = optional;
    field->column = cdc_arena_text(p->arena, cdc_implied_column(name));
    CDC_PUSH(p->arena, p, references, ((reference){field, type + (type[0] == '.')}));
    return (!accept(p, "[") || parse_field_options(p, field)) && accept(p, ";");
}

static bool parse_reserved(parser *p, cdc_tree_message *message)
{
    do {
        char *name = take_string(p);
        uint32_t first = 0, last = CDC_MAX_FIELD_NUMBER;

        if (name != nullptr) {
            CDC_PUSH(p->arena, message, reserved_names, name);
            continue;
        }
        if (!take_number(p, &first))
            return false;
        if (!accept(p, "to"))
            last = first;
        else if (!accept(p, "max") && !take_number(p, &last))
            return false;
        CDC_PUSH(p->arena, message, reserved, first);
        CDC_PUSH(p->arena, message, reserved, last);
    } while (accept(p, ","));
    return accept(p, ";");
}

static bool parse_message(parser *p)
{
    const char *name = take_word(p);

    if (name == nullptr || !accept(p, "{"))
        return false;

    uint32_t index = cdc_tree_add_message(p->arena, p->tree, name);
    cdc_tree_message *message = p->tree->messages[index];
    while (!accept(p, "}")) {
        bool parsed = false;

        if (accept(p, ";"))
            continue;
        if (accept(p, "option"))
            parsed = parse_option(p, ";", &message->annotations) && accept(p, ";");
        else if (accept(p, "reserved"))
            parsed = parse_reserved(p, message);
        else
            parsed = parse_field(p, message);
        if (!parsed)
            return false;
    }
    cdc_tree_recognize_array(message);
    return true;
}

static bool resolve(const cdc_tree *tree, reference use)
{
    for (uint32_t type = 0; type < CDC_TYPE_MESSAGE; type++) {
        bool plain = strcmp(use.type, cdc_proto_type_name(type, false)) == 0;

        if (plain || strcmp(use.type, cdc_proto_type_name(type, true)) == 0) {
            use.field->type = type;
            use.field->wrapped = !plain;
            return true;
        }
    }

    size_t prefix = strlen(tree->package);
    bool qualified = strncmp(use.type, tree->package, prefix) == 0 && use.type[prefix] == '.';
    int index = cdc_tree_find_message(tree, qualified ? use.type + prefix + 1 : use.type);
    use.field->message = (uint32_t)index;
    return index >= 0;
}

static bool parse_statement(parser *p)
{
    if (accept(p, "message"))
        return parse_message(p);
    if (accept(p, "package")) {
        p->tree->package = take_word(p);
        return p->tree->package != nullptr && accept(p, ";");
    }
    if (accept(p, "import"))
        return parse_import(p);
    if (accept(p, "option"))
        return parse_file_option(p) && accept(p, ";");
    return (at(p, "syntax") || at(p, ";")) && skip_statement(p);
}

cdc_tree *cdc_proto_parse(cdc_arena *arena, const char *text)
{
    parser p = {.arena = arena, .rest = text, .tree = cdc_tree_new(arena, "")};

    advance(&p);
    while (p.token.size > 0)
        if (!parse_statement(&p))
            return nullptr;
    for (size_t i = 0; i < p.n_references; i++)
        if (!resolve(p.tree, p.references[i]))
            return nullptr;
    return cdc_tree_is_sound(p.tree) ? p.tree : nullptr;
}
