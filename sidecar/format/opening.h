/* opening.h - a codec while it is being built. What these functions return lives in `scratch`. */
#ifndef CDC_OPENING_H
#define CDC_OPENING_H

#include "format/internal.h"
#include "schema/subject.h"

typedef struct {
    const cdc_codec_spec *spec;
    const cdc_format_options *options;
    cdc_codec *codec;
    cdc_arena scratch;
    cdc_format_kind format;
    const cdc_table *table;
    const char *topic;
    Cdcledger__Memory *memory;
    bool same_table;
    cdc_error *error;
} cdc_opening;

/* Sets memory and same_table. */
bool cdc_opening_recall(cdc_opening *o);

/* What a ledger is kept for: a change of it starts the ledger afresh. */
char *cdc_opening_ledger_dialect(cdc_opening *o, cdc_role role);
cdc_ledger *cdc_opening_ledger_for(cdc_opening *o, cdc_role role, char *subject);

cdc_typing cdc_opening_new_typing(cdc_opening *o, const char *package, cdc_format_kind format,
                                  cdc_column_use use);
cdc_evolution cdc_opening_new_evolution(cdc_opening *o, const cdc_tree *wanted);
cdc_subject cdc_opening_new_subject(cdc_opening *o, cdc_role role, char *name, const cdc_tree *wanted);
void cdc_opening_fill_part(cdc_opening *o, cdc_part *part, const cdc_settled *settled);

/* Builds the codec's key and its former keys. A key that cannot continue in the topic is a table error. */
bool cdc_opening_open_key(cdc_opening *o);

/* If the table has no key, sets in_key for the columns of its partitions' replica identities. */
void cdc_opening_choose_old_key(cdc_opening *o);

/* A subject for this table alone, on a topic that others may share. */
char *cdc_opening_table_subject(cdc_opening *o, const char *suffix);
/* `of_table`: the schema describes this table's columns. */
char *cdc_opening_value_subject(cdc_opening *o, bool of_table);
char *cdc_opening_table_package(cdc_opening *o, const char *suffix);

#endif
