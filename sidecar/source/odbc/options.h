/* options.h - the settings under `source` that only the odbc adapter reads. */
#ifndef CDC_ODBC_OPTIONS_H
#define CDC_ODBC_OPTIONS_H

#include "config/option.h"

typedef enum {
    CDC_ODBC_BULK,
    CDC_ODBC_INCREMENTING,
    CDC_ODBC_TIMESTAMP,
    CDC_ODBC_TIMESTAMP_INCREMENTING,
    CDC_ODBC_CHANGES,
} cdc_odbc_mode;

typedef enum {
    CDC_ODBC_PROFILE_TRIGGER,
    CDC_ODBC_PROFILE_SQLSERVER,
    CDC_ODBC_PROFILE_DB2,
    CDC_ODBC_PROFILE_DB2_ZOS,
    CDC_ODBC_PROFILE_IBMI,
    CDC_ODBC_PROFILE_ORACLE,
} cdc_odbc_profile_name;

typedef enum { CDC_ODBC_CLOCK_LOCAL, CDC_ODBC_CLOCK_UTC } cdc_odbc_clock;

typedef struct {
    char *user;
    cdc_odbc_mode mode;
    char *query, *query_name;
    char *schema;
    cdc_strings table_types;
    cdc_strings incrementing_column, timestamp_column;
    cdc_odbc_clock clock;
    int64_t delay_ms, poll_ms, discover_ms;
    int64_t batch_rows;
    int64_t tasks;
    char *shard;
    cdc_odbc_profile_name profile;
    char *control_schema;
    char *journal;
    char *ddl_file;
} cdc_odbc_options;

extern const cdc_option cdc_odbc_option_table[];

#endif
