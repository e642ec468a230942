/* types.h - how each PostgreSQL type is encoded, for the plugin and for the sidecar's reader of text. */
#ifndef CDC_TYPES_H
#define CDC_TYPES_H

#include <stdint.h>

/* The settings that change how a value prints, with the value that both programs give each. They also set
 * lc_monetary: to C, unless the database's gives money another scale than CDC_DEFAULT_MONEY_SCALE. */
#define CDC_PINNED_SETTINGS(X)                                                                               \
    X("DateStyle", "ISO,MDY")                                                                                \
    X("IntervalStyle", "iso_8601")                                                                           \
    X("TimeZone", "UTC")                                                                                     \
    X("extra_float_digits", "1")                                                                             \
    X("bytea_output", "hex")                                                                                 \
    X("search_path", "pg_catalog")                                                                           \
    X("quote_all_identifiers", "off")

enum { CDC_DEFAULT_MONEY_SCALE = 2, CDC_MAX_MONEY_SCALE = 10 };

/* Numbered as Kind in cdcproto.proto, whose generated code the plugin does without. */
typedef enum {
    CDC_KIND_INT32 = 1,
    CDC_KIND_INT64,
    CDC_KIND_FLOAT,
    CDC_KIND_DOUBLE,
    CDC_KIND_BOOL,
    CDC_KIND_BYTES,
    CDC_KIND_STRING,
    CDC_KIND_DECIMAL,
    CDC_KIND_DATE,
    CDC_KIND_TIMESTAMP,
    CDC_KIND_TIME,
} cdc_value_kind;

typedef enum {
    CDC_PG_OTHER, /* a string: whatever the type prints */
    CDC_PG_BOOL,
    CDC_PG_INT2,
    CDC_PG_INT4,
    CDC_PG_INT8,
    CDC_PG_OID,
    CDC_PG_FLOAT4,
    CDC_PG_FLOAT8,
    CDC_PG_NUMERIC,
    CDC_PG_MONEY,
    CDC_PG_BYTEA,
    CDC_PG_TEXT, /* stored as its own text */
    CDC_PG_NAME,
    CDC_PG_UUID,
    CDC_PG_JSONB,
    CDC_PG_ENUM, /* has no fixed OID: only the catalog tells it from CDC_PG_OTHER */
    CDC_PG_DATE,
    CDC_PG_TIMESTAMP,
    CDC_PG_TIME,
    CDC_PG_TIMETZ,
    CDC_PG_INTERVAL,
} cdc_pg_type;

typedef struct {
    cdc_value_kind kind;
    uint32_t precision;
    int32_t scale;
} cdc_value_type;

/* Built-in types keep their OIDs in every release. Resolve domains first. */
static inline cdc_pg_type cdc_pg_type_of(uint32_t oid)
{
    static const uint8_t built_in[] = {
        [16] = CDC_PG_BOOL,        [17] = CDC_PG_BYTEA,      [19] = CDC_PG_NAME,
        [20] = CDC_PG_INT8,        [21] = CDC_PG_INT2,       [23] = CDC_PG_INT4,
        [25] = CDC_PG_TEXT,        [26] = CDC_PG_OID,        [114] = CDC_PG_TEXT, /* json */
        [700] = CDC_PG_FLOAT4,     [701] = CDC_PG_FLOAT8,    [790] = CDC_PG_MONEY,
        [1042] = CDC_PG_TEXT, /* character */
        [1043] = CDC_PG_TEXT, /* character varying */
        [1082] = CDC_PG_DATE,      [1083] = CDC_PG_TIME,     [1114] = CDC_PG_TIMESTAMP,
        [1184] = CDC_PG_TIMESTAMP, [1186] = CDC_PG_INTERVAL, [1266] = CDC_PG_TIMETZ,
        [1700] = CDC_PG_NUMERIC,   [2950] = CDC_PG_UUID,     [3802] = CDC_PG_JSONB,
    };

    return oid < sizeof built_in ? (cdc_pg_type)built_in[oid] : CDC_PG_OTHER;
}

/* money has no modifier, so its `typmod` is its scale, or -1 for the default. */
cdc_value_type cdc_value_type_of(cdc_pg_type type, int32_t typmod);

#endif
