#include "source/odbc/batch.h"

#include "base/memory.h"
#include "source/odbc/cell.h"

cdc_odbc_batch *cdc_odbc_batch_new(void)
{
    return cdc_allocate(1, sizeof(cdc_odbc_batch));
}

void cdc_odbc_batch_free(cdc_odbc_batch *batch)
{
    if (batch == nullptr)
        return;
    cdc_buffer_free(&batch->entries);
    cdc_buffer_free(&batch->bytes);
    cdc_odbc_bookmark_free(&batch->progress);
    free(batch->failure);
    free(batch);
}

cdc_odbc_entry *cdc_odbc_batch_add(cdc_odbc_batch *batch, cdc_event_type type, const cdc_odbc_table *table)
{
    cdc_odbc_entry entry = {.type = type, .table = table, .start = batch->bytes.size};

    cdc_buffer_reserve(&batch->bytes, 1);
    cdc_buffer_append(&batch->entries, &entry, sizeof entry);
    return cdc_odbc_entry_at(batch, batch->count++);
}

void cdc_odbc_batch_add_problem(cdc_odbc_batch *batch, const cdc_odbc_table *table, const cdc_error *error)
{
    cdc_odbc_entry *entry = cdc_odbc_batch_add(batch, CDC_EVENT_BAD_TABLE, table);

    cdc_buffer_append(&batch->bytes, error, sizeof *error);
    entry->new_size = sizeof *error;
}

void cdc_odbc_batch_add_copy(cdc_odbc_batch *batch, const cdc_odbc_batch *from, size_t index)
{
    const cdc_odbc_entry *original = cdc_odbc_entry_at(from, index);
    cdc_bytes bytes = cdc_odbc_entry_bytes(from, original);
    cdc_odbc_entry *entry = cdc_odbc_batch_add(batch, original->type, original->table);

    *entry = *original;
    entry->start = batch->bytes.size;
    cdc_buffer_append(&batch->bytes, bytes.data, bytes.size);
}

void cdc_odbc_encoder_free(cdc_odbc_encoder *encoder)
{
    cdc_charset_close(encoder->charset);
    cdc_buffer_free(&encoder->caveats);
}

static bool misfit(const cdc_odbc_column *column, bool is_null, cdc_error *error)
{
    const ProtobufCEnumValue *kind =
        protobuf_c_enum_descriptor_get_value(&cdcproto__kind__descriptor, (int)column->type->kind);

    if (is_null)
        cdc_fail(error, CDC_ERROR_TABLE, "column %s is NULL, but is in the key or declared NOT NULL",
                 column->name);
    else
        cdc_fail(error, CDC_ERROR_TABLE, "column %s holds a value that is no %s", column->name,
                 kind->name + strlen("KIND_"));
    return cdc_hint(error, "Correct the value, or poll a source.query that converts it.");
}

static bool put_row(cdc_buffer *out, cdc_odbc_encoder *encoder, const cdc_odbc_table *table,
                    const cdc_bytes *cells, bool is_old, cdc_error *error)
{
    cdc_encoder writer = {.out = out, .charset = encoder->charset};
    bool key_only = is_old && !table->relation.table->identity_full;

    for (size_t i = 0; i < table->columns.count; i++) {
        const cdc_odbc_column *column = &table->columns.items[i];
        cdc_place place = {(uint32_t)i + 1, column->nullable ? CDC_FORM_WRAPPED : CDC_FORM_PLAIN};
        Cdcproto__Kind kind = column->type->kind;

        if ((key_only && !column->in_key) || (cells[i].data == nullptr && column->nullable))
            continue;
        if (cells[i].data == nullptr || !cdc_odbc_put_value(&writer, place, kind, cells[i]))
            return misfit(column, cells[i].data == nullptr, error);
        if (writer.clamped) {
            cdc_clamp clamp = cdc_clamp_open(&encoder->caveats, encoder->charset, place.number,
                                             (cdc_value_kind)kind, cells[i], is_old);

            cdc_odbc_put_value(&clamp.encoder, clamp.key_form, kind, cells[i]);
            cdc_clamp_close(&clamp);
            if (clamp.encoder.clamped && column->in_key) /* two keys could become one */
                return misfit(column, false, error);
            writer.clamped = false;
        }
    }
    return true;
}

bool cdc_odbc_batch_add_row(cdc_odbc_batch *batch, cdc_odbc_encoder *encoder, cdc_event_type type,
                            const cdc_odbc_table *table, const cdc_bytes *new_row, const cdc_bytes *old_row,
                            cdc_error *error)
{
    cdc_odbc_entry *entry = cdc_odbc_batch_add(batch, type, table);

    if (encoder->charset == nullptr)
        encoder->charset = cdc_charset_open("UTF8");
    encoder->caveats.size = 0;
    bool ok = new_row == nullptr || put_row(&batch->bytes, encoder, table, new_row, false, error);
    entry->new_size = batch->bytes.size - entry->start;
    if (ok && old_row != nullptr) {
        ok = put_row(&batch->bytes, encoder, table, old_row, true, error);
        entry->old_size = batch->bytes.size - entry->start - entry->new_size;
        entry->old_kind = table->relation.table->identity_full ? CDCPROTO__OLD_ROW__OLD_ROW_WHOLE
                          : table->key_count > 0               ? CDCPROTO__OLD_ROW__OLD_ROW_IDENTITY
                                                               : CDCPROTO__OLD_ROW__OLD_ROW_NONE;
    }
    entry->caveats_size = encoder->caveats.size;
    cdc_buffer_append(&batch->bytes, encoder->caveats.data, encoder->caveats.size);
    if (!ok) {
        batch->bytes.size = entry->start;
        batch->entries.size = --batch->count * sizeof *entry;
    }
    return ok;
}
