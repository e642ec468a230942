#include "format/typing.h"

#include <ctype.h>

#include "base/memory.h"
#include "schema/names.h"

static cdc_type arriving_type(const cdc_column *column)
{
    static const cdc_type by_kind[] = {[CDCPROTO__KIND__KIND_INT32] = CDC_TYPE_INT32,
                                       [CDCPROTO__KIND__KIND_INT64] = CDC_TYPE_INT64,
                                       [CDCPROTO__KIND__KIND_FLOAT] = CDC_TYPE_FLOAT,
                                       [CDCPROTO__KIND__KIND_DOUBLE] = CDC_TYPE_DOUBLE,
                                       [CDCPROTO__KIND__KIND_BOOL] = CDC_TYPE_BOOL,
                                       [CDCPROTO__KIND__KIND_BYTES] = CDC_TYPE_BYTES,
                                       [CDCPROTO__KIND__KIND_STRING] = CDC_TYPE_STRING,
                                       [CDCPROTO__KIND__KIND_DECIMAL] = CDC_TYPE_STRING,
                                       [CDCPROTO__KIND__KIND_DATE] = CDC_TYPE_DATE,
                                       [CDCPROTO__KIND__KIND_TIMESTAMP] = CDC_TYPE_TIMESTAMP,
                                       [CDCPROTO__KIND__KIND_TIME] = CDC_TYPE_STRING,
                                       [CDCPROTO__KIND__KIND_GROUP] = CDC_TYPE_MESSAGE};

    return by_kind[column->kind];
}

static cdc_type avro_decimal_type(const cdc_format_options *options, const cdc_column *column)
{
    if (column->precision == 0 || column->precision > CDC_MAX_PRECISION || column->scale < 0 ||
        (uint32_t)column->scale > column->precision || column->shape == CDCPROTO__SHAPE__SHAPE_ARRAY)
        return CDC_TYPE_STRING;
    if (options->avro.integers && column->scale == 0 && column->precision <= CDC_DIGITS_IN_A_LONG)
        return CDC_TYPE_WHOLE_DECIMAL;
    return options->avro.decimals == CDC_AVRO_LOGICAL ? CDC_TYPE_DECIMAL : CDC_TYPE_STRING;
}

/* A type that can lose part of a value is used only where a caveat can name the column. */
static cdc_type avro_type(const cdc_format_options *options, const cdc_column *column, cdc_type type,
                          bool may_round)
{
    if (column->kind == CDCPROTO__KIND__KIND_DECIMAL)
        return avro_decimal_type(options, column);
    if (column->kind == CDCPROTO__KIND__KIND_TIME && may_round && options->avro.times != CDC_AVRO_TIME_TEXT)
        return options->avro.times == CDC_AVRO_MILLIS ? CDC_TYPE_TIME_MILLIS : CDC_TYPE_TIME;
    if ((type == CDC_TYPE_DATE && options->avro.dates == CDC_AVRO_AS_TEXT) ||
        (type == CDC_TYPE_TIMESTAMP && options->avro.timestamps == CDC_AVRO_TIME_TEXT))
        return CDC_TYPE_STRING;
    if (type == CDC_TYPE_TIMESTAMP && options->avro.timestamps == CDC_AVRO_MILLIS && may_round)
        return CDC_TYPE_TIMESTAMP_MILLIS;
    return type;
}

cdc_type cdc_column_type(const cdc_typing *typing, const cdc_column *column, bool in_row)
{
    const cdc_format_options *options = &typing->options->record;
    cdc_type type = arriving_type(column);

    if (typing->use != CDC_USE_ROW && (type == CDC_TYPE_INT32 || type == CDC_TYPE_FLOAT))
        return type == CDC_TYPE_INT32 ? CDC_TYPE_INT64 : CDC_TYPE_DOUBLE;
    /* Keys are never clamped, and only text can show any year in the other formats. */
    if (typing->use == CDC_USE_KEY)
        return cdc_type_is_scalar(type) || typing->format == CDC_FORMAT_PROTOBUF ? type : CDC_TYPE_STRING;
    if (type == CDC_TYPE_BYTES && options->binary != CDC_BINARY_BYTES)
        return CDC_TYPE_STRING;
    if (type == CDC_TYPE_DATE && options->dates == CDC_DATES_TIMESTAMP)
        type = CDC_TYPE_TIMESTAMP;
    if (typing->format != CDC_FORMAT_AVRO)
        return type;
    return avro_type(options, column, type, in_row && column->shape == CDCPROTO__SHAPE__SHAPE_SINGLE);
}

cdc_tree_message *cdc_add_message(const cdc_typing *typing, const char *name)
{
    uint32_t index = cdc_tree_add_message(typing->arena, typing->tree, name);

    return typing->tree->messages[index];
}

cdc_tree_field *cdc_add_plain(const cdc_typing *typing, cdc_tree_message *message, const char *name,
                              uint32_t number, cdc_type type)
{
    cdc_tree_field *field = cdc_tree_add_field(typing->arena, message, name, number, type);

    cdc_tree_add_input(typing->arena, field);
    return field;
}

static uint32_t array_message(const cdc_typing *typing, cdc_type element)
{
    static const char *const names[] = {"values", "null_indexes", "dims", "lower_bounds"};
    const char *type = cdc_type_names[element];
    char *name = cdc_arena_format(typing->arena, "%c%sArray", toupper((unsigned char)type[0]), type + 1);

    if (cdc_tree_find_message(typing->tree, name) < 0) {
        cdc_tree_message *message = cdc_add_message(typing, name);

        message->array = true;
        for (uint32_t i = 0; i < CDC_COUNT_OF(names); i++)
            cdc_add_plain(typing, message, names[i], i + 1, i == 0 ? element : CDC_TYPE_INT32)->repeated =
                true;
    }
    return (uint32_t)cdc_tree_find_message(typing->tree, name);
}

static cdc_tree_field *add_field(const cdc_typing *typing, cdc_tree_message *message,
                                 const cdc_column *column, cdc_mask mask, bool in_row);

static uint32_t group_message(const cdc_typing *typing, const cdc_tree_message *parent,
                              const cdc_column *group)
{
    char *base =
        cdc_arena_format(typing->arena, "%s_%s", parent->name, cdc_identifier(typing->arena, group->name));
    char *name = base;
    uint32_t index = (uint32_t)typing->tree->n_messages;

    for (int suffix = 2; cdc_tree_find_message(typing->tree, name) >= 0; suffix++)
        name = cdc_arena_format(typing->arena, "%s_%d", base, suffix);
    cdc_tree_message *message = cdc_add_message(typing, name);
    for (size_t i = 0; i < group->n_children; i++) {
        cdc_mask mask = cdc_mask_by_name(typing->options, group->children[i]->name);

        if (mask == CDC_MASK_EXCLUDE)
            message->drops_input = true;
        else
            add_field(typing, message, group->children[i], mask, false);
    }
    return index;
}

void cdc_make_nullable(const cdc_typing *typing, cdc_tree_field *field)
{
    field->optional = !field->repeated;
    field->wrapped = field->optional && typing->format == CDC_FORMAT_PROTOBUF &&
                     cdc_type_is_scalar(field->type) &&
                     typing->options->record.nullability == CDC_NULLS_WRAPPERS;
}

static cdc_tree_field *add_field(const cdc_typing *typing, cdc_tree_message *message,
                                 const cdc_column *column, cdc_mask mask, bool in_row)
{
    cdc_tree_field *field =
        cdc_add_plain(typing, message, column->name, column->number, arriving_type(column));
    cdc_tree_input *input = field->input;
    bool is_array = column->shape == CDCPROTO__SHAPE__SHAPE_ARRAY, is_group = input->type == CDC_TYPE_MESSAGE;

    field->repeated = column->shape == CDCPROTO__SHAPE__SHAPE_REPEATED;
    input->wrapped = column->nullable && !is_array && !field->repeated && cdc_type_is_scalar(input->type);
    input->mask = mask;
    if (mask != CDC_MASK_NONE) {
        field->type = CDC_TYPE_STRING;
        if (is_array || is_group)
            input->type = CDC_TYPE_BYTES;
    } else if (is_group) {
        field->message = group_message(typing, message, column);
    } else if (is_array) {
        input->array = true;
        field->type = CDC_TYPE_MESSAGE;
        field->message = array_message(typing, cdc_column_type(typing, column, false));
    } else {
        field->type = cdc_column_type(typing, column, in_row);
    }
    if (field->type == CDC_TYPE_DECIMAL) {
        field->precision = column->precision;
        field->scale = (uint32_t)column->scale;
    }
    if (column->nullable && (typing->use == CDC_USE_ROW || !in_row))
        cdc_make_nullable(typing, field);
    return field;
}

cdc_tree_field *cdc_add_column(const cdc_typing *typing, cdc_tree_message *message, const cdc_column *column,
                               cdc_mask mask)
{
    return add_field(typing, message, column, mask, true);
}
