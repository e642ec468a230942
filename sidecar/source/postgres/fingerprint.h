/* fingerprint.h - decides whether DDL between two readings of the catalog requires a resync. No I/O.
 * With pgoutput, which reports no DDL, a table is resynced unless the DDL is proved harmless. */
#ifndef CDC_PG_FINGERPRINT_H
#define CDC_PG_FINGERPRINT_H

#include "fingerprint.pb-c.h"
#include "source/postgres/observations.h"

typedef Cdcfingerprint__Table cdc_pg_fingerprint;

enum { CDC_PG_FINGERPRINT_VERSION = 2 };

uint64_t cdc_pg_digest_text(cdc_bytes text, uint64_t seed); /* 63 bits */
/* The facts that a description gives; `xmin` and `may_have_default` stay zero. */
Cdcfingerprint__Column cdc_pg_fingerprint_column(const cdc_column *column);
/* The digest of a COLUMNS observation. */
uint64_t cdc_pg_digest_columns(const cdc_table *table);

/* What is known beside the two fingerprints. */
typedef struct {
    cdc_pg_observation_list observations;
    cdc_ids empty_partitions; /* attached partitions that have no rows now */
} cdc_pg_evidence;

void cdc_pg_fingerprint_compare(const cdc_table_history *history, const cdc_catalog_entry *entry,
                                const cdc_pg_evidence *evidence, cdc_table_change *change);

/* Adds the partitions that came by ATTACH PARTITION. */
void cdc_pg_fingerprint_list_attached(const cdc_catalog_entry *entry, cdc_ids *partitions);

/* fingerprint_v1.c: `previous` is a copy of the current fingerprint, which this takes back to the state that
 * the marks of format version 1 describe. */
void cdc_pg_fingerprint_migrate(cdc_pg_fingerprint *previous, const uint64_t *words, size_t word_count);

#endif
