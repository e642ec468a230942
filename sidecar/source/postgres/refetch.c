/* Reads unchanged TOAST values again by key. It looks ahead through the frames at hand, so that one round
 * trip serves many changes. */
#include <xxhash.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"
#include "fields.h"
#include "source/postgres/adapter.h"
#include "wire.h"

enum { BATCH_ROWS = 1024, BATCH_BYTES = 2 * 1024 * 1024, STATEMENT_LIMIT = 256, ATTEMPTS = 20 };
enum { SNAPSHOT_REUSE_MS = 10000 }; /* far less than XIDs take to wrap around */

/* Selects the key, to prove what its names stand for, one set of unchanged columns, and xmin. */
typedef struct {
    uint64_t id;
    char name[24];
    cdc_pg_tables described;
    size_t *selected; /* indexes in the described table */
    size_t selected_count;
    bool prepared; /* false: the table or one of the columns is gone, or no captured column is unchanged */
    bool has_missing_column;
    UT_hash_handle hh;
} statement;

typedef struct {
    cdc_bytes change;
    const cdc_relation *relation;
    const statement *query;
    uint32_t xid;
    cdc_row_status status;            /* of the row, if it lacks a captured value */
    bool own_version;                 /* the row is as the change's transaction left it, which is flushed */
    size_t start, caveats_start, end; /* in `values` */
} item;

struct cdc_pg_refetch {
    statement *statements;
    item items[BATCH_ROWS];
    size_t count, used;
    cdc_buffer values, row, scratch;
    cdc_pg_cut snapshot;
    int64_t snapshot_expires_at_ms;
};

static void free_statement(statement *query)
{
    cdc_pg_tables_free(&query->described);
    free(query->selected);
    free(query);
}

static void free_statements(cdc_pg_refetch *refetch)
{
    CDC_HASH_DRAIN(each, refetch->statements)
    {
        free_statement(each);
    }
}

/* These are never executed, so no error would show that DDL has restored the column. */
static void evict_unresolved_statements(cdc_pg_refetch *refetch)
{
    CDC_HASH_DRAIN(query, refetch->statements)
    {
        if (query->has_missing_column)
            free_statement(query);
        else
            HASH_ADD(hh, refetch->statements, id, sizeof query->id, query);
    }
}

void cdc_pg_refetch_free(cdc_pg_refetch *refetch)
{
    if (refetch == nullptr)
        return;
    free_statements(refetch);
    cdc_buffer_free(&refetch->values);
    cdc_buffer_free(&refetch->row);
    cdc_buffer_free(&refetch->scratch);
    free(refetch->snapshot.running);
    free(refetch);
}

static const cdc_column *counterpart(const cdc_table *table, const cdc_column *column)
{
    return table->stable_numbers ? cdc_column_by_number(table, column->number)
                                 : cdc_column_by_name(table, column->name);
}

/* Without stable numbers, a name at another index may have passed to another column. */
static bool select_column(statement *query, const cdc_table *historic_table, const cdc_column *then,
                          cdc_buffer *sql)
{
    const cdc_pg_table *today = &query->described.items[0];
    const cdc_table *table = today->entry.relation.table;
    const cdc_column *now = counterpart(table, then);

    for (size_t i = 0; i < table->n_columns; i++) {
        if (table->columns[i] == now && (table->stable_numbers || (i < historic_table->n_columns &&
                                                                   historic_table->columns[i] == then))) {
            cdc_buffer_format(sql, "%s%s", query->selected_count > 0 ? ", " : "SELECT ",
                              today->columns[i].sql);
            query->selected[query->selected_count++] = i;
            return true;
        }
    }
    query->has_missing_column = true;
    return false;
}

static bool is_captured(const cdc_table_options *options, const cdc_column *column)
{
    return column != nullptr && cdc_config_captures_column(options, column->name);
}

static bool write_sql(const cdc_config *config, const item *wanted, statement *query, cdc_buffer *sql)
{
    const cdc_pg_table *today = &query->described.items[0];
    const cdc_table *then = wanted->relation->table;
    const cdc_table_options *options = cdc_config_table(config, wanted->relation->name);
    cdc_bytes rest = wanted->change;
    uint32_t number = 0;
    uint64_t size = 0;

    query->selected = cdc_allocate(then->n_key + wanted->change.size, sizeof *query->selected);
    for (size_t i = 0; i < then->n_key; i++)
        if (!select_column(query, then, cdc_column_by_number(then, then->key[i]), sql))
            return false;
    while (cdc_pg_take_unchanged(&rest, &number, &size)) {
        const cdc_column *column = cdc_column_by_number(then, number);

        if (is_captured(options, column) && !select_column(query, then, column, sql))
            return false;
    }
    cdc_buffer_format(sql, ", xmin FROM %s%s", today->partitioned ? "" : "ONLY ", today->sql);
    for (size_t i = 0; i < then->n_key; i++) {
        const cdc_pg_column *key = &today->columns[query->selected[i]];

        cdc_buffer_format(sql, " %s CAST(%s AS %s) %s CAST($%zu AS %s)", i > 0 ? "AND" : "WHERE", key->sql,
                          key->type, key->equals, i + 1, key->type);
    }
    /* The key may have gained a column since, so that its old columns match several rows. */
    cdc_buffer_append_text(sql, " LIMIT 2");
    return then->n_key > 0 && query->selected_count > then->n_key;
}

static bool prepare(cdc_pg *pg, const item *wanted, statement *query, cdc_error *error)
{
    cdc_buffer sql = {};
    bool ok = cdc_pg_describe(&pg->sql, pg->text, pg->config, (uint32_t)wanted->relation->table->id,
                              &query->described, error);

    if (ok && query->described.count > 0 && write_sql(pg->config, wanted, query, &sql)) {
        PGresult *result = nullptr;

        if (PQsendPrepare(pg->sql.raw, query->name, cdc_buffer_text(&sql), 0, nullptr))
            result = cdc_pg_last_result(&pg->sql, error);
        else
            cdc_pg_fail(&pg->sql, nullptr, error);
        ok = query->prepared = result != nullptr;
        PQclear(result);
    }
    cdc_buffer_free(&sql);
    return ok;
}

/* Only a batch's first change may prepare a statement, so that a failure is always that change's. */
static bool add_item(cdc_pg *pg, cdc_bytes change, const cdc_relation *relation, uint32_t xid,
                     uint64_t *bytes, cdc_error *error)
{
    cdc_pg_refetch *refetch = pg->refetch;
    item *added = &refetch->items[refetch->count];
    statement *query = nullptr;
    uint64_t id = relation->shape, size = 0;
    uint32_t number = 0;

    *added = (item){.change = change, .relation = relation, .xid = xid};
    while (cdc_pg_take_unchanged(&change, &number, &size)) {
        id = XXH3_64bits_withSeed(&number, sizeof number, id);
        *bytes += size;
    }
    HASH_FIND(hh, refetch->statements, &id, sizeof id, query);
    if (query == nullptr) {
        if (refetch->count > 0)
            return false;
        query = cdc_allocate(1, sizeof *query);
        query->id = id;
        (void)snprintf(query->name, sizeof query->name, "s%llx", (unsigned long long)id);
        HASH_ADD(hh, refetch->statements, id, sizeof id, query);
        if (!prepare(pg, added, query, error))
            return false;
    }
    added->query = query;
    added->status = query->described.count > 0 ? CDC_ROW_UNREADABLE : CDC_ROW_TABLE_DROPPED;
    refetch->count++;
    return true;
}

/* Before its commit is visible, a query would give the value from before the change. One snapshot proves that
 * for a whole backlog, which saves each batch a round trip. */
static bool await_visibility(cdc_pg *pg, cdc_error *error)
{
    cdc_pg_refetch *refetch = pg->refetch;
    cdc_pg_cut snapshot;

    if (cdc_now_ms() < refetch->snapshot_expires_at_ms && cdc_pg_cut_sees(&refetch->snapshot, pg->stream.xid))
        return true;
    if (!cdc_pg_await_commit(pg, &snapshot, error))
        return false;
    evict_unresolved_statements(refetch);
    free(refetch->snapshot.running);
    refetch->snapshot = snapshot;
    refetch->snapshot_expires_at_ms = cdc_now_ms() + SNAPSHOT_REUSE_MS;
    return true;
}

static bool gather(cdc_pg *pg, cdc_bytes change, const cdc_relation *relation, cdc_error *error)
{
    cdc_bytes ahead = pg->stream.unread;
    cdc_pg_event next;
    cdc_error later;
    uint64_t bytes = 0;
    uint32_t xid = pg->stream.xid;

    if (!await_visibility(pg, error))
        return false;
    bool ok = add_item(pg, change, relation, xid, &bytes, error), more = ok;
    while (more && pg->refetch->count < BATCH_ROWS && bytes < BATCH_BYTES && ahead.size > 0 &&
           cdc_pg_take_event(&ahead, &next, &later)) {
        const cdc_pg_relation *known = next.has_unchanged ? cdc_pg_find_relation(pg, next.relation) : nullptr;

        xid = next.type == CDCPROTO__EVENT__EVENT_BEGIN ? next.xid : xid;
        if (known != nullptr)
            more = add_item(pg, next.body, &known->relation, xid, &bytes, &later);
        else if (next.type == CDCPROTO__EVENT__EVENT_BEGIN)
            more = cdc_pg_cut_sees(&pg->refetch->snapshot, next.xid);
        else
            more = next.type != CDCPROTO__EVENT__EVENT_TABLE;
    }
    return ok;
}

static bool send_item(cdc_pg *pg, const item *wanted)
{
    const char *keys[32];
    cdc_buffer *texts = &pg->refetch->scratch;
    cdc_bytes rest = wanted->change;
    int count = 0;

    texts->size = 0;
    cdc_buffer_reserve(texts, rest.size + CDC_COUNT_OF(keys));
    for (cdc_field field; count < (int)CDC_COUNT_OF(keys) && cdc_take_field(&rest, &field);) {
        if (field.number == CDC_CHANGE_LOCATOR) {
            keys[count++] = (const char *)texts->data + texts->size;
            cdc_buffer_append(texts, field.bytes.data, field.bytes.size);
            cdc_buffer_append_byte(texts, 0);
        }
    }
    return PQsendQueryPrepared(pg->sql.raw, wanted->query->name, count, keys, nullptr, nullptr, 0);
}

static bool names_hold(const item *wanted, const PGresult *result)
{
    const cdc_table *today = wanted->query->described.items[0].entry.relation.table;

    for (int i = 0; i < (int)wanted->query->selected_count; i++)
        if (PQftable(result, i) != today->id ||
            PQftablecol(result, i) != (int)today->columns[wanted->query->selected[i]]->number)
            return false;
    return true;
}

/* Omits a value that is NULL by now or of another type, and sets the item's status to the reason. */
static void encode_values(cdc_pg *pg, item *wanted, const PGresult *result)
{
    cdc_pg_refetch *refetch = pg->refetch;
    const cdc_pg_table *today = &wanted->query->described.items[0];
    int count = PQntuples(result) == 1 ? (int)wanted->query->selected_count : 0;
    cdc_error mismatch;

    wanted->status = PQntuples(result) > 1 ? CDC_ROW_UNREADABLE : CDC_ROW_SUPERSEDED;
    wanted->own_version = count > 0 && cdc_pg_number(result, 0, count) == wanted->xid;
    refetch->scratch.size = 0;
    wanted->start = refetch->values.size;
    for (int i = (int)wanted->relation->table->n_key; i < count; i++) {
        size_t at = wanted->query->selected[i], before = refetch->values.size;
        cdc_column column = *today->entry.relation.table->columns[at];
        const cdc_column *then = counterpart(wanted->relation->table, &column);
        cdc_bytes text = {(const uint8_t *)PQgetvalue(result, 0, i), (size_t)PQgetlength(result, 0, i)};

        if (PQgetisnull(result, 0, i)) {
            /* A column that was dropped and added again under its name is NULL with no later change. */
            if (!wanted->relation->table->stable_numbers && wanted->own_version)
                wanted->status = CDC_ROW_UNREADABLE;
            continue;
        }
        bool same_type = then->kind == column.kind && then->shape == column.shape;
        column.nullable = then->nullable;
        column.number = then->number;
        if (!same_type || !cdc_pg_text_encode(pg->text, &column, today->columns[at].delimiter, text, false,
                                              &refetch->values, &refetch->scratch, &mismatch)) {
            refetch->values.size = before;
            wanted->status = CDC_ROW_UNREADABLE;
        }
    }
    wanted->caveats_start = refetch->values.size;
    cdc_buffer_append(&refetch->values, refetch->scratch.data, refetch->scratch.size);
    wanted->end = refetch->values.size;
}

/* Cuts the batch short at the first change that fails or does not fit. It fails if that is its first. */
static bool receive_batch(cdc_pg *pg, size_t syncs, cdc_error *error)
{
    cdc_pg_refetch *refetch = pg->refetch;
    size_t at = 0;

    for (PGresult *result = nullptr;; PQclear(result)) {
        if (!cdc_pg_next_result(&pg->sql, &result, error))
            return false;
        if (PQstatus(pg->sql.raw) != CONNECTION_OK) {
            PQclear(result);
            return cdc_pg_fail(&pg->sql, nullptr, error);
        }
        if (PQresultStatus(result) == PGRES_PIPELINE_SYNC) {
            if (--syncs > 0)
                continue;
            PQclear(result);
            return PQexitPipelineMode(pg->sql.raw) && refetch->count > 0;
        }
        while (at < refetch->count && !refetch->items[at].query->prepared)
            at++;
        if (result == nullptr || at >= refetch->count)
            continue;
        bool answered = PQresultStatus(result) == PGRES_TUPLES_OK;
        if (answered && refetch->values.size <= BATCH_BYTES && names_hold(&refetch->items[at], result)) {
            encode_values(pg, &refetch->items[at++], result);
            continue;
        }
        refetch->count = at;
        cdc_pg_fail(&pg->sql, result, error);
        if (answered)
            strcpy(pg->sql.state, "42703");
    }
}

static bool fetch_batch(cdc_pg *pg, cdc_bytes change, const cdc_relation *relation, cdc_error *error)
{
    cdc_pg_refetch *refetch = pg->refetch;

    if (refetch->values.capacity > 4 * (size_t)BATCH_BYTES)
        cdc_buffer_free(&refetch->values);
    refetch->count = refetch->used = refetch->values.size = 0;
    if (!gather(pg, change, relation, error))
        return false;
    bool sent = PQenterPipelineMode(pg->sql.raw);
    size_t syncs = 0;
    for (const item *each = refetch->items, *end = each + refetch->count; sent && each < end; each++) {
        /* A sync releases the lock. Keeping it while waiting for another table's could deadlock a migration.
         */
        bool last = each + 1 == end || each[1].relation->table->id != each->relation->table->id;

        sent = (!each->query->prepared || send_item(pg, each)) && (!last || PQpipelineSync(pg->sql.raw));
        syncs += last;
    }
    return sent ? receive_batch(pg, syncs, error) : cdc_pg_fail(&pg->sql, nullptr, error);
}

static bool forget_statements(cdc_pg *pg, cdc_error *error)
{
    free_statements(pg->refetch);
    return cdc_pg_command(&pg->sql, "DEALLOCATE ALL", error);
}

/* A statement fails once DDL has changed what its names stand for, and is then made again. */
static bool fetch(cdc_pg *pg, cdc_bytes change, const cdc_relation *relation, cdc_error *error)
{
    cdc_pg_refetch *refetch = pg->refetch;

    if (HASH_COUNT(refetch->statements) > STATEMENT_LIMIT && !forget_statements(pg, error))
        return false;
    for (int attempt = 0; !fetch_batch(pg, change, relation, error); attempt++) {
        bool renamed = cdc_pg_failed_with(&pg->sql, "42") || cdc_pg_failed_with(&pg->sql, "3F") ||
                       cdc_pg_failed_with(&pg->sql, "0A");
        bool retyped = cdc_pg_failed_with(&pg->sql, "22");

        refetch->count = 0;
        if ((!renamed && !retyped) || !forget_statements(pg, error))
            return false;
        if (attempt > 0 && cdc_pg_explain_denial(&pg->sql, relation->table->relation_sql, error))
            return false;
        if (attempt > 0 && retyped) { /* the key's old value does not fit its new type */
            refetch->items[refetch->count++] = (item){.change = change, .status = CDC_ROW_UNREADABLE};
            break;
        }
        if (attempt == ATTEMPTS)
            return cdc_fail(error, CDC_ERROR_RETRY, "table %s keeps changing while it is read",
                            relation->name);
    }
    return true;
}

static void merge_fields(cdc_bytes first, cdc_bytes second, cdc_buffer *out)
{
    for (out->size = 0; first.size > 0 && second.size > 0;) {
        cdc_bytes after_first = first, after_second = second;
        cdc_field a, b;

        if (!cdc_take_field(&after_first, &a) || !cdc_take_field(&after_second, &b))
            break;
        cdc_bytes *lower = a.number < b.number ? &first : &second;
        cdc_bytes after = a.number < b.number ? after_first : after_second;
        cdc_buffer_append(out, lower->data, lower->size - after.size);
        *lower = after;
    }
    cdc_buffer_append(out, first.data, first.size);
    cdc_buffer_append(out, second.data, second.size);
}

static bool has_field(cdc_bytes fields, uint32_t number)
{
    for (cdc_field field; cdc_take_field(&fields, &field);)
        if (field.number == number)
            return true;
    return false;
}

static void note_missing_value(const cdc_pg *pg, cdc_event *event, uint32_t number, cdc_row_status status)
{
    if (is_captured(cdc_config_table(pg->config, event->relation->name),
                    cdc_column_by_number(event->relation->table, number)))
        event->row_status = status;
}

bool cdc_pg_refetch_row(cdc_pg *pg, const cdc_pg_event *change, cdc_event *event, cdc_error *error)
{
    if (pg->refetch == nullptr)
        pg->refetch = cdc_allocate(1, sizeof *pg->refetch);
    cdc_pg_refetch *refetch = pg->refetch;

    while (refetch->used < refetch->count && refetch->items[refetch->used].change.data != change->body.data)
        refetch->used++;
    if (refetch->used >= refetch->count && !fetch(pg, change->body, event->relation, error)) {
        pg->problem = *error;
        event->type = CDC_EVENT_BAD_TABLE;
        event->problem = &pg->problem;
        return error->class == CDC_ERROR_TABLE;
    }
    const item *fetched = &refetch->items[refetch->used++];
    const uint8_t *base = (const uint8_t *)cdc_buffer_text(&refetch->values);
    cdc_bytes values = {base + fetched->start, fetched->caveats_start - fetched->start}, rest = change->body;
    cdc_caveat caveat = {};
    uint64_t size = 0;

    pg->read_unsettled |= !fetched->own_version;
    merge_fields(change->new_row, values, &refetch->row);
    event->new_row = cdc_buffer_bytes(&refetch->row);
    while (cdc_pg_take_unchanged(&rest, &caveat.column, &size)) {
        bool is_available = has_field(values, caveat.column);

        caveat.kind = is_available ? CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_REFETCHED
                                   : CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_UNAVAILABLE;
        cdc_buffer_append(&pg->caveats, &caveat, sizeof caveat);
        if (!is_available)
            note_missing_value(pg, event, caveat.column, fetched->status);
    }
    return cdc_pg_collect_caveats(
        (cdc_bytes){base + fetched->caveats_start, fetched->end - fetched->caveats_start}, &pg->caveats,
        error);
}

void cdc_pg_refetch_forget(cdc_pg_refetch *refetch)
{
    if (refetch != nullptr)
        refetch->count = refetch->used = 0;
}
