#include "source/postgres/pgoutput.h"

#include "base/hash.h"
#include "base/memory.h"
#include "calendar.h"
#include "fields.h"
#include "source/postgres/fingerprint.h"
#include "wire.h"

enum { USUAL_TOAST_BYTES = 8192 };

typedef struct {
    char kind; /* 't' for text, 'n' for NULL, 'u' for a stored value that did not change */
    cdc_bytes text;
} value;

typedef struct {
    cdc_pg *pg;
    cdc_pgoutput_reader in;
    cdc_buffer *frames;
    uint32_t just_announced;
    cdc_error *error;
} translation;

void cdc_pgoutput_free(cdc_pgoutput *pgoutput)
{
    if (pgoutput == nullptr)
        return;
    CDC_HASH_DRAIN(relation, pgoutput->relations)
    {
        cdc_buffer_free(&relation->message);
        cdc_relation_clear(&relation->described);
        free(relation->traits);
        free(relation);
    }
    cdc_buffer_free(&pgoutput->values[0]);
    cdc_buffer_free(&pgoutput->values[1]);
    cdc_buffer_free(&pgoutput->caveats);
    free(pgoutput);
}

void cdc_pgoutput_apply_catalog(cdc_pgoutput *pgoutput, const cdc_catalog *catalog)
{
    for (cdc_pgoutput_relation *relation = pgoutput->relations; relation != nullptr;
         relation = relation->hh.next)
        if (relation->captured != (cdc_pg_find_entry(catalog, relation->oid) != nullptr))
            cdc_relation_clear(&relation->described);
}

/* Returns false for a transaction that an earlier run has delivered, and so has observed. */
static bool observe(const translation *t, uint32_t oid, cdc_pg_observation_kind kind, uint64_t digest)
{
    uint64_t lsn = t->pg->pgoutput->commit_lsn;

    if (lsn < t->pg->stream.reached)
        return false;
    cdc_pg_observations_add(t->pg->observations, (cdc_pg_observation){oid, kind, digest}, lsn);
    return true;
}

static bool observe_relation(const translation *t, const cdc_pgoutput_relation *relation)
{
    const cdc_table *table = relation->described.table;

    if (!relation->captured)
        return observe(t, relation->oid, CDCPG__OBSERVATION_KIND__SKIPPED, 0);
    if (table->identity_full)
        observe(t, relation->oid, CDCPG__OBSERVATION_KIND__FULL_IDENTITY, 0);
    return observe(t, relation->oid, CDCPG__OBSERVATION_KIND__COLUMNS, cdc_pg_digest_columns(table));
}

static void put_message(cdc_buffer *out, uint32_t number, const ProtobufCMessage *message)
{
    size_t start = cdc_open_field(out, number);

    cdc_pack(message, out);
    cdc_close_field(out, start);
}

static bool put_event(translation *t, Cdcproto__Event__EventCase type, const ProtobufCMessage *body)
{
    size_t start = cdc_open_field(t->frames, CDC_FRAME_EVENTS);

    put_message(t->frames, type, body);
    cdc_close_field(t->frames, start);
    return true;
}

static bool begin(translation *t)
{
    Cdcproto__Begin event = CDCPROTO__BEGIN__INIT;

    event.commit_lsn = cdc_pgoutput_number(&t->in, 8);
    event.commit_time = (int64_t)(cdc_pgoutput_number(&t->in, 8) + CDC_MICROS_1970_TO_2000);
    event.xid = (uint32_t)cdc_pgoutput_number(&t->in, 4);
    t->pg->pgoutput->commit_lsn = event.commit_lsn;
    t->pg->pgoutput->ordinal = 0;
    return put_event(t, CDCPROTO__EVENT__EVENT_BEGIN, &event.base);
}

static bool commit(translation *t)
{
    Cdcproto__Commit event = CDCPROTO__COMMIT__INIT;

    cdc_pgoutput_bytes(&t->in, 1 + 8); /* flags, and the LSN that Begin gave */
    event.end_lsn = cdc_pgoutput_number(&t->in, 8);
    event.ordinal = ++t->pg->pgoutput->ordinal;
    return put_event(t, CDCPROTO__EVENT__EVENT_COMMIT, &event.base);
}

static cdc_pgoutput_relation *find_relation(translation *t, uint32_t oid)
{
    cdc_pgoutput *pgoutput = t->pg->pgoutput;

    if (pgoutput->latest == nullptr || pgoutput->latest->oid != oid)
        HASH_FIND(hh, pgoutput->relations, &oid, sizeof oid, pgoutput->latest);
    return pgoutput->latest;
}

static bool announce(translation *t)
{
    cdc_pgoutput *pgoutput = t->pg->pgoutput;
    uint32_t oid = (uint32_t)cdc_pgoutput_number(&t->in, 4);
    cdc_pgoutput_relation *relation = find_relation(t, oid);

    if (relation == nullptr) {
        relation = cdc_allocate(1, sizeof *relation);
        relation->oid = oid;
        HASH_ADD(hh, pgoutput->relations, oid, sizeof oid, relation);
    }
    relation->message.size = 0;
    cdc_buffer_reserve(&relation->message, 1);
    cdc_buffer_append(&relation->message, t->in.rest.data, t->in.rest.size);
    cdc_relation_clear(&relation->described);
    pgoutput->just_announced = oid;
    return true;
}

/* Reads a relation's OID. Sets *relation to NULL if it is not captured. */
static bool take_relation(translation *t, const cdc_pgoutput_relation **relation)
{
    cdc_pgoutput_relation *found = find_relation(t, (uint32_t)cdc_pgoutput_number(&t->in, 4));

    if (found == nullptr)
        return cdc_pg_malformed(t->error, "a change names a table that was not described");
    if (found->described.table == nullptr) {
        if (!cdc_pgoutput_describe(t->pg, found, t->error))
            return false;
        if (found->captured)
            put_event(t, CDCPROTO__EVENT__EVENT_TABLE, &found->described.table->base);
        found->is_observed = false;
    }
    found->is_observed = found->is_observed || observe_relation(t, found);
    *relation = found->captured ? found : nullptr;
    return true;
}

static value *take_tuple(translation *t, const cdc_table *table, cdc_buffer *room)
{
    value *values = (value *)cdc_buffer_reserve(room, table->n_columns * sizeof *values);

    t->in.failed |= cdc_pgoutput_number(&t->in, 2) != table->n_columns;
    for (size_t i = 0; i < table->n_columns; i++) {
        values[i] = (value){.kind = (char)cdc_pgoutput_number(&t->in, 1)};
        if (values[i].kind == 't')
            values[i].text = cdc_pgoutput_bytes(&t->in, cdc_pgoutput_number(&t->in, 4));
        else
            t->in.failed |= values[i].kind != 'n' && values[i].kind != 'u';
    }
    return values;
}

static bool put_row(translation *t, const cdc_pgoutput_relation *relation, const value *values, bool is_old)
{
    const cdc_table *table = relation->described.table;
    size_t start = cdc_open_field(t->frames, is_old ? CDC_CHANGE_OLD_ROW : CDC_CHANGE_NEW_ROW);

    for (size_t i = 0; i < table->n_columns; i++) {
        cdc_pg_type_traits traits = relation->traits[i];

        if (values[i].kind != 't')
            continue;
        if (traits.is_alterable)
            observe(t, relation->oid, CDCPG__OBSERVATION_KIND__VALUE,
                    traits.is_enum ? cdc_pg_digest_text(values[i].text, table->columns[i]->type_oid) : 0);
        if (!cdc_pg_text_encode(t->pg->text, table->columns[i], traits.delimiter, values[i].text, is_old,
                                t->frames, &t->pg->pgoutput->caveats, t->error))
            return false;
    }
    cdc_close_field(t->frames, start);
    return true;
}

/* Takes from the old row what it has, and lists the rest with the key by which to read them. */
static void put_unchanged(translation *t, const cdc_table *table, value *values, const value *old)
{
    bool any = false;

    for (size_t i = 0; i < table->n_columns; i++) {
        Cdcproto__Unchanged unchanged = CDCPROTO__UNCHANGED__INIT;

        if (values[i].kind == 'u' && old != nullptr && old[i].kind == 't')
            values[i] = old[i];
        if (values[i].kind != 'u')
            continue;
        unchanged.column = table->columns[i]->number;
        unchanged.size = USUAL_TOAST_BYTES;
        put_message(t->frames, CDC_CHANGE_UNCHANGED, &unchanged.base);
        any = true;
    }
    for (size_t k = 0; any && k < table->n_key; k++)
        for (size_t i = 0; i < table->n_columns; i++)
            if (table->columns[i]->number == table->key[k])
                cdc_put_bytes_field(t->frames, CDC_CHANGE_LOCATOR, values[i].text);
}

/* A change is sent under its root's name, but a partition's first comes right after that partition's Relation
 * message. Naming the partition once lets the pipeline notice when it has gone. */
static uint32_t name_partition(translation *t, const cdc_pgoutput_relation *root)
{
    cdc_table partition = *root->described.table;

    if (t->just_announced == 0 || t->just_announced == root->oid)
        return root->oid;
    partition.relation = t->just_announced;
    put_event(t, CDCPROTO__EVENT__EVENT_TABLE, &partition.base);
    return partition.relation;
}

static bool change(translation *t, Cdcproto__Op op)
{
    cdc_pgoutput *pgoutput = t->pg->pgoutput;
    const cdc_pgoutput_relation *relation = nullptr;
    Cdcproto__Change head = CDCPROTO__CHANGE__INIT;
    value *old = nullptr, *new = nullptr;

    head.ordinal = ++pgoutput->ordinal;
    if (!take_relation(t, &relation))
        return false;
    if (relation == nullptr)
        return true;
    const cdc_table *table = relation->described.table;
    uint64_t marker = cdc_pgoutput_number(&t->in, 1);
    if (marker == 'K' || marker == 'O') {
        head.old_kind = marker == 'O' && table->identity_full ? CDCPROTO__OLD_ROW__OLD_ROW_WHOLE
                                                              : CDCPROTO__OLD_ROW__OLD_ROW_IDENTITY;
        old = take_tuple(t, table, &pgoutput->values[0]);
        marker = op == CDCPROTO__OP__OP_UPDATE ? cdc_pgoutput_number(&t->in, 1) : 0;
    }
    if (marker == 'N')
        new = take_tuple(t, table, &pgoutput->values[1]);
    t->in.failed |= (new == nullptr) != (op == CDCPROTO__OP__OP_DELETE);
    if (t->in.failed)
        return true;

    head.op = op;
    head.relation = name_partition(t, relation);
    size_t event = cdc_open_field(t->frames, CDC_FRAME_EVENTS),
           body = cdc_open_field(t->frames, CDCPROTO__EVENT__EVENT_CHANGE);
    cdc_pack(&head.base, t->frames);
    pgoutput->caveats.size = 0;
    if (new != nullptr && op == CDCPROTO__OP__OP_UPDATE)
        put_unchanged(t, table, new, old);
    if ((new != nullptr && !put_row(t, relation, new, false)) ||
        (old != nullptr && !put_row(t, relation, old, true)))
        return false;
    cdc_buffer_append(t->frames, pgoutput->caveats.data, pgoutput->caveats.size);
    cdc_close_field(t->frames, body);
    cdc_close_field(t->frames, event);
    return true;
}

static bool truncate_tables(translation *t)
{
    uint64_t count = cdc_pgoutput_number(&t->in, 4);

    cdc_pgoutput_bytes(&t->in, 1); /* its options */
    for (uint64_t i = 0; i < count && !t->in.failed; i++) {
        Cdcproto__Truncate event = CDCPROTO__TRUNCATE__INIT;
        const cdc_pgoutput_relation *relation = nullptr;

        event.ordinal = ++t->pg->pgoutput->ordinal;
        if (!take_relation(t, &relation))
            return false;
        if (relation != nullptr) {
            event.relation = relation->oid;
            put_event(t, CDCPROTO__EVENT__EVENT_TRUNCATE, &event.base);
        }
    }
    return true;
}

static bool logical_message(translation *t)
{
    const cdc_strings *prefixes = &t->pg->config->messages.prefixes;
    Cdcproto__LogicalMessage event = CDCPROTO__LOGICAL_MESSAGE__INIT;
    cdc_buffer prefix = {};

    if ((cdc_pgoutput_number(&t->in, 1) & 1) == 0)
        return true; /* it is not transactional */
    cdc_pgoutput_bytes(&t->in, 8);
    cdc_pg_text_to_utf8(t->pg->text, cdc_pgoutput_string(&t->in), &prefix);
    cdc_bytes content = cdc_pgoutput_bytes(&t->in, cdc_pgoutput_number(&t->in, 4));
    event.prefix = (char *)cdc_buffer_text(&prefix);
    event.content = (ProtobufCBinaryData){content.size, (uint8_t *)content.data};
    event.ordinal = ++t->pg->pgoutput->ordinal;
    if (cdc_strings_have(prefixes, event.prefix))
        put_event(t, CDCPROTO__EVENT__EVENT_MESSAGE, &event.base);
    cdc_buffer_free(&prefix);
    return true;
}

static bool translate(translation *t)
{
    switch (cdc_pgoutput_number(&t->in, 1)) {
    case 'B':
        return begin(t);
    case 'C':
        return commit(t);
    case 'R':
        return announce(t);
    case 'I':
        return change(t, CDCPROTO__OP__OP_INSERT);
    case 'U':
        return change(t, CDCPROTO__OP__OP_UPDATE);
    case 'D':
        return change(t, CDCPROTO__OP__OP_DELETE);
    case 'T':
        return truncate_tables(t);
    case 'M':
        return logical_message(t);
    case 'O': /* an origin */
    case 'Y': /* a type's name */
        return true;
    default:
        return cdc_pg_malformed(t->error, "a pgoutput message is unknown");
    }
}

bool cdc_pgoutput_translate(void *adapter, cdc_bytes message, cdc_buffer *frames, cdc_error *error)
{
    cdc_pg *pg = adapter;
    translation t = {pg, {.rest = message}, frames, pg->pgoutput->just_announced, error};

    pg->pgoutput->just_announced = 0;
    return translate(&t) && (!t.in.failed || cdc_pg_malformed(error, "a pgoutput message is cut short"));
}
