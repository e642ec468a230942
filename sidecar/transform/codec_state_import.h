/* codec_state_import.h - reads the history that release 0.1.0 stored in a codec's state. */
#ifndef CDC_CODEC_STATE_IMPORT_H
#define CDC_CODEC_STATE_IMPORT_H

#include "transform/column_history.h"

/* Returns NULL if `codec_state` has no masked or excluded column. Unmasked columns have no names there. */
cdc_history *cdc_import_codec_state(cdc_bytes codec_state);

#endif
