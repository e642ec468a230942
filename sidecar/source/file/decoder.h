/* decoder.h - turns records into rows. */
#ifndef CDC_DECODER_H
#define CDC_DECODER_H

#include "source/file/plan.h"

typedef struct cdc_decoder cdc_decoder;

/* The plan outlives the decoder. */
cdc_decoder *cdc_decoder_new(const cdc_plan *plan);
void cdc_decoder_free(cdc_decoder *decoder); /* accepts NULL */

/* The row and its caveats last until the next call. An error names the field and its bytes, not the record.
 */
bool cdc_decode_record(cdc_decoder *decoder, cdc_bytes record, cdc_bytes *row, cdc_caveats *caveats,
                       cdc_error *error);

#endif
