/* record_image.h - reads the raw records in an IBM i journal into the text that a driver would give. */
#ifndef CDC_ODBC_RECORD_IMAGE_H
#define CDC_ODBC_RECORD_IMAGE_H

#include "source/odbc/describe.h"

typedef struct cdc_odbc_image cdc_odbc_image;

/* Fails, with class TABLE, unless table->layout describes every column, in types that can be read. */
bool cdc_odbc_image_readable(const cdc_odbc_table *table, cdc_error *error);

cdc_odbc_image *cdc_odbc_image_open(const cdc_odbc_table *table, cdc_error *error);
void cdc_odbc_image_close(cdc_odbc_image *image); /* accepts NULL */

/* `nulls` has a 0 or 1 for each column, or is empty. The cells last until the next call. */
bool cdc_odbc_image_decode(cdc_odbc_image *image, cdc_bytes record, cdc_bytes nulls, const cdc_bytes **cells,
                           cdc_error *error);

#endif
