/* dialect.h - what differs between databases, as data. In a pattern, @ stands for a column or a value. */
#ifndef CDC_ODBC_DIALECT_H
#define CDC_ODBC_DIALECT_H

#include "source/table.h"

enum {
    CDC_ODBC_ZONED = 1, /* a timestamp that names an instant, whatever the server's zone */
    CDC_ODBC_UNORDERED =
        2,                /* comparing with its text may disagree with ORDER BY, so pages cannot end on it */
    CDC_ODBC_UNSIZED = 4, /* the precision and scale that the driver reports mean nothing */
    CDC_ODBC_MINUTES = 8, /* a timestamp with no seconds */
};

/* Overrides what the ODBC type code says. */
typedef struct {
    const char *name; /* a glob, in lower case */
    Cdcproto__Kind kind;
    unsigned flags;
    const char *select;  /* NULL: the column itself */
    const char *literal; /* @ is the quoted text; NULL: just that */
    const char *compare; /* puts a timestamp in the form of the clock's text; NULL: it needs nothing */
} cdc_odbc_type;

enum { CDC_ODBC_FENCE_STAGES = 2 };

typedef struct {
    const char *name;
    const char *product;        /* a glob on the driver's SQL_DBMS_NAME, in lower case */
    bool experimental;          /* it has never met the real server */
    const char *attributes;     /* added to the connection string */
    const char *setup[4];       /* run on each connection */
    const char *hidden_schemas; /* each between spaces */
    bool catalog_is_schema;

    const char *top, *limit; /* a row limit, after SELECT or at the end; with neither there are no pages */
    bool compares_rows;      /* (a, b) > (x, y) goes straight to its place in an index */
    const char *text_prefix; /* precedes a quoted string */
    bool backslashes;        /* they are escapes in a string */
    const char *binary;      /* @ is hex */
    const cdc_odbc_type *types;

    bool narrow;      /* SQL_C_CHAR is UTF-8; otherwise text is fetched as UTF-16 */
    bool single_rows; /* no array fetch */
    bool rereads;     /* SQLGetData gives the whole of a value that an array fetch cut short */
    bool buffers;     /* the driver loads a whole result */

    const char *local_clock, *utc_clock;

    /* Each stage lists work in progress that may yet commit a row. Work moves only to later stages. */
    const char *fence[CDC_ODBC_FENCE_STAGES];
    const char *writers;     /* a narrower first stage, which is enough for rising numbers */
    const char *fence_grant; /* what lets a user run them */
    const char *fence_proof; /* starts a transaction, which a fresh list reports as `self` */
    bool one_writer;         /* so numbers commit in order, and the write lock is the fence */
    const char *fence_flaws; /* lists, in words, what defeats the fence on this server */
} cdc_odbc_dialect;

/* Never NULL: an unknown product gets plain SQL. */
const cdc_odbc_dialect *cdc_odbc_dialect_of(const char *product);

/* NULL if the dialect has no rule for that name. */
const cdc_odbc_type *cdc_odbc_type_named(const cdc_odbc_dialect *dialect, const char *name);

/* The rule that holds for any database. */
const cdc_odbc_type *cdc_odbc_type_of(int sql_type, bool is_unsigned);

#endif
