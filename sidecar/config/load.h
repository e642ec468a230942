/* load.h - makes the configuration: defaults, then the file, then the environment, then the command line. */
#ifndef CDC_LOAD_H
#define CDC_LOAD_H

#include "base/error.h"
#include "config/config.h"

/* Any part may be left out. */
typedef struct {
    const char *path;
    char *const *environment; /* as `environ` */
    cdc_pairs overrides;      /* dotted keys, as for --set */
} cdc_config_inputs;

/* Returns a configuration for cdc_config_free, or NULL with an error of class CONFIG. */
cdc_config *cdc_config_load(const cdc_config_inputs *inputs, cdc_error *error);

#endif
