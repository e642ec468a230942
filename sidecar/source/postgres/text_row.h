/* text_row.h - encodes values that PostgreSQL printed as text into the bytes that the plugin gives for them.
 */
#ifndef CDC_PG_TEXT_ROW_H
#define CDC_PG_TEXT_ROW_H

#include "base/error.h"
#include "source/table.h"
#include "value.h"

/* The `options` of every connection that values are read from: they pin each output format. */
extern const char cdc_pg_pinned_settings[];

typedef struct cdc_pg_text cdc_pg_text;

/* Text arrives unconverted: connections set client_encoding to `server_encoding`. One per thread. */
cdc_pg_text *cdc_pg_text_open(const char *server_encoding, cdc_error *error);
void cdc_pg_text_close(cdc_pg_text *reader); /* accepts NULL */

/* Sets kind, precision and scale from the column's type_oid and this modifier. */
void cdc_pg_describe_type(cdc_column *column, int32_t typmod);

static inline cdc_place cdc_pg_place_of(const cdc_column *column)
{
    return (cdc_place){column->number, column->nullable ? CDC_FORM_WRAPPED : CDC_FORM_PLAIN};
}

/* Appends one field to `row`, and any caveat to `caveats` as field 7 of a Change. `delimiter` is the
 * element type's typdelim. Fails on text that the type never prints. */
bool cdc_pg_text_encode(cdc_pg_text *reader, const cdc_column *column, char delimiter, cdc_bytes text,
                        bool in_old_row, cdc_buffer *row, cdc_buffer *caveats, cdc_error *error);

/* Append a name as UTF-8, exactly as the plugin converts it, and the reverse. */
void cdc_pg_text_to_utf8(cdc_pg_text *reader, cdc_bytes text, cdc_buffer *out);
void cdc_pg_text_from_utf8(cdc_pg_text *reader, cdc_bytes text, cdc_buffer *out);

#endif
