#include "format/options.h"

#include "format/record.h"

const char *const cdc_format_names[] = {"protobuf", "avro", "json", "csv", nullptr};
const char *const cdc_layout_names[] = {"nested", "flat", "generic", "wrapper", nullptr};

static const char *const payloads[] = {"nested", "flat", "generic", nullptr};
static const char *const dates[] = {"date", "timestamp", nullptr};
static const char *const nullabilities[] = {"wrappers", "optional", nullptr};
static const char *const binaries[] = {"bytes", "base64", "hex", nullptr};
static const char *const zones[] = {"utc", "local", nullptr};
static const char *const clocks[] = {"processing", "source", nullptr};
static const char *const encodings[] = {"binary", "json", nullptr};
static const char *const forms[] = {"logical", "text", nullptr};
static const char *const units[] = {"micros", "millis", "text", nullptr};

#define OPTION(name, kind, member)                                                                           \
    .key = (name), .type = (kind), .offset = offsetof(cdc_format_options, member)
#define CHOICE(name, member, list, first)                                                                    \
    OPTION(name, CDC_OPTION_CHOICE, member), .choices = (list), .fallback = (first)
#define SWITCH(name, member, value) OPTION(name, CDC_OPTION_BOOL, member), .fallback = (value)
#define OP(name, op, letter) OPTION(name, CDC_OPTION_TEXT, ops[op]), .fallback = (letter)

const cdc_option cdc_format_option_table[] = {
    {CHOICE("format", format, cdc_format_names, "protobuf"), .help = "How keys and values are encoded"},
    {CHOICE("layout", layout, cdc_layout_names, "nested"), .help = "The shape of a value"},
    {CHOICE("payload", payload, payloads, "nested"), .help = "The layout inside a wrapper"},
    {OPTION("subject", CDC_OPTION_TEXT, subject),
     .help = "The registry subject of values, a template of {topic} and {table}; unset: {topic}-value"},
    {CHOICE("dates", dates, dates, "date"),
     .help = "Write a date as a date, or as a timestamp at midnight UTC"},
    {CHOICE("nullability", nullability, nullabilities, "wrappers"),
     .help = "Protobuf: a nullable column is a wrapper type, or a plain optional scalar"},
    {CHOICE("binary", binary, binaries, "bytes"),
     .help = "Write binary columns as text; where a format has no bytes, the default is base64"},
    {SWITCH("present_flags", present_flags, "false"),
     .help = "Flat layout: add <column>_present, which tells NULL from a value that the record lacks"},
    {SWITCH("sequence", sequence, "false"), .help = "Add the position as a rising string of decimal digits"},
    {OPTION("omit_metadata", CDC_OPTION_LIST, omit_metadata),
     .help = "Metadata to leave out: op, position, table, transaction, commit_time, caveats, old_key, or *"},
    {OP("ops.insert", CDC_OP_INSERT, "I"), .help = "The op of an insert"},
    {OP("ops.update", CDC_OP_UPDATE, "U"), .help = "The op of an update"},
    {OP("ops.delete", CDC_OP_DELETE, "D"), .help = "The op of a delete event"},
    {OP("ops.before", CDC_OP_BEFORE, "B"), .help = "The op of a separate before image"},
    {OP("ops.read", CDC_OP_READ, "R"), .help = "The op of a row from a snapshot or resync"},
    {OP("ops.truncate", CDC_OP_TRUNCATE, "T"), .help = "The op of a truncate event"},
    {OP("ops.commit", CDC_OP_COMMIT, "C"), .help = "The op of a commit record"},
    {OP("ops.partial", CDC_OP_PARTIAL, "P"), .help = "The op of a row that lacks an unavailable value"},
    {OPTION("mask.redact", CDC_OPTION_LIST, mask.redact), .help = "Columns whose values become [redacted]"},
    {OPTION("mask.hash", CDC_OPTION_LIST, mask.hash),
     .help = "Columns whose values become their HMAC-SHA-256, in hex"},
    {OPTION("mask.key", CDC_OPTION_TEXT, mask.key), .secret = true, .help = "The secret of mask.hash"},
    {OPTION("timestamp.name", CDC_OPTION_TEXT, timestamp.name),
     .help = "Add a metadata field of this name that holds a time as text"},
    {OPTION("timestamp.pattern", CDC_OPTION_TEXT, timestamp.pattern), .fallback = "%Y-%m-%dT%H:%M:%S.%f%z",
     .help = "Its strftime pattern; %f gives microseconds and %L milliseconds"},
    {CHOICE("timestamp.zone", timestamp.zone, zones, "utc"),
     .help = "Its zone; local follows the TZ variable"},
    {CHOICE("timestamp.clock", timestamp.clock, clocks, "processing"),
     .help = "Whether it is the time of encoding, or of the commit at the source"},
    {CHOICE("avro.encoding", avro.encoding, encodings, "binary"),
     .help = "Avro's binary encoding, or its JSON encoding, which uses no registry"},
    {CHOICE("avro.dates", avro.dates, forms, "logical"), .help = "Avro: a date's type"},
    {CHOICE("avro.decimals", avro.decimals, forms, "logical"), .help = "Avro: the type of numeric(p,s)"},
    {CHOICE("avro.times", avro.times, units, "micros"), .help = "Avro: the type of a time of day"},
    {CHOICE("avro.timestamps", avro.timestamps, units, "micros"), .help = "Avro: a timestamp's type"},
    {SWITCH("avro.integers", avro.integers, "false"),
     .help = "Avro: write decimals of scale 0 and up to 18 digits as long"},
    {SWITCH("avro.doc", avro.doc, "true"), .help = "Avro: give each field a doc"},
    {SWITCH("avro.defaults", avro.defaults, "true"),
     .help = "Avro: give each field a default; one that is added later always has it"},
    {SWITCH("json.schema", json_schema, "false"),
     .help = "JSON: register a JSON Schema, and frame records with its id"},
    {OPTION("csv.delimiter", CDC_OPTION_TEXT, csv_delimiter), .fallback = ",",
     .help = "CSV: the character between cells"},
    {},
};
