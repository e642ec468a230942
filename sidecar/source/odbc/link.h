/* link.h - one ODBC connection with one statement, for one thread. */
#ifndef CDC_ODBC_LINK_H
#define CDC_ODBC_LINK_H

#include <sqlext.h>

#include "base/error.h"
#include "config/config.h"
#include "source/odbc/dialect.h"

typedef struct cdc_odbc_result cdc_odbc_result;

typedef struct {
    SQLHENV environment;
    SQLHDBC connection;
    SQLHSTMT statement;
    const cdc_odbc_dialect *dialect;
    char quote[8];
    char database[512];
    char server_name[256];
    cdc_odbc_result *result; /* the buffers of result.h */
} cdc_odbc_link;

/* With no dialect, finds it out. The link is to be closed after a failure too. */
bool cdc_odbc_connect(cdc_odbc_link *link, const cdc_config *config, const cdc_odbc_dialect *dialect,
                      cdc_error *error);
void cdc_odbc_disconnect(cdc_odbc_link *link); /* accepts all zeros */

/* Turns the statement's failure into an error: of class RETRY for an outage, else TABLE. */
bool cdc_odbc_succeeded(cdc_odbc_link *link, SQLRETURN code, cdc_error *error);

/* Ends the statement's result, if any, and starts another. */
bool cdc_odbc_execute(cdc_odbc_link *link, const char *sql, cdc_error *error);
void cdc_odbc_finish(cdc_odbc_link *link);

#endif
