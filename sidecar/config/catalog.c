#include "config/catalog.h"

#include <stdio.h>

#include "base/memory.h"
#include "config/config.h"
#include "config/spelling.h"

#define AT(type, field) CDC_OPTION_##type, offsetof(cdc_config, field)
#define TABLE_AT(type, field) CDC_OPTION_##type, offsetof(cdc_table_options, field)
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, nullptr})

static const cdc_option pipeline_options[] = {
    {"name", AT(TEXT, name), .fallback = "cdcproto",
     .help = "Names the replication slot, the state topic and, by default, every topic. Lower-case letters, "
             "digits and underscores, at most 48."},
    {"source.url", AT(TEXT, source.url), .secret = true,
     .help = "What to read: postgresql://USER@HOST/DATABASE with any libpq parameters, odbc: and a "
             "connection string, or file: and a path."},
    {"source.password", AT(TEXT, source.password), .secret = true,
     .help = "The database password. It outranks one in the URL."},
    {"source.include", AT(LIST, source.include),
     .help = "Patterns of schema.table to capture. Unset: every logged table that no extension owns."},
    {"source.exclude", AT(LIST, source.exclude),
     .help = "Patterns of schema.table to leave out, even if source.include matches."},
    {"source.snapshot", AT(CHOICE, source.snapshot), .fallback = "initial",
     CHOICES("initial", "never", "only"),
     .help = "Whether the rows that are already there are published: before the changes, not at all, or "
             "with no changes after them."},
    {"source.readers", AT(INTEGER, source.readers), .fallback = "2", .min = 1, .max = 64,
     .help = "Connections that read a table in parallel during a snapshot or resync."},
    {"source.plugin", AT(CHOICE, source.plugin), .fallback = "cdcproto", CHOICES("cdcproto", "pgoutput"),
     .help = "The output plugin. pgoutput is for servers that cannot load cdcproto's."},
    {"source.publication", AT(TEXT, source.publication),
     .help = "The publication that pgoutput reads. Unset: the pipeline's name."},
    {"source.read_ahead", AT(BOOL, source.read_ahead), .fallback = "true",
     .help = "Lets the plugin decode WAL in runs while it is behind, on PostgreSQL 15 and later."},
    {},
};

static const cdc_option kafka_options[] = {
    {"kafka.brokers", AT(TEXT, kafka.brokers),
     .help = "HOST:PORT of one or more brokers, separated by commas. Unset: JSON lines on standard output."},
    {"kafka.delivery", AT(CHOICE, kafka.delivery), .fallback = "exactly-once",
     CHOICES("exactly-once", "at-least-once"),
     .help = "at-least-once uses no Kafka transactions, so a crash can repeat records."},
    {"kafka.commit_ms", AT(INTEGER, kafka.commit_ms), .fallback = "25", .min = 1, .max = 10000,
     .help = "How long a Kafka transaction gathers records once the pipeline has caught up."},
    {"kafka.replication_factor", AT(INTEGER, kafka.replication_factor), .fallback = "0", .max = INT16_MAX,
     .help = "Replicas of the topics that cdcproto creates. 0: three if there are enough brokers, or the "
             "brokers' default if that is higher."},
    {"kafka.max_record_bytes", AT(INTEGER, kafka.max_record_bytes), .fallback = "8388608", .min = 1024,
     .max = 1000000000, .help = "The largest record. The topics that cdcproto creates accept this size."},
    {"kafka.properties", AT(MAP, kafka.properties), .secret = true,
     .help = "Properties for librdkafka, such as security.protocol. One that could lose records is refused."},
    {"commits.records", AT(CHOICE, commits.records), .fallback = "none",
     CHOICES("none", "last-table", "each-table"),
     .help = "Publishes a record with row counts after each source transaction: one for its last table, or "
             "one for each."},
    {"commits.topic", AT(TEXT, commits.topic), .fallback = "{name}.commits",
     .help = "The topic for commit records."},
    {"messages.prefixes", AT(LIST, messages.prefixes),
     .help = "The prefixes of pg_logical_emit_message to publish. Unset: none."},
    {"messages.topic", AT(TEXT, messages.topic), .fallback = "{name}.messages.{prefix}",
     .help = "The topic for those messages."},
    {},
};

static const cdc_option registry_options[] = {
    {"registry.url", AT(TEXT, registry.url), .secret = true,
     .help = "The Schema Registry's URL, which may have a path."},
    {"registry.user", AT(TEXT, registry.user), .help = "The user or API key for basic authentication."},
    {"registry.password", AT(TEXT, registry.password), .secret = true, .help = "That user's password."},
    {"registry.token", AT(TEXT, registry.token), .secret = true, .help = "A bearer token."},
    {"registry.ca_file", AT(TEXT, registry.ca_file),
     .help = "A PEM file of the authorities that may sign the registry's certificate. Unset: the system's."},
    {"registry.certificate_file", AT(TEXT, registry.certificate_file),
     .help = "A client certificate, as PEM."},
    {"registry.key_file", AT(TEXT, registry.key_file), .help = "That certificate's private key, as PEM."},
    {"registry.headers", AT(MAP, registry.headers), .secret = true,
     .help = "HTTP headers to send with every request."},
    {},
};

static const cdc_option monitoring_options[] = {
    {"http.listen", AT(TEXT, http.listen),
     .help = "ADDRESS:PORT on which `run` serves /metrics, /healthz, /readyz and /status. Unset: none."},
    {"http.stuck_seconds", AT(INTEGER, http.stuck_seconds), .fallback = "300", .min = 1, .max = 86400,
     .help = "/healthz fails once the pipeline has neither worked nor waited for a service for this long."},
    {"log.format", AT(CHOICE, log.format), .fallback = "text", CHOICES("text", "json"),
     .help = "How the log on standard error is written."},
    {"log.level", AT(CHOICE, log.level), .fallback = "info", CHOICES("debug", "info", "warning", "error"),
     .help = "The least serious events to log."},
    {},
};

static const cdc_option table_options[] = {
    {"topic", TABLE_AT(TEXT, topic), .fallback = "{name}.{schema}.{table}",
     .help = "The table's topic. One that tables share is an event log: no tombstones, no compaction."},
    {"partitions", TABLE_AT(INTEGER, partitions), .fallback = "0", .max = 100000,
     .help = "Partitions of a topic that cdcproto creates. 0: the broker's default."},
    {"partition", TABLE_AT(CHOICE, partition), .fallback = "key", CHOICES("key", "table", "round-robin"),
     .help = "What picks a record's partition. Only key gives a compacted topic."},
    {"images", TABLE_AT(CHOICE, images), .fallback = "after", CHOICES("after", "both", "separate"),
     .help = "What an update publishes: the new row, both rows in one record, or a record for each. The "
             "last two need the whole old row."},
    {"deletes", TABLE_AT(CHOICE, deletes), .fallback = "tombstone", CHOICES("tombstone", "event", "both"),
     .help = "What a delete publishes on a keyed topic."},
    {"headers", TABLE_AT(BOOL, headers), .fallback = "false",
     .help = "Adds the cdc.op and cdc.position headers, which tombstones always have, to every record."},
    {"key", TABLE_AT(LIST, key),
     .help = "The key's columns. Unset: the primary key if the replica identity covers it, else that index."},
    {"distribute_by", TABLE_AT(LIST, distribute_by),
     .help = "Columns whose values alone pick the partition. They join the key."},
    {"include_columns", TABLE_AT(LIST, include_columns),
     .help = "Patterns of columns to publish. Unset: all."},
    {"exclude_columns", TABLE_AT(LIST, exclude_columns), .help = "Patterns of columns to leave out."},
    {"optional_columns", TABLE_AT(LIST, optional_columns),
     .help =
         "Entries of exclude_columns, mask.redact and mask.hash that may match no column yet. Any other that "
         "matches none is an error."},
    {"unmasked_columns", TABLE_AT(LIST, unmasked_columns),
     .help =
         "Names of columns to publish although they had a masked or excluded name before, or are in a list "
         "under defaults that the section replaces."},
    {"optional", TABLE_AT(BOOL, optional), .fallback = "false",
     .help = "The section's table may not exist yet. Otherwise a section that names no captured table is an "
             "error."},
    {"resync", TABLE_AT(CHOICE, resync), .fallback = "auto", CHOICES("auto", "manual"),
     .help = "When values change with no row events, as in a rewrite: read the table again, or mark it "
             "stale until `cdcproto resync`."},
    {"on_table_error", TABLE_AT(CHOICE, on_table_error), .fallback = "stop", CHOICES("stop", "park"),
     .help = "When a table cannot be published: stop the pipeline, or set the table aside and resync it "
             "once it is mended."},
    {"oversize", TABLE_AT(CHOICE, oversize), .fallback = "stop", CHOICES("stop", "dead-letter"),
     .help = "A record over kafka.max_record_bytes is a table error, or goes in pieces to the topic "
             "{name}.dead-letters."},
    {},
};

static const cdc_option_group groups[] = {
    {"Pipeline and source", pipeline_options, 0, false},
    {"Kafka", kafka_options, 0, false},
    {"Schema Registry", registry_options, 0, false},
    {"Monitoring", monitoring_options, 0, false},
    {"Topics and keys, per table", table_options, 0, true},
    {"Formats and layouts, per table", cdc_format_option_table, offsetof(cdc_table_options, record), true},
    {"ODBC sources", cdc_odbc_option_table, offsetof(cdc_config, source.odbc), false},
    {"File sources", cdc_file_option_table, offsetof(cdc_config, source.file), false},
};

bool cdc_option_next(cdc_option_cursor *cursor)
{
    if (cursor->group == nullptr)
        *cursor = (cdc_option_cursor){groups, groups->rows};
    else
        cursor->option++;
    while (cursor->option->key == nullptr) {
        if (++cursor->group == groups + CDC_COUNT_OF(groups))
            return false;
        cursor->option = cursor->group->rows;
    }
    return true;
}

const char *cdc_option_prefix(const cdc_option_cursor *cursor)
{
    return cursor->group->per_table ? "defaults." : "";
}

static const char *last_part(const char *key)
{
    const char *dot = strrchr(key, '.');

    return dot == nullptr ? key : dot + 1;
}

cdc_option_cursor cdc_option_nearest(const char *key, bool per_table_only, size_t *distance)
{
    enum { MISPLACED = 3 }; /* the right word in the wrong section counts as this many edits */
    cdc_option_cursor nearest = {};
    size_t least = SIZE_MAX;

    for (cdc_option_cursor at = {}; cdc_option_next(&at);) {
        char known[128];

        if (per_table_only && !at.group->per_table)
            continue;
        (void)snprintf(known, sizeof known, "%s%s", per_table_only ? "" : cdc_option_prefix(&at),
                       at.option->key);
        size_t edits = cdc_edit_distance(key, known);
        size_t misplaced = MISPLACED + 2 * cdc_edit_distance(last_part(key), last_part(known));
        edits = misplaced < edits ? misplaced : edits;
        if (edits < least) {
            least = edits;
            nearest = at;
        }
    }
    if (distance != nullptr)
        *distance = least;
    return nearest;
}

char *cdc_option_choices(const cdc_option *option)
{
    cdc_buffer text = {};

    for (size_t i = 0; option->choices[i] != nullptr; i++)
        cdc_buffer_format(&text, "%s%s", i > 0 ? ", " : "", option->choices[i]);
    return (char *)cdc_buffer_text(&text);
}
