/* result.h - reads what a statement returns, as UTF-8 text or as bytes. */
#ifndef CDC_ODBC_RESULT_H
#define CDC_ODBC_RESULT_H

#include "source/odbc/link.h"

/* Prepares to fetch, by arrays where that is safe. A b in `forms`, which may be NULL or end early, fetches
 * that column as bytes whatever its type. */
bool cdc_odbc_bind(cdc_odbc_link *link, const char *forms, cdc_error *error);
void cdc_odbc_unbind(cdc_odbc_link *link);

/* Sets *row to the next row's cells, or to NULL at the end. A NULL cell has no data, and a zero byte follows
 * text. They last until the next call. */
bool cdc_odbc_fetch(cdc_odbc_link *link, const cdc_bytes **row, cdc_error *error);

void cdc_odbc_result_free(cdc_odbc_result *result); /* accepts NULL */

/* A small result, whole. Bytes are in hex. All zeros is an empty grid. */
typedef struct {
    char **cells;
    size_t rows, columns;
} cdc_odbc_grid;

/* `code` is what a catalog function returned. Both replace what the grid held. */
bool cdc_odbc_grid_load(cdc_odbc_link *link, SQLRETURN code, cdc_odbc_grid *grid, cdc_error *error);
bool cdc_odbc_grid_query(cdc_odbc_link *link, const char *sql, cdc_odbc_grid *grid, cdc_error *error);
const char *cdc_odbc_cell(const cdc_odbc_grid *grid, size_t row,
                          size_t column_index);                      /* "" if NULL or absent */
bool cdc_odbc_grid_has(const cdc_odbc_grid *grid, const char *text); /* in the first column */
void cdc_odbc_grid_free(cdc_odbc_grid *grid);

/* Replaces *value, which the caller frees, with the first cell; NULL if there is none. */
bool cdc_odbc_scalar(cdc_odbc_link *link, const char *sql, char **value, cdc_error *error);

SQLWCHAR *cdc_odbc_widen(const char *text); /* the caller frees it */

#endif
