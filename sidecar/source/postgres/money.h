/* money.h - a money value is a count of minor units, and lc_monetary says how many decimals they have. */
#ifndef CDC_PG_MONEY_H
#define CDC_PG_MONEY_H

#include "source/postgres/connection.h"
#include "source/table.h"

/* Sets server->money_scale from the database's lc_monetary, and pins that setting for `sql`, which must be
 * the server's first connection, and for later ones. They print money under C unless that gives another
 * amount. */
bool cdc_pg_pin_money_locale(cdc_pg_server *server, cdc_pg_connection *sql, cdc_error *error);

/* Fails if the plugin describes a captured money column with another scale than the database's. */
bool cdc_pg_check_money_scale(const cdc_pg_server *server, const cdc_relation *relation, cdc_error *error);

#endif
