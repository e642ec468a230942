/* survey.h - lists the tables as the configured mode sees them. */
#ifndef CDC_ODBC_SURVEY_H
#define CDC_ODBC_SURVEY_H

#include "source/odbc/capture.h"
#include "source/source.h"

/* Whether tables are polled by a rising number or time. */
bool cdc_odbc_is_tracked(const cdc_odbc_capture *capture);

/* `capture` has no profile in the polling modes. The caller releases the tables, after a failure too. */
bool cdc_odbc_survey(const cdc_odbc_capture *capture, cdc_odbc_tables *tables, cdc_error *error);

/* DDL during a survey can leave a table half described. So where the result is not `known`, which may be NULL
 * for no matter, this repeats it until two agree. */
bool cdc_odbc_survey_again(const cdc_odbc_capture *capture, const cdc_odbc_tables *known,
                           cdc_odbc_tables *tables, cdc_error *error);

cdc_odbc_table *cdc_odbc_table_with_id(const cdc_odbc_tables *tables, uint64_t id);    /* or NULL */
bool cdc_odbc_tables_hold(const cdc_odbc_tables *tables, const cdc_odbc_table *table); /* just as it is */
bool cdc_odbc_tables_equal(const cdc_odbc_tables *a, const cdc_odbc_tables *b);

/* `bookmark` is NULL outside the stream. Inside it, a table that was never captured does not stop the others:
 * its triggers or its tracking column may be yet to come. */
void cdc_odbc_catalog(const cdc_odbc_capture *capture, const cdc_odbc_tables *tables,
                      const cdc_odbc_bookmark *bookmark, cdc_catalog *catalog);

#endif
