/* publication_gap.h - detects changes that were written while the publication did not exist under its name.
 * pgoutput looks the name up in the catalog as it was at each change: up to PostgreSQL 17 it then fails at
 * that change on every attempt, and from 18 it skips the change with a warning. */
#ifndef CDC_PG_PUBLICATION_GAP_H
#define CDC_PG_PUBLICATION_GAP_H

#include "source/postgres/adapter.h"

bool cdc_pg_fail_at_publication_gap(const cdc_pg *pg, cdc_error *error);

/* Call before START_REPLICATION, since libpq may parse the warning together with that command's result. */
void cdc_pg_intercept_publication_warning(cdc_pg *pg, cdc_pg_connection *replication);

/* Call after each cdc_pg_link_receive, before using its frames; `received` is its result. Returns that,
 * unless the stream has reached such a change: then it fails with the gap's error. */
bool cdc_pg_check_publication_gap(cdc_pg *pg, bool received, cdc_error *error);

/* Sets *found if the slot's backlog has such a change. It reads the backlog only if the publication's catalog
 * row has changed within it. An attached slot is left attached, at its confirmed position. */
bool cdc_pg_find_publication_gap(cdc_pg *pg, bool *found, cdc_error *error);

#endif
