/* sweep_guard.h - finds out whether a sweep of a topic with a migrated key has deleted a live row from a
 * sink.
 *
 * A stale key can have the same values in the first key's columns as a live row, as when an added key column
 * was rewritten. A sink that is keyed by those columns deletes the row at the tombstone, so the resync must
 * be repeated. */
#ifndef CDC_SWEEP_GUARD_H
#define CDC_SWEEP_GUARD_H

#include "pipeline/session.h"

typedef struct cdc_sweep_guard cdc_sweep_guard;

cdc_sweep_guard *cdc_sweep_guard_open(cdc_session *session,
                                      cdc_feed *feed); /* NULL unless the key has migrated */
void cdc_sweep_guard_close(cdc_sweep_guard *guard);    /* accepts NULL */

bool cdc_sweep_guard_add_live_key(cdc_sweep_guard *guard, const cdc_group *key, cdc_error *error);
/* Call before the key's tombstone is sent. */
bool cdc_sweep_guard_add_stale_key(cdc_sweep_guard *guard, const cdc_group *key, cdc_error *error);
/* After the last key, compares at most `key_count` of them. Once it sets *done, repeats_resync has the
 * result. */
bool cdc_sweep_guard_compare_keys(cdc_sweep_guard *guard, int key_count, bool *done, cdc_error *error);

/* Call for each row that the stream upserts during a resync, which a running sweep would not see. */
bool cdc_sweep_guard_note_upsert(cdc_session *session, cdc_feed *feed, const cdc_address *address,
                                 cdc_error *error);

#endif
