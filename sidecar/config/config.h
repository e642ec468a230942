/* config.h - the settings, after the file, the environment and the command line are merged. */
#ifndef CDC_CONFIG_H
#define CDC_CONFIG_H

#include "config/option.h"
#include "format/options.h"
#include "source/file/options.h"
#include "source/odbc/options.h"

typedef enum { CDC_SNAPSHOT_INITIAL, CDC_SNAPSHOT_NEVER, CDC_SNAPSHOT_ONLY } cdc_snapshot_mode;
typedef enum { CDC_PLUGIN_CDCPROTO, CDC_PLUGIN_PGOUTPUT } cdc_plugin;
typedef enum { CDC_EXACTLY_ONCE, CDC_AT_LEAST_ONCE } cdc_delivery;
typedef enum { CDC_PARTITION_KEY, CDC_PARTITION_TABLE, CDC_PARTITION_ROUND_ROBIN } cdc_partitioning;
typedef enum { CDC_IMAGES_AFTER, CDC_IMAGES_BOTH, CDC_IMAGES_SEPARATE } cdc_images;
typedef enum { CDC_DELETES_TOMBSTONE, CDC_DELETES_EVENT, CDC_DELETES_BOTH } cdc_deletes;
typedef enum { CDC_RESYNC_AUTO, CDC_RESYNC_MANUAL } cdc_resync_mode;
typedef enum { CDC_TABLE_ERROR_STOP, CDC_TABLE_ERROR_PARK } cdc_on_table_error;
typedef enum { CDC_OVERSIZE_STOP, CDC_OVERSIZE_DEAD_LETTER } cdc_oversize;
typedef enum { CDC_COMMITS_NONE, CDC_COMMITS_LAST_TABLE, CDC_COMMITS_EACH_TABLE } cdc_commit_records;
typedef enum { CDC_LOG_TEXT, CDC_LOG_JSON } cdc_log_format;
typedef enum { CDC_LOG_DEBUG, CDC_LOG_INFO, CDC_LOG_WARNING, CDC_LOG_ERROR } cdc_log_level;

/* `defaults`, with a table's own section laid over it. */
typedef struct {
    char *topic;        /* a template of {name}, {schema} and {table} */
    int64_t partitions; /* 0: the broker's default */
    cdc_partitioning partition;
    cdc_images images;
    cdc_deletes deletes;
    bool headers;
    cdc_strings key;
    cdc_strings distribute_by;
    cdc_strings include_columns;
    cdc_strings exclude_columns;
    cdc_strings optional_columns;
    cdc_strings unmasked_columns;
    bool optional;
    cdc_resync_mode resync;
    cdc_on_table_error on_table_error;
    cdc_oversize oversize;
    cdc_format_options record;
} cdc_table_options;

typedef struct {
    char *name;
    cdc_table_options options;
} cdc_table_section;

typedef struct {
    char *url;
    char *user, *password, *token;
    char *ca_file, *certificate_file, *key_file;
    cdc_pairs headers;
} cdc_registry_options;

typedef struct {
    char *name;
    struct {
        char *url;
        char *password;
        cdc_strings include, exclude;
        cdc_snapshot_mode snapshot;
        int64_t readers; /* connections that read a table in parallel */
        cdc_plugin plugin;
        char *publication; /* for pgoutput; NULL: the pipeline's name */
        bool read_ahead;
        cdc_odbc_options odbc;
        cdc_file_options file;
    } source;
    struct {
        char *brokers;
        cdc_delivery delivery;
        int64_t commit_ms;          /* the length of a Kafka transaction when caught up */
        int64_t replication_factor; /* 0: up to three */
        int64_t max_record_bytes;
        cdc_pairs properties;
    } kafka;
    cdc_registry_options registry;
    struct {
        cdc_commit_records records;
        char *topic; /* a template of {name} */
    } commits;
    struct {
        cdc_strings prefixes;
        char *topic; /* a template of {name} and {prefix} */
    } messages;
    struct {
        char *listen;
        int64_t stuck_seconds;
    } http;
    struct {
        cdc_log_format format;
        cdc_log_level level;
    } log;
    cdc_table_options defaults;
    cdc_table_section *tables; /* sorted by name */
    size_t table_count;
} cdc_config;

void cdc_config_free(cdc_config *config); /* accepts NULL */

/* `table` is schema.table. Returns the defaults if it has no section. */
const cdc_table_options *cdc_config_table(const cdc_config *config, const char *table);

bool cdc_any_pattern_matches(const cdc_strings *patterns, const char *name);

/* Apply source.include and source.exclude, and include_columns and exclude_columns. */
bool cdc_config_captures_table(const cdc_config *config, const char *table);
bool cdc_config_captures_relation(const cdc_config *config, const char *table, bool is_extension_member);
bool cdc_config_captures_column(const cdc_table_options *options, const char *column);
bool cdc_config_hides_columns(const cdc_table_options *options); /* may leave out or mask some */

#endif
