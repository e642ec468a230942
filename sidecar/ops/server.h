/* server.h - serves /metrics, /healthz, /readyz and /status from a thread of its own. Nothing is writable. */
#ifndef CDC_SERVER_H
#define CDC_SERVER_H

#include "base/error.h"
#include "config/config.h"

typedef struct MHD_Daemon cdc_server;

/* Listens on http.listen. The configuration must outlive the server. */
cdc_server *cdc_server_start(const cdc_config *config, cdc_error *error);
void cdc_server_stop(cdc_server *server); /* accepts NULL */

#endif
