#include "source/postgres/projection.h"

#include "base/memory.h"

/* Returns false if the conversion is lossy. It substitutes a question mark, which would be a wildcard. */
static bool append_option(cdc_pg_text *text, const char *name, const char *value, cdc_buffer *options)
{
    cdc_buffer encoded = {}, decoded = {};

    cdc_pg_text_from_utf8(text, cdc_text_bytes(value), &encoded);
    cdc_buffer_format(options, ", %s ", name);
    cdc_buffer_append_quoted(options, "'", cdc_buffer_text(&encoded));
    cdc_pg_text_to_utf8(text, cdc_buffer_bytes(&encoded), &decoded);
    bool is_exact = strcmp(cdc_buffer_text(&decoded), value) == 0;
    cdc_buffer_free(&encoded);
    cdc_buffer_free(&decoded);
    return is_exact;
}

static bool append_patterns(cdc_pg_text *text, const cdc_table_options *table, cdc_buffer *options)
{
    bool is_exact = true;

    for (size_t i = 0; i < table->include_columns.count; i++)
        is_exact &= append_option(text, "include_column", table->include_columns.items[i], options);
    for (size_t i = 0; i < table->exclude_columns.count; i++)
        is_exact &= append_option(text, "exclude_column", table->exclude_columns.items[i], options);
    return is_exact;
}

static bool is_equal(cdc_strings left, cdc_strings right)
{
    for (size_t i = 0; left.count == right.count && i < left.count; i++)
        if (strcmp(left.items[i], right.items[i]) != 0)
            return false;
    return left.count == right.count;
}

void cdc_pg_append_projection(const cdc_config *config, cdc_pg_text *text, cdc_buffer *options)
{
    size_t start = options->size;
    bool is_exact = append_patterns(text, &config->defaults, options);

    for (size_t i = 0; is_exact && i < config->table_count; i++) {
        const cdc_table_section *section = &config->tables[i];

        if (!is_equal(section->options.include_columns, config->defaults.include_columns) ||
            !is_equal(section->options.exclude_columns, config->defaults.exclude_columns))
            is_exact = append_option(text, "columns_of", section->name, options) &&
                       append_patterns(text, &section->options, options);
    }
    if (!is_exact)
        options->size = start;
}
