/* copybook.h - a copybook as a tree of items, with where each lies in a record. */
#ifndef CDC_COPYBOOK_H
#define CDC_COPYBOOK_H

#include "source/file/decimal.h"
#include "source/file/picture.h"
#include "source/file/tokens.h"

enum { CDC_COPYBOOK_ITEMS_MAX = 10000 };

typedef enum {
    CDC_USAGE_UNSET,
    CDC_USAGE_DISPLAY,
    CDC_USAGE_NATIONAL,
    CDC_USAGE_PACKED,
    CDC_USAGE_BINARY,
    CDC_USAGE_NATIVE, /* COMP-5 */
    CDC_USAGE_FLOAT,
    CDC_USAGE_DOUBLE,
    CDC_USAGE_POINTER,
} cdc_usage;

typedef enum {
    CDC_STORED_GROUP,
    CDC_STORED_TEXT,
    CDC_STORED_VARCHAR, /* a binary length and a text, both of level 49 */
    CDC_STORED_NATIONAL,
    CDC_STORED_BYTES,
    CDC_STORED_ZONED,
    CDC_STORED_PACKED,
    CDC_STORED_BINARY,
    CDC_STORED_EDITED,
    CDC_STORED_FLOAT,
} cdc_storage;

typedef struct cdc_item cdc_item;

struct cdc_item {
    const char *name; /* FILLER if it has none */
    int line, level;
    size_t index, end; /* it and the items below it, in cdc_copybook.items */
    cdc_item *parent, *child, *next;

    cdc_picture picture;
    cdc_usage usage;
    cdc_sign_place sign;
    bool synchronized;
    bool redefines;                /* it shares the bytes of the item before it */
    size_t occurs_min, occurs_max; /* 0 and 0 without OCCURS */
    char *depends_on;

    cdc_storage storage;
    const cdc_item *counter;
    size_t slack;  /* bytes of alignment before it */
    size_t offset; /* of its first element, if every array is full */
    size_t size;   /* of one element, with `tail` */
    size_t tail;   /* bytes of alignment after each element */
    size_t area;   /* on the first of the items that share bytes: the longest of them; else 0 */
    bool in_array;
    bool after_variable; /* it follows an OCCURS DEPENDING ON */
};

/* A level 88. */
typedef struct {
    const char *name;
    const cdc_item *item;
    const cdc_token *values; /* up to the period */
} cdc_condition_name;

typedef struct {
    cdc_item **items; /* in the order written, after a root that holds the top level */
    size_t count;
    const cdc_item *record; /* the only 01 level, or else the root */
    cdc_condition_name *conditions;
    size_t condition_count;
    cdc_tokens tokens;
} cdc_copybook;

/* Free the copybook either way. */
bool cdc_copybook_parse(cdc_bytes text, cdc_copybook *copybook, cdc_flaw *flaw);
void cdc_copybook_free(cdc_copybook *copybook);

/* The second half of parsing: gives the items their storage, counters, sizes and offsets. */
bool cdc_copybook_lay_out(cdc_copybook *copybook, cdc_flaw *flaw);

/* Counts the items below `scope` that a path such as GROUP.FIELD names, and gives the last. Levels may be
 * left out of the path. */
size_t cdc_copybook_find(const cdc_copybook *copybook, const cdc_item *scope, const char *path,
                         const cdc_item **found);

/* False if the field comes later, or repeats in an array that the item is not in. */
bool cdc_item_comes_once_before(const cdc_item *field, const cdc_item *item);

/* Letter case does not count, and an underscore equals a hyphen. */
bool cdc_cobol_name_equal(const char *name, const char *other, size_t other_size);

static inline size_t cdc_item_elements(const cdc_item *item)
{
    return item->occurs_max > 0 ? item->occurs_max : 1;
}

/* True for a field that can be a counter. */
static inline bool cdc_item_is_integer(const cdc_item *item)
{
    return item->picture.category == CDC_PICTURE_NUMERIC && item->picture.scale == 0 &&
           item->picture.digits <= 18;
}

#endif
