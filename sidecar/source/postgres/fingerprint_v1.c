/* Migrates the marks of format version 1 to a fingerprint. A mark is three words: an id, its value * 2 + 1,
 * and whether it is a partition. A fact that no mark records is taken to be unchanged. */
#include <stdio.h>
#include <xxhash.h>

#include "base/memory.h"
#include "source/postgres/fingerprint.h"

/* An id is one of these above an OID or a column's number. A partition's is its OID alone. */
enum { COLUMN = 1, TYPE, FILES, MEMBERSHIP, GROWTH, NAMING, LOGGING, TEXT_TYPE };

static constexpr uint64_t name_flag = 1ULL << 63; /* with a digest of the name; the value is the number */
static constexpr uint64_t half_mask =
    INT32_MAX; /* FILES, GROWTH and LOGGING: sum of filenodes << 32 | fact */

typedef struct {
    const uint64_t *words;
    size_t word_count;
} mark_list;

static bool find_value(mark_list marks, uint64_t kind, uint32_t id, uint64_t *value)
{
    for (size_t i = 0; i + 2 < marks.word_count; i += 3) {
        if (marks.words[i] == (kind << 32 | id) && marks.words[i + 1] != 0) {
            *value = marks.words[i + 1] >> 1;
            return true;
        }
    }
    return false;
}

static uint64_t sum_column_xmins(const cdc_pg_fingerprint *fingerprint)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < fingerprint->n_columns; i++) {
        char text[16];
        int length = snprintf(text, sizeof text, "%u", fingerprint->columns[i]->xmin);

        sum += fingerprint->columns[i]->kind != 0 ? XXH3_64bits(text, (size_t)length) : 0;
    }
    return sum & half_mask;
}

static Cdcfingerprint__Column *migrate_column(const cdc_pg_fingerprint *current, mark_list marks,
                                              uint32_t number)
{
    Cdcfingerprint__Column *column = cdc_allocate(1, sizeof *column);
    uint64_t value = 0;

    cdcfingerprint__column__init(column);
    column->number = number;
    for (size_t i = 0; i < current->n_columns; i++)
        if (current->columns[i]->number == number)
            column->xmin = current->columns[i]->xmin;
    for (size_t i = 0; i + 2 < marks.word_count; i += 3)
        if ((marks.words[i] & name_flag) != 0 && marks.words[i + 1] >> 1 == number)
            column->name_digest = marks.words[i] & ~name_flag;
    find_value(marks, COLUMN, number, &value);
    column->kind = (uint32_t)(value - column->name_digest);
    column->text_type_oid = find_value(marks, TEXT_TYPE, number, &value) ? (uint32_t)value : 0;
    return column;
}

static void migrate_columns(cdc_pg_fingerprint *previous, mark_list marks)
{
    Cdcfingerprint__Column **columns = cdc_allocate(marks.word_count, sizeof(Cdcfingerprint__Column *));
    size_t count = 0;

    for (size_t i = 0; i + 2 < marks.word_count; i += 3)
        if (marks.words[i] >> 32 == COLUMN)
            columns[count++] = migrate_column(previous, marks, (uint32_t)marks.words[i]);
    for (size_t i = 0; i < previous->n_columns; i++)
        cdcfingerprint__column__free_unpacked(previous->columns[i], nullptr);
    free((void *)previous->columns);
    previous->columns = columns;
    previous->n_columns = count;

    uint64_t value = 0;
    if (count > 0 && find_value(marks, FILES, 0, &value) && (value & half_mask) != sum_column_xmins(previous))
        columns[0]->xmin = 0; /* the sum does not say which column was updated */
}

static void migrate_types(cdc_pg_fingerprint *previous, mark_list marks)
{
    size_t count = 0;

    for (size_t i = 0; i < previous->n_types; i++) {
        Cdcfingerprint__TypePart *type = previous->types[i];

        if (find_value(marks, TYPE, type->oid, &type->definition_digest))
            previous->types[count++] = type;
        else
            cdcfingerprint__type_part__free_unpacked(type, nullptr);
    }
    previous->n_types = count;
}

static void migrate_leaves(cdc_pg_fingerprint *previous, mark_list marks, uint64_t filenode_sum)
{
    size_t count = 0;

    for (size_t i = 0; i < previous->n_leaves; i++) {
        Cdcfingerprint__Leaf *leaf = previous->leaves[i];
        uint64_t value = 0;

        if (previous->is_partitioned && !find_value(marks, 0, leaf->oid, &value)) {
            cdcfingerprint__leaf__free_unpacked(leaf, nullptr);
            continue;
        }
        if (previous->is_partitioned)
            leaf->attachment_digest =
                (value - (previous->membership != nullptr ? leaf->filenode : 0)) & INT64_MAX;
        filenode_sum -= leaf->filenode;
        previous->leaves[count++] = leaf;
    }
    previous->n_leaves = count;
    /* With pgoutput, a partition's mark covers its file. */
    bool is_covered = previous->is_partitioned && previous->membership != nullptr;
    for (size_t i = 0; i < count && !is_covered && (filenode_sum & half_mask) != 0; i++)
        previous->leaves[i]->filenode = 0;
}

void cdc_pg_fingerprint_migrate(cdc_pg_fingerprint *previous, const uint64_t *words, size_t word_count)
{
    mark_list marks = {words, word_count};
    Cdcfingerprint__Membership *membership = previous->membership;
    uint64_t value = 0;

    if (find_value(marks, GROWTH, 0, &value))
        previous->last_number = (uint32_t)(value & half_mask);
    migrate_leaves(previous, marks, value >> 32);
    migrate_columns(previous, marks);
    migrate_types(previous, marks);
    for (size_t i = 0; i + 2 < word_count; i += 3)
        if (words[i] >> 32 == NAMING)
            previous->row_type_xmin = (uint32_t)(words[i + 1] >> 1);
    if (membership == nullptr)
        return;
    find_value(marks, MEMBERSHIP, 0, &membership->digest);
    if (find_value(marks, LOGGING, 0, &value) && (value & half_mask) != (membership->toast_oid & half_mask))
        membership->toast_oid = 0;
}
