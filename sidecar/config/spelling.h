/* spelling.h - comparing what users type with the words that are known. Letter case does not count, nor
 * the difference between - and _. */
#ifndef CDC_SPELLING_H
#define CDC_SPELLING_H

#include <stddef.h>

/* What follows `prefix` in `text`, or NULL if it begins otherwise. */
const char *cdc_after_prefix(const char *text, const char *prefix);
bool cdc_same_word(const char *text, const char *word);

/* Insertions, deletions and replacements, over the first 127 bytes. */
size_t cdc_edit_distance(const char *text, const char *word);

/* For "%.*s": how much of a mistyped word is safe to repeat. A slip such as `password:abc` or a URL out of
 * place would otherwise put a secret in the log. */
int cdc_word_length(const char *text);

#endif
