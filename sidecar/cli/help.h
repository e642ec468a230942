/* help.h - prints the help, from the tables of commands, flags and options. */
#ifndef CDC_HELP_H
#define CDC_HELP_H

#include "cli/syntax.h"

void cdc_help_overview(void);
void cdc_help_command(const cdc_command *command);

/* "options"; "markdown", the same as tables for the reference page; or "man", the manual page. */
bool cdc_help_topic(const char *topic, cdc_error *error);

#endif
