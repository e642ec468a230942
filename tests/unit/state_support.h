/* state_support.h - a state topic as one run of Protobuf fields: each record's key, and then its value. */
#ifndef CDC_STATE_SUPPORT_H
#define CDC_STATE_SUPPORT_H

#include "pipeline/state.h"
#include "wire.h"

/* A value that is not a field of bytes stands for a tombstone. */
static inline bool apply_records(cdc_state *state, cdc_bytes records, cdc_error *error)
{
    cdc_field key = {}, value = {};

    for (; cdc_take_field(&records, &key) && cdc_take_field(&records, &value); state->end++)
        if (!cdc_state_apply(state, key.bytes, value.type == CDC_WIRE_BYTES ? value.bytes : (cdc_bytes){},
                             state->end, error))
            return false;
    return true;
}

#endif
