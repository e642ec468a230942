/* listing.h - finds the captured tables. */
#ifndef CDC_ODBC_LISTING_H
#define CDC_ODBC_LISTING_H

#include "source/odbc/describe.h"

/* This shard's tables, with columns and key but no relation yet. What is wrong with one is its `problem`. */
bool cdc_odbc_find_tables(cdc_odbc_link *link, const cdc_config *config, cdc_odbc_tables *tables,
                          cdc_error *error);

#endif
