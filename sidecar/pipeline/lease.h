/* lease.h - tells through the state topic that an instance is alive, and which server it reads. A replication
 * slot keeps out only the instances that connect to the same server. */
#ifndef CDC_LEASE_H
#define CDC_LEASE_H

#include "ownership.pb-c.h"
#include "sink/sink.h"
#include "source/source.h"

#define CDC_LEASE_KEY "lease"

/* One for each process that runs a pipeline. It outlasts the sessions. */
typedef struct cdc_lease cdc_lease;

cdc_lease *cdc_lease_new(const cdc_config *config);
void cdc_lease_free(cdc_lease *lease); /* releases it if it is held */

/* Fails if a live instance reads another server or database. Otherwise a thread renews the lease from now on.
 * The state topic must exist. */
bool cdc_lease_acquire(cdc_lease *lease, cdc_sink *sink, const cdc_source *source, cdc_error *error);
bool cdc_lease_is_held(const cdc_lease *lease);
void cdc_lease_mark_disconnected(cdc_lease *lease);
/* Stops the renewals, since another instance holds the slot. */
void cdc_lease_enter_standby(cdc_lease *lease);

typedef enum { CDC_LEASE_OTHER_SERVER, CDC_LEASE_ANY_INSTANCE } cdc_lease_scope;

/* For the commands that do not run the pipeline: fails if such an instance is alive. After an instance was
 * killed, this waits for its lease to expire. */
bool cdc_lease_check(cdc_sink *sink, const cdc_source *source, cdc_lease_scope scope, cdc_error *error);

/* Whether its instance is in a session, judged by this machine's clock. */
bool cdc_lease_is_active(const Cdcown__Lease *stored);

#endif
