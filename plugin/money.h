/* money.h - a money value is a count of minor units, and lc_monetary says how many decimals they have. */
#ifndef CDC_MONEY_H
#define CDC_MONEY_H

#include "compat.h"

/* Reads the session's lc_monetary, and keeps it for the stream, so that a reload changes no value. */
void cdc_money_read_locale(void);

int cdc_money_get_scale(void);

/* The lc_monetary under which output functions run: C, unless that would give another amount. */
const char *cdc_money_get_output_locale(void);

#endif
