/* output.h - the text of values that have no encoder of their own, the same under any settings. */
#ifndef CDC_OUTPUT_H
#define CDC_OUTPUT_H

#include "compat.h"

#include "fmgr.h"

/* Returns NULL if the type's output function refuses the value. The settings are pinned unless *pinned says
 * that they are; clear it when the transaction ends, and whenever the server may have reloaded them. */
char *cdc_output_text(FmgrInfo *output, Datum value, bool *pinned);

/* For a function that reads no setting. */
char *cdc_output_plain_text(FmgrInfo *output, Datum value);

#endif
