/* check.h - reports what would keep the configured mode from following the tables. */
#ifndef CDC_ODBC_CHECK_H
#define CDC_ODBC_CHECK_H

#include "base/report.h"
#include "source/odbc/capture.h"

/* Tables' own problems are left to whoever lists them. */
void cdc_odbc_check(const cdc_odbc_capture *capture, cdc_report *report);

#endif
