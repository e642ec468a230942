#include "pattern.h"

#include <stddef.h>

static const char *next_character(const char *text)
{
    do
        text++;
    while ((*text & 0xc0) == 0x80);
    return text;
}

/* Not fnmatch, which follows the locale and gives brackets and backslashes a meaning. */
bool cdc_pattern_matches(const char *pattern, const char *name)
{
    const char *after_star = nullptr;
    const char *star_end = nullptr;

    while (*name != '\0') {
        if (*pattern == '*') {
            after_star = ++pattern;
            star_end = name;
        } else if (*pattern == '?') {
            pattern++;
            name = next_character(name);
        } else if (*pattern == *name) {
            pattern++;
            name++;
        } else if (after_star != nullptr) {
            pattern = after_star;
            name = star_end = next_character(star_end);
        } else {
            return false;
        }
    }
    while (*pattern == '*')
        pattern++;
    return *pattern == '\0';
}
