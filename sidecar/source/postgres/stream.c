/* Turns the plugin's frames into the source's events, and fits reads and catalogs between transactions. */
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"
#include "ops/monitor.h"
#include "source/postgres/fingerprint.h"
#include "source/postgres/money.h"
#include "source/postgres/pgoutput.h"
#include "source/postgres/publication_gap.h"
#include "source/postgres/watch.h"

enum {
    BEHIND_MICROS = 200000,
    GATHER_MICROS = 500,
    UPKEEP_MS = 5000,
    UNSEEN_BYTES = 512 * 1024,
    PROBE_MS = 15,
    SKIP_WAIT_MS = 100,
    LARGE_INBOX = 4 * 1024 * 1024,
};

cdc_pg_relation *cdc_pg_find_relation(cdc_pg *pg, uint32_t oid)
{
    cdc_pg_stream *stream = &pg->stream;

    if (stream->latest_relation == nullptr || stream->latest_relation->oid != oid)
        HASH_FIND(hh, stream->relations, &oid, sizeof oid, stream->latest_relation);
    return stream->latest_relation;
}

void cdc_pg_stream_free(cdc_pg_stream *stream)
{
    CDC_HASH_DRAIN(known, stream->relations)
    {
        cdc_relation_clear(&known->relation);
        free(known);
    }
    for (size_t i = 0; i < stream->cut_count; i++)
        free(stream->cuts[i].running);
    free(stream->cuts);
    cdc_buffer_free(&stream->inbox.frames);
    cdc_buffer_free(&stream->unseen.entries);
    *stream = (cdc_pg_stream){};
}

static bool take_table(cdc_pg *pg, cdc_bytes body, cdc_error *error)
{
    cdc_relation described = {};

    if (!cdc_pg_read_table(body, &described, error))
        return false;
    cdc_pg_relation *known = cdc_pg_find_relation(pg, described.table->relation);
    if (known == nullptr) {
        known = cdc_allocate(1, sizeof *known);
        known->oid = described.table->relation;
        HASH_ADD(hh, pg->stream.relations, oid, sizeof known->oid, known);
    }
    cdc_relation_clear(&known->relation);
    known->relation = described;
    known->described_since_poll = true;
    return cdc_pg_check_money_scale(&pg->server, &known->relation, error);
}

void cdc_pg_add_cut(cdc_pg *pg, const cdc_pg_cut *cut)
{
    cdc_pg_stream *stream = &pg->stream;

    stream->cuts = cdc_reallocate(stream->cuts, (stream->cut_count + 1) * sizeof *cut);
    cdc_pg_cut *copy = &stream->cuts[stream->cut_count++];
    *copy = *cut;
    copy->base.n_unknown_fields = 0;
    copy->running = cdc_copy(cut->running, cut->n_running * sizeof *cut->running);
}

static void reach(cdc_pg_stream *stream, uint64_t lsn)
{
    stream->reached = lsn;
    for (size_t i = stream->cut_count; i-- > 0;) {
        if (stream->cuts[i].end_lsn <= lsn) {
            free(stream->cuts[i].running);
            stream->cuts[i] = stream->cuts[--stream->cut_count];
        }
    }
}

static bool was_in_a_read(const cdc_pg_stream *stream, uint64_t table)
{
    for (const cdc_pg_cut *cut = stream->cuts; cut != nullptr && cut < stream->cuts + stream->cut_count;
         cut++)
        if (cut->table == table && stream->commit_lsn < cut->end_lsn && cdc_pg_cut_sees(cut, stream->xid))
            return true;
    return false;
}

/* snprintf would cost as much as the rest of a one-row transaction. */
static void write_decimal(uint32_t value, char *out)
{
    char digits[10];
    size_t count = 0;

    do
        digits[count++] = (char)('0' + value % 10);
    while ((value /= 10) != 0);
    while (count > 0)
        *out++ = digits[--count];
    *out = 0;
}

static void begin(cdc_pg_stream *stream, const cdc_pg_event *in)
{
    stream->in_transaction = true;
    stream->has_rows = false;
    stream->skipping = in->lsn < stream->reached; /* delivered by an earlier run */
    stream->commit_lsn = in->lsn;
    stream->xid = in->xid;
    stream->transaction.commit_time = in->commit_time;
    stream->behind = in->commit_time < stream->inbox.sent_at - BEHIND_MICROS;
    write_decimal(in->xid, stream->transaction.id);
}

static void commit(cdc_pg *pg, const cdc_pg_event *in, cdc_event *event)
{
    cdc_pg_stream *stream = &pg->stream;

    stream->in_transaction = false;
    /* Which of pgoutput's rows we pass on depends on today's catalog, but not which commits it sends. */
    if ((stream->has_rows || pg->pgoutput != nullptr) && stream->commit_lsn >= stream->witness.lsn)
        stream->witness = (cdc_pg_witness){stream->commit_lsn, stream->transaction.commit_time};
    if (stream->skipping)
        return;
    reach(stream, in->lsn);
    cdc_pg_unseen_add(&stream->unseen, stream->xid);
    if (in->catalog_changed) {
        cdc_pg_watch_request(pg->watch, stream->unseen.count);
        cdc_pg_observations_add_altered(pg->observations, in->altered_types, stream->commit_lsn);
    }
    event->type = CDC_EVENT_BOUNDARY;
    event->behind = stream->behind || stream->unread.size > 0 || stream->inbox.is_full;
}

/* The plugin omits a value that its type's output function rejects. */
static bool has_unprintable_value(const cdc_pg *pg, const cdc_relation *relation)
{
    cdc_caveats caveats = cdc_pg_caveats(pg);

    for (size_t i = 0; i < caveats.count; i++) {
        const cdc_caveat *caveat = &caveats.items[i];
        const cdc_column *column = cdc_column_by_number(relation->table, caveat->column);

        if (caveat->kind == CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_UNAVAILABLE && !caveat->in_old_row &&
            column != nullptr &&
            cdc_config_captures_column(cdc_config_table(pg->config, relation->name), column->name))
            return true;
    }
    return false;
}

static bool take_change(cdc_pg *pg, const cdc_pg_event *in, cdc_event *event, cdc_error *error)
{
    if (in->omitted_bytes != 0) {
        cdc_fail(&pg->problem, CDC_ERROR_TABLE, "a row of %" PRIu64 " bytes is too large to replicate",
                 in->omitted_bytes);
        cdc_hint(&pg->problem, "Shrink or delete the row, or list its large columns in exclude_columns.");
        event->type = CDC_EVENT_BAD_TABLE;
        event->problem = &pg->problem;
        return true;
    }
    event->type = in->op == CDCPROTO__OP__OP_INSERT   ? CDC_EVENT_INSERT
                  : in->op == CDCPROTO__OP__OP_UPDATE ? CDC_EVENT_UPDATE
                                                      : CDC_EVENT_DELETE;
    event->new_row = in->new_row;
    event->old_row = in->old_row;
    event->old_kind = in->old_kind;
    if (!in->has_caveats && !in->has_unchanged)
        return true;
    pg->caveats.size = 0;
    if (!cdc_pg_collect_caveats(in->body, &pg->caveats, error))
        return false;
    if (in->has_caveats && has_unprintable_value(pg, event->relation))
        event->row_status = CDC_ROW_UNREADABLE;
    if (in->has_unchanged && !cdc_pg_refetch_row(pg, in, event, error))
        return false;
    event->caveats = cdc_pg_caveats(pg);
    return true;
}

static bool take_table_event(cdc_pg *pg, const cdc_pg_event *in, cdc_event *event, cdc_error *error)
{
    cdc_pg_relation *known = cdc_pg_find_relation(pg, in->relation);

    if (known == nullptr)
        return cdc_pg_malformed(error, "an event names a table that was not described");
    if (was_in_a_read(&pg->stream, known->relation.table->id))
        return true;
    event->relation = &known->relation;
    if (in->type == CDCPROTO__EVENT__EVENT_CHANGE)
        return take_change(pg, in, event, error);
    event->type =
        in->type == CDCPROTO__EVENT__EVENT_TRUNCATE && !in->partial ? CDC_EVENT_TRUNCATE : CDC_EVENT_STALE;
    event->stale = in->partial ? CDC_STALE_ROWS : CDC_STALE_VALUES;
    return true;
}

/* Leaves the event NONE if the frame's is not for the pipeline. */
static bool take_event(cdc_pg *pg, cdc_event *event, cdc_error *error)
{
    cdc_pg_stream *stream = &pg->stream;
    cdc_bytes before = stream->unread;
    cdc_pg_event in;

    if (!cdc_pg_take_event(&stream->unread, &in, error))
        return false;
    if (in.type == CDCPROTO__EVENT__EVENT_TABLE)
        return take_table(pg, in.body, error);
    if (stream->in_transaction == (in.type == CDCPROTO__EVENT__EVENT_BEGIN))
        return cdc_pg_malformed(error, "transactions overlap, or an event is outside one");
    if (in.type == CDCPROTO__EVENT__EVENT_BEGIN) {
        if (cdc_pg_read_precedes(pg, in.lsn, in.xid)) {
            stream->unread = before;
            stream->look_aside = true;
        } else {
            begin(stream, &in);
        }
        return true;
    }
    event->position = (cdc_position){stream->commit_lsn, in.ordinal};
    event->transaction = &stream->transaction;
    if (in.type == CDCPROTO__EVENT__EVENT_COMMIT) {
        if (in.lsn <= stream->commit_lsn)
            return cdc_pg_malformed(error, "a commit ends before it starts");
        commit(pg, &in, event);
        return true;
    }
    stream->has_rows |=
        in.type == CDCPROTO__EVENT__EVENT_CHANGE || in.type == CDCPROTO__EVENT__EVENT_TRUNCATE;
    if (stream->skipping)
        return true;
    if (in.type != CDCPROTO__EVENT__EVENT_MESSAGE)
        return take_table_event(pg, &in, event, error);
    event->type = CDC_EVENT_MESSAGE;
    event->prefix = in.prefix;
    event->new_row = in.new_row;
    return true;
}

bool cdc_pg_await_commit(cdc_pg *pg, cdc_pg_cut *snapshot, cdc_error *error)
{
    for (int64_t pause = 1;; pause = pause < 64 ? pause * 2 : pause) {
        PGresult *result = cdc_pg_query(&pg->sql, "SELECT pg_current_snapshot()", nullptr, error);

        if (result == nullptr)
            return false;
        cdc_pg_cut_parse(PQgetvalue(result, 0, 0), snapshot);
        PQclear(result);
        if (cdc_pg_cut_sees(snapshot, pg->stream.xid))
            return true;
        free(snapshot->running);
        snapshot->running = nullptr;
        if (!cdc_sleep_ms(pause))
            return cdc_fail(error, CDC_ERROR_RETRY, "stopped while waiting for a commit to become visible");
    }
}

bool cdc_pg_passed(cdc_pg *pg, cdc_pg_barrier barrier)
{
    cdc_pg_stream *stream = &pg->stream;

    if (pg->link == nullptr || stream->reached >= barrier.lsn ||
        (stream->idle_at_ms >= barrier.idle_after_ms && stream->idle_flush_lsn >= barrier.lsn))
        return true;
    if (barrier.lsn > stream->awaited_lsn)
        stream->awaited_lsn = barrier.lsn;
    if (stream->idle_wanted_ms == 0 || barrier.idle_after_ms < stream->idle_wanted_ms)
        stream->idle_wanted_ms = barrier.idle_after_ms;
    return false;
}

/* A query overtakes the frames that are on their way, so each probe is followed by a question on the link,
 * whose answer comes after them. It takes two: at the first, the walsender may have yet to wake for new WAL.
 */
static bool probe_walsender(cdc_pg *pg, cdc_error *error)
{
    cdc_pg_stream *stream = &pg->stream;
    int64_t now = cdc_now_ms();
    char backend[16];

    if (stream->idle_probes > 0 && stream->inbox.sent_at <= stream->probe_clock)
        return true;
    if (stream->idle_probes == 2) {
        stream->idle_at_ms = stream->seemed_idle_at_ms;
        stream->idle_flush_lsn = stream->probed_flush_lsn;
        stream->idle_probes = 0;
        return stream->idle_flush_lsn >= stream->awaited_lsn ||
               cdc_pg_request_flush(pg, stream->awaited_lsn, error);
    }
    if (now < stream->idle_wanted_ms || (stream->idle_probes == 0 && now - stream->probed_at_ms < PROBE_MS))
        return true;
    (void)snprintf(backend, sizeof backend, "%d", cdc_pg_link_backend(pg->link));
    PGresult *waiting =
        cdc_pg_query(&pg->sql,
                     "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint, " CDC_PG_FLUSHED_LSN
                     " FROM pg_stat_get_activity($1::int)"
                     " WHERE wait_event ILIKE 'WalSenderWaitForWal'",
                     backend, error);
    if (waiting == nullptr)
        return false;
    stream->probed_at_ms = now;
    stream->idle_probes = PQntuples(waiting) > 0 ? stream->idle_probes + 1 : 0;
    if (stream->idle_probes == 1) {
        stream->seemed_idle_at_ms = now;
        stream->probed_flush_lsn = cdc_pg_lsn(PQgetvalue(waiting, 0, 1));
    }
    if (stream->idle_probes > 0) {
        stream->probe_clock = (int64_t)cdc_pg_number(waiting, 0, 0);
        cdc_pg_link_ask(pg->link);
    }
    PQclear(waiting);
    return true;
}

static bool keep_up(cdc_pg *pg, cdc_error *error)
{
    cdc_pg_stream *stream = &pg->stream;
    int64_t now = cdc_now_ms();

    if (now < stream->upkeep_at_ms && stream->unseen.entries.size < UNSEEN_BYTES)
        return true;
    stream->upkeep_at_ms = now + UPKEEP_MS;
    return cdc_pg_unseen_prune(&stream->unseen, &pg->sql, error) && cdc_pg_refuse_synchronous(pg, error);
}

static bool look_aside(cdc_pg *pg, cdc_event *event, cdc_error *error)
{
    pg->stream.idle_wanted_ms = 0;
    if (!cdc_pg_read_next(pg, event, error))
        return false;
    /* A read, too, can publish rows under column names that no catalog shows. */
    if (event->type == CDC_EVENT_READ_CHUNK && pg->pgoutput != nullptr)
        cdc_pg_observations_add(pg->observations,
                                (cdc_pg_observation){(uint32_t)event->relation->table->id,
                                                     CDCPG__OBSERVATION_KIND__COLUMNS,
                                                     cdc_pg_digest_columns(event->relation->table)},
                                pg->stream.reached);
    if (event->type != CDC_EVENT_NONE || pg->link == nullptr || cdc_pg_read_holds_stream(pg))
        return true;
    if (!keep_up(pg, error) || !cdc_pg_watch_next(pg, event, error))
        return false;
    pg->stream.look_aside = event->type != CDC_EVENT_NONE;
    return true;
}

static bool copy_frame(void *, cdc_bytes message, cdc_buffer *frames, cdc_error *)
{
    cdc_buffer_append(frames, message.data, message.size);
    return true;
}

static bool refill(cdc_pg *pg, cdc_error *error)
{
    cdc_pg_stream *stream = &pg->stream;

    if (stream->inbox.frames.capacity > LARGE_INBOX)
        cdc_buffer_free(&stream->inbox.frames);
    stream->inbox.frames.size = 0;
    cdc_pg_refetch_forget(pg->refetch);
    stream->look_aside = true;
    bool ok = cdc_pg_link_receive(pg->link, pg->pgoutput != nullptr ? cdc_pgoutput_translate : copy_frame, pg,
                                  &stream->inbox, error);
    stream->unread = cdc_buffer_bytes(&stream->inbox.frames);
    if (stream->unread.size > 0)
        stream->idle_probes = 0;
    return cdc_pg_check_publication_gap(pg, ok, error);
}

bool cdc_pg_skip_delivered(cdc_pg *pg, void (*inspect)(void *context, const cdc_pg_event *event),
                           void *context, cdc_error *error)
{
    cdc_pg_stream *stream = &pg->stream;
    cdc_event ignored = {};

    while (!stream->in_transaction || stream->skipping) {
        if (stream->unread.size > 0) {
            cdc_bytes frames = stream->unread;
            cdc_pg_event skipped;

            if (!cdc_pg_take_event(&frames, &skipped, error) || !take_event(pg, &ignored, error))
                return false;
            if (stream->skipping)
                inspect(context, &skipped);
            continue;
        }
        if (!stream->in_transaction && stream->inbox.idle_lsn >= stream->reached)
            break;
        if (cdc_stop_requested())
            return cdc_fail(error, CDC_ERROR_RETRY, "stopped while finding the stored position");
        cdc_monitor.alive_at_ms = cdc_now_ms();
        if (!refill(pg, error))
            return false;
        if (stream->unread.size == 0 && stream->inbox.idle_lsn < stream->reached)
            cdc_pg_link_wait(pg->link, -1, SKIP_WAIT_MS);
    }
    return true;
}

/* Its position sorts after every commit so far and before the next, which starts at `reached` or later. */
static bool announce_idle(cdc_pg_stream *stream, cdc_event *event)
{
    if (stream->inbox.idle_lsn > stream->reached)
        reach(stream, stream->inbox.idle_lsn);
    if (stream->announced == stream->reached)
        return false;
    stream->announced = stream->reached;
    *event = (cdc_event){
        .type = CDC_EVENT_BOUNDARY, .position = {stream->reached - 1, 0}, .behind = stream->behind};
    return true;
}

static bool wait_for_input(cdc_pg *pg, bool streaming, int wait_ms, cdc_error *error)
{
    cdc_pg_stream *stream = &pg->stream;
    int readers = cdc_pg_read_wait(pg, &wait_ms);

    if (streaming && !stream->in_transaction && stream->idle_wanted_ms != 0) {
        if (!probe_walsender(pg, error))
            return false;
        wait_ms = wait_ms < PROBE_MS ? wait_ms : PROBE_MS;
    }
    /* Waking for each small frame would slow the walsender more than it helps. */
    if (streaming && stream->behind && wait_ms > 0)
        usleep(GATHER_MICROS);
    cdc_pg_link_wait(streaming ? pg->link : nullptr, readers, wait_ms);
    return true;
}

bool cdc_pg_next(void *self, int wait_ms, cdc_event *event, cdc_error *error)
{
    static const cdc_event none;
    cdc_pg *pg = self;
    cdc_pg_stream *stream = &pg->stream;
    int refills = 0;
    bool waited = false;

    for (*event = none;;) {
        if (stream->look_aside && !stream->in_transaction) {
            if (!look_aside(pg, event, error))
                return false;
            if (event->type != CDC_EVENT_NONE)
                return true;
        }
        bool streaming = stream->in_transaction || (pg->link != nullptr && !cdc_pg_read_holds_stream(pg));

        if (streaming && stream->unread.size > 0) {
            if (!take_event(pg, event, error))
                return false;
            if (event->type != CDC_EVENT_NONE)
                return true;
            continue;
        }
        /* Frames that are all skipped must not keep the pipeline from its timers. */
        if (streaming && refills++ < 2) {
            if (!refill(pg, error))
                return false;
            if (stream->unread.size > 0)
                continue;
        }
        if (streaming && !stream->in_transaction && announce_idle(stream, event))
            return true;
        if (waited || refills > 1)
            return true;
        if (!wait_for_input(pg, streaming, wait_ms, error))
            return false;
        waited = true;
    }
}
