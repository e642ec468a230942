/* jdbc_url.h - turns a JDBC URL into an ODBC connection string. */
#ifndef CDC_ODBC_JDBC_URL_H
#define CDC_ODBC_JDBC_URL_H

#include "buffer.h"

/* Appends the value for source.url to `out`. On failure `why` gets the reason, which quotes no value. */
bool cdc_jdbc_url_translate(const char *url, cdc_buffer *out, cdc_buffer *why);

/* Appends key=value; to a connection string, in braces if the value needs them. */
void cdc_odbc_put_attribute(cdc_buffer *out, const char *key, const char *value);

#endif
