#include "config/option.h"

#include "base/memory.h"

static char **appended(char **items, size_t count, const char *text)
{
    /* The room doubles each time the count reaches a power of two. */
    if ((count & (count - 1)) == 0)
        items = (char **)cdc_reallocate((void *)items, (count > 0 ? 2 * count : 1) * sizeof *items);
    items[count] = cdc_copy_text(text);
    return items;
}

void cdc_strings_add(cdc_strings *strings, const char *text)
{
    strings->items = appended(strings->items, strings->count++, text);
}

bool cdc_strings_have(const cdc_strings *strings, const char *text)
{
    for (size_t i = 0; i < strings->count; i++)
        if (strcmp(strings->items[i], text) == 0)
            return true;
    return false;
}

void cdc_strings_free(cdc_strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free((void *)strings->items);
    *strings = (cdc_strings){};
}

void cdc_pairs_add(cdc_pairs *pairs, const char *key, const char *value)
{
    pairs->keys = appended(pairs->keys, pairs->count, key);
    pairs->values = appended(pairs->values, pairs->count, value);
    pairs->count++;
}

void cdc_pairs_free(cdc_pairs *pairs)
{
    cdc_strings_free(&(cdc_strings){pairs->keys, pairs->count});
    cdc_strings_free(&(cdc_strings){pairs->values, pairs->count});
    *pairs = (cdc_pairs){};
}
