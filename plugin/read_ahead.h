/* read_ahead.h - decodes runs of WAL records while the walsender is behind.
 * The walsender's loop makes a system call for each record, which costs more than decoding it. */
#ifndef CDC_READ_AHEAD_H
#define CDC_READ_AHEAD_H

#include "stream.h"

/* Call at start-up. Does nothing unless the stream goes to a replication client, on 15 to 18. */
void cdc_read_ahead_start(cdc_stream *stream, bool creating_slot);

#endif
