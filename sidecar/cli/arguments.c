#include "cli/arguments.h"

#include <getopt.h>

#include "base/memory.h"
#include "config/spelling.h"

/* getopt_long returns a flag's letter or, for its long form, FIRST_FLAG plus its row. */
enum { OPERAND = 1, VERSION = 'V', FIRST_FLAG = 256, MAX_FLAGS = 32 };

typedef struct {
    struct option names[MAX_FLAGS + 2];
    char letters[2 * MAX_FLAGS + 4];
} getopt_tables;

static void fill_tables(getopt_tables *tables)
{
    char *letter = stpcpy(tables->letters, "-:V");
    int row = 0;

    for (const cdc_flag *flag = cdc_flags; flag->name != nullptr; flag++, row++) {
        tables->names[row] = (struct option){flag->name, flag->value != nullptr, nullptr, FIRST_FLAG + row};
        if (flag->letter != 0)
            *letter++ = flag->letter;
        if (flag->letter != 0 && flag->value != nullptr)
            *letter++ = ':';
    }
    tables->names[row] = (struct option){"version", no_argument, nullptr, VERSION};
}

static const cdc_flag *flag_for(int code)
{
    if (code >= FIRST_FLAG)
        return &cdc_flags[code - FIRST_FLAG];
    for (const cdc_flag *flag = cdc_flags; flag->name != nullptr; flag++)
        if (flag->letter == code)
            return flag;
    return nullptr;
}

static bool *switch_of(const cdc_flag *flag, cdc_invocation *invocation)
{
    return (bool *)((uint8_t *)&invocation->arguments + flag->offset);
}

static bool add_setting(const char *assignment, cdc_pairs *overrides, cdc_error *error)
{
    const char *equals = strchr(assignment, '=');

    if (equals == nullptr) {
        cdc_fail(error, CDC_ERROR_CONFIG, "--set needs KEY=VALUE");
        return cdc_hint(error, "For example: --set source.snapshot=never");
    }
    char *key = cdc_copy(assignment, (size_t)(equals - assignment));
    cdc_pairs_add(overrides, key, equals + 1);
    free(key);
    return true;
}

static bool take_flag(const cdc_flag *flag, const char *value, cdc_invocation *invocation, cdc_error *error)
{
    switch (flag->kind) {
    case CDC_FLAG_SWITCH:
        *switch_of(flag, invocation) = true;
        break;
    case CDC_FLAG_OPTION:
        cdc_pairs_add(&invocation->inputs.overrides, flag->key, value);
        break;
    case CDC_FLAG_SET:
        return add_setting(value, &invocation->inputs.overrides, error);
    case CDC_FLAG_CONFIG:
        if (invocation->inputs.path != nullptr)
            return cdc_fail(error, CDC_ERROR_CONFIG, "only one configuration file can be given");
        invocation->inputs.path = value;
        break;
    case CDC_FLAG_HELP:
        invocation->help = true;
        break;
    }
    return true;
}

static bool take_operand(const char *word, cdc_invocation *invocation, cdc_error *error)
{
    const cdc_command *nearest = cdc_commands;

    if (invocation->command != nullptr) {
        cdc_strings_add(&invocation->arguments.operands, word);
        return true;
    }
    for (const cdc_command *command = cdc_commands; command->name != nullptr; command++)
        if (cdc_edit_distance(word, command->name) < cdc_edit_distance(word, nearest->name))
            nearest = command;

    if (cdc_same_word(word, nearest->name)) {
        invocation->command = nearest;
    } else if (cdc_same_word(word, "help")) {
        invocation->help = true;
    } else if (cdc_same_word(word, "version")) {
        invocation->version = true;
    } else if (invocation->help) {
        cdc_strings_add(&invocation->arguments.operands, word);
    } else {
        cdc_fail(error, CDC_ERROR_CONFIG, "unknown command \"%.*s\"", cdc_word_length(word), word);
        return cdc_hint(error, "The nearest is `%s`. `cdcproto --help` lists them all.", nearest->name);
    }
    return true;
}

static bool refuse_flag(int code, const char *word, cdc_error *error)
{
    const cdc_flag *known = optopt != 0 ? flag_for(optopt) : nullptr;

    if (known != nullptr)
        cdc_fail(error, CDC_ERROR_CONFIG, "--%s %s value", known->name, code == ':' ? "needs a" : "takes no");
    else if (optopt != 0)
        cdc_fail(error, CDC_ERROR_CONFIG, "unknown flag -%c", optopt);
    else
        cdc_fail(error, CDC_ERROR_CONFIG, "unknown flag %.*s", cdc_word_length(word), word);
    return cdc_hint(error, "`cdcproto COMMAND --help` lists the flags. Other options take --set KEY=VALUE.");
}

static bool check_usage(cdc_invocation *invocation, cdc_error *error)
{
    const cdc_command *command = invocation->command;
    size_t operands = invocation->arguments.operands.count;

    if (command == nullptr) {
        cdc_fail(error, CDC_ERROR_CONFIG, "no command was given");
        return cdc_hint(error, "`cdcproto --help` lists the commands.");
    }
    for (const cdc_flag *flag = cdc_flags; flag->name != nullptr; flag++)
        if (flag->kind == CDC_FLAG_SWITCH && *switch_of(flag, invocation) &&
            strcmp(flag->command, command->name) != 0)
            return cdc_fail(error, CDC_ERROR_CONFIG, "--%s is a flag of `%s`, not of `%s`", flag->name,
                            flag->command, command->name);
    if (operands >= command->min_operands && operands <= command->max_operands)
        return true;
    cdc_fail(error, CDC_ERROR_CONFIG, "too %s arguments for `%s`",
             operands < command->min_operands ? "few" : "many", command->name);
    if (operands > command->max_operands)
        cdc_detail(error, "A configuration file goes after -c.");
    return cdc_hint(error, "Usage: cdcproto %s [FLAGS]%s", command->name, command->operands);
}

bool cdc_arguments_parse(int count, char **words, cdc_invocation *invocation, cdc_error *error)
{
    getopt_tables tables = {};
    bool parsed = true;

    *invocation = (cdc_invocation){};
    fill_tables(&tables);
    while (parsed) {
        int code = getopt_long(count, words, tables.letters, tables.names, nullptr);

        if (code == -1)
            break;
        if (code == OPERAND)
            parsed = take_operand(optarg, invocation, error);
        else if (code == VERSION)
            invocation->version = true;
        else if (code == '?' || code == ':')
            parsed = refuse_flag(code, words[optind - 1], error);
        else
            parsed = take_flag(flag_for(code), optarg, invocation, error);
    }
    for (int after_dashes = optind; parsed && after_dashes < count; after_dashes++)
        parsed = take_operand(words[after_dashes], invocation, error);
    return parsed && (invocation->help || invocation->version || check_usage(invocation, error));
}

void cdc_invocation_free(cdc_invocation *invocation)
{
    cdc_strings_free(&invocation->arguments.operands);
    cdc_pairs_free(&invocation->inputs.overrides);
}
