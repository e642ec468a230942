/* registry.h - a client of the Schema Registry's REST API. An outage is an error of class RETRY. */
#ifndef CDC_REGISTRY_H
#define CDC_REGISTRY_H

#include "base/report.h"
#include "config/config.h"

typedef struct cdc_registry cdc_registry;

/* Makes no request. The options must outlive it. */
cdc_registry *cdc_registry_open(const cdc_registry_options *options, cdc_error *error);
void cdc_registry_close(cdc_registry *registry); /* accepts NULL */

/* Reports a wrong URL, refused credentials or an outage, each with its cure. */
void cdc_registry_check(cdc_registry *registry, cdc_report *report);

/* What the registry returns is borrowed until the next call that reads a history or registers. */
typedef struct {
    const char *type; /* PROTOBUF, AVRO or JSON */
    const char *text;
    uint32_t id;
    bool deleted;
    uint32_t version;       /* in a history */
    const char *references; /* a JSON array of the subjects that the schema imports; NULL or "" if none */
} cdc_registered;

typedef struct {
    const cdc_registered *versions; /* oldest first, soft-deleted ones included */
    size_t count;
    bool ends_unreadable; /* the latest versions are soft-deleted, and the registry does not show them */
    bool from_cache;
} cdc_history;

/* These three ask the registry once and remember its answer. What is not there has id 0. */
bool cdc_registry_find(cdc_registry *registry, const char *subject, cdc_registered *schema, cdc_error *error);
bool cdc_registry_fetch(cdc_registry *registry, uint32_t id, cdc_registered *schema, cdc_error *error);
bool cdc_registry_history(cdc_registry *registry, const char *subject, bool refresh, cdc_history *history,
                          cdc_error *error);

typedef enum {
    CDC_VERDICT_ACCEPTED,
    CDC_VERDICT_INCOMPATIBLE, /* the error has the registry's reason */
    CDC_VERDICT_FAILED
} cdc_verdict;

/* The first sets schema->id; the second changes nothing. */
cdc_verdict cdc_registry_register(cdc_registry *registry, const char *subject, cdc_registered *schema,
                                  cdc_error *error);
cdc_verdict cdc_registry_test(cdc_registry *registry, const char *subject, const cdc_registered *schema,
                              cdc_error *error);

#endif
