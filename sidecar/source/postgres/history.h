/* history.h - verifies that the WAL before the stored position has the commits that were delivered, and no
 * others. A restored copy of the server's files has the same identity, timeline and slot, and may have
 * written past the stored position; only the commits that its slot replays distinguish it. */
#ifndef CDC_PG_HISTORY_H
#define CDC_PG_HISTORY_H

#include "source/postgres/slot.h"

/* Moves the stream, whose slot must be attached, to stored->lsn. Sets *matches unless the history differs. */
bool cdc_pg_verify_history(cdc_pg *pg, const cdc_start *start, const cdc_pg_slot *slot,
                           const Cdcpg__Bookmark *stored, bool *matches, cdc_error *error);

/* Sets pg->options_since for a stream that starts at pg->stream.reached. `stored` is NULL for a new slot. */
bool cdc_pg_set_options_since(cdc_pg *pg, const Cdcpg__Bookmark *stored, cdc_error *error);

#endif
