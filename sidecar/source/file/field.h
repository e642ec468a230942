/* field.h - turns the bytes of one elementary field into a Protobuf field. */
#ifndef CDC_FIELD_H
#define CDC_FIELD_H

#include "source/file/plan.h"

typedef enum {
    CDC_VALUE_WRITTEN,
    CDC_VALUE_CLAMPED, /* written, as nearly as its type allows */
    CDC_VALUE_BLANK,   /* nothing was written */
    CDC_VALUE_INVALID, /* nothing was written */
} cdc_value_outcome;

cdc_value_outcome cdc_field_write(const cdc_plan *plan, const cdc_item *item, cdc_bytes bytes,
                                  cdc_buffer *scratch, cdc_buffer *out);

/* For an item of which cdc_item_is_integer is true. */
bool cdc_field_integer(const cdc_plan *plan, const cdc_item *item, cdc_bytes bytes, int64_t *value);

/* What a valid value would be, for a message: "a packed decimal". */
const char *cdc_field_expectation(const cdc_plan *plan, const cdc_item *item);

#endif
