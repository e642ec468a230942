/* commands.h - the commands, after main has parsed the command line and loaded the configuration.
 * Each returns its exit code: 0 done, 1 failed, 2 bad usage or configuration. */
#ifndef CDC_COMMANDS_H
#define CDC_COMMANDS_H

#include "base/error.h"
#include "config/config.h"

typedef struct {
    cdc_strings operands;
    bool until_caught_up, recover; /* run */
    bool register_schemas;         /* check */
    bool key, escaped, compact;    /* schema */
    bool follow;                   /* tail */
    bool repair;                   /* verify */
    bool json;                     /* status */
    bool yes;                      /* drop */
} cdc_arguments;

int cdc_command_run(const cdc_config *config, const cdc_arguments *arguments);
int cdc_command_check(const cdc_config *config, const cdc_arguments *arguments);
int cdc_command_schema(const cdc_config *config, const cdc_arguments *arguments);
int cdc_command_tail(const cdc_config *config, const cdc_arguments *arguments);
int cdc_command_verify(const cdc_config *config, const cdc_arguments *arguments);
int cdc_command_resync(const cdc_config *config, const cdc_arguments *arguments);
int cdc_command_status(const cdc_config *config, const cdc_arguments *arguments);
int cdc_command_drop(const cdc_config *config, const cdc_arguments *arguments);

/* Logs the error and returns its exit code. */
int cdc_exit_with(const cdc_error *error);

#endif
