#include "source/postgres/fingerprint_build.h"

#include "base/memory.h"
#include "source/postgres/catalog_sql.h"
#include "source/postgres/fingerprint.h"

static uint32_t get_number(cdc_pg_rows rows, size_t index, int column)
{
    return (uint32_t)cdc_pg_number(rows.result, rows.first + (int)index, column);
}

static bool get_flag(cdc_pg_rows rows, size_t index, int column)
{
    return cdc_pg_flag(rows.result, rows.first + (int)index, column);
}

static cdc_bytes get_text(cdc_pg_rows rows, size_t index, int column)
{
    return cdc_text_bytes(PQgetvalue(rows.result, rows.first + (int)index, column));
}

static void *allocate_list(cdc_pg_rows rows, size_t *count)
{
    *count = (size_t)(rows.end - rows.first);
    return cdc_allocate(*count, sizeof(void *));
}

static void add_columns(cdc_pg_fingerprint *fingerprint, cdc_pg_rows rows, const cdc_table *table)
{
    size_t described_count = 0;

    fingerprint->columns = allocate_list(rows, &fingerprint->n_columns);
    for (size_t i = 0; i < fingerprint->n_columns; i++) {
        Cdcfingerprint__Column column = CDCFINGERPRINT__COLUMN__INIT;

        column.number = get_number(rows, i, COLUMN_NUMBER);
        if (described_count < table->n_columns && table->columns[described_count]->number == column.number)
            column = cdc_pg_fingerprint_column(table->columns[described_count++]);
        column.xmin = get_number(rows, i, COLUMN_VERSION);
        column.may_have_default = get_flag(rows, i, COLUMN_FILLED);
        fingerprint->columns[i] = cdc_copy(&column, sizeof column);
    }
}

static void add_leaves(cdc_pg_fingerprint *fingerprint, cdc_pg_rows rows)
{
    fingerprint->leaves = allocate_list(rows, &fingerprint->n_leaves);
    for (size_t i = 0; i < fingerprint->n_leaves; i++) {
        Cdcfingerprint__Leaf leaf = CDCFINGERPRINT__LEAF__INIT;

        leaf.oid = get_number(rows, i, LEAF_OID);
        leaf.filenode = get_number(rows, i, LEAF_FILENODE);
        leaf.was_truncated = get_flag(rows, i, LEAF_TRUNCATED);
        if (fingerprint->is_partitioned)
            leaf.attachment_digest = cdc_pg_digest_text(get_text(rows, i, LEAF_ATTACHMENT), 0);
        leaf.was_attached = !get_flag(rows, i, LEAF_BORN);
        fingerprint->leaves[i] = cdc_copy(&leaf, sizeof leaf);
    }
}

static void add_types(cdc_pg_fingerprint *fingerprint, cdc_pg_rows rows)
{
    fingerprint->types = allocate_list(rows, &fingerprint->n_types);
    for (size_t i = 0; i < fingerprint->n_types; i++) {
        Cdcfingerprint__TypePart type = CDCFINGERPRINT__TYPE_PART__INIT;
        uint32_t enum_oid = get_number(rows, i, TYPE_ENUM);

        type.oid = get_number(rows, i, TYPE_PART);
        type.definition_digest = cdc_pg_digest_text(get_text(rows, i, TYPE_TEXT), 0);
        if (enum_oid != 0)
            type.label_digest = cdc_pg_digest_text(get_text(rows, i, TYPE_LABEL), enum_oid);
        type.is_row_type = get_flag(rows, i, TYPE_OF_TABLE);
        fingerprint->types[i] = cdc_copy(&type, sizeof type);
    }
}

static void add_membership(cdc_pg_fingerprint *fingerprint, cdc_pg_rows rows)
{
    Cdcfingerprint__Membership membership = CDCFINGERPRINT__MEMBERSHIP__INIT;

    membership.digest = cdc_pg_digest_text(get_text(rows, 0, MEMBER_SINCE), 0);
    membership.is_implicit = get_flag(rows, 0, MEMBER_IMPLICIT);
    membership.schema_entry_oid = get_number(rows, 0, MEMBER_SCHEMA_ENTRY);
    membership.toast_oid = get_number(rows, 0, MEMBER_TOAST);
    fingerprint->membership = cdc_copy(&membership, sizeof membership);
}

void cdc_pg_fingerprint_build(const cdc_pg_fingerprint_input *input, const cdc_table *table, cdc_buffer *out)
{
    cdc_pg_fingerprint *fingerprint = cdc_allocate(1, sizeof *fingerprint);

    cdcfingerprint__table__init(fingerprint);
    fingerprint->version = CDC_PG_FINGERPRINT_VERSION;
    fingerprint->last_number = (uint32_t)cdc_pg_number(input->tables, input->table_row, TABLE_LAST_NUMBER);
    fingerprint->is_partitioned = cdc_pg_flag(input->tables, input->table_row, TABLE_PARTITIONED);
    fingerprint->row_type_xmin = (uint32_t)cdc_pg_number(input->tables, input->table_row, TABLE_NAMING);
    fingerprint->primary_key_oid =
        (uint32_t)cdc_pg_number(input->tables, input->table_row, TABLE_PRIMARY_KEY);
    add_columns(fingerprint, input->columns, table);
    add_leaves(fingerprint, input->leaves);
    add_types(fingerprint, input->types);
    if (input->members.first < input->members.end)
        add_membership(fingerprint, input->members);
    cdc_pack(&fingerprint->base, out);
    cdcfingerprint__table__free_unpacked(fingerprint, nullptr);
}
