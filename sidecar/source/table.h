/* table.h - what every source hands over: descriptions of tables, and rows as Protobuf bytes.
 * cdcproto.proto defines both forms. */
#ifndef CDC_TABLE_H
#define CDC_TABLE_H

#include "buffer.h"
#include "cdcproto.pb-c.h"

typedef Cdcproto__Table cdc_table;
typedef Cdcproto__Column cdc_column;

/* Rises through a source's stream. */
typedef struct {
    uint64_t commit;
    uint64_t ordinal;
} cdc_position;

typedef struct {
    char id[48];         /* empty if the source has none */
    int64_t commit_time; /* microseconds since 1970; 0 if unknown */
} cdc_transaction;

typedef struct {
    uint32_t column; /* 0: it concerns the whole row */
    Cdcproto__CaveatKind kind;
    bool in_old_row;
    cdc_bytes exact;
    cdc_bytes key_form;
} cdc_caveat;

typedef struct {
    const cdc_caveat *items;
    size_t count;
} cdc_caveats;

/* A description, owned by its source. */
typedef struct {
    cdc_table *table;
    char *name;     /* schema.table, or the bare name where there is no schema */
    uint64_t shape; /* a digest of id, names, columns and keys: equal for the partitions of a table */
} cdc_relation;

/* Copies the table, in place of what the relation held. All zeros is an empty relation. */
void cdc_relation_set(cdc_relation *relation, const cdc_table *table);
void cdc_relation_clear(cdc_relation *relation);

const cdc_column *cdc_column_by_number(const cdc_table *table, uint32_t number); /* NULL if none */
const cdc_column *cdc_column_by_name(const cdc_table *table, const char *name);  /* NULL if none */

/* Whether every one of `part` is among `all`. */
bool cdc_numbers_cover(const uint32_t *all, size_t all_count, const uint32_t *part, size_t part_count);

/* Appends any protobuf-c message. */
void cdc_pack(const ProtobufCMessage *message, cdc_buffer *out);

static inline bool cdc_position_before(cdc_position a, cdc_position b)
{
    return a.commit < b.commit || (a.commit == b.commit && a.ordinal < b.ordinal);
}

#endif
