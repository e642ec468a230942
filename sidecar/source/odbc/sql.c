#include "source/odbc/sql.h"

#include "base/memory.h"

char *cdc_odbc_name(const cdc_odbc_link *link, const char *schema, const char *name)
{
    const char *quote = link->quote[0] == '`' ? "`" : "\"";
    cdc_buffer out = {};

    if (schema[0] != 0) {
        cdc_buffer_append_quoted(&out, quote, schema);
        cdc_buffer_append_byte(&out, '.');
    }
    cdc_buffer_append_quoted(&out, quote, name);
    return cdc_odbc_take(&out);
}

char *cdc_odbc_wrap(const char *pattern, const char *text)
{
    cdc_buffer out = {};

    for (const char *at = pattern != nullptr ? pattern : "@"; *at != 0; at++)
        cdc_buffer_append(&out, *at == '@' ? text : at, *at == '@' ? strlen(text) : 1);
    return cdc_odbc_take(&out);
}

char *cdc_odbc_string(const cdc_odbc_dialect *dialect, const char *value)
{
    cdc_buffer out = {};

    cdc_buffer_append_text(&out, dialect->text_prefix != nullptr ? dialect->text_prefix : "");
    cdc_buffer_append_quoted(&out, dialect->backslashes ? "'\\" : "'", value);
    return cdc_odbc_take(&out);
}

static bool is_made_of(const char *text, const char *characters)
{
    return text[strspn(text, characters)] == 0;
}

char *cdc_odbc_literal(const cdc_odbc_dialect *dialect, const cdc_odbc_type *type, const char *value)
{
    bool is_number = type->kind == CDCPROTO__KIND__KIND_INT32 || type->kind == CDCPROTO__KIND__KIND_INT64 ||
                     type->kind == CDCPROTO__KIND__KIND_DECIMAL;

    if (type->kind == CDCPROTO__KIND__KIND_BYTES && is_made_of(value, "0123456789abcdef"))
        return cdc_odbc_wrap(dialect->binary, value);
    if (is_number && value[0] != 0 && is_made_of(value + (value[0] == '-'), "0123456789."))
        return cdc_copy_text(value);
    char *quoted = cdc_odbc_string(dialect, value);
    char *literal = cdc_odbc_wrap(type->literal, quoted);

    free(quoted);
    return literal;
}

static size_t find(const cdc_pairs *variables, const char *key, size_t length)
{
    size_t i = 0;

    while (i < variables->count &&
           (strlen(variables->keys[i]) != length || memcmp(variables->keys[i], key, length) != 0))
        i++;
    return i;
}

char *cdc_odbc_expand(const char *text, const cdc_pairs *variables)
{
    cdc_buffer out = {};

    for (const char *at = text; *at != 0; at++) {
        const char *end = *at == '{' ? strchr(at, '}') : nullptr;
        size_t found = end != nullptr ? find(variables, at + 1, (size_t)(end - at - 1)) : variables->count;

        if (end != nullptr && found < variables->count) {
            cdc_buffer_append_text(&out, variables->values[found]);
            at = end;
        } else {
            cdc_buffer_append_byte(&out, (uint8_t)*at);
        }
    }
    return cdc_odbc_take(&out);
}

void cdc_odbc_define(cdc_pairs *variables, const char *key, char *value)
{
    size_t found = find(variables, key, strlen(key));

    if (found == variables->count)
        cdc_pairs_add(variables, key, "");
    free(variables->values[found]);
    variables->values[found] = value;
}

void cdc_odbc_join(cdc_buffer *list, const char *separator, char *item)
{
    cdc_buffer_format(list, "%s%s", list->size > 0 ? separator : "", item);
    free(item);
}

char *cdc_odbc_select(const cdc_odbc_dialect *dialect, size_t rows, char *body)
{
    char *count = cdc_format("%zu", rows);
    char *top = cdc_odbc_wrap(rows > 0 && dialect->top != nullptr ? dialect->top : "", count);
    char *limit = cdc_odbc_wrap(rows > 0 && dialect->limit != nullptr ? dialect->limit : "", count);
    char *sql = cdc_format("SELECT %s%s%s", top, body, limit);

    free(count);
    free(top);
    free(limit);
    free(body);
    return sql;
}
