#include "config/settings.h"

#include "base/hash.h"
#include "base/memory.h"
#include "config/small_file.h"
#include "config/spelling.h"
#include "config/value.h"

enum { MAX_SECRET_BYTES = 1 << 20 };

/* `layers` holds, at each field's offset, the layer that last set it, or 0. */
typedef struct {
    cdc_table_section section;
    uint8_t layers[sizeof(cdc_table_options)];
    UT_hash_handle hh;
} table_draft;

struct cdc_settings {
    cdc_config *config;
    uint8_t layers[sizeof(cdc_config)];
    uint8_t layer;
    table_draft *tables;
};

static size_t offset_of(const cdc_option_cursor *at)
{
    return at->group->base + at->option->offset;
}

static size_t offset_in_config(const cdc_option_cursor *at)
{
    return (at->group->per_table ? offsetof(cdc_config, defaults) : 0) + offset_of(at);
}

static bool names_option(const char *key, cdc_target *target)
{
    const cdc_option *option = target->at.option;
    const char *rest = cdc_after_prefix(key, option->key);
    const size_t suffix = strlen("_file");

    if (rest == nullptr)
        return false;
    size_t size = strlen(rest);
    target->from_file = option->secret && size >= suffix && cdc_same_word(rest + size - suffix, "_file");
    size -= target->from_file ? suffix : 0;
    if (size > 1 && *rest == '.' && option->type == CDC_OPTION_MAP)
        target->entry = (cdc_bytes){(const uint8_t *)rest + 1, size - 1};
    return size == 0 || target->entry.size > 0;
}

static bool find_option(const char *key, bool per_table, cdc_target *target)
{
    for (target->at = (cdc_option_cursor){}; cdc_option_next(&target->at);)
        if (target->at.group->per_table == per_table && names_option(key, target))
            return true;
    return false;
}

/* Table names have dots too, so the name ends at the first dot that an option follows. */
static bool find_table_and_option(const char *path, cdc_target *target)
{
    for (const char *dot = strchr(path, '.'); dot != nullptr; dot = strchr(dot + 1, '.')) {
        target->table = (cdc_bytes){(const uint8_t *)path, (size_t)(dot - path)};
        if (dot > path && find_option(dot + 1, true, target))
            return true;
    }
    return false;
}

bool cdc_target_find(const char *table, const char *key, cdc_target *target, cdc_error *error)
{
    const char *in_defaults = cdc_after_prefix(key, "defaults.");
    const char *in_tables = cdc_after_prefix(key, "tables.");
    bool found = false;

    *target = (cdc_target){.table = cdc_text_bytes(table != nullptr ? table : "")};
    if (table != nullptr)
        found = find_option(key, true, target);
    else if (in_tables != nullptr)
        found = find_table_and_option(in_tables, target);
    else
        found = find_option(in_defaults != nullptr ? in_defaults : key, in_defaults != nullptr, target);
    if (found || error == nullptr)
        return found;

    bool per_table = table != nullptr || in_tables != nullptr;
    cdc_option_cursor nearest = cdc_option_nearest(key, per_table, nullptr);
    cdc_fail(error, CDC_ERROR_CONFIG, "unknown key \"%.*s\"", cdc_word_length(key), key);
    cdc_hint(error, "The nearest known key is %s%s. `cdcproto help options` lists them all.",
             per_table ? "tables.TABLE." : cdc_option_prefix(&nearest), nearest.option->key);
    return false;
}

static table_draft *draft_of(cdc_settings *settings, cdc_bytes name)
{
    table_draft *draft = nullptr;

    HASH_FIND(hh, settings->tables, name.data, name.size, draft);
    if (draft == nullptr) {
        draft = cdc_allocate(1, sizeof *draft);
        draft->section.name = cdc_copy(name.data, name.size);
        HASH_ADD_KEYPTR(hh, settings->tables, draft->section.name, name.size, draft);
    }
    return draft;
}

/* Returns the target's field, having dropped a list that an earlier layer left in it. */
static void *claim_field(cdc_settings *settings, const cdc_target *target)
{
    uint8_t *field = (uint8_t *)settings->config + offset_in_config(&target->at);
    uint8_t *layer = &settings->layers[offset_in_config(&target->at)];

    if (target->table.size > 0) {
        table_draft *draft = draft_of(settings, target->table);

        field = (uint8_t *)&draft->section.options + offset_of(&target->at);
        layer = &draft->layers[offset_of(&target->at)];
    }
    if (*layer != settings->layer && target->at.option->type == CDC_OPTION_LIST)
        cdc_value_clear(target->at.option, field);
    *layer = settings->layer;
    return field;
}

static bool store(cdc_settings *settings, const cdc_target *target, const char *text, cdc_error *error)
{
    void *field = claim_field(settings, target);

    if (target->entry.size == 0)
        return cdc_value_parse(target->at.option, field, text, error);

    char *key = cdc_copy(target->entry.data, target->entry.size);
    bool stored = cdc_value_put_entry(target->at.option, field, key, text, error);
    free(key);
    return stored;
}

/* The secret is the file's text, less the byte order mark and the line end that editors add. */
static const char *secret_in(cdc_buffer *contents)
{
    while (contents->size > 0 && strchr("\r\n", contents->data[contents->size - 1]) != nullptr)
        contents->size--;
    const char *text = cdc_buffer_text(contents);
    const char *after_mark = cdc_after_prefix(text, "\xEF\xBB\xBF");
    return after_mark != nullptr ? after_mark : text;
}

bool cdc_settings_assign(cdc_settings *settings, const cdc_target *target, const char *text, cdc_error *error)
{
    if (!target->from_file)
        return store(settings, target, text, error);

    /* The path is not repeated, in case the secret itself was put in its place. */
    cdc_buffer contents = {};
    bool stored = cdc_read_small_file(text, "the secret's file", MAX_SECRET_BYTES, &contents, error);
    if (stored && memchr(contents.data, 0, contents.size) != nullptr) {
        cdc_fail(error, CDC_ERROR_CONFIG, "the secret's file holds a zero byte");
        stored = cdc_hint(error, "Save it as UTF-8, not UTF-16.");
    }
    stored = stored && store(settings, target, secret_in(&contents), error);
    cdc_buffer_free(&contents);
    return stored;
}

bool cdc_settings_set(cdc_settings *settings, const char *key, const char *text, cdc_error *error)
{
    cdc_target target;

    return cdc_target_find(nullptr, key, &target, error) &&
           cdc_settings_assign(settings, &target, text, error);
}

cdc_strings *cdc_settings_new_list(cdc_settings *settings, const cdc_target *target)
{
    cdc_strings *list = claim_field(settings, target);

    cdc_strings_free(list);
    return list;
}

bool cdc_settings_blame(cdc_error *error, const char *origin)
{
    const cdc_error cause = *error;

    cdc_fail(error, cause.class, "%s: %s", origin, cause.message);
    cdc_detail(error, "%s", cause.detail);
    return cdc_hint(error, "%s", cause.hint);
}

cdc_settings *cdc_settings_new(void)
{
    cdc_settings *settings = cdc_allocate(1, sizeof *settings);
    cdc_error error;

    settings->config = cdc_allocate(1, sizeof *settings->config);
    for (cdc_target target = {}; cdc_option_next(&target.at);)
        if (target.at.option->fallback != nullptr &&
            !store(settings, &target, target.at.option->fallback, &error))
            abort(); /* a mistake in an option table, which any test shows */
    return settings;
}

void cdc_settings_next_layer(cdc_settings *settings)
{
    settings->layer++;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const cdc_table_section *)a)->name, ((const cdc_table_section *)b)->name);
}

/* What a section inherits is shared with the defaults, not copied. */
static void inherit_defaults(table_draft *draft, const cdc_config *config)
{
    for (cdc_option_cursor at = {}; cdc_option_next(&at);)
        if (at.group->per_table && draft->layers[offset_of(&at)] == 0)
            memcpy((uint8_t *)&draft->section.options + offset_of(&at),
                   (const uint8_t *)config + offset_in_config(&at), cdc_value_size(at.option));
}

cdc_config *cdc_settings_finish(cdc_settings *settings)
{
    cdc_config *config = settings->config;

    config->tables = cdc_allocate(HASH_COUNT(settings->tables), sizeof *config->tables);
    CDC_HASH_DRAIN(draft, settings->tables)
    {

        inherit_defaults(draft, config);
        config->tables[config->table_count++] = draft->section;
        free(draft);
    }
    qsort(config->tables, config->table_count, sizeof *config->tables, by_name);
    free(settings);
    return config;
}

void cdc_config_free(cdc_config *config)
{
    if (config == nullptr)
        return;
    for (cdc_option_cursor at = {}; cdc_option_next(&at);) {
        uint8_t *shared = (uint8_t *)config + offset_in_config(&at);

        for (size_t i = 0; at.group->per_table && i < config->table_count; i++) {
            uint8_t *own = (uint8_t *)&config->tables[i].options + offset_of(&at);

            if (memcmp(own, shared, cdc_value_size(at.option)) != 0)
                cdc_value_clear(at.option, own);
        }
        cdc_value_clear(at.option, shared);
    }
    for (size_t i = 0; i < config->table_count; i++)
        free(config->tables[i].name);
    free(config->tables);
    free(config);
}
