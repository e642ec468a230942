#include "source/postgres/frame.h"

#include "fields.h"
#include "wire.h"

bool cdc_pg_malformed(cdc_error *error, const char *what)
{
    cdc_fail(error, CDC_ERROR_FATAL, "the plugin sent a malformed frame: %s", what);
    cdc_detail(error, "Nothing from this point on was delivered or confirmed.");
    return cdc_hint(error, "Install the plugin and the sidecar from the same release.");
}

static inline void set_change(cdc_pg_event *event, const cdc_field *field)
{
    switch (field->number) {
    case CDC_CHANGE_RELATION:
        event->relation = (uint32_t)field->value;
        break;
    case CDC_CHANGE_OP:
        event->op = (Cdcproto__Op)field->value;
        break;
    case CDC_CHANGE_ORDINAL:
        event->ordinal = field->value;
        break;
    case CDC_CHANGE_NEW_ROW:
        event->new_row = field->bytes;
        break;
    case CDC_CHANGE_OLD_ROW:
        event->old_row = field->bytes;
        break;
    case CDC_CHANGE_OLD_KIND:
        event->old_kind = (Cdcproto__OldRow)field->value;
        break;
    case CDC_CHANGE_CAVEATS:
        event->has_caveats = true;
        break;
    case CDC_CHANGE_UNCHANGED:
        event->has_unchanged = true;
        break;
    case CDC_CHANGE_OMITTED_BYTES:
        event->omitted_bytes = field->value;
        break;
    default:
        break;
    }
}

/* Every event but a change or a table has just the fields 1 to 4. */
static bool read_short_event(cdc_pg_event *event)
{
    cdc_bytes rest = event->body;
    cdc_field fields[5] = {}, field;

    while (cdc_take_field(&rest, &field))
        fields[field.number < 5 ? field.number : 0] = field;
    switch (event->type) {
    case CDCPROTO__EVENT__EVENT_BEGIN:
        event->lsn = fields[CDC_BEGIN_COMMIT_LSN].value;
        event->xid = (uint32_t)fields[CDC_BEGIN_XID].value;
        event->commit_time = (int64_t)fields[CDC_BEGIN_COMMIT_TIME].value;
        return rest.size == 0 && event->lsn != 0;
    case CDCPROTO__EVENT__EVENT_COMMIT:
        event->lsn = fields[CDC_COMMIT_END_LSN].value;
        event->ordinal = fields[CDC_COMMIT_ORDINAL].value;
        event->catalog_changed = fields[CDC_COMMIT_CATALOG_CHANGED].value != 0;
        event->altered_types = fields[CDC_COMMIT_ALTERED_TYPES].bytes;
        return rest.size == 0 && event->lsn != 0 && event->altered_types.size % 4 == 0;
    case CDCPROTO__EVENT__EVENT_TRUNCATE:
    case CDCPROTO__EVENT__EVENT_REWRITE: /* its fields are numbered alike */
        event->relation = (uint32_t)fields[CDC_TRUNCATE_RELATION].value;
        event->ordinal = fields[CDC_TRUNCATE_ORDINAL].value;
        event->partial = fields[CDC_TRUNCATE_PARTIAL].value != 0;
        return rest.size == 0;
    case CDCPROTO__EVENT__EVENT_MESSAGE:
        event->prefix = fields[CDC_MESSAGE_PREFIX].bytes;
        event->new_row = fields[CDC_MESSAGE_CONTENT].bytes;
        event->ordinal = fields[CDC_MESSAGE_ORDINAL].value;
        return rest.size == 0;
    default:
        return event->type == CDCPROTO__EVENT__EVENT_TABLE;
    }
}

bool cdc_pg_take_event(cdc_bytes *frames, cdc_pg_event *event, cdc_error *error)
{
    static const cdc_pg_event blank;
    cdc_field outer, field;

    if (!cdc_take_field(frames, &outer) || outer.number != CDC_FRAME_EVENTS || outer.type != CDC_WIRE_BYTES ||
        !cdc_take_field(&outer.bytes, &field) || field.type != CDC_WIRE_BYTES || outer.bytes.size != 0)
        return cdc_pg_malformed(error, "an event is cut short");
    *event = blank;
    event->type = (Cdcproto__Event__EventCase)field.number;
    event->body = field.bytes;
    if (event->type != CDCPROTO__EVENT__EVENT_CHANGE)
        return read_short_event(event) || cdc_pg_malformed(error, "an event is unknown or incomplete");

    cdc_bytes rest = event->body;
    while (cdc_take_field(&rest, &field))
        set_change(event, &field);
    if (rest.size != 0 || event->op < CDCPROTO__OP__OP_INSERT || event->op > CDCPROTO__OP__OP_DELETE ||
        (unsigned)event->old_kind > CDCPROTO__OLD_ROW__OLD_ROW_WHOLE)
        return cdc_pg_malformed(error, "a change is incomplete");
    return true;
}

bool cdc_pg_collect_caveats(cdc_bytes fields, cdc_buffer *list, cdc_error *error)
{
    for (cdc_field outer; cdc_take_field(&fields, &outer);) {
        cdc_field parts[CDC_CAVEAT_IN_OLD_ROW + 1] = {}, part;

        if (outer.number != CDC_CHANGE_CAVEATS)
            continue;
        while (cdc_take_field(&outer.bytes, &part))
            parts[part.number <= CDC_CAVEAT_IN_OLD_ROW ? part.number : 0] = part;
        if (outer.bytes.size != 0 || parts[CDC_CAVEAT_KIND].value == 0 ||
            parts[CDC_CAVEAT_KIND].value > CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_UNAVAILABLE)
            return cdc_pg_malformed(error, "a caveat is incomplete");
        cdc_caveat caveat = {.column = (uint32_t)parts[CDC_CAVEAT_COLUMN].value,
                             .kind = (Cdcproto__CaveatKind)parts[CDC_CAVEAT_KIND].value,
                             .exact = parts[CDC_CAVEAT_EXACT].bytes,
                             .key_form = parts[CDC_CAVEAT_KEY_FORM].bytes,
                             .in_old_row = parts[CDC_CAVEAT_IN_OLD_ROW].value != 0};
        cdc_buffer_append(list, &caveat, sizeof caveat);
    }
    return true;
}

bool cdc_pg_take_unchanged(cdc_bytes *fields, uint32_t *column, uint64_t *size)
{
    for (cdc_field outer, part; cdc_take_field(fields, &outer);) {
        if (outer.number != CDC_CHANGE_UNCHANGED)
            continue;
        *column = 0;
        *size = 0;
        while (cdc_take_field(&outer.bytes, &part)) {
            if (part.number == CDC_UNCHANGED_COLUMN)
                *column = (uint32_t)part.value;
            else if (part.number == CDC_UNCHANGED_SIZE)
                *size = part.value;
        }
        return true;
    }
    return false;
}

static bool table_is_sound(const cdc_table *table)
{
    uint32_t previous = 0;

    for (size_t i = 0; i < table->n_columns; i++) {
        const cdc_column *column = table->columns[i];

        if (column->number <= previous || column->number > INT16_MAX ||
            column->kind < CDCPROTO__KIND__KIND_INT32 || column->kind >= CDCPROTO__KIND__KIND_GROUP ||
            (unsigned)column->shape > CDCPROTO__SHAPE__SHAPE_ARRAY)
            return false;
        previous = column->number;
    }
    for (size_t i = 0; i < table->n_key; i++)
        if (cdc_column_by_number(table, table->key[i]) == nullptr)
            return false;
    return table->relation != 0 && table->name[0] != 0;
}

/* protobuf-c would follow nested columns to any depth. */
static bool has_nested_columns(cdc_bytes table)
{
    for (cdc_field member, part; cdc_take_field(&table, &member);)
        while (member.number == CDC_TABLE_COLUMNS && cdc_take_field(&member.bytes, &part))
            if (part.number == CDC_COLUMN_CHILDREN)
                return true;
    return false;
}

bool cdc_pg_read_table(cdc_bytes body, cdc_relation *relation, cdc_error *error)
{
    cdc_bytes rest = body;

    for (cdc_field field; cdc_take_field(&rest, &field);)
        continue;
    cdc_table *table = rest.size != 0 || has_nested_columns(body)
                           ? nullptr
                           : cdcproto__table__unpack(nullptr, body.size, body.data);
    bool sound = table != nullptr && table_is_sound(table);

    if (sound)
        cdc_relation_set(relation, table);
    if (table != nullptr)
        cdcproto__table__free_unpacked(table, nullptr);
    return sound || cdc_pg_malformed(error, "a table's description is invalid");
}
