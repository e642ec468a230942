/* codec_support.h - tables and rows written as text, and codecs over them with no registry. */
#ifndef CODEC_SUPPORT_H
#define CODEC_SUPPORT_H

#include <stdio.h>

#include "base/memory.h"
#include "format/codec.h"
#include "transform/column_rules.h"
#include "schema/arena.h"
#include "wire.h"

#define BYTES(literal) ((cdc_bytes){(const uint8_t *)(literal), sizeof(literal) - 1})

/* Reads "1 id int32, 2 note string?, 3 tags string[], 4 home group* { 1 city string }, 5 fee decimal(9,2)".
 */
/* NOLINTBEGIN(bugprone-unchecked-string-to-number-conversion): the tests write the text. */
static inline cdc_column **parse_columns(cdc_arena *arena, const char **text, size_t *count)
{
    static const char *const kinds[] = {"int32",  "int64",   "float", "double",    "bool", "bytes",
                                        "string", "decimal", "date",  "timestamp", "time", "group"};
    cdc_column holder = CDCPROTO__COLUMN__INIT;
    char name[64], kind[16], marks[8] = "";
    int used = 0;

    for (unsigned number = 0; sscanf(*text, " %u %63s %15[a-z0-9]%n", &number, name, kind, &used) == 3;) {
        cdc_column *column = cdc_arena_allocate(arena, 1, sizeof *column);

        cdcproto__column__init(column);
        column->number = number;
        column->name = cdc_arena_text(arena, cdc_text_bytes(name));
        for (size_t i = 0; i < CDC_COUNT_OF(kinds); i++)
            if (strcmp(kinds[i], kind) == 0)
                column->kind = (Cdcproto__Kind)(i + 1);
        *text += used;
        if (sscanf(*text, "(%u,%d)%n", &column->precision, &column->scale, &used) == 2)
            *text += used;
        marks[0] = 0;
        if (sscanf(*text, "%7[][?*]", marks) == 1)
            *text += strlen(marks);
        column->nullable = strchr(marks, '?') != nullptr;
        column->shape =
            strchr(marks, '*') != nullptr ? CDCPROTO__SHAPE__SHAPE_REPEATED : strchr(marks, '[') != nullptr;
        if (column->kind == CDCPROTO__KIND__KIND_GROUP) {
            *text = strchr(*text, '{') + 1;
            column->children = parse_columns(arena, text, &column->n_children);
            *text = strchr(*text, '}') + 1;
        }
        *text += **text == ',';
        CDC_PUSH(arena, &holder, children, column);
    }
    *count = holder.n_children;
    return holder.children;
}
/* NOLINTEND(bugprone-unchecked-string-to-number-conversion) */

/* Each codec that it opens gets the memory of the one before. */
typedef struct {
    cdc_table_options options;
    cdc_codec_mode mode;
    char *name;
    uint64_t table_id;
    bool by_name; /* numbers are not stable */
    uint32_t last_number;
    uint32_t key[2], distribute_by;
    bool allow_key_change;
    cdc_buffer memory, out;
    cdc_codec *codec;
    cdc_error error;
} bench;

static inline bench new_bench(cdc_format_kind format, cdc_layout layout)
{
    return (bench){
        .options.record = {.format = format, .layout = layout}, .mode = CDC_CODEC_INSPECT, .key = {1}};
}

static inline bool try_describe(bench *b, const char *columns)
{
    cdc_arena arena = {};
    cdc_table table = CDCPROTO__TABLE__INIT;
    cdc_relation relation = {};

    table.id = b->table_id;
    table.schema = "public";
    table.name = b->name != nullptr ? b->name : "t";
    table.stable_numbers = !b->by_name;
    table.last_number = b->last_number;
    table.columns = parse_columns(&arena, &columns, &table.n_columns);
    cdc_relation_set(&relation, &table);
    uint8_t *masks = cdc_arena_allocate(&arena, table.n_columns, 1);
    for (size_t i = 0; i < table.n_columns; i++)
        masks[i] = cdc_config_captures_column(&b->options, table.columns[i]->name)
                       ? cdc_mask_by_name(&b->options, table.columns[i]->name)
                       : CDC_MASK_EXCLUDE;
    cdc_codec_close(b->codec);
    b->codec = cdc_codec_open(&(cdc_codec_spec){.mode = b->mode,
                                                .relation = &relation,
                                                .masks = masks,
                                                .options = &b->options,
                                                .pipeline = "shop",
                                                .topic = "shop.public.t",
                                                .origin = "here",
                                                .key = b->key,
                                                .key_count = (b->key[0] != 0) + (b->key[1] != 0),
                                                .distribute_by = &b->distribute_by,
                                                .distribute_count = b->distribute_by != 0,
                                                .memory = cdc_buffer_bytes(&b->memory),
                                                .allow_key_change = b->allow_key_change},
                              &b->error);
    cdc_relation_clear(&relation);
    cdc_arena_free(&arena);
    if (b->codec != nullptr) {
        b->memory.size = 0;
        cdc_buffer_append(&b->memory, cdc_codec_memory(b->codec).data, cdc_codec_memory(b->codec).size);
    }
    return b->codec != nullptr;
}

static inline void free_bench(bench *b)
{
    cdc_codec_close(b->codec);
    cdc_buffer_free(&b->memory);
    cdc_buffer_free(&b->out);
}

/* The settings that a fuzzer's byte stands for. */
static inline bench bench_of_byte(uint8_t choice)
{
    bench b = new_bench(choice & 3, choice >> 2 & 3);

    b.options.record.payload = (choice >> 4 & 3) % 3;
    b.options.record.avro.encoding = choice >> 6 & 1;
    b.options.record.present_flags = choice >> 7;
    b.options.images = choice >> 7 ? CDC_IMAGES_BOTH : CDC_IMAGES_AFTER;
    return b;
}

#define EVERY_KIND_OF_COLUMN                                                                                 \
    "1 id int32, 2 note string?, 3 fee decimal(30,2)?, 4 day date, 5 at timestamp?, 6 hour time, "           \
    "7 reals float[], 8 home group* { 1 city string?, 2 codes int32* }, 9 raw bytes, 10 size double?"

#endif
