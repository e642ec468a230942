/* omitted_relations.h - finds the relations whose rows a query on a captured table returns, and no topic has.
 */
#ifndef CDC_PG_OMITTED_RELATIONS_H
#define CDC_PG_OMITTED_RELATIONS_H

#include "source/postgres/catalog.h"

/* Sets omitted_relations in each entry of `catalog`, which has every captured table, ordered by id. */
bool cdc_pg_find_omitted_relations(cdc_pg_connection *sql, cdc_pg_text *text, cdc_catalog *catalog,
                                   cdc_error *error);

#endif
