/* odbc.h - the odbc: adapter, which polls any database or reads the changes that one keeps. */
#ifndef CDC_ODBC_H
#define CDC_ODBC_H

#include "source/source.h"

extern const cdc_source_ops cdc_odbc_source;

#endif
