/* yaml_text.h - parses one YAML document, within limits that keep libyaml's work in step with its size. */
#ifndef CDC_YAML_TEXT_H
#define CDC_YAML_TEXT_H

#include <yaml.h>

#include "base/error.h"
#include "buffer.h"

enum { CDC_YAML_MAX_DEPTH = 32 };

/* On success the caller deletes the document. On failure `line` is where, counted from 1. */
bool cdc_yaml_parse(cdc_bytes text, yaml_document_t *document, size_t *line, cdc_error *error);

#endif
