/* projection.h - the plugin options that keep excluded columns on the server. They only save work: the column
 * policy removes those columns from whatever arrives. */
#ifndef CDC_PG_PROJECTION_H
#define CDC_PG_PROJECTION_H

#include "config/config.h"
#include "source/postgres/text_row.h"

/* Appends each option after a comma. Appends nothing if no column is excluded, or if the database's encoding
 * cannot represent a name. */
void cdc_pg_append_projection(const cdc_config *config, cdc_pg_text *text, cdc_buffer *options);

#endif
