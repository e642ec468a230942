/* cell.h - encodes a value from the text that a database gives for it. */
#ifndef CDC_ODBC_CELL_H
#define CDC_ODBC_CELL_H

#include "value.h"
#include "source/table.h"

/* Returns false, perhaps with part of a field written, if the text is no value of that kind. An encoder
 * for a key is clamped only by a value that has no form of its own. */
bool cdc_odbc_put_value(cdc_encoder *encoder, cdc_place place, Cdcproto__Kind kind, cdc_bytes text);

/* Reads a timestamp as milliseconds since 1970. */
bool cdc_odbc_parse_ms(const char *text, int64_t *ms);

#endif
