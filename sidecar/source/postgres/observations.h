/* observations.h - what the stream has shown since the last catalog. The catalog gives only the end state of
 * DDL; these prove the states in between harmless, or not. They are stored in the bookmark. */
#ifndef CDC_PG_OBSERVATIONS_H
#define CDC_PG_OBSERVATIONS_H

#include "bookmark.pb-c.h"
#include "source/source.h"

typedef Cdcpg__ObservationKind cdc_pg_observation_kind;

typedef struct {
    uint32_t oid;
    cdc_pg_observation_kind kind;
    uint64_t digest;
} cdc_pg_observation;

typedef struct cdc_pg_observations cdc_pg_observations;

cdc_pg_observations *cdc_pg_observations_new(void);
void cdc_pg_observations_free(cdc_pg_observations *observations); /* accepts NULL */

/* `lsn` is that of the commit that showed it. */
void cdc_pg_observations_add(cdc_pg_observations *observations, cdc_pg_observation observation, uint64_t lsn);

typedef struct {
    cdc_pg_observation *items; /* ordered by OID */
    size_t count;
} cdc_pg_observation_list;

/* Lists those made before `end_lsn`. The caller frees `items`. */
cdc_pg_observation_list cdc_pg_observations_list(const cdc_pg_observations *observations, uint64_t end_lsn);
/* The run of `list` that concerns one OID. */
cdc_pg_observation_list cdc_pg_observations_find(cdc_pg_observation_list list, uint32_t oid);

/* Removes those last made before `end_lsn`, unless `is_needed` says otherwise. */
void cdc_pg_observations_prune(cdc_pg_observations *observations, uint64_t end_lsn,
                               bool (*is_needed)(void *context, cdc_pg_observation observation),
                               void *context);

/* The form of Bookmark.observations: two words for each. The caller frees the result. */
uint64_t *cdc_pg_observations_pack(const cdc_pg_observations *observations, size_t *word_count);
void cdc_pg_observations_unpack(cdc_pg_observations *observations, const uint64_t *words, size_t word_count);
/* Adds the packed OIDs of a Commit's altered_types. */
void cdc_pg_observations_add_altered(cdc_pg_observations *observations, cdc_bytes oids, uint64_t lsn);

#endif
