/* text_scalar.h - reads one value, as PostgreSQL prints it under the pinned settings. */
#ifndef CDC_PG_TEXT_SCALAR_H
#define CDC_PG_TEXT_SCALAR_H

#include "value.h"

/* Returns false, perhaps with part of a field written, for text that the type never prints. */
bool cdc_pg_text_put_scalar(cdc_encoder *encoder, cdc_place place, cdc_pg_type type, cdc_bytes text);

/* These consume from the front of *text, if what they look for is there. */
static inline bool cdc_pg_take(cdc_bytes *text, char expected)
{
    if (text->size == 0 || text->data[0] != (uint8_t)expected)
        return false;
    *text = (cdc_bytes){text->data + 1, text->size - 1};
    return true;
}

bool cdc_pg_take_integer(cdc_bytes *text, int64_t lowest, int64_t highest, int64_t *value);

#endif
