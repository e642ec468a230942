/* lease_check.h - the reading side of lease.h. */
#ifndef CDC_LEASE_CHECK_H
#define CDC_LEASE_CHECK_H

#include "pipeline/lease.h"

enum { CDC_LEASE_RENEWAL_MS = 1000, CDC_LEASE_TIMEOUT_MS = 5000 };

typedef struct {
    const cdc_source *source;
    cdc_lease_scope scope;
    uint64_t instance_id; /* 0 in a command that does not run the pipeline */
    bool shares_slot;     /* an instance was seen to hold the slot here, so it reads no copy of this server */
    bool *has_conflict;   /* optional, out: set if a live instance is why the check fails */
} cdc_lease_query;

bool cdc_lease_check_conflicts(cdc_sink *sink, const cdc_lease_query *query, cdc_error *error);

static inline const char *cdc_source_get_server_id(const cdc_source *source)
{
    return source->ops->get_server_id != nullptr ? source->ops->get_server_id(source->self) : "";
}

#endif
