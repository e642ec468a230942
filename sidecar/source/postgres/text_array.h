/* text_array.h - reads an array, as PostgreSQL prints it. */
#ifndef CDC_PG_TEXT_ARRAY_H
#define CDC_PG_TEXT_ARRAY_H

#include "value.h"

/* Working space that is kept from one array to the next. All zeros to begin with. */
typedef struct {
    cdc_buffer unquoted;
    cdc_buffer null_indexes;
} cdc_pg_array_space;

/* Returns false, perhaps with part of a field written, for text that is not an array of that type. */
bool cdc_pg_text_put_array(cdc_encoder *encoder, cdc_pg_array_space *space, uint32_t number, cdc_pg_type type,
                           char delimiter, cdc_bytes text);

#endif
