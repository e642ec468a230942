/* capture.h - fits a profile to the tables, and keeps watch on the history that the database holds. */
#ifndef CDC_ODBC_CAPTURE_H
#define CDC_ODBC_CAPTURE_H

#include "base/report.h"
#include "source/odbc/profile.h"
#include "source/odbc/progress.h"

typedef struct {
    cdc_odbc_link *link;
    const cdc_config *config;
    const cdc_odbc_profile *profile;
} cdc_odbc_capture;

typedef struct {
    const char *from, *to, *reach; /* any may be NULL; `reach` then is `from` */
} cdc_odbc_range;

/* Fills in a template; `table` may be NULL. The caller frees it. */
char *cdc_odbc_capture_sql(const cdc_odbc_capture *capture, const char *text, const cdc_odbc_table *table,
                           cdc_odbc_range range);

/* Runs a template for its one value, as cdc_odbc_scalar does. The server's word that history is gone is a
 * gap. */
bool cdc_odbc_capture_value(const cdc_odbc_capture *capture, const char *text, const cdc_odbc_table *table,
                            cdc_odbc_range range, char **value, cdc_error *error);

/* Finds the table's changes, keeps only the columns that they hold, and seals it. */
bool cdc_odbc_capture_table(const cdc_odbc_capture *capture, cdc_odbc_table *table, cdc_error *error);

int cdc_odbc_compare_positions(const char *a, const char *b);

/* Where a table's changes are wanted from: the later of the stream's mark and its own. */
const char *cdc_odbc_table_from(const cdc_odbc_bookmark *bookmark, const cdc_odbc_table *table);

/* These fail with a gap, which is fatal, if changes after `from` are gone. */
bool cdc_odbc_capture_head(const cdc_odbc_capture *capture, const char *from, char **head, cdc_error *error);
bool cdc_odbc_capture_intact(const cdc_odbc_capture *capture, const cdc_odbc_table *table,
                             cdc_odbc_range range, cdc_error *error);
void cdc_odbc_capture_interpret(const cdc_odbc_capture *capture, const cdc_odbc_table *table,
                                cdc_error *error);
bool cdc_odbc_is_gap(const cdc_error *error);

/* Fails with a gap unless the stream can go on from the bookmark. */
bool cdc_odbc_capture_resumable(const cdc_odbc_capture *capture, const cdc_odbc_tables *tables,
                                const cdc_odbc_bookmark *bookmark, cdc_error *error);

/* Starts, at the present position, the stream and each table that the bookmark lacks. A read opened
 * afterwards sees every change up to it, so this waits for open transactions where that takes it. */
bool cdc_odbc_capture_join(const cdc_odbc_capture *capture, const cdc_odbc_tables *tables,
                           cdc_odbc_bookmark *bookmark, cdc_error *error);

bool cdc_odbc_capture_prune(const cdc_odbc_capture *capture, const cdc_odbc_tables *tables,
                            const char *confirmed, cdc_error *error);

#endif
