#include "source/file/rule.h"

#include <ctype.h>
#include <errno.h>

#include "base/memory.h"

typedef struct {
    cdc_rule *rule;
    const cdc_code_page *page;
    cdc_buffer bounds;
} builder;

static bool starts_word(const cdc_token *token, const char *start)
{
    return token->type == CDC_TOKEN_WORD && strncmp(token->text, start, strlen(start)) == 0;
}

static const char *read_hex(const char *digits, cdc_buffer *out)
{
    for (; *digits != 0; digits += 2) {
        if (!isxdigit((unsigned char)digits[0]) || !isxdigit((unsigned char)digits[1]))
            return "a hexadecimal value needs two digits for each byte";
        cdc_buffer_append_byte(out, (uint8_t)strtoul((char[]){digits[0], digits[1], 0}, nullptr, 16));
    }
    return nullptr;
}

static const char *read_text(const builder *b, const cdc_token *token, cdc_rule_value *value)
{
    cdc_code_page_encode(b->page, " ", &value->bytes);
    value->padding = (uint8_t)*cdc_buffer_text(&value->bytes);
    value->bytes.size = 0;
    if (token->type == CDC_TOKEN_HEX)
        return read_hex(token->text, &value->bytes);
    if (starts_word(token, "ZERO"))
        value->padding = cdc_code_page_zero(b->page);
    else if (starts_word(token, "LOW-VALUE") || starts_word(token, "HIGH-VALUE"))
        value->padding = token->text[0] == 'L' ? 0 : UINT8_MAX;
    else if (!starts_word(token, "SPACE") && !cdc_code_page_encode(b->page, token->text, &value->bytes))
        return "a value has a character that the code page lacks";
    return nullptr;
}

static const char *add_bound(builder *b, const cdc_token *token)
{
    cdc_rule_value value = {};
    const char *wrong = nullptr;
    char *end = nullptr;

    if (token->type == CDC_TOKEN_PERIOD || starts_word(token, "ALL")) {
        wrong = "its values are not a list of literals and ranges";
    } else if (!cdc_item_is_integer(b->rule->field)) {
        wrong = read_text(b, token, &value);
        if (wrong == nullptr && value.bytes.size > b->rule->field->size)
            wrong = "a value is longer than the field";
    } else if (!starts_word(token, "ZERO")) {
        errno = 0;
        value.number = strtoll(token->text, &end, 10);
        if (token->type == CDC_TOKEN_HEX || end == token->text || *end != 0 || errno != 0)
            wrong = "the field is a number, and a value is not";
    }
    cdc_buffer_append(&b->bounds, &value, sizeof value);
    return wrong;
}

static const char *add_range(builder *b, const cdc_token *low, const cdc_token *high)
{
    const char *wrong = add_bound(b, low);

    return wrong != nullptr ? wrong : add_bound(b, high);
}

static const char *from_condition_name(builder *b, const char *name, const cdc_copybook *copybook)
{
    const cdc_token *token = nullptr;
    const char *wrong = nullptr;

    for (size_t i = 0; i < copybook->condition_count; i++) {
        if (!cdc_cobol_name_equal(copybook->conditions[i].name, name, strlen(name)))
            continue;
        if (token != nullptr)
            return "several 88 levels have that name";
        token = copybook->conditions[i].values;
        b->rule->field = copybook->conditions[i].item;
    }
    if (token == nullptr)
        return "it has no equals sign, and no 88 level has that name";
    while (wrong == nullptr && token->type != CDC_TOKEN_PERIOD && !starts_word(token, "WHEN") &&
           !starts_word(token, "FALSE")) {
        const cdc_token *high = starts_word(token + 1, "THR") ? token + 2 : token;

        wrong = add_range(b, token, high);
        token = high + 1;
    }
    return wrong;
}

static char *trimmed(char *text)
{
    size_t size = strlen(text);

    while (size > 0 && text[size - 1] == ' ')
        text[--size] = 0;
    return text + strspn(text, " ");
}

static const char *from_list(builder *b, char *list)
{
    const char *wrong = nullptr;

    while (wrong == nullptr && list != nullptr) {
        char *text = trimmed(strsep(&list, ","));
        bool hex = toupper((unsigned char)text[0]) == 'X' && (text[1] == '\'' || text[1] == '"');
        char *quote = text + hex;
        size_t size = strlen(quote);
        cdc_token token = {.type = hex ? CDC_TOKEN_HEX : CDC_TOKEN_TEXT, .text = text};

        if (*quote == '\'' || *quote == '"') {
            if (size < 2 || quote[size - 1] != *quote)
                return "a value has no closing quote";
            quote[size - 1] = 0;
            token.text = quote + 1;
        }
        wrong = add_range(b, &token, &token);
    }
    return wrong;
}

const char *cdc_rule_parse(cdc_rule *rule, const char *text, const cdc_copybook *copybook,
                           const cdc_code_page *page)
{
    builder b = {.rule = rule, .page = page};
    char *copy = cdc_copy_text(text), *list = copy;
    const char *name = trimmed(strsep(&list, "=")), *wrong = nullptr;

    if (list == nullptr)
        wrong = from_condition_name(&b, name, copybook);
    else if (cdc_copybook_find(copybook, copybook->items[0], name, &rule->field) != 1)
        wrong = "what comes before the equals sign must name one field, as FIELD or GROUP.FIELD";
    else
        wrong = from_list(&b, list);
    rule->bounds = (cdc_rule_value *)b.bounds.data;
    rule->bound_count = b.bounds.size / sizeof *rule->bounds;
    free(copy);
    if (wrong == nullptr && !cdc_item_is_integer(rule->field) && rule->field->storage != CDC_STORED_TEXT &&
        rule->field->storage != CDC_STORED_GROUP)
        return "the field must be text or a whole number";
    return wrong;
}

void cdc_rule_free(cdc_rule *rule)
{
    for (size_t i = 0; i < rule->bound_count; i++)
        cdc_buffer_free(&rule->bounds[i].bytes);
    free(rule->bounds);
    *rule = (cdc_rule){};
}

bool cdc_rule_matches_number(const cdc_rule *rule, int64_t number)
{
    for (size_t i = 0; i < rule->bound_count; i += 2)
        if (number >= rule->bounds[i].number && number <= rule->bounds[i + 1].number)
            return true;
    return false;
}

/* Low-values after a value's text count as its padding. */
static int compare(cdc_bytes field, const cdc_rule_value *value)
{
    for (size_t i = 0; i < field.size; i++) {
        bool padding = i >= value->bytes.size;
        int difference = field.data[i] - (padding ? value->padding : value->bytes.data[i]);

        if (difference != 0 && !(padding && field.data[i] == 0 && value->bytes.size > 0))
            return difference;
    }
    return 0;
}

bool cdc_rule_matches_bytes(const cdc_rule *rule, cdc_bytes field)
{
    for (size_t i = 0; i < rule->bound_count; i += 2)
        if (compare(field, &rule->bounds[i]) >= 0 && compare(field, &rule->bounds[i + 1]) <= 0)
            return true;
    return false;
}
