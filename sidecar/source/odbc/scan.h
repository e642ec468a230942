/* scan.h - reads rows in order, a page at a time. Each page is a short statement that starts after the last
 * row of the one before, so no driver holds much, no lock lasts long, and a scan can resume anywhere. */
#ifndef CDC_ODBC_SCAN_H
#define CDC_ODBC_SCAN_H

#include "source/odbc/feed.h"

typedef struct {
    char *sql;
    const cdc_odbc_type *type;
    size_t cell; /* where a row has its value */
} cdc_odbc_term;

/* All zeros is an empty scan. Columns are those of the alias t. */
typedef struct {
    cdc_buffer select, forms;
    char *from, *filter; /* the filter may be NULL */
    cdc_odbc_term *order;
    size_t order_count;
    bool unique; /* no two rows tie in the order; else it is all one page */

    cdc_buffer cursor; /* the order's values in the last row given, each followed by a zero byte */
    bool open;         /* a page is being read, so the link is in use */
    bool done;

    size_t page_rows; /* starts small, and follows the width of the rows */
    size_t most_rows, most_bytes;
    size_t rows_seen, bytes_seen;
} cdc_odbc_scan;

void cdc_odbc_scan_init(cdc_odbc_scan *scan, const cdc_config *config);
void cdc_odbc_scan_free(cdc_odbc_scan *scan);

/* Both free `sql`. The first returns the cell that it adds. */
size_t cdc_odbc_scan_select(cdc_odbc_scan *scan, const cdc_odbc_type *type, char *sql);
void cdc_odbc_scan_order(cdc_odbc_scan *scan, const cdc_odbc_type *type, char *sql, size_t cell);

void cdc_odbc_scan_select_columns(cdc_odbc_scan *scan, const cdc_odbc_table *table);

/* After the columns are selected first. Does nothing if pages cannot end on the table's key. */
void cdc_odbc_scan_order_by_key(cdc_odbc_scan *scan, const cdc_odbc_table *table);
bool cdc_odbc_can_page(const cdc_odbc_table *table);

/* Starts again after `cursor`, which may be empty or hold only the first terms. Takes `filter`. */
void cdc_odbc_scan_restart(cdc_odbc_scan *scan, char *filter, cdc_bytes cursor);

/* Sets *row to NULL at the end of a page; the next call starts another unless the scan is done. */
bool cdc_odbc_scan_row(cdc_odbc_scan *scan, cdc_odbc_link *link, const cdc_bytes **row, cdc_error *error);

/* Adds a page to the batch, or as much of a long one as a batch should hold. */
bool cdc_odbc_scan_fill(cdc_odbc_scan *scan, cdc_odbc_worker *worker, const cdc_odbc_table *table,
                        cdc_event_type type, cdc_odbc_batch *batch, cdc_error *error);

/* A cursor to store names its order, so that it is dropped if the order has changed by the time it is loaded.
 */
void cdc_odbc_scan_save(const cdc_odbc_scan *scan, cdc_buffer *stored);
cdc_bytes cdc_odbc_scan_load(const cdc_odbc_scan *scan, cdc_bytes stored);

#endif
