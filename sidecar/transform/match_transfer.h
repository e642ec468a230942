/* match_transfer.h - carries matches to a description whose column numbers are unrelated. Private to the
 * column policy. */
#ifndef CDC_MATCH_TRANSFER_H
#define CDC_MATCH_TRANSFER_H

#include "transform/column_history.h"

/* A match always passes to the column of the same name. This says which other columns may be the matched
 * column under a new name. A "new" column is one whose name the source history does not have. */
typedef enum {
    CDC_TRANSFER_NAMES_ONLY,
    CDC_TRANSFER_RECREATED, /* if the name is gone: the new column at its position */
    CDC_TRANSFER_ALTERED, /* if the name is gone: the new columns at its position and, after drops, before it
                           */
    CDC_TRANSFER_REORDERED, /* if the name is gone: every new column */
    CDC_TRANSFER_DETACHED,  /* as REORDERED; and if the name has moved, the column at its position */
} cdc_transfer_mode;

typedef struct {
    const cdc_history *source;
    const cdc_table *source_current; /* optional: the source's table now, numbered as `source` is */
    cdc_history *target;
    const cdc_relation *relation; /* the description whose numbers `target` uses */
    const cdc_table_options *options;
    cdc_transfer_mode mode;
} cdc_match_transfer;

/* Logs a warning for each column that is masked only because it may have been renamed. */
void cdc_transfer_matches(const cdc_match_transfer *transfer);

#endif
