#include "schema/names.h"

#include <ctype.h>

char *cdc_identifier(cdc_arena *arena, const char *text)
{
    char *name = cdc_arena_allocate(arena, strlen(text) + 2, 1);
    char *end = name + 1;

    for (const unsigned char *at = (const unsigned char *)text; *at != 0; at++) {
        bool continues_character = (*at & 0xc0) == 0x80;

        if (!continues_character)
            *end++ = (char)(*at < 0x80 && isalnum(*at) ? *at : '_');
    }
    /* Generated code drops leading underscores, so a letter must come before any digit. */
    name[0] = 'x';
    return isalpha((unsigned char)name[1 + strspn(name + 1, "_")]) ? name + 1 : name;
}

bool cdc_names_fold_together(const char *a, const char *b)
{
    for (;; a++, b++) {
        while (*a == '_')
            a++;
        while (*b == '_')
            b++;
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return false;
        if (*a == 0)
            return true;
    }
}

bool cdc_field_was_named(const cdc_tree_field *field, const char *name)
{
    for (size_t i = 0; i < field->n_former_names; i++)
        if (strcmp(field->former_names[i], name) == 0)
            return true;
    return strcmp(field->name, name) == 0;
}

bool cdc_name_is_free(const cdc_dialect *dialect, const cdc_tree_message *message,
                      const cdc_tree_field *field, const char *name)
{
    for (size_t i = 0; i < message->n_reserved_names; i++)
        if (strcmp(message->reserved_names[i], name) == 0)
            return false;
    for (size_t i = 0; i < message->n_fields; i++) {
        const cdc_tree_field *other = message->fields[i];

        if (other != field && (dialect->numbered ? cdc_names_fold_together(other->name, name)
                                                 : cdc_field_was_named(other, name)))
            return false;
    }
    return true;
}

void cdc_name_field(cdc_arena *arena, const cdc_dialect *dialect, const cdc_tree_message *message,
                    cdc_tree_field *field)
{
    char *base = dialect->identifiers ? cdc_identifier(arena, field->column) : field->column;
    bool successor = field->lineage != field->number;
    char *name = base;

    for (int suffix = 2; (successor && suffix == 2) || !cdc_name_is_free(dialect, message, field, name);
         suffix++)
        name = cdc_arena_format(arena, successor ? "%s_v%d" : "%s_%d", base, suffix);
    field->name = name;
}

cdc_bytes cdc_implied_column(const char *name)
{
    cdc_bytes column = cdc_text_bytes(name);
    size_t digits = column.size;

    while (digits > 0 && isdigit((unsigned char)name[digits - 1]))
        digits--;
    if (digits < column.size && digits > 2 && name[digits - 2] == '_' && name[digits - 1] == 'v')
        column.size = digits - 2;
    return column;
}
