#include "cli/help.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "config/catalog.h"
#include "config/spelling.h"

#define PURPOSE "Publishes a database's rows and changes to Kafka, exactly once."
#define EXIT_CODES "0 done, 1 failed, 2 bad usage or configuration."
#define WAYS_TO_SET                                                                                          \
    "Set an option in the file, as CDCPROTO_A_B in the environment, or with --set a.b=VALUE; each outranks " \
    "the one before. tables.NAME in place of defaults sets it for one table. Add _file to a secret's key "   \
    "to "                                                                                                    \
    "read it from a file."

enum { WIDTH = 80 };

static void print_wrapped(const char *text, int indent)
{
    while (*text != 0) {
        int size = (int)strnlen(text, (size_t)(WIDTH - indent));

        while (size > 0 && text[size] != 0 && text[size] != ' ')
            size--;
        if (size == 0)
            size = (int)strcspn(text, " ");
        printf("%*s%.*s\n", indent, "", size, text);
        text += size + (text[size] == ' ');
    }
}

/* A command of NULL stands for the flags that all share. */
static bool belongs_to(const cdc_flag *flag, const char *command)
{
    return command != nullptr && flag->command != nullptr ? strcmp(flag->command, command) == 0
                                                          : flag->command == command;
}

static char *names_of(const cdc_flag *flag)
{
    const char *value = flag->value != nullptr ? flag->value : "";

    if (flag->letter != 0)
        return cdc_format("-%c, --%s %s", flag->letter, flag->name, value);
    return cdc_format("    --%s %s", flag->name, value);
}

static void print_flags(const char *command)
{
    for (const cdc_flag *flag = cdc_flags; flag->name != nullptr; flag++) {
        if (belongs_to(flag, command)) {
            char *names = names_of(flag);

            printf("  %-24s %s\n", names, flag->help);
            free(names);
        }
    }
}

void cdc_help_overview(void)
{
    puts("Usage: cdcproto COMMAND [FLAGS]\n\n" PURPOSE "\n\n"
         "Commands:");
    for (const cdc_command *command = cdc_commands; command->name != nullptr; command++)
        printf("  %-8s %s\n", command->name, command->summary);
    puts("\nFlags:");
    print_flags(nullptr);
    puts("  -V, --version            Show the release\n\n"
         "To watch a database's changes, with no Kafka:\n"
         "  cdcproto run --source postgresql://cdc@db/shop\n\n"
         "`cdcproto COMMAND --help` describes a command.\n"
         "Exit codes: " EXIT_CODES);
}

void cdc_help_command(const cdc_command *command)
{
    printf("Usage: cdcproto %s [FLAGS]%s\n\n", command->name, command->operands);
    print_wrapped(command->description, 0);
    puts("\nFlags:");
    print_flags(command->name);
    print_flags(nullptr);
    printf("\nExample:\n  cdcproto %s %s\n", command->name, command->example);
}

static char *values_of(const cdc_option *option)
{
    switch (option->type) {
    case CDC_OPTION_INTEGER:
        if (option->min == 0 && option->max == 0)
            return cdc_copy_text("number");
        return cdc_format("%" PRId64 " to %" PRId64, option->min, option->max);
    case CDC_OPTION_BOOL:
        return cdc_copy_text("true, false");
    case CDC_OPTION_CHOICE:
        return cdc_option_choices(option);
    case CDC_OPTION_LIST:
        return cdc_copy_text("list");
    case CDC_OPTION_MAP:
        return cdc_copy_text(option->secret ? "map of secrets" : "map");
    default:
        return cdc_copy_text(option->secret ? "secret" : "text");
    }
}

static char *heading_of(const cdc_option_cursor *at, const char *values)
{
    const char *fallback = at->option->fallback;

    return cdc_format("%s%s (%s%s%s)", cdc_option_prefix(at), at->option->key, values,
                      fallback != nullptr ? "; default: " : "", fallback != nullptr ? fallback : "");
}

static void print_option(const cdc_option_cursor *at, const char *values)
{
    char *heading = heading_of(at, values);

    if (at->option == at->group->rows)
        printf("\n%s:\n", at->group->title);
    printf("  %s\n", heading);
    print_wrapped(at->option->help, 6);
    free(heading);
}

static void print_cell(const char *text, const char *quote)
{
    printf(" %s", quote);
    for (; *text != 0; text++)
        printf("%s%c", *text == '|' || (*quote == 0 && strchr("<*", *text) != nullptr) ? "\\" : "", *text);
    printf("%s |", quote);
}

static void print_markdown_row(const cdc_option_cursor *at, const char *values)
{
    const char *fallback = at->option->fallback != nullptr ? at->option->fallback : "";

    if (at->option == at->group->rows)
        printf("\n### %s\n\n| Key | Values | Default | Meaning |\n|---|---|---|---|\n", at->group->title);
    putchar('|');
    print_cell(at->option->key, "`");
    print_cell(values, "");
    print_cell(fallback, *fallback != 0 ? "`" : "");
    print_cell(at->option->help, "");
    putchar('\n');
}

static void print_options(void (*print)(const cdc_option_cursor *at, const char *values))
{
    for (cdc_option_cursor at = {}; cdc_option_next(&at);) {
        char *values = values_of(at.option);

        print(&at, values);
        free(values);
    }
}

/* A line of the manual page: `markup` as it is, then `text` with nothing that roff would act on. */
static void print_roff(const char *markup, const char *text)
{
    printf("%s\\&", markup);
    for (; *text != 0; text++) {
        if (*text == '\\' || *text == '-')
            printf("\\%c", *text == '-' ? '-' : 'e');
        else
            putchar(*text);
    }
    putchar('\n');
}

static void print_man_flags(const char *command)
{
    for (const cdc_flag *flag = cdc_flags; flag->name != nullptr; flag++) {
        if (belongs_to(flag, command)) {
            char *names = names_of(flag);

            print_roff(".TP\n.B ", names + strspn(names, " "));
            print_roff("", flag->help);
            free(names);
        }
    }
}

static void print_man_option(const cdc_option_cursor *at, const char *values)
{
    char *heading = heading_of(at, values);

    if (at->option == at->group->rows)
        print_roff(".SS ", at->group->title);
    print_roff(".TP\n", heading);
    print_roff("", at->option->help);
    free(heading);
}

static void print_man_page(void)
{
    puts(".TH CDCPROTO 1 \"\" \"cdcproto " CDC_VERSION "\"\n.ad l\n.nh\n"
         ".SH NAME\ncdcproto \\- change data capture into Kafka\n"
         ".SH SYNOPSIS\n.B cdcproto\nCOMMAND [FLAGS]\n"
         ".SH DESCRIPTION\n" PURPOSE "\n.SH COMMANDS");
    for (const cdc_command *command = cdc_commands; command->name != nullptr; command++) {
        printf(".SS %s%s\n", command->name, command->operands);
        print_roff("", command->description);
        print_man_flags(command->name);
    }
    puts(".SH FLAGS");
    print_man_flags(nullptr);
    print_roff(".SH OPTIONS\n", WAYS_TO_SET);
    print_options(print_man_option);
    puts(".SH EXIT STATUS\n" EXIT_CODES);
}

bool cdc_help_topic(const char *topic, cdc_error *error)
{
    if (cdc_same_word(topic, "options")) {
        print_wrapped(WAYS_TO_SET, 0);
        print_options(print_option);
    } else if (cdc_same_word(topic, "markdown")) {
        print_options(print_markdown_row);
    } else if (cdc_same_word(topic, "man")) {
        print_man_page();
    } else {
        cdc_fail(error, CDC_ERROR_CONFIG, "there is no help on \"%.*s\"", cdc_word_length(topic), topic);
        return cdc_hint(error, "Give a command, or `options`.");
    }
    return true;
}
