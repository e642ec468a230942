#include "config/document.h"

#include "base/hash.h"
#include "base/memory.h"
#include "config/environment.h"
#include "config/spelling.h"
#include "config/yaml_text.h"
#include "source/odbc/connect.h"

/* Aliases can multiply a file, so the walk has a budget of its own. */
enum { MAX_KEY_BYTES = 512, MAX_WALKED_BYTES = 32 << 20, BYTES_PER_NODE = 32 };

typedef struct {
    char *path;
    size_t line;
    UT_hash_handle hh;
} seen_key;

typedef struct {
    yaml_document_t document;
    char *const *environment;
    cdc_settings *settings;
    cdc_error *error;
    size_t line; /* of what is being read; 0 for the file as a whole */
    size_t walked;
    seen_key *seen;
    cdc_buffer value;
    bool is_connect;
    cdc_pairs connect;
} reader;

typedef struct {
    const char *table; /* whose section this is, or NULL */
    const char *path;  /* dotted, from the top of the file or of that section */
    int depth;
    bool merged; /* brought in by `<<`, so a later key may replace it */
} place;

static bool read_node(reader *self, const yaml_node_t *node, place at);

static const yaml_node_t *node_at(reader *self, int index)
{
    return yaml_document_get_node(&self->document, index);
}

static const char *text_of(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

static bool is_null(const yaml_node_t *node)
{
    const char *text = text_of(node);

    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (*text == 0 || strcmp(text, "~") == 0 || cdc_same_word(text, "null"));
}

static bool spend(reader *self, size_t bytes)
{
    self->walked += BYTES_PER_NODE + bytes;
    return self->walked <= MAX_WALKED_BYTES ||
           cdc_fail(self->error, CDC_ERROR_CONFIG, "the file's aliases and variables expand to over %d MiB",
                    MAX_WALKED_BYTES >> 20);
}

/* The scalar with its variables filled in, valid until the next call; or NULL. */
static const char *value_of(reader *self, const yaml_node_t *node, place at)
{
    self->value.size = 0;
    if (node->type != YAML_SCALAR_NODE) {
        cdc_fail(self->error, CDC_ERROR_CONFIG, "%.*s has a %s where one value belongs",
                 cdc_word_length(at.path), at.path, node->type == YAML_MAPPING_NODE ? "mapping" : "list");
        cdc_hint(self->error, "Put quotes around a value that begins with { or [.");
        return nullptr;
    }
    if (strlen(text_of(node)) != node->data.scalar.length) {
        cdc_fail(self->error, CDC_ERROR_CONFIG, "the value holds a zero byte");
        return nullptr;
    }
    if (!cdc_environment_expand(self->environment, text_of(node), &self->value, self->error) ||
        !spend(self, node->data.scalar.length + self->value.size))
        return nullptr;
    return cdc_buffer_text(&self->value);
}

/* The same for every spelling of an option, with `_file` or without. */
static char *identity_of(place at)
{
    cdc_target target;

    if (!cdc_target_find(at.table, at.path, &target, nullptr))
        return cdc_format("%s\n%s", at.table != nullptr ? at.table : "", at.path);
    return cdc_format("%.*s\n%s%s\n%.*s", (int)target.table.size, (const char *)target.table.data,
                      cdc_option_prefix(&target.at), target.at.option->key, (int)target.entry.size,
                      target.entry.size > 0 ? (const char *)target.entry.data : "");
}

static bool check_first_use(reader *self, place at)
{
    seen_key *seen = nullptr;
    char *path = identity_of(at);

    HASH_FIND_STR(self->seen, path, seen);
    if (seen != nullptr) {
        const char *name = *at.path == 0 && at.table != nullptr ? at.table : at.path;

        free(path);
        cdc_fail(self->error, CDC_ERROR_CONFIG, "\"%.*s\" is given twice", cdc_word_length(name), name);
        return cdc_hint(self->error, "Keep this one or the one on line %zu.", seen->line);
    }
    seen = cdc_allocate(1, sizeof *seen);
    *seen = (seen_key){.path = path, .line = self->line};
    HASH_ADD_KEYPTR(hh, self->seen, path, strlen(path), seen);
    return true;
}

static void forget_keys(reader *self)
{
    CDC_HASH_DRAIN(seen, self->seen)
    {
        free(seen->path);
        free(seen);
    }
}

static bool read_pair(reader *self, const yaml_node_pair_t *pair, place at)
{
    const yaml_node_t *key = node_at(self, pair->key);
    const char *name = text_of(key);
    bool at_top = at.table == nullptr && *at.path == 0;

    self->line = key->start_mark.line + 1;
    if (*name == 0 || strlen(name) != key->data.scalar.length ||
        strlen(at.path) + strlen(name) > MAX_KEY_BYTES)
        return cdc_fail(self->error, CDC_ERROR_CONFIG, "a key must be text of 1 to %d bytes", MAX_KEY_BYTES);
    /* As in Compose files, these are a home for anchors. */
    if (at_top && strncmp(name, "x-", 2) == 0)
        return true;

    char *path = cdc_format("%s%s%s", at.path, *at.path != 0 ? "." : "", name);
    if (at.table == nullptr && cdc_same_word(at.path, "tables")) {
        at.table = name;
        at.path = "";
    } else {
        at.path = path;
    }
    bool read = spend(self, strlen(path)) && (at.merged || check_first_use(self, at)) &&
                read_node(self, node_at(self, pair->value), at);
    free(path);
    return read;
}

static bool read_merge(reader *self, const yaml_node_t *node, place at)
{
    at.merged = true;
    if (node->type != YAML_SEQUENCE_NODE)
        return read_node(self, node, at);
    /* Backwards, since the first of several has the last word. */
    for (const yaml_node_item_t *item = node->data.sequence.items.top;
         item > node->data.sequence.items.start;)
        if (!read_node(self, node_at(self, *--item), at))
            return false;
    return true;
}

static bool read_mapping(reader *self, const yaml_node_t *node, place at)
{
    const yaml_node_pair_t *first = node->data.mapping.pairs.start;
    const yaml_node_pair_t *end = node->data.mapping.pairs.top;

    if (++at.depth > CDC_YAML_MAX_DEPTH)
        return cdc_fail(self->error, CDC_ERROR_CONFIG, "aliases nest more than %d deep", CDC_YAML_MAX_DEPTH);
    if (!spend(self, (size_t)(end - first) * BYTES_PER_NODE))
        return false;
    for (const yaml_node_pair_t *pair = first; pair < end; pair++)
        if (strcmp(text_of(node_at(self, pair->key)), "<<") == 0 &&
            !read_merge(self, node_at(self, pair->value), at))
            return false;
    for (const yaml_node_pair_t *pair = first; pair < end; pair++)
        if (strcmp(text_of(node_at(self, pair->key)), "<<") != 0 && !read_pair(self, pair, at))
            return false;
    return true;
}

static bool read_list(reader *self, const yaml_node_t *node, place at, cdc_strings *list)
{
    for (const yaml_node_item_t *item = node->data.sequence.items.start; item < node->data.sequence.items.top;
         item++) {
        const char *text = value_of(self, node_at(self, *item), at);

        if (text == nullptr)
            return false;
        if (*text != 0)
            cdc_strings_add(list, text);
    }
    return true;
}

static bool read_option(reader *self, const yaml_node_t *node, place at, const cdc_target *target)
{
    if (is_null(node))
        return true;
    if (node->type == YAML_SEQUENCE_NODE && target->at.option->type == CDC_OPTION_LIST)
        return read_list(self, node, at, cdc_settings_new_list(self->settings, target));

    const char *text = value_of(self, node, at);
    return text != nullptr && cdc_settings_assign(self->settings, target, text, self->error);
}

static bool read_connect_node(reader *self, const yaml_node_t *node, place at)
{
    const char *in_config = cdc_after_prefix(at.path, "config.");

    /* Connect's REST API adds these two when it shows a connector. */
    if (is_null(node) || strcmp(at.path, "tasks") == 0 || strcmp(at.path, "type") == 0)
        return true;
    if (node->type == YAML_MAPPING_NODE)
        return read_mapping(self, node, at);

    const char *text = value_of(self, node, at);
    if (text != nullptr)
        cdc_pairs_add(&self->connect, in_config != nullptr ? in_config : at.path, text);
    return text != nullptr;
}

static bool is_section(place at)
{
    bool in_defaults = at.table == nullptr && cdc_after_prefix(at.path, "defaults.") != nullptr;
    const char *path = in_defaults ? at.path + strlen("defaults.") : at.path;

    if (*path == 0 ||
        (at.table == nullptr && (cdc_same_word(at.path, "defaults") || cdc_same_word(at.path, "tables"))))
        return true;
    for (cdc_option_cursor known = {}; cdc_option_next(&known);) {
        const char *rest = cdc_after_prefix(known.option->key, path);

        if (rest != nullptr && *rest == '.' && known.group->per_table == (in_defaults || at.table != nullptr))
            return true;
    }
    return false;
}

static bool read_node(reader *self, const yaml_node_t *node, place at)
{
    cdc_target target;

    if (!spend(self, 0))
        return false;
    if (self->is_connect)
        return read_connect_node(self, node, at);

    bool is_option = cdc_target_find(at.table, at.path, &target, nullptr);
    if (node->type == YAML_MAPPING_NODE &&
        (!is_option || target.at.option->type == CDC_OPTION_MAP || is_section(at)) &&
        (is_option || node->data.mapping.pairs.top > node->data.mapping.pairs.start || is_section(at)))
        return read_mapping(self, node, at);
    if (is_option)
        return read_option(self, node, at, &target);
    if (!is_section(at))
        return cdc_target_find(at.table, at.path, &target, self->error);
    if (is_null(node))
        return true;
    cdc_fail(self->error, CDC_ERROR_CONFIG, "%s must hold `key: value` lines",
             *at.path != 0 ? at.path : (at.table != nullptr ? "a table's section" : "the file"));
    return cdc_hint(self->error, "Put a space after each colon, and no dash before the keys.");
}

static bool is_connect(reader *self, const yaml_node_t *root)
{
    if (root->type != YAML_MAPPING_NODE)
        return false;
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start; pair < root->data.mapping.pairs.top;
         pair++) {
        const char *key = text_of(node_at(self, pair->key));

        if (strcmp(key, "config") == 0 || strcmp(key, "connector.class") == 0)
            return true;
    }
    return false;
}

static bool apply_connect(reader *self)
{
    cdc_pairs translated = {};
    bool applied = cdc_connect_translate(&self->connect, &translated, self->error);

    self->line = 0;
    for (size_t i = 0; applied && i < translated.count; i++)
        applied = cdc_settings_set(self->settings, translated.keys[i], translated.values[i], self->error);
    cdc_pairs_free(&translated);
    return applied;
}

static bool read_document(reader *self)
{
    const yaml_node_t *root = yaml_document_get_root_node(&self->document);

    if (root == nullptr)
        return true;
    self->line = root->start_mark.line + 1;
    self->is_connect = is_connect(self, root);
    return read_node(self, root, (place){.path = ""}) && (!self->is_connect || apply_connect(self));
}

bool cdc_document_apply(cdc_bytes text, const char *path, char *const *environment, cdc_settings *settings,
                        cdc_error *error)
{
    reader self = {.environment = environment, .settings = settings, .error = error};
    bool applied = cdc_yaml_parse(text, &self.document, &self.line, error);

    if (applied) {
        applied = read_document(&self);
        yaml_document_delete(&self.document);
    }
    if (!applied) {
        char *origin = self.line > 0 ? cdc_format("%s:%zu", path, self.line) : cdc_copy_text(path);

        cdc_settings_blame(error, origin);
        free(origin);
    }
    forget_keys(&self);
    cdc_pairs_free(&self.connect);
    cdc_buffer_free(&self.value);
    return applied;
}
