/* option.h - one row per option drives the file, --set, the environment, --help and the reference page. */
#ifndef CDC_OPTION_H
#define CDC_OPTION_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    char **items;
    size_t count;
} cdc_strings;

typedef struct {
    char **keys;
    char **values;
    size_t count;
} cdc_pairs;

/* All zeros is empty. These add copies, and only to lists that they alone have built. */
void cdc_strings_add(cdc_strings *strings, const char *text);
void cdc_strings_free(cdc_strings *strings);
void cdc_pairs_add(cdc_pairs *pairs, const char *key, const char *value);
void cdc_pairs_free(cdc_pairs *pairs);

bool cdc_strings_have(const cdc_strings *strings, const char *text);

typedef enum {
    CDC_OPTION_TEXT,    /* char *, NULL if unset */
    CDC_OPTION_INTEGER, /* int64_t */
    CDC_OPTION_BOOL,    /* bool */
    CDC_OPTION_CHOICE,  /* an enum: the index in `choices` */
    CDC_OPTION_LIST,    /* cdc_strings */
    CDC_OPTION_MAP,     /* cdc_pairs */
} cdc_option_type;

/* A table of options ends with a row that has no key. */
typedef struct {
    const char *key; /* dotted; for a table's option, what follows `defaults.` or `tables.NAME.` */
    cdc_option_type type;
    size_t offset;              /* in the struct that the row's table fills */
    const char *fallback;       /* as it would be typed; NULL: zero or unset */
    const char *const *choices; /* ends with NULL */
    int64_t min, max;
    bool secret; /* never printed; `<key>_file` reads it from a file */
    const char *help;
} cdc_option;

#endif
