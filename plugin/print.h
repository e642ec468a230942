/* print.h - writes the string types straight from their stored forms, as PostgreSQL would print them. */
#ifndef CDC_PRINT_H
#define CDC_PRINT_H

#include "compat.h"

#include "datatype/timestamp.h"
#include "utils/date.h"

#include "printed.h"

/* `stored` is the value without its varlena header, at any alignment. */
void cdc_print_numeric(cdc_buffer *out, cdc_place place, cdc_bytes stored);
void cdc_print_money(cdc_buffer *out, cdc_place place, int64 minor_units, int scale);
void cdc_print_time(cdc_buffer *out, cdc_place place, TimeADT time);
void cdc_print_timetz(cdc_buffer *out, cdc_place place, const TimeTzADT *time);
void cdc_print_interval(cdc_buffer *out, cdc_place place, const Interval *interval);

#endif
