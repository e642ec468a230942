#include "source/postgres/observations.h"

#include <endian.h>

#include "base/hash.h"
#include "base/memory.h"

typedef struct {
    cdc_pg_observation key;
    uint64_t first_lsn, last_lsn;
    UT_hash_handle hh;
} observation_entry;

static_assert(sizeof(cdc_pg_observation) == 16, "a hash key must have no padding");

struct cdc_pg_observations {
    observation_entry *entries;
};

cdc_pg_observations *cdc_pg_observations_new(void)
{
    return cdc_allocate(1, sizeof(cdc_pg_observations));
}

void cdc_pg_observations_free(cdc_pg_observations *observations)
{
    if (observations == nullptr)
        return;
    CDC_HASH_DRAIN(entry, observations->entries)
    {
        free(entry);
    }
    free(observations);
}

void cdc_pg_observations_add(cdc_pg_observations *observations, cdc_pg_observation observation, uint64_t lsn)
{
    observation_entry *entry = nullptr;

    HASH_FIND(hh, observations->entries, &observation, sizeof observation, entry);
    if (entry == nullptr) {
        entry = cdc_allocate(1, sizeof *entry);
        *entry = (observation_entry){.key = observation, .first_lsn = lsn};
        HASH_ADD(hh, observations->entries, key, sizeof observation, entry);
    }
    entry->first_lsn = lsn < entry->first_lsn ? lsn : entry->first_lsn;
    entry->last_lsn = lsn > entry->last_lsn ? lsn : entry->last_lsn;
}

static int compare_oids(const void *left, const void *right)
{
    uint32_t a = ((const cdc_pg_observation *)left)->oid, b = ((const cdc_pg_observation *)right)->oid;

    return (a > b) - (a < b);
}

cdc_pg_observation_list cdc_pg_observations_list(const cdc_pg_observations *observations, uint64_t end_lsn)
{
    cdc_pg_observation_list list = {cdc_allocate(HASH_COUNT(observations->entries), sizeof *list.items), 0};

    for (const observation_entry *entry = observations->entries; entry != nullptr; entry = entry->hh.next)
        if (entry->first_lsn < end_lsn)
            list.items[list.count++] = entry->key;
    qsort(list.items, list.count, sizeof *list.items, compare_oids);
    return list;
}

cdc_pg_observation_list cdc_pg_observations_find(cdc_pg_observation_list list, uint32_t oid)
{
    cdc_pg_observation *first = list.count == 0 ? nullptr
                                                : bsearch(&(cdc_pg_observation){.oid = oid}, list.items,
                                                          list.count, sizeof *list.items, compare_oids);
    size_t count = 0;

    if (first == nullptr)
        return (cdc_pg_observation_list){};
    while (first > list.items && first[-1].oid == oid)
        first--;
    while (first + count < list.items + list.count && first[count].oid == oid)
        count++;
    return (cdc_pg_observation_list){first, count};
}

void cdc_pg_observations_prune(cdc_pg_observations *observations, uint64_t end_lsn,
                               bool (*is_needed)(void *context, cdc_pg_observation observation),
                               void *context)
{
    observation_entry *kept = nullptr;

    CDC_HASH_DRAIN(entry, observations->entries)
    {
        if (entry->last_lsn >= end_lsn || is_needed(context, entry->key))
            HASH_ADD(hh, kept, key, sizeof entry->key, entry);
        else
            free(entry);
    }
    observations->entries = kept;
}

uint64_t *cdc_pg_observations_pack(const cdc_pg_observations *observations, size_t *word_count)
{
    uint64_t *words = cdc_allocate(HASH_COUNT(observations->entries), 2 * sizeof *words);

    *word_count = 0;
    for (const observation_entry *entry = observations->entries; entry != nullptr; entry = entry->hh.next) {
        words[(*word_count)++] = (uint64_t)entry->key.kind << 32 | entry->key.oid;
        words[(*word_count)++] = entry->key.digest;
    }
    return words;
}

void cdc_pg_observations_unpack(cdc_pg_observations *observations, const uint64_t *words, size_t word_count)
{
    for (size_t i = 0; i + 1 < word_count; i += 2)
        cdc_pg_observations_add(
            observations,
            (cdc_pg_observation){(uint32_t)words[i], (cdc_pg_observation_kind)(words[i] >> 32), words[i + 1]},
            0);
}

void cdc_pg_observations_add_altered(cdc_pg_observations *observations, cdc_bytes oids, uint64_t lsn)
{
    for (uint32_t oid = 0; oids.size >= sizeof oid; oids.data += sizeof oid, oids.size -= sizeof oid) {
        memcpy(&oid, oids.data, sizeof oid);
        cdc_pg_observations_add(observations,
                                (cdc_pg_observation){le32toh(oid), CDCPG__OBSERVATION_KIND__ALTERED, 0}, lsn);
    }
}
