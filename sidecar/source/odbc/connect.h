/* connect.h - reads the configuration of a Kafka Connect JDBC source connector. */
#ifndef CDC_ODBC_CONNECT_H
#define CDC_ODBC_CONNECT_H

#include "base/error.h"
#include "config/option.h"

/* Appends to `settings` what --set would take; a repeated key adds to a list. The error names every setting
 * that cannot be honoured. */
bool cdc_connect_translate(const cdc_pairs *connect, cdc_pairs *settings, cdc_error *error);

#endif
