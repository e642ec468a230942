#include "config/load.h"

#include <ctype.h>

#include "base/memory.h"
#include "config/document.h"
#include "config/environment.h"
#include "config/small_file.h"
#include "config/spelling.h"

/* A slot's name has room for 63, and temporary slots add to the pipeline's. */
enum { MAX_FILE_BYTES = 4 << 20, MAX_NAME_LENGTH = 48 };

static bool check_name(const char *name, cdc_error *error)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");

    if (length > 0 && length <= MAX_NAME_LENGTH && name[length] == 0)
        return true;
    cdc_fail(error, CDC_ERROR_CONFIG, "\"%.*s\" cannot be the pipeline's name", cdc_word_length(name), name);
    cdc_detail(error, "It also names the replication slot, and PostgreSQL allows few characters there.");
    return cdc_hint(error, "Use 1 to %d lower-case letters, digits and underscores.", MAX_NAME_LENGTH);
}

/* `placeholders` lists the ones allowed, braces and all. */
static bool check_topic(const char *key, const char *template, const char *placeholders, cdc_error *error)
{
    const char *at = template;

    while (*at != 0) {
        size_t size = *at == '{' ? strcspn(at, "}") + 1 : 1;

        if (*at == '{' ? memmem(placeholders, strlen(placeholders), at, size) == nullptr
                       : !isalnum((unsigned char)*at) && strchr("._-", *at) == nullptr)
            break;
        at += size;
    }
    if (at > template && *at == 0)
        return true;
    cdc_fail(error, CDC_ERROR_CONFIG, "%s \"%.100s\" does not make a topic's name", key, template);
    return cdc_hint(error, "Use letters, digits, dots, dashes, underscores and %s.", placeholders);
}

/* A bare @ or / in a password makes libpq take the rest of it for the host or the port, and quote it. */
static bool check_postgres_url(const char *url, cdc_error *error)
{
    const char *slashes =
        url != nullptr && cdc_after_prefix(url, "postgres") != nullptr ? strstr(url, "://") : nullptr;

    if (slashes == nullptr)
        return true;
    const char *host = slashes + 3;
    size_t user_size = strcspn(host, "@/");
    host += host[user_size] == '@' ? user_size + 1 : 0;
    if (host[strcspn(host, "@?")] != '@')
        return true;
    cdc_fail(error, CDC_ERROR_CONFIG, "source.url has an @ after what reads as its host");
    return cdc_hint(error, "In a name or password write @ as %%40 and / as %%2F, or use source.password.");
}

/* librdkafka would pass over the certificates and credentials, and send records in the clear. */
static bool check_kafka_security(const cdc_pairs *properties, cdc_error *error)
{
    const char *unused = nullptr;

    for (size_t i = 0; i < properties->count; i++) {
        const char *key = properties->keys[i];

        if (strcmp(key, "security.protocol") == 0)
            return true;
        if (cdc_after_prefix(key, "ssl.") != nullptr || cdc_after_prefix(key, "sasl.") != nullptr)
            unused = key;
    }
    if (unused == nullptr)
        return true;
    cdc_fail(error, CDC_ERROR_CONFIG, "kafka.properties has %.*s but no security.protocol",
             cdc_word_length(unused), unused);
    return cdc_hint(error, "Add security.protocol: ssl, sasl_ssl or sasl_plaintext.");
}

static bool check_table_topic(const cdc_table_options *options, cdc_error *error)
{
    return check_topic("topic", options->topic, "{name}, {schema}, {table}", error);
}

static bool check_section(const cdc_table_section *section, cdc_error *error)
{
    if (strchr(section->name, '*') != nullptr) {
        cdc_fail(error, CDC_ERROR_CONFIG, "a section under `tables` names one table, not a pattern");
        cdc_hint(error, "Put what tables share under `defaults`, or repeat it with a YAML anchor.");
    } else if (check_table_topic(&section->options, error)) {
        return true;
    }
    return cdc_settings_blame(error, section->name);
}

static bool check_config(const cdc_config *config, cdc_error *error)
{
    bool valid = check_name(config->name, error) && check_kafka_security(&config->kafka.properties, error) &&
                 check_postgres_url(config->source.url, error) &&
                 check_table_topic(&config->defaults, error) &&
                 check_topic("commits.topic", config->commits.topic, "{name}", error) &&
                 check_topic("messages.topic", config->messages.topic, "{name}, {prefix}", error);

    for (size_t i = 0; valid && i < config->table_count; i++)
        valid = check_section(&config->tables[i], error);
    return valid;
}

static bool apply_file(const cdc_config_inputs *inputs, cdc_settings *settings, cdc_error *error)
{
    cdc_buffer text = {};
    bool applied =
        cdc_read_small_file(inputs->path, inputs->path, MAX_FILE_BYTES, &text, error) &&
        cdc_document_apply(cdc_buffer_bytes(&text), inputs->path, inputs->environment, settings, error);

    cdc_buffer_free(&text);
    return applied;
}

cdc_config *cdc_config_load(const cdc_config_inputs *inputs, cdc_error *error)
{
    cdc_settings *settings = cdc_settings_new();

    cdc_settings_next_layer(settings);
    bool applied = inputs->path == nullptr || apply_file(inputs, settings, error);

    cdc_settings_next_layer(settings);
    applied = applied && cdc_environment_apply(inputs->environment, settings, error);

    cdc_settings_next_layer(settings);
    for (size_t i = 0; applied && i < inputs->overrides.count; i++)
        applied = cdc_settings_set(settings, inputs->overrides.keys[i], inputs->overrides.values[i], error) ||
                  cdc_settings_blame(error, "--set");

    cdc_config *config = cdc_settings_finish(settings);
    if (applied && check_config(config, error))
        return config;
    cdc_config_free(config);
    return nullptr;
}
