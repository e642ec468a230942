#include "transform/name_validation.h"

static void report_name(const char *section, const char *option, const char *pattern, cdc_report *report)
{
    const char *prefix = section != nullptr ? "tables." : "defaults",
               *table = section != nullptr ? section : "";
    cdc_error *finding = cdc_report_add(
        report, CDC_FINDING_PROBLEM, "%s%s.%s names \"%s\", which matches no column of %s", prefix, table,
        option, pattern, section != nullptr ? "that table" : "any captured table");

    finding->class = CDC_ERROR_CONFIG;
    cdc_detail(finding, "If it is a typo, the intended column would be published in clear.");
    cdc_hint(finding,
             "Correct the name; letter case counts. If the column does not exist yet, also list the name in "
             "%s%s.optional_columns.",
             prefix, table);
}

void cdc_validate_column_names(const cdc_policy *policy, const cdc_config *config, const char *section,
                               cdc_report *report)
{
    const cdc_table_options *defaults = &config->defaults;
    const cdc_table_options *options = section != nullptr ? cdc_config_table(config, section) : defaults;

    for (size_t r = 0; r < CDC_MASK_RULE_COUNT; r++) {
        cdc_mask_rule rule = cdc_get_mask_rule(options, r), default_rule = cdc_get_mask_rule(defaults, r);

        for (size_t i = 0; i < rule.patterns.count; i++) {
            const char *pattern = rule.patterns.items[i];

            /* A name that `defaults` lists too need not match in this table. */
            if ((section != nullptr && cdc_strings_have(&default_rule.patterns, pattern)) ||
                cdc_strings_have(&options->optional_columns, pattern) ||
                cdc_strings_have(&defaults->optional_columns, pattern) ||
                cdc_policy_has_matched(policy, section, pattern))
                continue;
            report_name(section, rule.option, pattern, report);
        }
    }
}
