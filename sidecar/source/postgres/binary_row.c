#include "source/postgres/binary_row.h"

#include <stdio.h>

#include "base/memory.h"
#include "printed.h"

enum { TIMESTAMPTZ_OID = 1184, JSONB_VERSION = 1, NUMERIC_HEADER = 8, LONGEST_MOMENT = 64, ANY_SIZE = -1 };

/* Of each type that is read in its own form. */
static const int sizes[] = {
    [CDC_PG_BOOL] = 1,         [CDC_PG_INT2] = 2,        [CDC_PG_INT4] = 4,
    [CDC_PG_INT8] = 8,         [CDC_PG_OID] = 4,         [CDC_PG_FLOAT4] = 4,
    [CDC_PG_FLOAT8] = 8,       [CDC_PG_UUID] = 16,       [CDC_PG_DATE] = 4,
    [CDC_PG_TIMESTAMP] = 8,    [CDC_PG_TIME] = 8,        [CDC_PG_NUMERIC] = ANY_SIZE,
    [CDC_PG_BYTEA] = ANY_SIZE, [CDC_PG_TEXT] = ANY_SIZE, [CDC_PG_NAME] = ANY_SIZE,
    [CDC_PG_JSONB] = ANY_SIZE,
};

static cdc_pg_type native_type(const cdc_column *column)
{
    cdc_pg_type type = cdc_pg_type_of(column->type_oid);
    bool native =
        column->shape != CDCPROTO__SHAPE__SHAPE_ARRAY && type < CDC_COUNT_OF(sizes) && sizes[type] != 0;

    return native ? type : CDC_PG_OTHER;
}

bool cdc_pg_binary_is_native(const cdc_column *column)
{
    return native_type(column) != CDC_PG_OTHER;
}

void cdc_pg_binary_select(const cdc_column *column, const char *name, const char *printer, cdc_buffer *sql)
{
    if (cdc_pg_binary_is_native(column))
        cdc_buffer_append_text(sql, name);
    else if (printer[0] != 0)
        cdc_buffer_format(sql, "%s(%s)", printer, name);
    else /* A cast to text need not be what the type prints, and a composite of NULLs IS NULL. */
        cdc_buffer_format(sql, "CASE WHEN num_nulls(%s) = 0 THEN concat(%s) END", name, name);
}

static bool put_numeric(cdc_buffer *out, cdc_place place, cdc_bytes value)
{
    if (value.size < NUMERIC_HEADER)
        return false;
    cdc_numeric number = {
        .count = (uint16_t)cdc_pg_binary_integer(value.data, 2),
        .weight = (int)cdc_pg_binary_integer(value.data + 2, 2),
        .sign = (cdc_numeric_sign)cdc_pg_binary_integer(value.data + 4, 2),
        .scale = (uint16_t)cdc_pg_binary_integer(value.data + 6, 2),
        .groups = value.data + NUMERIC_HEADER,
        .in_network_order = true,
    };
    if (value.size != NUMERIC_HEADER + 2 * (size_t)number.count)
        return false;
    cdc_put_numeric(out, place, &number);
    return true;
}

static void put_real(cdc_buffer *out, cdc_place place, cdc_bytes value)
{
    if (value.size == sizeof(float)) {
        union {
            int32_t bits;
            float real;
        } narrow = {(int32_t)cdc_pg_binary_integer(value.data, sizeof(float))};

        cdc_put_float(out, place, narrow.real);
        return;
    }
    union {
        int64_t bits;
        double real;
    } wide = {cdc_pg_binary_integer(value.data, sizeof(double))};

    cdc_put_double(out, place, wide.real);
}

static cdc_date date_of(int64_t days_since_2000)
{
    return cdc_date_of_days(days_since_2000 + CDC_SECONDS_1970_TO_2000 / CDC_SECONDS_PER_DAY);
}

static bool put_time(cdc_buffer *out, cdc_place place, int64_t microseconds)
{
    uint8_t text[LONGEST_MOMENT];

    if (microseconds < 0 || microseconds > CDC_MICROS_PER_DAY)
        return false;
    cdc_put_string(out, place,
                   (cdc_bytes){text, (size_t)(cdc_write_time(text, (uint64_t)microseconds) - text)});
    return true;
}

/* Takes a value of the type's size. */
static bool put_native(cdc_encoder *encoder, cdc_place place, cdc_pg_type type, cdc_bytes value)
{
    cdc_buffer *out = encoder->out;

    switch (type) {
    case CDC_PG_BOOL:
        cdc_put_integer(out, place, value.data[0] != 0);
        return true;
    case CDC_PG_INT2:
        cdc_put_integer(out, place, cdc_pg_binary_integer(value.data, 2));
        return true;
    case CDC_PG_INT4:
        cdc_put_integer(out, place, cdc_pg_binary_integer(value.data, 4));
        return true;
    case CDC_PG_OID:
        cdc_put_integer(out, place, (uint32_t)cdc_pg_binary_integer(value.data, 4));
        return true;
    case CDC_PG_INT8:
        cdc_put_integer(out, place, cdc_pg_binary_integer(value.data, 8));
        return true;
    case CDC_PG_FLOAT4:
    case CDC_PG_FLOAT8:
        put_real(out, place, value);
        return true;
    case CDC_PG_NUMERIC:
        return put_numeric(out, place, value);
    case CDC_PG_BYTEA:
        cdc_put_string(out, place, value);
        return true;
    case CDC_PG_UUID:
        cdc_put_uuid(out, place, value.data);
        return true;
    case CDC_PG_DATE:
        cdc_date date = date_of(cdc_pg_binary_integer(value.data, 4));

        cdc_put_date(encoder, place, (int32_t)date.year, date.month, date.day);
        return true;
    case CDC_PG_TIMESTAMP:
        cdc_put_timestamp(encoder, place, cdc_pg_binary_integer(value.data, 8));
        return true;
    case CDC_PG_TIME:
        return put_time(out, place, cdc_pg_binary_integer(value.data, 8));
    default:
        return false;
    }
}

/* A date or a timestamp, as PostgreSQL prints it. */
static void print_moment(const cdc_column *column, cdc_bytes value, char text[static LONGEST_MOMENT])
{
    bool is_date = value.size == sizeof(int32_t);
    int64_t count = is_date ? cdc_pg_binary_integer(value.data, 4) : cdc_pg_binary_integer(value.data, 8);
    int64_t highest = is_date ? INT32_MAX : INT64_MAX;
    uint8_t time[LONGEST_MOMENT / 2] = "";

    if (count == highest || count == -highest - 1) {
        (void)snprintf(text, LONGEST_MOMENT, "%sinfinity", count < 0 ? "-" : "");
        return;
    }
    cdc_date date = date_of(is_date ? count : cdc_floor_divide(count, CDC_MICROS_PER_DAY));

    if (!is_date) {
        time[0] = ' ';
        *cdc_write_time(
            time + 1, (uint64_t)((count % CDC_MICROS_PER_DAY + CDC_MICROS_PER_DAY) % CDC_MICROS_PER_DAY)) = 0;
    }
    (void)snprintf(text, LONGEST_MOMENT, "%04d-%02d-%02d%s%s%s",
                   (int)(date.year > 0 ? date.year : 1 - date.year), date.month, date.day, (char *)time,
                   column->type_oid == TIMESTAMPTZ_OID ? "+00" : "", date.year > 0 ? "" : " BC");
}

/* The caveat of a clamped value holds its text, so the reader of text deals with it. */
[[gnu::noinline]] static bool encode_clamped(cdc_pg_text *reader, const cdc_column *column, cdc_bytes value,
                                             cdc_buffer *row, cdc_buffer *caveats, cdc_error *error)
{
    char text[LONGEST_MOMENT];

    print_moment(column, value, text);
    return cdc_pg_text_encode(reader, column, 0, cdc_text_bytes(text), false, row, caveats, error);
}

[[gnu::noinline]] static bool fail_malformed(const cdc_column *column, cdc_error *error)
{
    cdc_fail(error, CDC_ERROR_TABLE, "column \"%s\" gave bytes that its type does not send", column->name);
    cdc_detail(error, "The type's OID is %u.", column->type_oid);
    return cdc_hint(error, "Connect to PostgreSQL itself, with no proxy that rewrites results.");
}

bool cdc_pg_binary_encode(cdc_pg_text *reader, const cdc_column *column, char delimiter, cdc_bytes value,
                          cdc_buffer *row, cdc_buffer *caveats, cdc_error *error)
{
    cdc_pg_type type = native_type(column);
    cdc_encoder encoder = {.out = row};
    size_t start = row->size;

    if (type == CDC_PG_JSONB) {
        if (value.size == 0 || value.data[0] != JSONB_VERSION)
            return fail_malformed(column, error);
        value = (cdc_bytes){value.data + 1, value.size - 1};
    }
    if (type == CDC_PG_OTHER || type == CDC_PG_TEXT || type == CDC_PG_NAME || type == CDC_PG_JSONB)
        return cdc_pg_text_encode(reader, column, delimiter, value, false, row, caveats, error);
    if ((sizes[type] != ANY_SIZE && value.size != (size_t)sizes[type]) ||
        !put_native(&encoder, cdc_pg_place_of(column), type, value))
        return fail_malformed(column, error);
    if (!encoder.clamped)
        return true;
    row->size = start;
    return encode_clamped(reader, column, value, row, caveats, error);
}
