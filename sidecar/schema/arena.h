/* arena.h - memory that is released all at once. */
#ifndef CDC_ARENA_H
#define CDC_ARENA_H

#include <protobuf-c/protobuf-c.h>

#include "buffer.h"

/* All zeros is an empty arena. */
typedef struct {
    struct cdc_arena_block *blocks;
} cdc_arena;

[[gnu::returns_nonnull]] void *cdc_arena_allocate(cdc_arena *arena, size_t count, size_t size); /* zeroed */
[[gnu::returns_nonnull]] char *cdc_arena_text(cdc_arena *arena, cdc_bytes text);
[[gnu::format(printf, 2, 3), gnu::returns_nonnull]] char *cdc_arena_format(cdc_arena *arena,
                                                                           const char *format, ...);
void cdc_arena_free(cdc_arena *arena);

/* Returns an array with the same `count` items and room for one more. */
[[gnu::returns_nonnull]] void *cdc_arena_grow(cdc_arena *arena, void *items, size_t count, size_t size);

/* Appends to a repeated field of a protobuf-c message. */
#define CDC_PUSH(arena, owner, member, item)                                                                 \
    do {                                                                                                     \
        (owner)->member = (typeof((owner)->member))cdc_arena_grow(                                           \
            arena, (void *)(owner)->member, (owner)->n_##member, sizeof(typeof(*(owner)->member)));          \
        (owner)->member[(owner)->n_##member++] = (item);                                                     \
    } while (0)

/* NULL if the bytes are not such a message. */
void *cdc_arena_unpack(cdc_arena *arena, const ProtobufCMessageDescriptor *descriptor, cdc_bytes packed);

/* NULL if the message holds unknown fields that are not sound. */
void *cdc_arena_copy(cdc_arena *arena, const ProtobufCMessage *message);

#endif
