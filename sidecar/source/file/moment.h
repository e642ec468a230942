/* moment.h - reads dates and times as COBOL programs and Db2 store them: most significant part first. */
#ifndef CDC_MOMENT_H
#define CDC_MOMENT_H

#include "source/file/decimal.h"
#include "source/table.h"
#include "value.h"

/* Writes a DATE, TIME or TIMESTAMP field if the text is valid. A date of zeros is blank. A timestamp
 * keeps nanoseconds and a time microseconds: one with more digits is clamped. */
cdc_number_state cdc_moment_write(cdc_encoder *encoder, cdc_place place, const char *text,
                                  Cdcproto__Kind kind);

#endif
