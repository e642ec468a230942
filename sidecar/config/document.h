/* document.h - settings from the text of a configuration file: ours, or a Kafka Connect JDBC source's. */
#ifndef CDC_DOCUMENT_H
#define CDC_DOCUMENT_H

#include "config/settings.h"

/* Errors begin with `path` and the line. */
bool cdc_document_apply(cdc_bytes text, const char *path, char *const *environment, cdc_settings *settings,
                        cdc_error *error);

#endif
