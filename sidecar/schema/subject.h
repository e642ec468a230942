/* subject.h - settles on the schema that a table's records are written with: the one in use if it still
 * serves, else a version that the subject already has, else a new one. */
#ifndef CDC_SUBJECT_H
#define CDC_SUBJECT_H

#include "schema/evolve.h"
#include "schema/registry.h"

typedef struct {
    cdc_evolution evolution;
    cdc_registry *registry; /* NULL: the schema is not registered */
    bool may_register;
    cdc_report *report; /* if not NULL: gets what would be registered */
    /* Its tree is empty if nothing is remembered. It is updated. */
    cdc_ledger *ledger;
    bool same_table; /* if not, the ledger's tree must have been unbound */
    /* For a key: the names of all the table's columns, to tell a renamed key from another key. */
    char **columns;
    size_t n_columns;
} cdc_subject;

typedef struct {
    const cdc_tree *tree; /* with its inputs set */
    const char *text;
    uint32_t id; /* 0 if it is not registered */
    /* A field now carries another column than in earlier records, so the table needs a resync. */
    bool has_rebound_fields;
} cdc_settled;

bool cdc_subject_settle(const cdc_subject *subject, cdc_settled *settled, cdc_error *error);

typedef enum { CDC_KEY_SAME, CDC_KEY_OTHER_COLUMNS, CDC_KEY_OTHER_ID } cdc_key_change;

/* A key keeps its text and id through renames. One that differs from the remembered key is registered only
 * if `allow_change` is set; `settled` is then not filled. */
bool cdc_subject_settle_key(const cdc_subject *subject, bool allow_change, cdc_settled *settled,
                            cdc_key_change *change, cdc_error *error);

#endif
