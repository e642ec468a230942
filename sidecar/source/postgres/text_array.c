#include "text_array.h"

#include "text_scalar.h"

typedef struct {
    cdc_encoder *encoder;
    cdc_buffer *unquoted;
    cdc_pg_type type;
    char delimiter;
    cdc_bytes rest;
    cdc_array array;
    uint64_t elements;
} array_reader;

/* Such as [0:1][1:3]=, which is printed only if a lower bound is not 1. */
static bool take_bounds(array_reader *reader)
{
    cdc_array *array = &reader->array;

    while (cdc_pg_take(&reader->rest, '[')) {
        int64_t lower = 0;
        int64_t upper = 0;

        if (array->dimensions == CDC_ARRAY_MAX_DIMENSIONS ||
            !cdc_pg_take_integer(&reader->rest, INT32_MIN, INT32_MAX, &lower) ||
            !cdc_pg_take(&reader->rest, ':') ||
            !cdc_pg_take_integer(&reader->rest, INT32_MIN, INT32_MAX, &upper) ||
            !cdc_pg_take(&reader->rest, ']') || upper < lower || upper - lower >= INT32_MAX)
            return false;
        array->lower_bounds[array->dimensions] = (int32_t)lower;
        array->lengths[array->dimensions++] = (int32_t)(upper - lower + 1);
    }
    return cdc_pg_take(&reader->rest, '=');
}

static bool count_dimensions(array_reader *reader)
{
    cdc_array *array = &reader->array;

    for (cdc_bytes text = reader->rest; cdc_pg_take(&text, '{');) {
        if (array->dimensions == CDC_ARRAY_MAX_DIMENSIONS)
            return false;
        array->lower_bounds[array->dimensions++] = 1;
    }
    return true;
}

/* Starts after the opening quote. */
static bool take_quoted(array_reader *reader, cdc_bytes *element)
{
    cdc_bytes text = reader->rest;
    uint8_t *unquoted = cdc_buffer_reserve(reader->unquoted, text.size);
    size_t size = 0;
    size_t at = 0;

    for (; at < text.size && text.data[at] != '"'; at++) {
        if (text.data[at] == '\\' && at + 1 < text.size)
            at++;
        unquoted[size++] = text.data[at];
    }
    *element = (cdc_bytes){unquoted, size};
    reader->rest = (cdc_bytes){text.data + at, text.size - at};
    return cdc_pg_take(&reader->rest, '"');
}

static bool take_bare(array_reader *reader, cdc_bytes *element)
{
    cdc_bytes text = reader->rest;
    size_t size = 0;

    while (size < text.size && text.data[size] != (uint8_t)reader->delimiter && text.data[size] != '}' &&
           text.data[size] != '{')
        size++;
    *element = (cdc_bytes){text.data, size};
    reader->rest = (cdc_bytes){text.data + size, text.size - size};
    return size > 0;
}

static bool take_element(array_reader *reader)
{
    uint64_t index = reader->elements++;
    bool quoted = cdc_pg_take(&reader->rest, '"');
    cdc_bytes element = {};

    if (!(quoted ? take_quoted(reader, &element) : take_bare(reader, &element)))
        return false;
    if (!quoted && cdc_bytes_equal(element, cdc_text_bytes("NULL"))) {
        cdc_put_varint(reader->array.null_indexes, index);
        return true;
    }
    return cdc_pg_text_put_scalar(reader->encoder, reader->array.element, reader->type, element);
}

/* Every list at one depth must be as long as the first. */
static bool take_list(array_reader *reader, int depth)
{
    int32_t *length = &reader->array.lengths[depth];
    int32_t count = 0;

    if (!cdc_pg_take(&reader->rest, '{'))
        return false;
    do {
        if (!(depth + 1 < reader->array.dimensions ? take_list(reader, depth + 1) : take_element(reader)))
            return false;
        count++;
    } while (cdc_pg_take(&reader->rest, reader->delimiter));
    if (*length == 0)
        *length = count;
    return *length == count && cdc_pg_take(&reader->rest, '}');
}

bool cdc_pg_text_put_array(cdc_encoder *encoder, cdc_pg_array_space *space, uint32_t number, cdc_pg_type type,
                           char delimiter, cdc_bytes text)
{
    array_reader reader = {
        .encoder = encoder, .unquoted = &space->unquoted, .type = type, .delimiter = delimiter, .rest = text};

    cdc_array_open(&reader.array, encoder->out, number, cdc_value_type_of(type, -1).kind,
                   &space->null_indexes);
    if (!cdc_bytes_equal(text, cdc_text_bytes("{}"))) {
        bool has_bounds = text.size > 0 && text.data[0] == '[';

        if (!(has_bounds ? take_bounds(&reader) : count_dimensions(&reader)) || !take_list(&reader, 0) ||
            reader.rest.size > 0)
            return false;
    }
    cdc_array_close(&reader.array, encoder->out);
    return true;
}
