/* arguments.h - reads the command line. Flags may stand before or after the command. */
#ifndef CDC_ARGUMENTS_H
#define CDC_ARGUMENTS_H

#include "cli/syntax.h"
#include "config/load.h"

typedef struct {
    const cdc_command *command; /* NULL only with `help` or `version` */
    bool help, version;
    cdc_arguments arguments; /* for `help` with no command, the operand is its topic */
    cdc_config_inputs inputs;
} cdc_invocation;

/* Free the invocation whatever this returns. */
bool cdc_arguments_parse(int count, char **words, cdc_invocation *invocation, cdc_error *error);
void cdc_invocation_free(cdc_invocation *invocation);

#endif
