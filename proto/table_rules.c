#include "table_rules.h"

#include "pattern.h"

static bool matches_any(cdc_pattern_list list, const char *name)
{
    for (size_t i = 0; i < list.count; i++)
        if (cdc_pattern_matches(list.patterns[i], name))
            return true;
    return false;
}

bool cdc_is_name_selected(cdc_pattern_list include, cdc_pattern_list exclude, const char *name)
{
    return (include.count == 0 || matches_any(include, name)) && !matches_any(exclude, name);
}

bool cdc_is_table_captured(cdc_pattern_list include, cdc_pattern_list exclude, const char *name,
                           bool is_extension_member)
{
    return (include.count > 0 || !is_extension_member) && cdc_is_name_selected(include, exclude, name);
}

static bool contains_all(cdc_column_list superset, cdc_column_list subset)
{
    for (size_t i = 0; i < subset.count; i++) {
        size_t index = 0;

        while (index < superset.count && superset.numbers[index] != subset.numbers[i])
            index++;
        if (index == superset.count)
            return false;
    }
    return true;
}

cdc_column_list cdc_choose_key(const cdc_key_candidates *table)
{
    if (table->replica_identity == 'i' && table->identity_index.count > 0)
        return table->primary_key.count > 0 && contains_all(table->identity_index, table->primary_key)
                   ? table->primary_key
                   : table->identity_index;
    /* Each partition has its own replica identity, so a root without one may still log its primary key. */
    bool logs_old_rows =
        table->is_partitioned || table->replica_identity == 'd' || table->replica_identity == 'f';

    return logs_old_rows ? table->primary_key : (cdc_column_list){};
}
