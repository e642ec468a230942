/* pgoutput.h - reads PostgreSQL's own output plugin, for servers that cannot load ours. Its messages become
 * our frames, so all that follows is shared. */
#ifndef CDC_PGOUTPUT_H
#define CDC_PGOUTPUT_H

#include "source/postgres/adapter.h"

typedef struct {
    uint32_t oid;
    cdc_buffer message;         /* the latest Relation message, past the OID */
    cdc_relation described;     /* empty until a change needs it */
    cdc_pg_type_traits *traits; /* of each column */
    bool captured;
    bool is_observed; /* a new change under this description has been recorded for the next catalog */
    UT_hash_handle hh;
} cdc_pgoutput_relation;

struct cdc_pgoutput {
    cdc_pgoutput_relation *relations, *latest;
    uint32_t just_announced; /* the relation of the previous message, if that was a Relation */
    uint64_t commit_lsn, ordinal;
    cdc_buffer values[2], caveats;
};

/* A message being read. Past its end every read gives zeros, and sets `failed`. */
typedef struct {
    cdc_bytes rest;
    bool failed;
} cdc_pgoutput_reader;

static inline cdc_bytes cdc_pgoutput_bytes(cdc_pgoutput_reader *in, uint64_t size)
{
    cdc_bytes taken = {in->rest.data, size <= in->rest.size ? size : 0};

    in->failed |= taken.size != size;
    in->rest = (cdc_bytes){in->rest.data + taken.size, in->rest.size - taken.size};
    return taken;
}

static inline uint64_t cdc_pgoutput_number(cdc_pgoutput_reader *in, size_t size)
{
    cdc_bytes bytes = cdc_pgoutput_bytes(in, size);
    uint64_t value = 0;

    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | bytes.data[i];
    return value;
}

static inline cdc_bytes cdc_pgoutput_string(cdc_pgoutput_reader *in)
{
    cdc_bytes text = cdc_pgoutput_bytes(in, strnlen((const char *)in->rest.data, in->rest.size));

    cdc_pgoutput_bytes(in, 1);
    return text;
}

/* pgoutput.c: a cdc_pg_decoder whose context is the adapter. */
bool cdc_pgoutput_translate(void *adapter, cdc_bytes message, cdc_buffer *frames, cdc_error *error);
/* Has the tables that joined or left with no new Relation message described again. */
void cdc_pgoutput_apply_catalog(cdc_pgoutput *pgoutput, const cdc_catalog *catalog);
void cdc_pgoutput_free(cdc_pgoutput *pgoutput); /* accepts NULL */

/* pgoutput_relation.c: sets `described`, `traits` and `captured` from the message. */
bool cdc_pgoutput_describe(cdc_pg *pg, cdc_pgoutput_relation *relation, cdc_error *error);

/* publication.c: reports what the publication lacks for these tables. */
bool cdc_pgoutput_check(cdc_pg *pg, const cdc_pg_tables *tables, cdc_report *report, cdc_error *error);

#endif
