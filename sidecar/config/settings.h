/* settings.h - builds a cdc_config in layers: a later layer's value replaces an earlier one's, and within a
 * layer a list that is given again grows. */
#ifndef CDC_SETTINGS_H
#define CDC_SETTINGS_H

#include "base/error.h"
#include "buffer.h"
#include "config/catalog.h"
#include "config/config.h"

typedef struct cdc_settings cdc_settings;

/* What a key names. It borrows from the key. */
typedef struct {
    cdc_option_cursor at;
    cdc_bytes table; /* empty outside `tables` */
    cdc_bytes entry; /* of a map; empty for the map itself */
    bool from_file;  /* the key ends in _file, so the value is the path of a secret */
} cdc_target;

/* Begins with every option at its default. */
cdc_settings *cdc_settings_new(void);
void cdc_settings_next_layer(cdc_settings *settings);

/* Frees the settings. A table's section takes from `defaults` what it does not give. */
cdc_config *cdc_settings_finish(cdc_settings *settings);

/* `key` is a whole dotted key or, if `table` is given, one within that table's section. */
bool cdc_target_find(const char *table, const char *key, cdc_target *target, cdc_error *error);

bool cdc_settings_assign(cdc_settings *settings, const cdc_target *target, const char *text,
                         cdc_error *error);
bool cdc_settings_set(cdc_settings *settings, const char *key, const char *text, cdc_error *error);

/* Empties a list option and returns it, to be filled. */
cdc_strings *cdc_settings_new_list(cdc_settings *settings, const cdc_target *target);

/* Puts where a setting came from before the error's message. Returns false. */
bool cdc_settings_blame(cdc_error *error, const char *origin);

#endif
