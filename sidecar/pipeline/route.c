#include "pipeline/route.h"

#include <xxhash.h>

#include "base/memory.h"
#include "pipeline/masking.h"
#include "sink/topics.h"

enum { DIGEST_SUFFIX = 9 };

static bool name_columns(const cdc_relation *relation, const cdc_stored *stored, const char *option,
                         cdc_strings names, cdc_route *route, cdc_error *error)
{
    const cdc_table_options *options = route->options;
    bool remembered = stored != nullptr && relation->table->stable_numbers &&
                      stored->n_named == options->key.count + options->distribute_by.count;

    if (names.count > CDC_KEY_LIMIT / 2)
        return cdc_fail(error, CDC_ERROR_TABLE, "%s may name at most %d columns", option, CDC_KEY_LIMIT / 2);
    for (size_t i = 0; i < names.count; i++) {
        const cdc_column *column = cdc_column_by_name(relation->table, names.items[i]);

        if (column == nullptr && remembered)
            column = cdc_column_by_number(relation->table, stored->named[route->named_count]);
        if (column == nullptr) {
            cdc_fail(error, CDC_ERROR_TABLE, "%s names column %s, which the table does not have", option,
                     names.items[i]);
            return cdc_hint(error, "Correct the name in the configuration; letter case counts.");
        }
        route->named[route->named_count++] = column->number;
    }
    return true;
}

static void add_to_key(cdc_route *route, const uint32_t *numbers, size_t count)
{
    for (size_t i = 0; i < count && route->key_count < CDC_KEY_LIMIT; i++)
        if (!cdc_numbers_cover(route->key, route->key_count, &numbers[i], 1))
            route->key[route->key_count++] = numbers[i];
}

/* A name with no {table} is shared, unless the configuration can give it to this table alone. */
static bool topic_is_shared(const cdc_config *config, const cdc_table_options *options)
{
    const cdc_strings *include = &config->source.include;
    size_t users = 0;

    if (strstr(options->topic, "{table}") != nullptr ||
        (include->count == 1 && strpbrk(include->items[0], "*?") == nullptr))
        return false;
    for (size_t i = 0; i < config->table_count; i++)
        users += strcmp(config->tables[i].options.topic, options->topic) == 0;
    return users > 1 || strcmp(config->defaults.topic, options->topic) == 0;
}

static char *wanted_topic(const cdc_config *config, const cdc_relation *relation);

static bool is_unique_key(const cdc_table *table, const uint32_t *numbers, size_t count)
{
    for (size_t i = 0; i < table->n_unique_keys; i++)
        if (table->unique_keys[i]->n_columns == count &&
            cdc_numbers_cover(table->unique_keys[i]->columns, count, numbers, count))
            return true;
    return false;
}

/* A keyed topic keeps its key while a unique index has it, wherever the replica identity or the primary key
 * moves, unless the table's key contains it. */
static void add_table_key(const cdc_config *config, const cdc_relation *relation, const cdc_stored *stored,
                          cdc_route *route)
{
    const cdc_table *table = relation->table;
    char *topic = wanted_topic(config, relation);
    uint32_t key[CDC_KEY_LIMIT] = {};
    size_t count = 0;

    if (stored != nullptr && stored->keyed && stored->partitions > 0 && stored->n_named == 0 &&
        strcmp(topic, stored->wanted_topic) == 0)
        count = cdc_codec_find_stored_key(cdc_stored_bytes(stored->codec), table, key, CDC_KEY_LIMIT);
    if (is_unique_key(table, key, count) && !cdc_numbers_cover(table->key, table->n_key, key, count))
        add_to_key(route, key, count);
    else
        add_to_key(route, table->key, table->n_key);
    free(topic);
}

bool cdc_route_allows_keyed_topic(const cdc_route *route)
{
    return !route->shared && route->options->partition == CDC_PARTITION_KEY;
}

bool cdc_route_plan(const cdc_config *config, const cdc_relation *relation, const cdc_stored *stored,
                    cdc_route *route, cdc_error *error)
{
    const cdc_table_options *options = cdc_config_table(config, relation->name);
    const cdc_table *table = relation->table;

    *route = (cdc_route){.options = options, .shared = topic_is_shared(config, options)};
    if (!name_columns(relation, stored, "key", options->key, route, error) ||
        !name_columns(relation, stored, "distribute_by", options->distribute_by, route, error))
        return false;
    if (options->key.count == 0)
        add_table_key(config, relation, stored, route);
    add_to_key(route, route->named, route->named_count);
    for (size_t i = 0; i < table->n_unique_keys && cdc_route_allows_keyed_topic(route); i++)
        route->keyed |= cdc_numbers_cover(route->key, route->key_count, table->unique_keys[i]->columns,
                                          table->unique_keys[i]->n_columns);
    return true;
}

bool cdc_route_check_identity(const cdc_route *route, const cdc_relation *relation, cdc_error *error)
{
    const cdc_table *table = relation->table;
    bool needs_whole = route->options->images != CDC_IMAGES_AFTER;

    if (table->identity_full ||
        (!needs_whole && cdc_numbers_cover(table->identity, table->n_identity, route->key, route->key_count)))
        return true;
    cdc_fail(error, CDC_ERROR_TABLE,
             needs_whole ? "images needs the whole old row, which the replica identity does not give"
                         : "the key or distribute_by has columns outside the replica identity");
    if (table->relation_sql[0] == 0)
        return cdc_hint(error, "This source cannot give them: remove that option.");
    return cdc_hint(error, "ALTER TABLE %s REPLICA IDENTITY FULL;%s", table->relation_sql,
                    needs_whole
                        ? ""
                        : " or use REPLICA IDENTITY USING INDEX with a unique index that has those columns.");
}

bool cdc_route_check_form(const cdc_route *route, const cdc_stored *stored, cdc_error *error)
{
    if (route->keyed || stored->partitions == 0 || !stored->keyed)
        return true;
    if (cdc_route_allows_keyed_topic(route)) {
        cdc_fail(error, CDC_ERROR_TABLE,
                 "it has no unique key any more, but its topic holds a record for each key");
        return cdc_hint(
            error, "Add the primary key again. If the table is to stay without one, set a new `topic` for "
                   "it, which will be append-only.");
    }
    if (!stored->written)
        return true;
    cdc_fail(error, CDC_ERROR_TABLE,
             "its `partition` or shared `topic` would make keyed topic %s append-only", stored->topic);
    cdc_detail(error,
               "That takes a tombstone for each key, so a sink that reads the topic would lose its rows.");
    return cdc_hint(error,
                    "Set a new `topic` for the table and load its sinks from there, or undo the change.");
}

bool cdc_route_check_entry(const cdc_config *config, const cdc_state *state, const cdc_catalog *catalog,
                           const cdc_catalog_entry *entry, cdc_error *error)
{
    const char *name = entry->relation.name;
    bool ambiguous = strchr(name, '.') != strrchr(name, '.');

    if (entry->problem != nullptr) {
        *error = *entry->problem;
        return false;
    }
    for (const cdc_catalog_entry *other = catalog->entries;
         ambiguous && other < catalog->entries + catalog->count; other++) {
        if (other != entry && strcmp(other->relation.name, name) == 0) {
            cdc_fail(error, CDC_ERROR_TABLE, "a table in schema %s and one in schema %s both have this name",
                     entry->relation.table->schema, other->relation.table->schema);
            return cdc_hint(error, "Rename one of them, or add the name to source.exclude.");
        }
    }
    for (size_t i = 0; i < entry->partitions.count; i++)
        if (!cdc_masking_check_lineage(config, state, &entry->relation, entry->partitions.items[i], nullptr,
                                       error))
            return false;
    return true;
}

static void append_digest(cdc_buffer *name, const char *of)
{
    if (name->size > CDC_TOPIC_NAME_LIMIT - DIGEST_SUFFIX)
        name->size = CDC_TOPIC_NAME_LIMIT - DIGEST_SUFFIX;
    cdc_buffer_format(name, "-%08x", XXH32(of, strlen(of), 0));
}

char *cdc_topic_from_template(const cdc_config *config, const char *template, const char *const *pairs,
                              size_t count)
{
    cdc_buffer name = {};

    for (const char *rest = template; *rest != 0;) {
        const char *placeholder = "{name}", *text = config->name;

        for (size_t i = 0; i < count && strncmp(rest, placeholder, strlen(placeholder)) != 0; i++) {
            placeholder = pairs[2 * i];
            text = pairs[2 * i + 1];
        }
        if (strncmp(rest, placeholder, strlen(placeholder)) != 0) {
            cdc_buffer_append_byte(&name, (uint8_t)*rest++);
            continue;
        }
        cdc_buffer_append_text(&name, text);
        rest += strlen(placeholder);
        rest += text[0] == 0 && *rest == '.'; /* a source with no schemas */
    }
    char *plain = cdc_copy_text(cdc_buffer_text(&name));
    if (!cdc_topic_name_is_valid(plain)) {
        for (size_t i = 0; i < name.size; i++)
            if (!cdc_topic_name_is_valid((char[]){'_', plain[i], 0}))
                name.data[i] = '_';
        append_digest(&name, plain);
    }
    free(plain);
    return (char *)cdc_buffer_text(&name);
}

/* The name that the configuration gives, for free(). */
static char *wanted_topic(const cdc_config *config, const cdc_relation *relation)
{
    const char *const pairs[] = {"{schema}", relation->table->schema, "{table}", relation->table->name};

    return cdc_topic_from_template(config, cdc_config_table(config, relation->name)->topic, pairs, 2);
}

/* Kafka takes names that differ only in dots and underscores for the same. */
static bool collide(const char *a, const char *b)
{
    for (; *a != 0 && *b != 0; a++, b++)
        if (*a != *b && !((*a == '.' || *a == '_') && (*b == '.' || *b == '_')))
            return false;
    return *a == *b;
}

static bool is_taken(const cdc_config *config, const cdc_state *state, const cdc_stored *asker, bool shared)
{
    const char *const reserved[] = {"{name}.state", "{name}.dead-letters", config->commits.topic};
    bool taken = false;

    for (size_t i = 0; i < CDC_COUNT_OF(reserved) - (config->commits.records == CDC_COMMITS_NONE); i++) {
        char *name = cdc_topic_from_template(config, reserved[i], nullptr, 0);

        taken |= collide(name, asker->wanted_topic);
        free(name);
    }
    for (const cdc_state_table *other = state->tables; other != nullptr && !taken && !shared;
         other = other->hh.next)
        taken = other->stored != nullptr && other->stored != asker &&
                collide(other->stored->topic, asker->wanted_topic);
    return taken;
}

bool cdc_route_name_topic(const cdc_config *config, const cdc_relation *relation, const cdc_route *route,
                          const cdc_state *state, cdc_stored *stored)
{
    cdc_buffer name = {};
    char *wanted = wanted_topic(config, relation);
    bool renamed = strcmp(wanted, stored->wanted_topic) != 0;

    if (renamed) {
        cdc_store_text(&stored->wanted_topic, wanted);
        cdc_buffer_append_text(&name, wanted);
        if (is_taken(config, state, stored, route->shared))
            append_digest(&name, route->shared ? wanted : relation->name);
        cdc_store_text(&stored->topic, cdc_buffer_text(&name));
    }
    cdc_buffer_free(&name);
    free(wanted);
    return renamed;
}

cdc_codec *cdc_route_open_codec(const cdc_config *config, const cdc_relation *relation,
                                const cdc_route *route, const cdc_stored *stored, cdc_codec_spec spec,
                                cdc_error *error)
{
    spec.relation = relation;
    spec.options = route->options;
    spec.pipeline = config->name;
    spec.topic = stored->topic;
    spec.shared_topic = route->shared;
    spec.key = route->key;
    spec.key_count = route->key_count;
    spec.distribute_by = route->named + route->options->key.count;
    spec.distribute_count = route->options->distribute_by.count;
    spec.allow_key_change = stored->partitions == 0 || !stored->written;
    spec.is_append_only = !route->keyed;
    spec.has_retired_keys = stored->has_retired_keys;
    spec.partition_count = stored->partitions;
    if (stored->n_named > route->options->key.count)
        spec.former_distribute_count = stored->n_named - route->options->key.count;
    spec.memory = cdc_stored_bytes(stored->codec);
    return cdc_codec_open(&spec, error);
}

bool cdc_route_address(const cdc_route *route, cdc_codec *codec, int32_t partitions, cdc_bytes row,
                       cdc_caveats caveats, bool is_old, cdc_address *address, cdc_error *error)
{
    cdc_buffer *hashed = route->options->distribute_by.count > 0 || cdc_codec_has_migrated_key(codec)
                             ? &address->scratch
                             : &address->key;

    address->key.size = address->scratch.size = 0;
    cdc_buffer_reserve(&address->key, 1); /* an empty key is not an absent one */
    if (!cdc_codec_key(codec, row, caveats, is_old, &address->key, error) ||
        (hashed == &address->scratch && !cdc_codec_distribution(codec, row, caveats, is_old, hashed, error)))
        return false;
    address->partition = cdc_partition_of(cdc_buffer_bytes(hashed), partitions);
    return true;
}

void cdc_address_free(cdc_address *address)
{
    cdc_buffer_free(&address->key);
    cdc_buffer_free(&address->scratch);
}
