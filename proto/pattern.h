/* pattern.h - the globs that choose tables, matched alike in the plugin and the sidecar. */
#ifndef CDC_PATTERN_H
#define CDC_PATTERN_H

/* `*` is any run of characters and `?` is one; the rest match themselves, case included. Both are UTF-8. */
bool cdc_pattern_matches(const char *pattern, const char *name);

#endif
