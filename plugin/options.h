/* options.h - what the client asked for when it started the stream. */
#ifndef CDC_PLUGIN_OPTIONS_H
#define CDC_PLUGIN_OPTIONS_H

#include "compat.h"

#include "charset.h"
#include "table_rules.h"

/* The lists hold C strings in UTF-8. */
typedef struct {
    cdc_pattern_list include, exclude;
    List *message_prefixes;
    List *projections; /* of cdc_projection */
    bool read_ahead;
} cdc_options;

/* Raises an error for an option or a value that it does not know. */
cdc_options cdc_options_parse(List *given, cdc_charset *charset);

void cdc_append_pattern(cdc_pattern_list *list, char *pattern); /* does not copy it */

/* `prefix` is in UTF-8. */
bool cdc_options_select_message(const cdc_options *options, const char *prefix);

/* Copies text of the database's encoding into the current memory context, as UTF-8. */
char *cdc_utf8_copy(cdc_charset *charset, const char *text);

#endif
