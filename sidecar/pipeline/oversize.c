#include "pipeline/oversize.h"

#include "wire.h"

enum { GROWTH = 16 }; /* two images, each of which escapes can make six times longer */

static bool has_caveat(const cdc_buffer *list, uint32_t column, bool in_old_row)
{
    for (size_t at = 0; at < list->size; at += sizeof(cdc_caveat)) {
        const cdc_caveat *caveat = (const cdc_caveat *)(list->data + at);

        if (caveat->column == column && caveat->in_old_row == in_old_row)
            return true;
    }
    return false;
}

static cdc_bytes shorten(cdc_bytes row, const cdc_route *route, size_t limit, cdc_caveat caveat,
                         cdc_buffer *out, cdc_buffer *caveats)
{
    size_t field_count = 0;
    cdc_field field;

    for (cdc_bytes rest = row; cdc_take_field(&rest, &field);)
        field_count++;
    out->size = 0;
    for (cdc_bytes rest = row; cdc_take_field(&rest, &field); row = rest) {
        caveat.column = field.number;
        if (field.bytes.size * field_count * GROWTH <= limit ||
            cdc_numbers_cover(route->key, route->key_count, &field.number, 1))
            cdc_buffer_append(out, row.data, row.size - rest.size);
        else if (!has_caveat(caveats, field.number, caveat.in_old_row))
            cdc_buffer_append(caveats, &caveat, sizeof caveat);
    }
    return cdc_buffer_bytes(out);
}

void cdc_stand_in_for(cdc_stand_in *stand_in, cdc_record *record, const cdc_route *route, size_t limit,
                      cdc_bytes letter)
{
    cdc_caveat caveat = {.kind = CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_UNAVAILABLE, .exact = letter};

    stand_in->caveats.size = 0;
    if (record->after != nullptr) {
        stand_in->after =
            shorten(*record->after, route, limit, caveat, &stand_in->rows[0], &stand_in->caveats);
        if (stand_in->after.size < record->after->size)
            record->op = CDC_OP_PARTIAL;
        record->after = &stand_in->after;
    }
    caveat.in_old_row = true;
    if (record->before != nullptr) {
        stand_in->before =
            shorten(*record->before, route, limit, caveat, &stand_in->rows[1], &stand_in->caveats);
        record->before = &stand_in->before;
    }
    for (size_t i = 0; i < record->caveats.count; i++) {
        const cdc_caveat *earlier = &record->caveats.items[i];

        if (!has_caveat(&stand_in->caveats, earlier->column, earlier->in_old_row))
            cdc_buffer_append(&stand_in->caveats, earlier, sizeof *earlier);
    }
    record->caveats = (cdc_caveats){(const cdc_caveat *)stand_in->caveats.data,
                                    stand_in->caveats.size / sizeof(cdc_caveat)};
}

void cdc_stand_in_free(cdc_stand_in *stand_in)
{
    cdc_buffer_free(&stand_in->rows[0]);
    cdc_buffer_free(&stand_in->rows[1]);
    cdc_buffer_free(&stand_in->caveats);
}
