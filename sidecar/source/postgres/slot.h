/* slot.h - claims, makes and drops the replication slot. */
#ifndef CDC_PG_SLOT_H
#define CDC_PG_SLOT_H

#include "source/postgres/adapter.h"

typedef struct {
    bool exists, active, lost;
    uint64_t confirmed;
    int64_t lag, retained;
} cdc_pg_slot;

bool cdc_pg_slot_read(cdc_pg *pg, cdc_pg_slot *slot, cdc_error *error);

/* Opens pg->link, with `create` on a new slot. Sets *held if it fails because another has the slot. */
bool cdc_pg_slot_attach(cdc_pg *pg, const cdc_start *create, bool *held, cdc_error *error);
void cdc_pg_slot_detach(cdc_pg *pg);
bool cdc_pg_slot_drop(cdc_pg *pg, cdc_error *error);

/* Sets the fatal error, and the hint, for changes that the slot cannot deliver. Returns false. */
bool cdc_pg_fail_at_gap(const char *cause, cdc_error *error);

/* Learns the timeline, and where the WAL ends. */
bool cdc_pg_identify(cdc_pg *pg, cdc_pg_connection *replication, cdc_error *error);
/* Opens a replication connection, and learns those and the timeline's history. */
bool cdc_pg_connect_identified(cdc_pg *pg, cdc_pg_connection *replication, cdc_error *error);

#endif
