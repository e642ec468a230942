/* The input is a byte of settings, a rule for the item B, a copybook and a file, with | between the last
 * three. Every row must be sound Protobuf that fits the table. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "source/file/reader.h"

enum { RECORDS_MAX = 50 };

static void check_utf8(cdc_bytes text)
{
    for (size_t size = 0; text.size > 0; text = (cdc_bytes){text.data + size, text.size - size})
        if ((size = cdc_utf8_character_size(text)) == 0)
            abort();
}

static void check_row(cdc_column *const *columns, size_t count, cdc_bytes row)
{
    cdc_field field;
    uint32_t last = 0;

    for (; cdc_take_field(&row, &field); last = field.number) {
        if (field.number > count || field.number < last)
            abort();
        const cdc_column *column = columns[field.number - 1];
        if (field.number == last && column->shape != CDCPROTO__SHAPE__SHAPE_REPEATED)
            abort();
        if (column->kind == CDCPROTO__KIND__KIND_GROUP)
            check_row(column->children, column->n_children, field.bytes);
        if (column->kind == CDCPROTO__KIND__KIND_STRING && !column->nullable)
            check_utf8(field.bytes);
    }
    if (row.size != 0)
        abort();
}

static void read_file(const cdc_plan *plan, cdc_bytes contents)
{
    static int descriptor = -1;
    cdc_file_facts facts;
    cdc_error error;
    cdc_bytes row;
    cdc_caveats caveats;

    if (descriptor < 0)
        descriptor = memfd_create("records", 0);
    if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, contents.data, contents.size, 0) < 0 ||
        !cdc_file_examine(descriptor, "", &facts))
        abort();

    char *path = cdc_format("/proc/self/fd/%d", descriptor);
    cdc_reader *reader = cdc_reader_new(plan);
    /* A file of the wrong length is open all the same, so its first records are tried too. */
    cdc_reader_open(reader, path, facts.stamp, &error);
    for (int i = 0; i < RECORDS_MAX && cdc_reader_next(reader, &row, &caveats, &error) == CDC_READER_OK; i++)
        check_row(plan->relation.table->columns, plan->relation.table->n_columns, row);
    cdc_reader_free(reader);
    free(path);
}

static cdc_bytes take_part(cdc_bytes *input)
{
    const uint8_t *bar = memchr(input->data, '|', input->size);
    cdc_bytes part = {input->data, bar != nullptr ? (size_t)(bar - input->data) : 0};

    if (bar != nullptr)
        *input = (cdc_bytes){bar + 1, input->size - part.size - 1};
    return part;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char *pages[] = {"037", "ascii", "utf-8", "939"},
                *types[] = {"date", "time", "timestamp", "bytes"};

    if (size == 0)
        return 0;
    cdc_bytes input = {data + 1, size - 1}, rule_bytes = take_part(&input), copybook = take_part(&input);
    char *rule = cdc_copy(rule_bytes.data, rule_bytes.size), *ruled = "B", *typed = "D";
    cdc_config config = {.source.file = {
                             .copybook = "fuzz.cpy",
                             .code_page = pages[data[0] & 3],
                             .record_format = (data[0] >> 2 & 3) % 3,
                             .occurs_storage = (data[0] >> 4 & 3) % 3,
                             .bad_fields = data[0] >> 6 & 1,
                             .rdw_counts_itself = true,
                             .trim = true,
                             .variants = {&ruled, &rule, rule_bytes.size > 0},
                             .field_types = {&typed, &types[copybook.size % 4], data[0] >> 7},
                         }};
    cdc_plan plan;
    cdc_error error;

    if (cdc_plan_make(&plan, copybook, &config, &error))
        read_file(&plan, input);
    cdc_plan_free(&plan);
    free(rule);
    return 0;
}
