/* tls.h - replaces libpq's default sslmode, which verifies nothing and falls back to plaintext. A server on
 * another machine must present a certificate for its name, unless the user gives an sslmode. */
#ifndef CDC_PG_TLS_H
#define CDC_PG_TLS_H

#include <libpq-fe.h>

/* Values for sslmode and sslrootcert. NULL leaves a parameter to libpq. */
typedef struct {
    const char *mode, *authorities;
} cdc_pg_tls;

/* Decides from the URL, its service file and the PG* variables. Opens no connection. */
cdc_pg_tls cdc_pg_get_tls_defaults(const char *url);

/* "" if the parameter is not set. */
const char *cdc_pg_get_parameter(const PQconninfoOption *parameters, const char *keyword);

#endif
