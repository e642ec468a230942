/* options.h - a table's settings that decide how its records are written. */
#ifndef CDC_FORMAT_OPTIONS_H
#define CDC_FORMAT_OPTIONS_H

#include "config/option.h"

typedef enum { CDC_FORMAT_PROTOBUF, CDC_FORMAT_AVRO, CDC_FORMAT_JSON, CDC_FORMAT_CSV } cdc_format_kind;
typedef enum { CDC_LAYOUT_NESTED, CDC_LAYOUT_FLAT, CDC_LAYOUT_GENERIC, CDC_LAYOUT_WRAPPER } cdc_layout;
typedef enum { CDC_DATES_DATE, CDC_DATES_TIMESTAMP } cdc_dates;
typedef enum { CDC_NULLS_WRAPPERS, CDC_NULLS_OPTIONAL } cdc_nullability;
typedef enum { CDC_BINARY_BYTES, CDC_BINARY_BASE64, CDC_BINARY_HEX } cdc_binary;
typedef enum { CDC_ZONE_UTC, CDC_ZONE_LOCAL } cdc_zone;
typedef enum { CDC_CLOCK_PROCESSING, CDC_CLOCK_SOURCE } cdc_timestamp_clock;
typedef enum { CDC_AVRO_BINARY, CDC_AVRO_JSON } cdc_avro_encoding;
typedef enum { CDC_AVRO_LOGICAL, CDC_AVRO_AS_TEXT } cdc_avro_form;
typedef enum { CDC_AVRO_MICROS, CDC_AVRO_MILLIS, CDC_AVRO_TIME_TEXT } cdc_avro_unit;

enum { CDC_TIMESTAMP_PATTERN_MAX = 100 };

/* All zeros gives the defaults, but for avro.doc and avro.defaults. */
typedef struct {
    cdc_format_kind format;
    cdc_layout layout;
    cdc_layout payload;
    char *subject;
    cdc_dates dates;
    cdc_nullability nullability;
    cdc_binary binary;
    bool present_flags;
    bool sequence;
    cdc_strings omit_metadata;
    char *ops[8]; /* by cdc_op */
    struct {
        cdc_strings redact, hash;
        char *key;
    } mask;
    struct {
        char *name, *pattern;
        cdc_zone zone;
        cdc_timestamp_clock clock;
    } timestamp;
    struct {
        cdc_avro_encoding encoding;
        cdc_avro_form dates, decimals;
        cdc_avro_unit times, timestamps;
        bool integers, doc, defaults;
    } avro;
    bool json_schema;
    char *csv_delimiter;
} cdc_format_options;

extern const cdc_option cdc_format_option_table[];
extern const char *const cdc_format_names[];
extern const char *const cdc_layout_names[];

#endif
