/* Fits the chunks of a read into the stream. Each is handed over once the stream has passed all that it saw.
 */
#include "base/clock.h"
#include "base/memory.h"
#include "ops/log.h"
#include "source/postgres/adapter.h"
#include "source/postgres/binary_row.h"
#include "source/postgres/readers.h"

enum { VISIBILITY_POLL_MS = 10, LONG_WAIT_MS = 10000, HOLD_MS = 2000 };

typedef enum { CLOSED, AWAITING_VISIBILITY, AWAITING_CUT, STARTING, READING } phase;

struct cdc_pg_read {
    phase phase;
    uint32_t table;
    uint64_t part;
    bool exact;
    Cdcpg__Cursor cursor;
    uint64_t unseen_count;
    int64_t opened_at_ms, tried_at_ms;
    int64_t held_at_ms; /* since when the stream waits for its commits to become visible, or 0 */

    cdc_pg_connection planner; /* holds an exact read's snapshot, and no lock */
    cdc_pg_readers *readers;
    cdc_pg_tables described;
    cdc_pg_plan plan;
    cdc_pg_range *ranges;
    uint64_t places_done, places_total;
    cdc_pg_cut cut;
    cdc_pg_barrier cut_barrier;

    cdc_pg_barrier durable; /* covers the chunks whose own barrier is earlier than `covered` */
    cdc_pg_barrier covered;

    const cdc_pg_chunk *chunk; /* being handed over */
    cdc_bytes rows;
    cdc_buffer packed_cursor;
};

static void forget_plan(cdc_pg_read *read)
{
    cdc_pg_readers_stop(read->readers);
    if (read->planner.raw != nullptr && PQtransactionStatus(read->planner.raw) != PQTRANS_IDLE)
        cdc_pg_disconnect(&read->planner);
    cdc_pg_tables_free(&read->described);
    free(read->plan.selected);
    free(read->plan.names);
    free(read->plan.select_list);
    free(read->plan.snapshot);
    free(read->ranges);
    free(read->cut.running);
    read->plan = (cdc_pg_plan){};
    read->ranges = nullptr;
    read->cut.running = nullptr;
    read->chunk = nullptr;
}

void cdc_pg_read_cancel(void *self)
{
    cdc_pg *pg = self;

    if (pg->read != nullptr) {
        forget_plan(pg->read);
        pg->read->phase = CLOSED;
    }
}

void cdc_pg_read_free(cdc_pg *pg)
{
    if (pg->read == nullptr)
        return;
    forget_plan(pg->read);
    cdc_pg_readers_close(pg->read->readers);
    cdc_pg_disconnect(&pg->read->planner);
    cdc_buffer_free(&pg->read->packed_cursor);
    free(pg->read);
}

bool cdc_pg_read_open(void *self, const cdc_read *request, cdc_error *error)
{
    cdc_pg *pg = self;
    Cdcpg__Cursor *cursor = cdcpg__cursor__unpack(nullptr, request->cursor.size, request->cursor.data);

    if (cursor == nullptr)
        return cdc_fail(error, CDC_ERROR_FATAL, "the stored progress of a resync is damaged");
    if (pg->read == nullptr) {
        pg->read = cdc_allocate(1, sizeof *pg->read);
        pg->read->readers = cdc_pg_readers_open(&pg->server);
    }
    cdc_pg_read *read = pg->read;
    forget_plan(read);
    read->phase = AWAITING_VISIBILITY;
    read->table = (uint32_t)request->table_id;
    read->part = request->part;
    read->exact = request->exact;
    cdcpg__cursor__init(&read->cursor);
    read->cursor.leaf = cursor->leaf;
    read->cursor.filenode = cursor->filenode;
    read->cursor.place = cursor->place;
    read->unseen_count = pg->stream.unseen.count;
    read->opened_at_ms = cdc_now_ms();
    read->tried_at_ms = read->held_at_ms = 0;
    cdcpg__cursor__free_unpacked(cursor, nullptr);
    pg->stream.look_aside = true;
    return true;
}

static void select_columns(const cdc_config *config, cdc_pg_plan *plan)
{
    const cdc_relation *relation = &plan->table->entry.relation;
    const cdc_table_options *options = cdc_config_table(config, relation->name);
    cdc_buffer names = {}, list = {};

    plan->selected = cdc_allocate(relation->table->n_columns, sizeof *plan->selected);
    for (size_t i = 0; i < relation->table->n_columns; i++) {
        if (!cdc_config_captures_column(options, relation->table->columns[i]->name))
            continue;
        cdc_buffer_format(&names, ", %s", plan->table->columns[i].sql);
        cdc_buffer_append_text(&list, plan->selected_count > 0 ? ", " : "");
        cdc_pg_binary_select(relation->table->columns[i], plan->table->columns[i].sql,
                             plan->table->columns[i].printer, &list);
        plan->selected[plan->selected_count++] = i;
    }
    plan->names = (char *)cdc_buffer_text(&names);
    plan->select_list = (char *)cdc_buffer_text(&list);
}

/* Pages added after this hold only rows that the stream brings. Sets *outdated, and starts nothing, if a
 * migration holds the lock or has just replaced a file. */
static bool start_readers(cdc_pg_read *read, bool *outdated, cdc_error *error)
{
    const cdc_pg_table *table = read->plan.table;
    cdc_buffer oids = {};
    size_t count = 0;

    cdc_buffer_append_text(&oids, "{");
    for (size_t i = 0; i < table->leaf_count; i++)
        cdc_buffer_format(&oids, "%s%u", i > 0 ? "," : "", table->leaves[i].oid);
    cdc_buffer_append_text(&oids, "}");
    PGresult *sizes = cdc_pg_query(&read->planner,
                                   "SELECT pg_relation_size(leaf) / current_setting('block_size')::int,"
                                   "  pg_relation_filenode(leaf) AS file"
                                   " FROM unnest($1::oid[]) WITH ORDINALITY AS l (leaf, n) ORDER BY n",
                                   cdc_buffer_text(&oids), error);
    cdc_buffer_free(&oids);
    if (sizes == nullptr) {
        *outdated = cdc_pg_failed_with(&read->planner, "55P03");
        return *outdated;
    }

    read->ranges = cdc_allocate(table->leaf_count, sizeof *read->ranges);
    read->places_done = read->places_total = 0;
    for (size_t i = 0; i < table->leaf_count; i++) {
        const cdc_pg_leaf *leaf = &table->leaves[i];
        cdc_pg_range range = {leaf, 0, cdc_pg_number(sizes, (int)i, 0) * CDC_PG_BLOCK_PLACES};

        if (read->part != 0 && read->part != leaf->oid)
            continue;
        *outdated |= cdc_pg_number(sizes, (int)i, 1) != leaf->filenode;
        if (leaf->oid < read->cursor.leaf)
            range.from = range.to;
        else if (leaf->oid == read->cursor.leaf && leaf->filenode == read->cursor.filenode)
            range.from = read->cursor.place < range.to ? read->cursor.place : range.to;
        read->places_done += range.from;
        read->places_total += range.to;
        read->ranges[count++] = range;
    }
    PQclear(sizes);
    if (!*outdated)
        cdc_pg_readers_start(read->readers, &read->plan, read->ranges, count);
    return true;
}

/* On a standby a snapshot does not list the running transactions. There the cut is the replay position,
 * which serves if it stood still while the snapshot was taken. */
static bool take_cut(cdc_pg *pg, cdc_pg_read *read, bool *taken, cdc_error *error)
{
    cdc_pg_barrier before = {};

    if (pg->standby && !cdc_pg_barrier_now(&read->planner, &before, error))
        return false;
    PGresult *result =
        cdc_pg_query(&read->planner,
                     "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
                     " SELECT pg_export_snapshot(), pg_current_snapshot(), pg_is_in_recovery()",
                     nullptr, error);
    if (result == nullptr)
        return false;
    bool in_recovery = cdc_pg_flag(result, 0, 2);
    read->plan.snapshot = cdc_copy_text(PQgetvalue(result, 0, 0));
    cdc_pg_cut_parse(in_recovery ? "0:0:" : PQgetvalue(result, 0, 1), &read->cut);
    PQclear(result);
    if (!cdc_pg_barrier_now(&read->planner, &read->cut_barrier, error))
        return false;
    read->cut.table = read->table;
    read->cut.end_lsn = read->cut_barrier.lsn;
    *taken = !in_recovery || pg->link == nullptr || before.lsn == read->cut_barrier.lsn;
    return true;
}

static bool close_with(cdc_pg *pg, cdc_event_type type, cdc_event *event)
{
    cdc_pg_read *read = pg->read;

    event->type = type;
    event->relation = read->described.count > 0 ? &read->described.items[0].entry.relation : nullptr;
    read->packed_cursor.size = 0;
    if (!read->exact)
        cdc_pack(&read->cursor.base, &read->packed_cursor);
    event->cursor = cdc_buffer_bytes(&read->packed_cursor);
    read->phase = CLOSED;
    cdc_pg_readers_stop(read->readers);
    /* Ending the snapshot can wait for no one; a failure shows at the next read. */
    if (read->exact && !cdc_pg_command(&read->planner, "ROLLBACK", &(cdc_error){}))
        cdc_pg_disconnect(&read->planner);
    return true;
}

static bool plan(cdc_pg *pg, cdc_event *event, cdc_error *error)
{
    cdc_pg_read *read = pg->read;
    bool taken = true, outdated = false;

    /* Sizes need a lock, and the stream must not wait behind a migration for it. */
    if (read->planner.raw == nullptr && (!cdc_pg_connect(&pg->server, false, &read->planner, error) ||
                                         !cdc_pg_command(&read->planner, "SET lock_timeout = 50", error)))
        return false;
    if (read->exact && !take_cut(pg, read, &taken, error))
        return false;
    if (!taken) {
        bool ended = cdc_pg_command(&read->planner, "ROLLBACK", error);

        forget_plan(read);
        return ended;
    }
    if (!cdc_pg_describe(&read->planner, pg->text, pg->config, read->table, &read->described, error))
        return false;
    if (read->described.count == 0)
        return close_with(pg, CDC_EVENT_READ_VOID, event);
    read->plan.table = &read->described.items[0];
    select_columns(pg->config, &read->plan);
    if (!start_readers(read, &outdated, error))
        return false;
    if (outdated)
        return close_with(pg, CDC_EVENT_READ_VOID, event);
    read->phase = read->exact ? AWAITING_CUT : STARTING;
    return true;
}

/* A row older than what was delivered would overwrite it, so first wait until queries see all of that. */
static bool await_visibility(cdc_pg *pg, cdc_event *event, cdc_error *error)
{
    cdc_pg_read *read = pg->read;
    cdc_pg_unseen *unseen = &pg->stream.unseen;
    int64_t now = cdc_now_ms();

    if (now - read->tried_at_ms < VISIBILITY_POLL_MS)
        return true;
    if (read->tried_at_ms - read->opened_at_ms < LONG_WAIT_MS && now - read->opened_at_ms >= LONG_WAIT_MS &&
        read->tried_at_ms != 0)
        cdc_log(CDC_LOG_WARNING, "a resync is waiting for older transactions to end or to become visible");
    read->tried_at_ms = now;
    if (!cdc_pg_unseen_prune(unseen, &pg->sql, error))
        return false;
    bool visible = cdc_pg_unseen_cleared(unseen, read->unseen_count);
    /* An exact read must also see what was handed over since. Behind a synchronous standby some of that is
     * always still hidden, unless the stream stands still for a moment. */
    if (visible && read->exact && read->unseen_count != unseen->count) {
        read->unseen_count = unseen->count;
        read->held_at_ms = now;
        visible = cdc_pg_unseen_cleared(unseen, read->unseen_count);
    }
    if (now - read->held_at_ms >= HOLD_MS || visible)
        read->held_at_ms = 0;
    return !visible || plan(pg, event, error);
}

static bool next_row(cdc_pg *pg, cdc_event *event, cdc_error *error)
{
    cdc_bytes caveats;

    event->type = CDC_EVENT_READ_ROW;
    cdc_pg_chunk_take_row(&pg->read->rows, &event->new_row, &caveats);
    if (caveats.size == 0)
        return true;
    pg->caveats.size = 0;
    bool ok = cdc_pg_collect_caveats(caveats, &pg->caveats, error);
    event->caveats = cdc_pg_caveats(pg);
    return ok;
}

static void end_chunk(cdc_pg_read *read, cdc_event *event)
{
    read->cursor.leaf = read->chunk->leaf->oid;
    read->cursor.filenode = read->chunk->leaf->filenode;
    read->cursor.place = read->chunk->to;
    read->places_done += read->chunk->to - read->chunk->from;
    read->chunk = nullptr;
    cdc_pg_readers_release(read->readers);
    read->packed_cursor.size = 0;
    cdc_pack(&read->cursor.base, &read->packed_cursor);
    event->type = CDC_EVENT_READ_CHUNK;
    event->cursor = cdc_buffer_bytes(&read->packed_cursor);
    event->fraction_read = (double)read->places_done / (double)read->places_total;
}

/* A chunk may hold asynchronous commits that are not flushed yet. If a crash lost them, no change would ever
 * put their rows right. While nothing commits the old barrier serves, so WAL that reading itself causes is
 * not waited for. */
static bool cover_unflushed(cdc_pg *pg, const cdc_pg_chunk *chunk, cdc_error *error)
{
    cdc_pg_read *read = pg->read;
    cdc_pg_barrier now;

    if (pg->link == nullptr || chunk->barrier.idle_after_ms < read->covered.idle_after_ms)
        return true;
    read->covered = cdc_pg_barrier_at_flush(0);
    if (!cdc_pg_capture_barrier(pg, &now, error))
        return false;
    if (now.ended_xid_count != read->durable.ended_xid_count)
        read->durable = now;
    return true;
}

static bool next_of_chunks(cdc_pg *pg, cdc_event *event, cdc_error *error)
{
    cdc_pg_read *read = pg->read;

    if (read->chunk == nullptr) {
        bool done = false;
        const cdc_pg_chunk *chunk = cdc_pg_readers_peek(read->readers, &done);

        if (chunk == nullptr)
            return !done || close_with(pg, CDC_EVENT_READ_END, event);
        if (chunk->outcome == CDC_PG_CHUNK_FAILED) {
            *error = pg->problem = chunk->error;
            event->problem = &pg->problem;
            return error->class == CDC_ERROR_TABLE && close_with(pg, CDC_EVENT_READ_VOID, event);
        }
        if (chunk->outcome == CDC_PG_CHUNK_OUTDATED)
            return close_with(pg, CDC_EVENT_READ_VOID, event);
        if (!read->exact && !cover_unflushed(pg, chunk, error))
            return false;
        if (!read->exact && !(cdc_pg_passed(pg, chunk->barrier) && cdc_pg_passed(pg, read->durable)))
            return true;
        read->chunk = chunk;
        read->described.items[0].entry.relation.table->relation = chunk->leaf->oid; /* as in the stream */
        read->rows = cdc_buffer_bytes(&chunk->rows);
    }
    event->relation = &read->plan.table->entry.relation;
    if (read->rows.size > 0)
        return next_row(pg, event, error);
    end_chunk(read, event);
    return true;
}

bool cdc_pg_read_next(cdc_pg *pg, cdc_event *event, cdc_error *error)
{
    cdc_pg_read *read = pg->read;

    if (read == nullptr)
        return true;
    if (read->phase == READING)
        return next_of_chunks(pg, event, error);
    if (read->phase == AWAITING_VISIBILITY && !await_visibility(pg, event, error))
        return false;
    if (read->phase == AWAITING_CUT && cdc_pg_passed(pg, read->cut_barrier))
        read->phase = STARTING;
    if (read->phase == STARTING) {
        if (read->exact)
            cdc_pg_add_cut(pg, &read->cut);
        pg->read_unsettled |= read->exact; /* it may start before the stream has passed all that it saw */
        read->phase = READING;
        event->type = CDC_EVENT_READ_START;
        event->relation = &read->plan.table->entry.relation;
    }
    return true;
}

bool cdc_pg_read_precedes(cdc_pg *pg, uint64_t commit_lsn, uint32_t xid)
{
    cdc_pg_read *read = pg->read;

    if (read == nullptr || read->phase != AWAITING_CUT ||
        (commit_lsn < read->cut.end_lsn && cdc_pg_cut_sees(&read->cut, xid)))
        return false;
    read->phase = STARTING;
    return true;
}

bool cdc_pg_read_holds_stream(const cdc_pg *pg)
{
    const cdc_pg_read *read = pg->read;

    return read != nullptr && read->exact &&
           (read->phase == READING || (read->phase == AWAITING_VISIBILITY && read->held_at_ms != 0));
}

int cdc_pg_read_wait(const cdc_pg *pg, int *wait_ms)
{
    phase current = pg->read == nullptr || pg->stream.in_transaction ? CLOSED : pg->read->phase;

    if (current == AWAITING_VISIBILITY && *wait_ms > VISIBILITY_POLL_MS)
        *wait_ms = VISIBILITY_POLL_MS;
    return current == READING ? cdc_pg_readers_fd(pg->read->readers) : -1;
}
