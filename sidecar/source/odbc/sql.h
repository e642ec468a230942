/* sql.h - writes names, values and templates into SQL. */
#ifndef CDC_ODBC_SQL_H
#define CDC_ODBC_SQL_H

#include "source/odbc/link.h"

/* The caller frees what these return. */
char *cdc_odbc_name(const cdc_odbc_link *link, const char *schema, const char *name); /* schema may be "" */
char *cdc_odbc_wrap(const char *pattern, const char *text); /* puts it for each @; a NULL pattern is "@" */

/* `value` is the database's own text for it, or hex for bytes. Whatever it holds, it stays one value. */
char *cdc_odbc_literal(const cdc_odbc_dialect *dialect, const cdc_odbc_type *type, const char *value);
char *cdc_odbc_string(const cdc_odbc_dialect *dialect, const char *value);

/* Replaces each {key} that `variables` has. What is put in is not looked at again. */
char *cdc_odbc_expand(const char *text, const cdc_pairs *variables);

/* Sets or replaces a variable, and frees `value`. */
void cdc_odbc_define(cdc_pairs *variables, const char *key, char *value);

/* Adds to a list, and frees `item`. */
void cdc_odbc_join(cdc_buffer *list, const char *separator, char *item);

/* Ends a buffer's life as the string that it holds. */
static inline char *cdc_odbc_take(cdc_buffer *buffer)
{
    return (char *)cdc_buffer_text(buffer);
}

/* `SELECT body`, limited to `rows` if that is not 0. Frees `body`. */
char *cdc_odbc_select(const cdc_odbc_dialect *dialect, size_t rows, char *body);

#endif
