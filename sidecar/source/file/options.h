/* options.h - the settings under `source` that only the file adapter reads. */
#ifndef CDC_FILE_OPTIONS_H
#define CDC_FILE_OPTIONS_H

#include "config/option.h"

enum { CDC_FILE_RECORD_MAX = 4 << 20 };

typedef enum { CDC_RECORDS_FIXED, CDC_RECORDS_RDW, CDC_RECORDS_BLOCKED } cdc_record_format;
typedef enum { CDC_RDW_BIG, CDC_RDW_LITTLE } cdc_rdw_order;
typedef enum { CDC_NATIVE_AUTO, CDC_NATIVE_BIG, CDC_NATIVE_LITTLE } cdc_native_order;
typedef enum { CDC_FLOATS_AUTO, CDC_FLOATS_HEX, CDC_FLOATS_IEEE } cdc_float_format;
typedef enum { CDC_OCCURS_AUTO, CDC_OCCURS_USED, CDC_OCCURS_MAXIMUM } cdc_occurs_storage;
typedef enum { CDC_BAD_FIELDS_STOP, CDC_BAD_FIELDS_CAVEAT } cdc_bad_fields;

typedef struct {
    char *copybook;
    char *record_name;
    char *code_page;
    cdc_record_format record_format;
    int64_t record_length;
    cdc_rdw_order rdw_order;
    bool rdw_counts_itself;
    cdc_native_order native_order;
    cdc_float_format floats;
    cdc_occurs_storage occurs_storage;
    cdc_pairs variants;
    cdc_pairs field_types;
    bool trim;
    cdc_bad_fields bad_fields;
    cdc_strings files;
    int64_t settle_ms;
} cdc_file_options;

extern const cdc_option cdc_file_option_table[];

#endif
