#include "config/config.h"

#include <stdlib.h>
#include <string.h>

#include "pattern.h"
#include "table_rules.h"

static int compare_with_section(const void *name, const void *section)
{
    return strcmp(name, ((const cdc_table_section *)section)->name);
}

const cdc_table_options *cdc_config_table(const cdc_config *config, const char *table)
{
    const cdc_table_section *section = nullptr;

    if (config->table_count > 0)
        section = bsearch(table, config->tables, config->table_count, sizeof *section, compare_with_section);
    return section != nullptr ? &section->options : &config->defaults;
}

bool cdc_any_pattern_matches(const cdc_strings *patterns, const char *name)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (cdc_pattern_matches(patterns->items[i], name))
            return true;
    return false;
}

static cdc_pattern_list to_pattern_list(cdc_strings patterns)
{
    return (cdc_pattern_list){patterns.items, patterns.count};
}

bool cdc_config_captures_relation(const cdc_config *config, const char *table, bool is_extension_member)
{
    return cdc_is_table_captured(to_pattern_list(config->source.include),
                                 to_pattern_list(config->source.exclude), table, is_extension_member);
}

bool cdc_config_captures_table(const cdc_config *config, const char *table)
{
    return cdc_config_captures_relation(config, table, false);
}

bool cdc_config_captures_column(const cdc_table_options *options, const char *column)
{
    return cdc_is_name_selected(to_pattern_list(options->include_columns),
                                to_pattern_list(options->exclude_columns), column);
}

bool cdc_config_hides_columns(const cdc_table_options *options)
{
    return options->include_columns.count > 0 || options->exclude_columns.count > 0 ||
           options->record.mask.redact.count > 0 || options->record.mask.hash.count > 0;
}
