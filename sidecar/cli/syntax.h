/* syntax.h - the commands and their flags, declared once for the parser, --help and the manual page. */
#ifndef CDC_SYNTAX_H
#define CDC_SYNTAX_H

#include "cli/commands.h"

/* Each table ends with a row that has no name. */
typedef struct {
    const char *name;
    const char *operands; /* as the usage line shows them */
    size_t min_operands, max_operands;
    int (*execute)(const cdc_config *config, const cdc_arguments *arguments);
    const char *summary;
    const char *description;
    const char *example;
} cdc_command;

typedef enum { CDC_FLAG_SWITCH, CDC_FLAG_OPTION, CDC_FLAG_SET, CDC_FLAG_CONFIG, CDC_FLAG_HELP } cdc_flag_kind;

typedef struct {
    const char *name;
    const char *command; /* NULL: all of them */
    const char *help;
    cdc_flag_kind kind;
    char letter;
    const char *value; /* its name in the help; NULL if the flag takes none */
    const char *key;   /* of the option that the flag is short for */
    size_t offset;     /* of a switch, in cdc_arguments */
} cdc_flag;

extern const cdc_command cdc_commands[];
extern const cdc_flag cdc_flags[];

#endif
