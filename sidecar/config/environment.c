#include "config/environment.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/memory.h"
#include "config/spelling.h"

#define PREFIX "CDCPROTO_"
#define PROPERTIES "kafka.properties."

enum { MAX_EXPANDED_BYTES = 16 << 20 };

char *cdc_environment_name(const cdc_option_cursor *at)
{
    char *name = cdc_format(PREFIX "%s%s", cdc_option_prefix(at), at->option->key);

    for (char *letter = name; *letter != 0; letter++)
        *letter = (char)(*letter == '.' ? '_' : toupper((unsigned char)*letter));
    return name;
}

/* Kubernetes gives every pod such variables for each Service whose name begins with "cdcproto". */
static bool describes_service(const char *name)
{
    static const char *const patterns[] = {"*_SERVICE_HOST", "*_SERVICE_PORT_*", "*_PORT", "*_PORT_[0-9]*"};

    for (size_t i = 0; i < CDC_COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

/* CDCPROTO_A_B_FILE reads as a.b_file. */
static char *dotted(const char *name)
{
    char *key = cdc_copy_text(name + strlen(PREFIX));

    for (char *letter = key; *letter != 0; letter++)
        *letter =
            (char)(*letter == '_' && strcmp(letter, "_FILE") != 0 ? '.' : tolower((unsigned char)*letter));
    return key;
}

/* The key that a variable sets, or NULL. */
static char *key_of(const char *name)
{
    char *key = dotted(name);

    if (cdc_after_prefix(key, PROPERTIES) != nullptr)
        return key;
    free(key);
    key = nullptr;
    for (cdc_option_cursor at = {}; key == nullptr && cdc_option_next(&at);) {
        char *known = cdc_environment_name(&at);
        const char *rest = cdc_after_prefix(name, known);

        if (rest != nullptr && (*rest == 0 || (at.option->secret && strcmp(rest, "_FILE") == 0)))
            key = cdc_format("%s%s%s", cdc_option_prefix(&at), at.option->key, rest);
        free(known);
    }
    return key;
}

/* Scripts and images have CDCPROTO_ variables of their own, so only one that looks like ours is an error. */
static bool check_unknown(const char *name, cdc_error *error)
{
    char *key = dotted(name);
    size_t distance = 0;
    cdc_option_cursor nearest = cdc_option_nearest(key, false, &distance);
    size_t section = strcspn(key, ".");
    bool ours = distance <= 1 || cdc_same_word(key, "brokers") || cdc_after_prefix(key, "tables.") != nullptr;

    for (cdc_option_cursor at = {}; !ours && cdc_option_next(&at);) {
        const char *known = at.group->per_table ? cdc_option_prefix(&at) : at.option->key;

        ours = strncmp(known, key, section) == 0 && known[section] == '.';
    }
    free(key);
    if (!ours || describes_service(name))
        return true;

    char *suggestion = cdc_environment_name(&nearest);
    cdc_fail(error, CDC_ERROR_CONFIG, "no option has this variable");
    cdc_hint(error, "The nearest known variable is %s.", suggestion);
    free(suggestion);
    return false;
}

bool cdc_environment_apply(char *const *environment, cdc_settings *settings, cdc_error *error)
{
    bool applied = true;

    for (; applied && environment != nullptr && *environment != nullptr; environment++) {
        const char *equals = strchr(*environment, '=');

        if (equals == nullptr || strncmp(*environment, PREFIX, strlen(PREFIX)) != 0)
            continue;
        char *name = cdc_copy(*environment, (size_t)(equals - *environment));
        char *key = key_of(name);
        applied =
            key != nullptr ? cdc_settings_set(settings, key, equals + 1, error) : check_unknown(name, error);
        if (!applied)
            cdc_settings_blame(error, name);
        free(key);
        free(name);
    }
    return applied;
}

static const char *look_up(char *const *environment, const char *name, size_t size)
{
    for (; environment != nullptr && *environment != nullptr; environment++)
        if (strncmp(*environment, name, size) == 0 && (*environment)[size] == '=')
            return *environment + size + 1;
    return nullptr;
}

/* `name` follows a "${". Returns what follows its "}", or NULL. */
static const char *expand_one(char *const *environment, const char *name, cdc_buffer *out, cdc_error *error)
{
    size_t size = 0;

    while (isalnum((unsigned char)name[size]) || name[size] == '_')
        size++;
    const char *end = strchr(name + size, '}');
    const char *value = look_up(environment, name, size);
    bool has_fallback = strncmp(name + size, ":-", 2) == 0;

    if (size == 0 || end == nullptr || (end != name + size && !has_fallback)) {
        cdc_fail(error, CDC_ERROR_CONFIG, "\"${\" does not begin a variable");
        cdc_hint(error, "Write ${NAME} or ${NAME:-fallback}; for the two characters themselves, $${.");
        return nullptr;
    }
    if (has_fallback && (value == nullptr || *value == 0)) {
        cdc_buffer_append(out, name + size + 2, (size_t)(end - name) - size - 2);
    } else if (value != nullptr) {
        cdc_buffer_append_text(out, value);
    } else {
        cdc_fail(error, CDC_ERROR_CONFIG, "the variable %.*s is not set", (int)size, name);
        cdc_hint(error, "Set it, or write ${%.*s:-fallback}.", (int)size, name);
        return nullptr;
    }
    return end + 1;
}

bool cdc_environment_expand(char *const *environment, const char *text, cdc_buffer *out, cdc_error *error)
{
    while (text != nullptr && *text != 0) {
        if (out->size > MAX_EXPANDED_BYTES)
            return cdc_fail(error, CDC_ERROR_CONFIG, "the value expands to over %d MiB",
                            MAX_EXPANDED_BYTES >> 20);
        if (strncmp(text, "$${", 3) == 0) {
            cdc_buffer_append_text(out, "${");
            text += 3;
        } else if (strncmp(text, "${", 2) == 0) {
            text = expand_one(environment, text + 2, out, error);
        } else {
            cdc_buffer_append_byte(out, (uint8_t)*text++);
        }
    }
    return text != nullptr;
}
