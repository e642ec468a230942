#include "schema/arena.h"

#include <stdio.h>

#include "base/memory.h"
#include "source/table.h"

/* Under the address sanitizer each allocation is a block of its own, so that it sees the bounds. */
enum { SHARED_BLOCK_WORDS = __has_feature(address_sanitizer) ? 0 : 256 };

/* An allocation is a word that holds its size, and then whole words. */
struct cdc_arena_block {
    struct cdc_arena_block *next;
    size_t free_words;
    uint64_t words[];
};

void *cdc_arena_allocate(cdc_arena *arena, size_t count, size_t size)
{
    size_t needed = 1 + (count * size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    struct cdc_arena_block *block = arena->blocks;

    if (block == nullptr || block->free_words < needed) {
        bool alone = needed > SHARED_BLOCK_WORDS / 4;
        struct cdc_arena_block **link = alone && block != nullptr ? &block->next : &arena->blocks;
        size_t words = alone ? needed : SHARED_BLOCK_WORDS;

        block = cdc_allocate(1, sizeof *block + words * sizeof(uint64_t));
        block->free_words = words;
        block->next = *link;
        *link = block;
    }
    block->free_words -= needed;
    block->words[block->free_words] = count * size;
    return &block->words[block->free_words + 1];
}

char *cdc_arena_text(cdc_arena *arena, cdc_bytes text)
{
    char *copy = cdc_arena_allocate(arena, text.size + 1, 1);

    if (text.size > 0)
        memcpy(copy, text.data, text.size);
    return copy;
}

char *cdc_arena_format(cdc_arena *arena, const char *format, ...)
{
    va_list arguments;
    char *text = nullptr;

    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    va_end(arguments);
    char *copy = cdc_arena_text(arena, cdc_text_bytes(text));
    free(text);
    return copy;
}

void cdc_arena_free(cdc_arena *arena)
{
    while (arena->blocks != nullptr) {
        struct cdc_arena_block *next = arena->blocks->next;

        free(arena->blocks);
        arena->blocks = next;
    }
}

void *cdc_arena_grow(cdc_arena *arena, void *items, size_t count, size_t size)
{
    if (items == nullptr)
        return cdc_arena_allocate(arena, 4, size);

    if (((const uint64_t *)items)[-1] >= (count + 1) * size)
        return items;
    return memcpy(cdc_arena_allocate(arena, 2 * count + 1, size), items, count * size);
}

static void *allocate_in(void *arena, size_t size)
{
    return cdc_arena_allocate(arena, 1, size);
}

static void leave_to_arena(void *, void *)
{
}

void *cdc_arena_unpack(cdc_arena *arena, const ProtobufCMessageDescriptor *descriptor, cdc_bytes packed)
{
    ProtobufCAllocator allocator = {allocate_in, leave_to_arena, arena};

    return protobuf_c_message_unpack(descriptor, &allocator, packed.size, packed.data);
}

void *cdc_arena_copy(cdc_arena *arena, const ProtobufCMessage *message)
{
    cdc_buffer packed = {};

    cdc_pack(message, &packed);
    void *copy = cdc_arena_unpack(arena, message->descriptor, cdc_buffer_bytes(&packed));
    cdc_buffer_free(&packed);
    return copy;
}
