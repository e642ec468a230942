/* oversize.h - the record that stands in a table's topic for one that went to the dead letters. */
#ifndef CDC_OVERSIZE_H
#define CDC_OVERSIZE_H

#include "pipeline/route.h"

/* The names of a dead letter's headers. Its pieces follow each other in the topic's one partition. */
#define CDC_LETTER_TOPIC "cdc.topic"
#define CDC_LETTER_KEY "cdc.key"
#define CDC_LETTER_PIECE "cdc.piece"
#define CDC_LETTER_PIECES "cdc.pieces"

/* All zeros is empty. */
typedef struct {
    cdc_buffer rows[2], caveats;
    cdc_bytes before, after;
} cdc_stand_in;

/* Takes the large values out of the record's rows, leaving an `unavailable` caveat that names the letter for
 * each. The record then points into the stand-in, and is partial if its after image lost a value. */
void cdc_stand_in_for(cdc_stand_in *stand_in, cdc_record *record, const cdc_route *route, size_t limit,
                      cdc_bytes letter);
void cdc_stand_in_free(cdc_stand_in *stand_in);

#endif
