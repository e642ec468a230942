#include "row.h"

#include "access/detoast.h"
#include "catalog/pg_enum.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/cash.h"
#include "utils/datetime.h"
#include "utils/syscache.h"
#include "utils/uuid.h"

#include "fields.h"
#include "output.h"
#include "print.h"

/* A frame is one allocation, which the server limits to 1 GB. */
constexpr size_t LARGEST_CHANGE = 512 * 1024 * 1024;

cdc_rows *cdc_rows_create(cdc_charset *charset)
{
    cdc_rows *rows = palloc0(sizeof *rows);

    rows->charset = charset;
    /* A buffer stays in the memory context that it was first given room in. */
    cdc_buffer_grow(&rows->new_row, 0);
    cdc_buffer_grow(&rows->old_row, 0);
    cdc_buffer_grow(&rows->notes, 0);
    cdc_buffer_grow(&rows->null_indexes, 0);
    return rows;
}

static bool has_room(cdc_rows *rows, size_t extra)
{
    size_t size = rows->new_row.size + rows->old_row.size + rows->notes.size + extra;

    if (size > LARGEST_CHANGE)
        rows->omitted_bytes = Max(rows->omitted_bytes, size);
    return rows->omitted_bytes == 0;
}

CDC_INLINE cdc_bytes varlena_bytes(Datum value)
{
    struct varlena *stored = (struct varlena *)DatumGetPointer(value);

    if (VARATT_IS_COMPRESSED(stored) || VARATT_IS_EXTERNAL(stored))
        stored = pg_detoast_datum_packed(stored);
    return (cdc_bytes){(const uint8_t *)VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored)};
}

static void put_date(cdc_encoder *encoder, cdc_place place, DateADT date)
{
    int year = DATE_IS_NOEND(date) ? CDC_YEAR_INFINITY : CDC_YEAR_MINUS_INFINITY;
    int month = 1;
    int day = 1;

    if (!DATE_NOT_FINITE(date))
        j2date(date + POSTGRES_EPOCH_JDATE, &year, &month, &day);
    cdc_put_date(encoder, place, year, month, day);
}

static void put_enum(cdc_rows *rows, cdc_encoder *encoder, cdc_place place, Datum value)
{
    HeapTuple label = SearchSysCache1(ENUMOID, value);

    if (!HeapTupleIsValid(label)) {
        rows->unprintable = true;
        return;
    }
    cdc_put_text(encoder, place, cdc_text_bytes(NameStr(((Form_pg_enum)GETSTRUCT(label))->enumlabel)));
    ReleaseSysCache(label);
}

static void put_output(cdc_rows *rows, cdc_encoder *encoder, cdc_column_plan *column, cdc_place place,
                       Datum value)
{
    char *text = column->type == CDC_PG_JSONB
                     ? cdc_output_plain_text(&column->element_output, value)
                     : cdc_output_text(&column->element_output, value, &rows->settings_pinned);

    if (text == nullptr) {
        rows->unprintable = true;
        return;
    }
    cdc_bytes bytes = cdc_text_bytes(text);

    if (has_room(rows, bytes.size))
        cdc_put_text(encoder, place, bytes);
}

CDC_INLINE void put_scalar(cdc_rows *rows, cdc_encoder *encoder, cdc_column_plan *column, cdc_place place,
                           Datum value)
{
    cdc_buffer *out = encoder->out;

    switch (column->type) {
    case CDC_PG_BOOL:
        cdc_put_integer(out, place, DatumGetBool(value));
        break;
    case CDC_PG_INT2:
        cdc_put_integer(out, place, DatumGetInt16(value));
        break;
    case CDC_PG_INT4:
        cdc_put_integer(out, place, DatumGetInt32(value));
        break;
    case CDC_PG_INT8:
        cdc_put_integer(out, place, DatumGetInt64(value));
        break;
    case CDC_PG_OID:
        cdc_put_integer(out, place, DatumGetObjectId(value));
        break;
    case CDC_PG_FLOAT4:
        cdc_put_float(out, place, DatumGetFloat4(value));
        break;
    case CDC_PG_FLOAT8:
        cdc_put_double(out, place, DatumGetFloat8(value));
        break;
    case CDC_PG_NUMERIC:
        cdc_print_numeric(out, place, varlena_bytes(value));
        break;
    case CDC_PG_MONEY:
        cdc_print_money(out, place, DatumGetCash(value), column->value.scale);
        break;
    case CDC_PG_BYTEA:
        cdc_put_string(out, place, varlena_bytes(value));
        break;
    case CDC_PG_TEXT:
        cdc_put_text(encoder, place, varlena_bytes(value));
        break;
    case CDC_PG_NAME:
        cdc_put_text(encoder, place, cdc_text_bytes(NameStr(*DatumGetName(value))));
        break;
    case CDC_PG_UUID:
        cdc_put_uuid(out, place, DatumGetUUIDP(value)->data);
        break;
    case CDC_PG_ENUM:
        put_enum(rows, encoder, place, value);
        break;
    case CDC_PG_DATE:
        put_date(encoder, place, DatumGetDateADT(value));
        break;
    case CDC_PG_TIMESTAMP:
        cdc_put_timestamp(encoder, place, DatumGetTimestamp(value));
        break;
    case CDC_PG_TIME:
        cdc_print_time(out, place, DatumGetTimeADT(value));
        break;
    case CDC_PG_TIMETZ:
        cdc_print_timetz(out, place, DatumGetTimeTzADTP(value));
        break;
    case CDC_PG_INTERVAL:
        cdc_print_interval(out, place, DatumGetIntervalP(value));
        break;
    case CDC_PG_JSONB:
    case CDC_PG_OTHER:
        put_output(rows, encoder, column, place, value);
        break;
    }
}

static void put_array(cdc_rows *rows, cdc_encoder *encoder, cdc_column_plan *column, cdc_place place,
                      Datum value)
{
    ArrayType *stored = DatumGetArrayTypeP(value);
    ArrayMetaState element_type = {
        .element_type = ARR_ELEMTYPE(stored),
        .typlen = column->element_length,
        .typbyval = column->element_by_value,
        .typalign = column->element_alignment,
    };
    ArrayIterator elements = array_create_iterator(stored, 0, &element_type);
    cdc_array array;
    Datum element = 0;
    bool is_null = false;

    cdc_array_open(&array, encoder->out, place.number, column->value.kind, &rows->null_indexes);
    for (uint64_t i = 0; has_room(rows, 0) && array_iterate(elements, &element, &is_null); i++) {
        CHECK_FOR_INTERRUPTS();
        if (is_null)
            cdc_put_varint(array.null_indexes, i);
        else
            put_scalar(rows, encoder, column, array.element, element);
    }
    array.dimensions = ARR_NDIM(stored);
    memcpy(array.lengths, ARR_DIMS(stored), sizeof(int32_t) * (size_t)array.dimensions);
    memcpy(array.lower_bounds, ARR_LBOUND(stored), sizeof(int32_t) * (size_t)array.dimensions);
    if (rows->omitted_bytes == 0)
        cdc_array_close(&array, encoder->out);
}

CDC_INLINE void put_value(cdc_rows *rows, cdc_encoder *encoder, cdc_column_plan *column, cdc_place place,
                          Datum value)
{
    if (column->is_array)
        put_array(rows, encoder, column, place, value);
    else
        put_scalar(rows, encoder, column, place, value);
}

/* The field that was written from `start` on does not hold its value: says so in a caveat. */
static pg_noinline void add_caveat(cdc_rows *rows, cdc_buffer *row, size_t start, cdc_column_plan *column,
                                   Datum value)
{
    bool in_old_row = row == &rows->old_row;
    char *text =
        rows->unprintable ? nullptr : cdc_output_text(&column->output, value, &rows->settings_pinned);

    rows->unprintable = false;
    if (text == nullptr) {
        row->size = start;
        cdc_put_unavailable(&rows->notes, column->place.number, in_old_row);
    } else if (has_room(rows, 2 * strlen(text))) {
        cdc_clamp clamp = cdc_clamp_open(&rows->notes, rows->charset, column->place.number,
                                         column->value.kind, cdc_text_bytes(text), in_old_row);

        put_value(rows, &clamp.encoder, column, clamp.key_form, value);
        cdc_clamp_close(&clamp);
    }
}

/* What such a pointer names may have been vacuumed away, so it must never be followed. */
static bool is_on_disk(const cdc_column_plan *column, Datum value)
{
    return column->is_varlena && VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value));
}

static bool has_value(const cdc_tuple *tuple, const cdc_column_plan *column)
{
    return !tuple->nulls[column->attribute] && !is_on_disk(column, tuple->values[column->attribute]);
}

static void add_unchanged(cdc_rows *rows, const cdc_column_plan *column, Datum pointer)
{
    size_t start = cdc_open_field(&rows->notes, CDC_CHANGE_UNCHANGED);

    cdc_put_varint_field(&rows->notes, CDC_UNCHANGED_COLUMN, column->place.number);
    cdc_put_varint_field(&rows->notes, CDC_UNCHANGED_SIZE, toast_raw_datum_size(pointer) - VARHDRSZ);
    cdc_close_field(&rows->notes, start);
}

/* Adds the whole key or nothing. */
static void add_locator(cdc_rows *rows, const cdc_plan *plan)
{
    size_t start = rows->notes.size;

    for (int i = 0; i < list_length(plan->key); i++) {
        cdc_column_plan *column = list_nth(plan->key, i);
        char *text = nullptr;

        if (has_value(&rows->new_tuple, column))
            text = cdc_output_text(&column->output, rows->new_tuple.values[column->attribute],
                                   &rows->settings_pinned);
        if (text == nullptr) {
            rows->notes.size = start;
            return;
        }
        cdc_put_bytes_field(&rows->notes, CDC_CHANGE_LOCATOR, cdc_text_bytes(text));
    }
}

/* Values that the WAL only points to are taken from `earlier`. Returns false if any could not be. */
static bool put_row(cdc_rows *rows, const cdc_plan *plan, cdc_tuple *tuple, const cdc_tuple *earlier,
                    cdc_buffer *row)
{
    cdc_encoder encoder = {.out = row, .charset = rows->charset};
    cdc_column_plan *end = plan->columns + plan->column_count;
    bool whole = true;

    for (cdc_column_plan *column = plan->columns; column < end; column++) {
        if (tuple->nulls[column->attribute] || column->is_excluded)
            continue;
        Datum value = tuple->values[column->attribute];
        size_t start = row->size;

        if (column->is_varlena) {
            if (is_on_disk(column, value) && earlier != nullptr && has_value(earlier, column))
                value = tuple->values[column->attribute] = earlier->values[column->attribute];
            if (is_on_disk(column, value)) {
                if (row == &rows->old_row)
                    cdc_put_unavailable(&rows->notes, column->place.number, true);
                else
                    add_unchanged(rows, column, value);
                whole = false;
                continue;
            }
            Pointer stored = DatumGetPointer(value);

            if ((VARATT_IS_EXTERNAL(stored) || VARATT_IS_COMPRESSED(stored)) &&
                !has_room(rows, toast_raw_datum_size(value)))
                break;
        }
        put_value(rows, &encoder, column, column->place, value);
        if (unlikely(encoder.clamped | rows->unprintable)) {
            add_caveat(rows, row, start, column, value);
            encoder.clamped = false;
        }
    }
    return whole;
}

void cdc_rows_encode(cdc_rows *rows, const cdc_plan *plan, TupleDesc columns, HeapTuple new_tuple,
                     HeapTuple old_tuple)
{
    rows->new_row.size = 0;
    rows->old_row.size = 0;
    rows->notes.size = 0;
    rows->omitted_bytes = 0;
    if (old_tuple != nullptr) {
        heap_deform_tuple(old_tuple, columns, rows->old_tuple.values, rows->old_tuple.nulls);
        put_row(rows, plan, &rows->old_tuple, nullptr, &rows->old_row);
    }
    if (new_tuple != nullptr) {
        heap_deform_tuple(new_tuple, columns, rows->new_tuple.values, rows->new_tuple.nulls);
        if (!put_row(rows, plan, &rows->new_tuple, old_tuple != nullptr ? &rows->old_tuple : nullptr,
                     &rows->new_row))
            add_locator(rows, plan);
    }
    has_room(rows, 0);
}
