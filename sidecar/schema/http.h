/* http.h - JSON requests to the registry. No error names a credential. */
#ifndef CDC_REGISTRY_HTTP_H
#define CDC_REGISTRY_HTTP_H

#include <jansson.h>

#include "base/error.h"
#include "config/config.h"

typedef struct cdc_registry_http cdc_registry_http;

typedef struct {
    long status;
    json_t *body; /* NULL if it is not JSON; the caller releases it */
} cdc_registry_reply;

cdc_registry_http *cdc_registry_http_open(const cdc_registry_options *options, cdc_error *error);
void cdc_registry_http_close(cdc_registry_http *http); /* accepts NULL */

const char *cdc_registry_http_url(const cdc_registry_http *http); /* fit to show */

/* POSTs `body`, or GETs if it is NULL. Fails on an outage and on refused credentials. */
bool cdc_registry_http_request(cdc_registry_http *http, const char *path, const json_t *body,
                               cdc_registry_reply *reply, cdc_error *error);

/* The registry's own words in a reply; never NULL. */
const char *cdc_registry_reply_message(const cdc_registry_reply *reply);

#endif
