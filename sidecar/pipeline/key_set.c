#include "pipeline/key_set.h"

#include "base/memory.h"

enum { SLOTS = 256 * 1024, CAPACITY = SLOTS / 4 * 3 };

/* A digest's high half is odd, so 0 there is an empty slot. */
static XXH128_hash_t *slot_for(const cdc_key_set *set, uint64_t salt, cdc_bytes key, XXH128_hash_t *digest)
{
    *digest = XXH3_128bits_withSeed(key.data, key.size, salt);
    digest->high64 |= 1;
    size_t at = digest->low64 % SLOTS;
    while (set->slots[at].high64 != 0 &&
           (set->slots[at].high64 != digest->high64 || set->slots[at].low64 != digest->low64))
        at = (at + 1) % SLOTS;
    return &set->slots[at];
}

void cdc_key_set_add(cdc_key_set *set, uint64_t salt, cdc_bytes key)
{
    XXH128_hash_t digest;

    if (set->slots == nullptr)
        set->slots = cdc_allocate(SLOTS, sizeof *set->slots);
    XXH128_hash_t *slot = slot_for(set, salt, key, &digest);
    set->count += slot->high64 == 0;
    *slot = digest;
}

bool cdc_key_set_has(const cdc_key_set *set, uint64_t salt, cdc_bytes key)
{
    XXH128_hash_t digest;

    return set->count > 0 && slot_for(set, salt, key, &digest)->high64 != 0;
}

bool cdc_key_set_full(const cdc_key_set *set)
{
    return set->count >= CAPACITY;
}

void cdc_key_set_clear(cdc_key_set *set)
{
    free(set->slots);
    *set = (cdc_key_set){};
}
