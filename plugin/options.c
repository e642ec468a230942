#include "options.h"

#include "commands/defrem.h"
#include "utils/builtins.h"

#include "buffer.h"

#include "projection.h"

#define FORMAT_VERSION "1"

char *cdc_utf8_copy(cdc_charset *charset, const char *text)
{
    cdc_bytes converted = cdc_text_bytes(text);

    cdc_charset_decode(charset, &converted);
    return pnstrdup((const char *)converted.data, converted.size);
}

static void check_format_version(const char *requested)
{
    if (strcmp(requested, FORMAT_VERSION) != 0)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("format version \"%s\" is not supported", requested),
                errdetail("This plugin writes format version %s.", FORMAT_VERSION),
                errhint("Install the plugin and its client from the same release."));
}

static bool boolean_of(DefElem *option)
{
    bool value = true;

    if (option->arg != nullptr && !parse_bool(defGetString(option), &value))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("option \"%s\" cannot be \"%s\"", option->defname, defGetString(option)),
                errhint("Use \"on\" or \"off\"."));
    return value;
}

static List *with_text_of(List *list, DefElem *option, cdc_charset *charset)
{
    return lappend(list, cdc_utf8_copy(charset, defGetString(option)));
}

void cdc_append_pattern(cdc_pattern_list *list, char *pattern)
{
    list->patterns = cdc_reallocate(list->patterns, (list->count + 1) * sizeof *list->patterns);
    list->patterns[list->count++] = pattern;
}

cdc_options cdc_options_parse(List *given, cdc_charset *charset)
{
    cdc_options options = {.read_ahead = true};

    for (int i = 0; i < list_length(given); i++) {
        DefElem *option = list_nth(given, i);

        if (strcmp(option->defname, "format_version") == 0)
            check_format_version(defGetString(option));
        else if (strcmp(option->defname, "include") == 0)
            cdc_append_pattern(&options.include, cdc_utf8_copy(charset, defGetString(option)));
        else if (strcmp(option->defname, "exclude") == 0)
            cdc_append_pattern(&options.exclude, cdc_utf8_copy(charset, defGetString(option)));
        else if (strcmp(option->defname, "message_prefix") == 0)
            options.message_prefixes = with_text_of(options.message_prefixes, option, charset);
        else if (cdc_is_projection_option(option->defname))
            options.projections = cdc_add_projection_option(options.projections, option->defname,
                                                            cdc_utf8_copy(charset, defGetString(option)));
        else if (strcmp(option->defname, "read_ahead") == 0)
            options.read_ahead = boolean_of(option);
        else
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("cdcproto has no option \"%s\"", option->defname),
                    errhint("The options are format_version, include, exclude, columns_of, include_column, "
                            "exclude_column, message_prefix and read_ahead."));
    }
    return options;
}

bool cdc_options_select_message(const cdc_options *options, const char *prefix)
{
    for (int i = 0; i < list_length(options->message_prefixes); i++) {
        if (strcmp(list_nth(options->message_prefixes, i), prefix) == 0)
            return true;
    }
    return false;
}
