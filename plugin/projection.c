#include "projection.h"

bool cdc_is_projection_option(const char *name)
{
    return strcmp(name, "columns_of") == 0 || strcmp(name, "include_column") == 0 ||
           strcmp(name, "exclude_column") == 0;
}

List *cdc_add_projection_option(List *projections, const char *name, char *value)
{
    bool starts_table = strcmp(name, "columns_of") == 0;

    if (starts_table || projections == NIL)
        projections = lappend(projections, palloc0(sizeof(cdc_projection)));
    cdc_projection *projection = llast(projections);

    if (starts_table)
        projection->table = value;
    else
        cdc_append_pattern(strcmp(name, "include_column") == 0 ? &projection->include : &projection->exclude,
                           value);
    return projections;
}

const cdc_projection *cdc_find_projection(const List *projections, const char *table)
{
    for (int i = list_length(projections) - 1; i >= 0; i--) {
        const cdc_projection *projection = list_nth(projections, i);

        if (projection->table == nullptr || strcmp(projection->table, table) == 0)
            return projection;
    }
    return nullptr;
}
