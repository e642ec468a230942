/* column_policy.h - decides which columns are masked or excluded, and whether the settings' names are valid.
 *
 * The settings list names, and migrations change them. So the policy keeps a history for each table: a column
 * stays masked for as long as the settings list any name that it had while they did. It does no I/O. */
#ifndef CDC_COLUMN_POLICY_H
#define CDC_COLUMN_POLICY_H

#include "transform/column_rules.h"

typedef struct cdc_policy cdc_policy;

typedef enum {
    CDC_NUMBERING_ATTNUMS,   /* a number identifies a column for as long as its table exists */
    CDC_NUMBERING_POSITIONS, /* the table has attnums, but this description tells only their order */
    CDC_NUMBERING_NAMES,     /* the source identifies columns by name alone */
} cdc_numbering;

/* One description of a table. */
typedef struct {
    const char *origin; /* of the source */
    const cdc_relation *relation;
    cdc_numbering numbering;
    const cdc_table *current; /* with attnums, read after `relation` was; NULL if unknown or dropped */
} cdc_policy_table;

/* All zeros is empty. */
typedef struct {
    cdc_buffer masks;  /* a cdc_mask byte for each column of the description */
    bool is_ambiguous; /* a column may or may not be a masked one: rows so described must not be published */
    bool has_changed;  /* a column's mask differs from that in the previous resolution */
} cdc_resolution;

cdc_policy *cdc_policy_create(void);
void cdc_policy_free(cdc_policy *policy); /* accepts NULL */

/* Returns false if `record` is not one that cdc_policy_take_record gave. */
bool cdc_policy_load_record(cdc_policy *policy, cdc_bytes record);

/* The functions after these two need a configuration, which must outlive the policy. */
void cdc_policy_configure(cdc_policy *policy, const cdc_config *config);
bool cdc_policy_is_configured(const cdc_policy *policy); /* accepts NULL */

/* Release 0.1.0 kept the history in the codec's state. It has one for each name that a table
 * had: import the latest first, since an existing history only gains the name and the matches. */
void cdc_policy_import_codec_state(cdc_policy *policy, const char *origin, uint64_t table_id,
                                   const char *name, cdc_bytes codec_state);
/* Replaces *record with a history that has changed since it was loaded or taken. Returns false if none has.
 */
bool cdc_policy_take_record(cdc_policy *policy, uint64_t *key, cdc_buffer *record);

/* Records the names in the current catalog, which may be ahead of the stream. Call it for every table before
 * the name checks below. */
void cdc_policy_observe_table(cdc_policy *policy, const cdc_policy_table *table);

void cdc_policy_resolve(cdc_policy *policy, const cdc_policy_table *table, cdc_resolution *resolution);

typedef enum {
    CDC_LINEAGE_REPLACED, /* the source had this table's name */
    CDC_LINEAGE_DETACHED, /* this table was a partition of the source */
    CDC_LINEAGE_ATTACHED, /* the source was a partition of this table */
} cdc_lineage;

/* A table whose rows or name another table now has. */
typedef struct {
    cdc_lineage lineage;
    const char *origin;
    uint64_t id;
    const cdc_table *current; /* optional */
} cdc_policy_source;

bool cdc_policy_has_matches(const cdc_policy *policy, const char *origin, uint64_t table_id);
/* Masks the columns of `table` that are, or may be, masked columns of `source`. */
void cdc_policy_inherit(cdc_policy *policy, const cdc_policy_table *table, const cdc_policy_source *source);

/* A partition has its root's column names but its own attnums. Linking shares their matches, from
 * descriptions of both that were read at one time while it was attached. `partition->relation` is its id. */
bool cdc_policy_needs_link(const cdc_policy *policy, const char *origin, uint64_t root_id,
                           uint64_t partition_id);
void cdc_policy_link_partition(cdc_policy *policy, const char *origin, const cdc_table *root,
                               const cdc_table *partition);

/* Whether a table with this name was ever observed or resolved. */
bool cdc_policy_has_seen_table(const cdc_policy *policy, const char *name);
/* Whether `pattern` has matched a column of a table with this name, or with NULL of any table. */
bool cdc_policy_has_matched(const cdc_policy *policy, const char *table, const char *pattern);

#endif
