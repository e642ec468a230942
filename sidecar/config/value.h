/* value.h - turns an option's text into the field that holds it. */
#ifndef CDC_CONFIG_VALUE_H
#define CDC_CONFIG_VALUE_H

#include "base/error.h"
#include "config/option.h"

/* A list gains the text's comma-separated items; any other field is replaced. Not for maps. */
bool cdc_value_parse(const cdc_option *option, void *field, const char *text, cdc_error *error);
bool cdc_value_put_entry(const cdc_option *option, cdc_pairs *map, const char *key, const char *text,
                         cdc_error *error);

size_t cdc_value_size(const cdc_option *option);
void cdc_value_clear(const cdc_option *option, void *field);

#endif
