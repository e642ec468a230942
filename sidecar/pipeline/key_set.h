/* key_set.h - a set of keys of fixed capacity, held as 128-bit digests. All zeros is empty. */
#ifndef CDC_KEY_SET_H
#define CDC_KEY_SET_H

#include <xxhash.h>

#include "buffer.h"

typedef struct {
    XXH128_hash_t *slots;
    size_t count;
} cdc_key_set;

/* Equal keys with different salts are different members. A full set still takes a few more. */
void cdc_key_set_add(cdc_key_set *set, uint64_t salt, cdc_bytes key);
bool cdc_key_set_has(const cdc_key_set *set, uint64_t salt, cdc_bytes key);
bool cdc_key_set_full(const cdc_key_set *set);
void cdc_key_set_clear(cdc_key_set *set);

#endif
