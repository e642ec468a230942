/* table_rules.h - which tables are captured, and which index is their key. The plugin applies these rules to
 * the historic catalog and the sidecar to the current one, so their descriptions must agree. */
#ifndef CDC_TABLE_RULES_H
#define CDC_TABLE_RULES_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    char **patterns;
    size_t count;
} cdc_pattern_list;

/* Whether `name` matches `include`, which selects everything if it is empty, and does not match `exclude`. */
bool cdc_is_name_selected(cdc_pattern_list include, cdc_pattern_list exclude, const char *name);

/* `name` is schema.table in UTF-8; for a partition, its root's. */
bool cdc_is_table_captured(cdc_pattern_list include, cdc_pattern_list exclude, const char *name,
                           bool is_extension_member);

typedef struct {
    uint32_t *numbers;
    size_t count;
} cdc_column_list;

/* An index counts only if it is valid, immediate, not partial, and on NOT NULL columns. Otherwise its list is
 * empty. */
typedef struct {
    char replica_identity; /* pg_class.relreplident */
    bool is_partitioned;
    cdc_column_list primary_key;
    cdc_column_list identity_index; /* that of REPLICA IDENTITY USING INDEX */
} cdc_key_candidates;

/* Returns one of the candidates, or an empty list if the table has no key. */
cdc_column_list cdc_choose_key(const cdc_key_candidates *table);

#endif
