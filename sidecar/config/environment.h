/* environment.h - settings from CDCPROTO_* variables, and ${VARIABLE} in a file's values. */
#ifndef CDC_ENVIRONMENT_H
#define CDC_ENVIRONMENT_H

#include "config/settings.h"

/* `environment` is NAME=value texts that end with NULL, or is NULL itself. */
bool cdc_environment_apply(char *const *environment, cdc_settings *settings, cdc_error *error);

/* Appends `text` with ${NAME} and ${NAME:-fallback} filled in, and $${ as a plain ${. */
bool cdc_environment_expand(char *const *environment, const char *text, cdc_buffer *out, cdc_error *error);

/* The variable that sets an option. The caller frees it. */
char *cdc_environment_name(const cdc_option_cursor *at);

#endif
