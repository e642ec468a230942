/* groups.h - folds notes by key in bounded memory, however many keys there are. What does not fit goes to
 * an unnamed file in TMPDIR. */
#ifndef CDC_GROUPS_H
#define CDC_GROUPS_H

#include "base/error.h"
#include "buffer.h"

typedef struct cdc_groups cdc_groups;

/* What the members mean is up to the fold. */
typedef struct {
    uint64_t digest;
    uint32_t place;
    uint32_t kind;
} cdc_note;

typedef struct {
    uint64_t digests[2];
    int32_t count;
    uint32_t flags;
} cdc_tally;

/* Gets a key's notes in the order in which they were added. A tally starts as all zeros. */
typedef void cdc_fold(void *context, cdc_tally *tally, cdc_note note);

cdc_groups *cdc_groups_new(cdc_fold *fold, void *context);
void cdc_groups_free(cdc_groups *groups); /* accepts NULL */

/* A key is a partition and bytes. */
bool cdc_groups_add(cdc_groups *groups, int32_t partition, cdc_bytes key, cdc_note note, cdc_error *error);

typedef struct {
    int32_t partition;
    cdc_bytes key;
    cdc_tally tally;
} cdc_group;

/* After the last add, gives each key once and then NULL. A group lasts until the next call. */
bool cdc_groups_next(cdc_groups *groups, const cdc_group **group, cdc_error *error);

#endif
