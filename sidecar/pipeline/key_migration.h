/* key_migration.h - keeps a keyed topic and its sinks equal to the table while the table's key is dropped,
 * restored or extended. format/key.c decides which keys can continue in a topic. */
#ifndef CDC_KEY_MIGRATION_H
#define CDC_KEY_MIGRATION_H

#include "pipeline/session.h"

/* The checks fail with a table error. They set feed->awaits_key if later DDL is expected to resolve it, so
 * that the table is parked whatever on_table_error says. */

/* Before the codec opens: fails if the feed's description has no key for its topic. */
bool cdc_check_key_presence(cdc_session *session, cdc_feed *feed, cdc_error *error);
/* Fails if the relation's updates and deletes do not have the old values that the feed needs. */
bool cdc_check_replica_identity(cdc_feed *feed, const cdc_relation *relation, cdc_error *error);
/* Classifies the failure to encode the key of a change. Returns false. */
bool cdc_fail_missing_key_value(cdc_feed *feed, const cdc_table *table);

/* After the codec has opened and its resync is requested. */
void cdc_begin_key_migration(cdc_feed *feed);

/* Writes a tombstone for the row under each retired key, in the partition of `address`. A sink that is keyed
 * by the first key's columns deletes the row at each, so an upsert of the row must follow unless it was
 * deleted. */
bool cdc_deliver_retired_tombstones(cdc_session *session, cdc_feed *feed, const cdc_address *address,
                                    cdc_bytes row, bool is_old, cdc_record tombstone, cdc_error *error);

#endif
