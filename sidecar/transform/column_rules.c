#include "transform/column_rules.h"

#include <strings.h>

#include "base/memory.h"

cdc_mask_rule cdc_get_mask_rule(const cdc_table_options *options, size_t index)
{
    const cdc_mask_rule rules[CDC_MASK_RULE_COUNT] = {
        {"exclude_columns", CDC_MASK_EXCLUDE, options->exclude_columns},
        {"mask.redact", CDC_MASK_REDACT, options->record.mask.redact},
        {"mask.hash", CDC_MASK_HASH, options->record.mask.hash},
    };

    return rules[index];
}

static cdc_mask_rule find_rule(const cdc_table_options *options, const char *name)
{
    for (size_t i = 0; i < CDC_MASK_RULE_COUNT; i++) {
        cdc_mask_rule rule = cdc_get_mask_rule(options, i);

        if (cdc_any_pattern_matches(&rule.patterns, name))
            return rule;
    }
    return (cdc_mask_rule){.mask = CDC_MASK_NONE};
}

cdc_mask cdc_mask_by_name(const cdc_table_options *options, const char *name)
{
    return find_rule(options, name).mask;
}

static bool is_subset(cdc_strings subset, cdc_strings superset)
{
    for (size_t i = 0; i < subset.count; i++)
        if (!cdc_strings_have(&superset, subset.items[i]))
            return false;
    return true;
}

/* Whether the rule at `rule_index` or a stricter one lists the pattern, or the settings publish it by name.
 */
static bool covers_pattern(const cdc_table_options *options, size_t rule_index, const char *pattern)
{
    for (size_t i = 0; i <= rule_index; i++) {
        cdc_mask_rule rule = cdc_get_mask_rule(options, i);

        if (cdc_strings_have(&rule.patterns, pattern))
            return true;
    }
    return cdc_strings_have(&options->unmasked_columns, pattern);
}

bool cdc_rules_are_stricter(const cdc_table_options *own, const cdc_table_options *other)
{
    for (size_t r = 0; r < CDC_MASK_RULE_COUNT; r++) {
        cdc_strings patterns = cdc_get_mask_rule(own, r).patterns;

        for (size_t i = 0; i < patterns.count; i++)
            if (!covers_pattern(other, r, patterns.items[i]))
                return true;
    }
    return own->include_columns.count > 0 &&
           (other->include_columns.count == 0 || !is_subset(other->include_columns, own->include_columns));
}

bool cdc_rules_exist(const cdc_config *config)
{
    for (size_t i = 0; i < config->table_count; i++)
        if (cdc_config_hides_columns(&config->tables[i].options))
            return true;
    return cdc_config_hides_columns(&config->defaults);
}

static bool has_column_named(cdc_column *const *columns, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(columns[i]->name, name) == 0)
            return true;
    return false;
}

static bool check_letter_case(const cdc_table_options *options, cdc_column *const *siblings, size_t count,
                              const char *name, cdc_error *error)
{
    for (size_t r = 0; r < CDC_MASK_RULE_COUNT; r++) {
        cdc_mask_rule rule = cdc_get_mask_rule(options, r);

        for (size_t i = 0; i < rule.patterns.count; i++) {
            const char *pattern = rule.patterns.items[i];

            if (strcasecmp(pattern, name) != 0 || has_column_named(siblings, count, pattern))
                continue;
            cdc_fail(error, CDC_ERROR_TABLE, "%s names \"%s\", but the table's column is \"%s\"", rule.option,
                     pattern, name);
            return cdc_hint(error, "Spell it in the same letter case in %s.", rule.option);
        }
    }
    return true;
}

static bool check_override(const cdc_config *config, const char *table, const char *name, cdc_error *error)
{
    cdc_mask_rule rule = find_rule(&config->defaults, name);

    if (rule.mask == CDC_MASK_NONE ||
        cdc_strings_have(&cdc_config_table(config, table)->unmasked_columns, name))
        return true;
    cdc_fail(error, CDC_ERROR_TABLE, "tables.%s.%s replaces defaults.%s, and would publish column \"%s\"",
             table, rule.option, rule.option, name);
    return cdc_hint(error, "Add \"%s\" to tables.%s.%s; or, to publish it, to tables.%s.unmasked_columns.",
                    name, table, rule.option, table);
}

static bool check_columns(const cdc_config *config, const char *table, cdc_column *const *columns,
                          size_t count, cdc_error *error)
{
    const cdc_table_options *options = cdc_config_table(config, table);

    for (size_t i = 0; i < count; i++) {
        const cdc_column *column = columns[i];

        if (cdc_mask_by_name(options, column->name) != CDC_MASK_NONE)
            continue;
        if (!check_letter_case(options, columns, count, column->name, error) ||
            !check_override(config, table, column->name, error) ||
            !check_columns(config, table, column->children, column->n_children, error))
            return false;
    }
    return true;
}

bool cdc_rules_check_columns(const cdc_config *config, const cdc_relation *relation, cdc_error *error)
{
    const cdc_table_options *options = cdc_config_table(config, relation->name);
    const cdc_table *table = relation->table;
    cdc_column **included = cdc_allocate(table->n_columns, sizeof(cdc_column *));
    size_t count = 0;

    for (size_t i = 0; i < table->n_columns; i++)
        if (options->include_columns.count == 0 ||
            cdc_any_pattern_matches(&options->include_columns, table->columns[i]->name))
            included[count++] = table->columns[i];
    bool ok = check_columns(config, relation->name, included, count, error);
    free(included);
    return ok;
}
