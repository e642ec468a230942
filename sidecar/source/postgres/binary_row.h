/* binary_row.h - encodes the values of a binary COPY into the bytes that the plugin gives for them.
 * The server sends the common types at half the cost of printing them. It is asked for the text of the rest.
 */
#ifndef CDC_PG_BINARY_ROW_H
#define CDC_PG_BINARY_ROW_H

#include <endian.h>

#include "source/postgres/text_row.h"

/* Whether the column is read in its type's own binary form. */
bool cdc_pg_binary_is_native(const cdc_column *column);

/* Appends what to select for the column whose quoted name this is. `printer` is its type's output function,
 * or empty for a slower way that suits any type. */
void cdc_pg_binary_select(const cdc_column *column, const char *name, const char *printer, cdc_buffer *sql);

/* As cdc_pg_text_encode, for a value that was selected so. */
bool cdc_pg_binary_encode(cdc_pg_text *reader, const cdc_column *column, char delimiter, cdc_bytes value,
                          cdc_buffer *row, cdc_buffer *caveats, cdc_error *error);

/* The signed number in network order at the start of `bytes`; `size` is 2, 4 or 8. */
[[gnu::always_inline]] static inline int64_t cdc_pg_binary_integer(const uint8_t *bytes, size_t size)
{
    uint64_t bits = 0;

    memcpy(&bits, bytes, size);
    return (int64_t)be64toh(bits) >> (64 - 8 * size);
}

#endif
