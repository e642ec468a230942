#include "config/value.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "base/memory.h"
#include "config/catalog.h"
#include "config/spelling.h"

enum { MAX_MAP_ENTRIES = 1000 };

static char *trimmed(const char *text, size_t size)
{
    for (; size > 0 && isspace((unsigned char)*text); size--)
        text++;
    while (size > 0 && isspace((unsigned char)text[size - 1]))
        size--;
    return cdc_copy(text, size);
}

static bool refuse(const cdc_option *option, const char *text, cdc_error *error)
{
    return cdc_fail(error, CDC_ERROR_CONFIG, "\"%.*s\" is not a value for %s", cdc_word_length(text), text,
                    option->key);
}

static bool parse_integer(const cdc_option *option, int64_t *field, const char *text, cdc_error *error)
{
    int64_t max = option->min == 0 && option->max == 0 ? INT64_MAX : option->max;
    char *end = nullptr;

    errno = 0;
    *field = strtoll(text, &end, 10);
    if (end != text && strcmp(end, ".0") == 0) /* some programs write every JSON number as 6.0 */
        end += 2;
    if (end != text && *end == 0 && errno == 0 && *field >= option->min && *field <= max)
        return true;
    refuse(option, text, error);
    return cdc_hint(error, "Give a whole number from %" PRId64 " to %" PRId64 ", with no unit.", option->min,
                    max);
}

static bool parse_bool(const cdc_option *option, bool *field, const char *text, cdc_error *error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};

    for (size_t i = 0; i < CDC_COUNT_OF(words); i++) {
        if (cdc_same_word(text, words[i])) {
            *field = i % 2 == 1;
            return true;
        }
    }
    refuse(option, text, error);
    return cdc_hint(error, "Give true or false.");
}

static bool parse_choice(const cdc_option *option, int *field, const char *text, cdc_error *error)
{
    for (int i = 0; option->choices[i] != nullptr; i++) {
        if (cdc_same_word(text, option->choices[i])) {
            *field = i;
            return true;
        }
    }
    char *choices = cdc_option_choices(option);
    refuse(option, text, error);
    cdc_hint(error, "Give one of: %s.", choices);
    free(choices);
    return false;
}

static void add_items(cdc_strings *list, const char *text)
{
    while (*text != 0) {
        size_t size = strcspn(text, ",\n");
        char *item = trimmed(text, size);

        if (*item != 0)
            cdc_strings_add(list, item);
        free(item);
        text += size + (text[size] != 0);
    }
}

bool cdc_value_parse(const cdc_option *option, void *field, const char *text, cdc_error *error)
{
    char *word = trimmed(text, strlen(text));
    bool parsed = true;

    switch (option->type) {
    case CDC_OPTION_TEXT:
        /* Empty text unsets an option that can be unset, as a blank in a template or a variable means to. */
        cdc_value_clear(option, field);
        if (*text != 0 || option->fallback != nullptr)
            *(char **)field = cdc_copy_text(text);
        break;
    case CDC_OPTION_INTEGER:
        parsed = parse_integer(option, field, word, error);
        break;
    case CDC_OPTION_BOOL:
        parsed = parse_bool(option, field, word, error);
        break;
    case CDC_OPTION_CHOICE:
        parsed = parse_choice(option, field, word, error);
        break;
    case CDC_OPTION_LIST:
        /* `[a, b]` outside a file would otherwise name "[a" and "b]", and quietly exclude nothing. */
        if (*word == '[') {
            refuse(option, word, error);
            parsed = cdc_hint(error, "Separate the items with commas, without brackets or quotes.");
        } else {
            add_items(field, word);
        }
        break;
    case CDC_OPTION_MAP:
        cdc_fail(error, CDC_ERROR_CONFIG, "%s holds named entries, not one value", option->key);
        parsed = cdc_hint(error, "Set each as %s.NAME, or indent `NAME: value` lines under it.", option->key);
        break;
    }
    free(word);
    return parsed;
}

bool cdc_value_put_entry(const cdc_option *option, cdc_pairs *map, const char *key, const char *text,
                         cdc_error *error)
{
    for (size_t i = 0; i < map->count; i++) {
        if (strcmp(map->keys[i], key) == 0) {
            free(map->values[i]);
            map->values[i] = cdc_copy_text(text);
            return true;
        }
    }
    if (map->count == MAX_MAP_ENTRIES)
        return cdc_fail(error, CDC_ERROR_CONFIG, "%s has more than %d entries", option->key, MAX_MAP_ENTRIES);
    cdc_pairs_add(map, key, text);
    return true;
}

size_t cdc_value_size(const cdc_option *option)
{
    static const size_t sizes[] = {
        [CDC_OPTION_TEXT] = sizeof(char *),      [CDC_OPTION_INTEGER] = sizeof(int64_t),
        [CDC_OPTION_BOOL] = sizeof(bool),        [CDC_OPTION_CHOICE] = sizeof(int),
        [CDC_OPTION_LIST] = sizeof(cdc_strings), [CDC_OPTION_MAP] = sizeof(cdc_pairs),
    };

    return sizes[option->type];
}

void cdc_value_clear(const cdc_option *option, void *field)
{
    if (option->type == CDC_OPTION_TEXT)
        free(*(char **)field);
    else if (option->type == CDC_OPTION_LIST)
        cdc_strings_free(field);
    else if (option->type == CDC_OPTION_MAP)
        cdc_pairs_free(field);
    memset(field, 0, cdc_value_size(option));
}
