#include "pipeline/groups.h"

#include <errno.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/memory.h"

enum {
    BUCKETS = 256,
    BLOCK_BYTES = 8192,
    FOLDED_KEYS = 96 * 1024, /* a bucket with more, or with more bytes of keys, is split again */
    FOLDED_BYTES = 4 * 1024 * 1024,
    SLOTS = 256 * 1024,
    LEVELS = 4,
};

typedef struct {
    cdc_note note;
    uint32_t size;
    int32_t partition;
} entry; /* the key's bytes follow */

typedef struct {
    off_t offset;
    size_t size;
} block;

typedef struct {
    cdc_buffer blocks; /* those in the file */
    cdc_buffer tail;
    size_t entries;
} bucket;

typedef struct {
    cdc_tally tally;
    uint32_t start, size; /* in `keys` */
    int32_t partition;
} folded;

struct cdc_groups {
    cdc_fold *fold;
    void *context;
    unsigned level;
    int file;
    off_t file_size;
    bucket buckets[BUCKETS];

    size_t next_bucket;
    cdc_groups *split; /* of the bucket being given, if it was too large to fold */
    cdc_buffer folded, keys, slots, scratch;
    size_t given;
    cdc_group group;
};

cdc_groups *cdc_groups_new(cdc_fold *fold, void *context)
{
    cdc_groups *groups = cdc_allocate(1, sizeof *groups);

    groups->fold = fold;
    groups->context = context;
    groups->file = -1;
    return groups;
}

static void free_folded(cdc_groups *groups)
{
    cdc_buffer_free(&groups->folded);
    cdc_buffer_free(&groups->keys);
    cdc_buffer_free(&groups->slots);
}

void cdc_groups_free(cdc_groups *groups)
{
    for (cdc_groups *split; groups != nullptr; groups = split) {
        split = groups->split;
        for (size_t i = 0; i < BUCKETS; i++) {
            cdc_buffer_free(&groups->buckets[i].blocks);
            cdc_buffer_free(&groups->buckets[i].tail);
        }
        if (groups->file >= 0)
            close(groups->file);
        free_folded(groups);
        cdc_buffer_free(&groups->scratch);
        free(groups);
    }
}

static const char *scratch_folder(void)
{
    const char *folder = getenv("TMPDIR");

    return folder != nullptr && folder[0] != 0 ? folder : "/tmp";
}

static bool file_failed(cdc_error *error)
{
    cdc_fail(error, CDC_ERROR_FATAL, "could not use a temporary file in %s: %s", scratch_folder(),
             strerror(errno));
    return cdc_hint(
        error,
        "Point TMPDIR at a writable folder with room for about 40 bytes for each record of the topic.");
}

static bool spill(cdc_groups *groups, bucket *full, cdc_error *error)
{
    block written = {groups->file_size, full->tail.size};

    if (groups->file < 0) {
        char *path = cdc_format("%s/cdcproto-XXXXXX", scratch_folder());

        if ((groups->file = mkstemp(path)) >= 0)
            unlink(path);
        free(path);
    }
    if (groups->file < 0)
        return file_failed(error);
    errno = ENOSPC; /* which a short write does not set */
    if (write(groups->file, full->tail.data, written.size) != (ssize_t)written.size)
        return file_failed(error);
    groups->file_size += (off_t)written.size;
    cdc_buffer_append(&full->blocks, &written, sizeof written);
    full->tail.size = 0;
    if (full->tail.capacity > 2 * (size_t)BLOCK_BYTES)
        cdc_buffer_free(&full->tail);
    return true;
}

static uint64_t hash_of(int32_t partition, cdc_bytes key)
{
    return XXH3_64bits_withSeed(key.data, key.size, (uint64_t)partition);
}

bool cdc_groups_add(cdc_groups *groups, int32_t partition, cdc_bytes key, cdc_note note, cdc_error *error)
{
    /* Buckets take a hash's high bytes, and slots its low bits. */
    bucket *chosen = &groups->buckets[hash_of(partition, key) >> (56 - 8 * groups->level) & (BUCKETS - 1)];

    cdc_buffer_append(&chosen->tail, &(entry){note, (uint32_t)key.size, partition}, sizeof(entry));
    cdc_buffer_append(&chosen->tail, key.data, key.size);
    chosen->entries++;
    return chosen->tail.size < BLOCK_BYTES || spill(groups, chosen, error);
}

static size_t folded_count(const cdc_groups *groups)
{
    return groups->folded.size / sizeof(folded);
}

static void fold_entry(cdc_groups *groups, const entry *head, cdc_bytes key)
{
    uint32_t *slots = (uint32_t *)groups->slots.data;
    size_t mask = groups->slots.size / sizeof *slots - 1;

    for (size_t at = hash_of(head->partition, key) & mask;; at = (at + 1) & mask) {
        if (slots[at] == 0) {
            cdc_buffer_append(&groups->folded,
                              &(folded){.start = (uint32_t)groups->keys.size,
                                        .size = head->size,
                                        .partition = head->partition},
                              sizeof(folded));
            cdc_buffer_append(&groups->keys, key.data, key.size);
            slots[at] = (uint32_t)folded_count(groups);
        }
        folded *known = (folded *)groups->folded.data + slots[at] - 1;
        if (known->partition == head->partition &&
            cdc_bytes_equal(key, (cdc_bytes){groups->keys.data + known->start, known->size})) {
            groups->fold(groups->context, &known->tally, head->note);
            return;
        }
    }
}

static bool too_large(const cdc_groups *groups)
{
    return folded_count(groups) > FOLDED_KEYS ||
           (groups->keys.size > FOLDED_BYTES && groups->level + 1 < LEVELS);
}

/* Passes a bucket's entries to its split if it has one, and else folds them for as long as they fit. */
static bool read_bucket(cdc_groups *groups, const bucket *source, cdc_error *error)
{
    size_t block_count = source->blocks.size / sizeof(block);

    for (size_t i = 0; i <= block_count && !too_large(groups); i++) {
        cdc_bytes rest = cdc_buffer_bytes(&source->tail);

        if (i < block_count) {
            block stored = ((const block *)source->blocks.data)[i];

            rest = (cdc_bytes){cdc_buffer_reserve(&groups->scratch, stored.size), stored.size};
            if (pread(groups->file, groups->scratch.data, stored.size, stored.offset) != (ssize_t)stored.size)
                return file_failed(error);
        }
        for (entry head; rest.size > 0;
             rest = (cdc_bytes){rest.data + sizeof head + head.size, rest.size - sizeof head - head.size}) {
            memcpy(&head, rest.data, sizeof head);
            cdc_bytes key = {rest.data + sizeof head, head.size};
            if (groups->split == nullptr)
                fold_entry(groups, &head, key);
            else if (!cdc_groups_add(groups->split, head.partition, key, head.note, error))
                return false;
        }
    }
    return true;
}

static bool load_bucket(cdc_groups *groups, bucket *source, cdc_error *error)
{
    size_t slots = 16;

    while (slots < 2 * source->entries && slots < SLOTS)
        slots *= 2;
    groups->folded.size = groups->keys.size = groups->slots.size = groups->given = 0;
    memset(cdc_buffer_reserve(&groups->slots, slots * sizeof(uint32_t)), 0, slots * sizeof(uint32_t));
    groups->slots.size = slots * sizeof(uint32_t);
    bool ok = read_bucket(groups, source, error);
    if (ok && too_large(groups)) {
        free_folded(groups);
        groups->split = cdc_groups_new(groups->fold, groups->context);
        groups->split->level = groups->level + 1;
        ok = read_bucket(groups, source, error);
    }
    cdc_buffer_free(&source->blocks);
    cdc_buffer_free(&source->tail);
    return ok;
}

bool cdc_groups_next(cdc_groups *groups, const cdc_group **group, cdc_error *error)
{
    for (*group = nullptr;;) {
        cdc_groups *parent = nullptr, *deepest = groups;

        for (; deepest->split != nullptr; deepest = deepest->split)
            parent = deepest;
        if (deepest->given < folded_count(deepest)) {
            const folded *next = (const folded *)deepest->folded.data + deepest->given++;

            groups->group =
                (cdc_group){next->partition, {deepest->keys.data + next->start, next->size}, next->tally};
            *group = &groups->group;
            return true;
        }
        if (deepest->next_bucket < BUCKETS) {
            if (!load_bucket(deepest, &deepest->buckets[deepest->next_bucket++], error))
                return false;
        } else if (parent == nullptr) {
            return true;
        } else {
            cdc_groups_free(deepest);
            parent->split = nullptr;
        }
    }
}
