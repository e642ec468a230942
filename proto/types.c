#include "types.h"

/* A numeric's modifier is 4 more than the precision, shifted by 16, and an 11-bit signed scale. */
static cdc_value_type numeric_type(int32_t typmod)
{
    if (typmod < 4)
        return (cdc_value_type){.kind = CDC_KIND_DECIMAL};
    typmod -= 4;
    return (cdc_value_type){CDC_KIND_DECIMAL, (uint32_t)typmod >> 16, ((typmod & 0x7ff) ^ 0x400) - 0x400};
}

cdc_value_type cdc_value_type_of(cdc_pg_type type, int32_t typmod)
{
    switch (type) {
    case CDC_PG_BOOL:
        return (cdc_value_type){.kind = CDC_KIND_BOOL};
    case CDC_PG_INT2:
    case CDC_PG_INT4:
        return (cdc_value_type){.kind = CDC_KIND_INT32};
    case CDC_PG_INT8:
    case CDC_PG_OID:
        return (cdc_value_type){.kind = CDC_KIND_INT64};
    case CDC_PG_FLOAT4:
        return (cdc_value_type){.kind = CDC_KIND_FLOAT};
    case CDC_PG_FLOAT8:
        return (cdc_value_type){.kind = CDC_KIND_DOUBLE};
    case CDC_PG_NUMERIC:
        return numeric_type(typmod);
    case CDC_PG_MONEY:
        return (cdc_value_type){.kind = CDC_KIND_DECIMAL,
                                .precision = 19,
                                .scale = typmod >= 0 ? typmod : CDC_DEFAULT_MONEY_SCALE};
    case CDC_PG_BYTEA:
        return (cdc_value_type){.kind = CDC_KIND_BYTES};
    case CDC_PG_DATE:
        return (cdc_value_type){.kind = CDC_KIND_DATE};
    case CDC_PG_TIMESTAMP:
        return (cdc_value_type){.kind = CDC_KIND_TIMESTAMP};
    case CDC_PG_TIME:
        return (cdc_value_type){.kind = CDC_KIND_TIME};
    default:
        return (cdc_value_type){.kind = CDC_KIND_STRING};
    }
}
