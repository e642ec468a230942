/* plan.h - how to encode each relation's rows, worked out from the catalog as it was at the change. */
#ifndef CDC_PLAN_H
#define CDC_PLAN_H

#include "options.h"

#include "fmgr.h"

#include "value.h"

typedef struct {
    cdc_place place;
    int attribute;    /* its index in the relation's own tuples, which in a partition may not be the root's */
    bool is_excluded; /* by the projection: it is described, but its values are not sent */
    bool is_varlena;
    bool is_array;
    cdc_pg_type type; /* of an array, its element's */
    cdc_value_type value;
    Oid type_oid;
    FmgrInfo output; /* prints the whole value */

    FmgrInfo element_output;
    int16 element_length;
    bool element_by_value;
    char element_alignment;
} cdc_column_plan;

typedef struct {
    Oid relation; /* the hash key */
    Oid root;
    bool selected; /* if not, the columns, the key and the description are not set */
    bool identity_full;
    int column_count;
    cdc_column_plan *columns;
    List *key; /* of cdc_column_plan */
    cdc_buffer description;
    bool description_sent;

    /* The stream's counts of transactions and of TRUNCATE commands, when these last happened. */
    uint64 rewritten_in;
    uint64 listed_in;
    uint64 truncated_in;

    uint64 generation; /* stale unless it is the cache's */
    uint64 checked_at; /* the cache's count of rechecks, when `of_extension` was read */
    bool of_extension;
    bool has_partitions;
    MemoryContext memory;
} cdc_plan;

typedef struct cdc_plans cdc_plans;

/* Lives as long as the current memory context. */
cdc_plans *cdc_plans_create(const cdc_options *options, cdc_charset *charset);

/* An entry keeps its address until cdc_plans_prune. This one leaves garbage in the current memory context. */
cdc_plan *cdc_plan_of(cdc_plans *plans, Relation relation);

/* The entry for a relation, which may never have been planned. */
cdc_plan *cdc_plans_entry(cdc_plans *plans, Oid relation);

/* ALTER EXTENSION invalidates nothing, so after any DDL each plan asks again whether its table is one's. */
void cdc_plans_recheck(cdc_plans *plans);

/* Forgets stale plans once there are many, since nothing says that a table was dropped. */
void cdc_plans_prune(cdc_plans *plans);

/* Opens without a lock, as decoding does. Close it with RelationClose. */
Relation cdc_open_relation(Oid oid);

#endif
