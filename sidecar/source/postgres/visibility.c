#include "source/postgres/visibility.h"

#include "base/clock.h"
#include "base/memory.h"

enum { WALSENDER_WAKE_MS = 20, SEGMENT_HEADER_SIZE = 40 };

typedef struct {
    uint32_t xid;
    uint32_t serial; /* the low bits of its place among all that were added */
} entry;

static bool precedes(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

void cdc_pg_cut_parse(const char *snapshot, cdc_pg_cut *cut)
{
    cdc_buffer running = {};
    char *rest = nullptr;

    cdcpg__cut__init(cut);
    cut->xmin = (uint32_t)strtoull(snapshot, &rest, 10);
    if (*rest == ':')
        cut->xmax = (uint32_t)strtoull(rest + 1, &rest, 10);
    while (rest[0] != 0 && rest[1] != 0) {
        uint32_t xid = (uint32_t)strtoull(rest + 1, &rest, 10);

        cdc_buffer_append(&running, &xid, sizeof xid);
    }
    cut->running = (uint32_t *)running.data;
    cut->n_running = running.size / sizeof(uint32_t);
}

bool cdc_pg_cut_sees(const cdc_pg_cut *cut, uint32_t xid)
{
    if (cut->xmax == 0 || precedes(xid, cut->xmin))
        return true;
    for (size_t i = 0; i < cut->n_running; i++)
        if (cut->running[i] == xid)
            return false;
    return precedes(xid, cut->xmax);
}

void cdc_pg_unseen_add(cdc_pg_unseen *unseen, uint32_t xid)
{
    cdc_buffer_append(&unseen->entries, &(entry){xid, (uint32_t)unseen->count++}, sizeof(entry));
}

uint32_t cdc_pg_unseen_newest(const cdc_pg_unseen *unseen)
{
    const entry *entries = (const entry *)unseen->entries.data;
    uint32_t newest = unseen->earlier;

    for (size_t i = 0; i < unseen->entries.size / sizeof(entry); i++)
        if (newest == 0 || precedes(newest, entries[i].xid))
            newest = entries[i].xid;
    return newest;
}

bool cdc_pg_unseen_prune(cdc_pg_unseen *unseen, cdc_pg_connection *sql, cdc_error *error)
{
    if (unseen->entries.size == 0 && unseen->earlier == 0)
        return true;
    PGresult *result =
        cdc_pg_query(sql, "SELECT pg_current_snapshot(), current_setting('synchronous_standby_names') <> ''",
                     nullptr, error);
    if (result == nullptr)
        return false;

    entry *entries = (entry *)unseen->entries.data;
    size_t kept = 0;
    cdc_pg_cut now;

    cdc_pg_cut_parse(PQgetvalue(result, 0, 0), &now);
    for (size_t i = 0; i < unseen->entries.size / sizeof(entry); i++)
        if (!cdc_pg_cut_sees(&now, entries[i].xid))
            entries[kept++] = entries[i];
    unseen->entries.size = kept * sizeof(entry);
    /* Only a wait for a standby keeps a commit hidden for as long as a restart takes. */
    if (!cdc_pg_flag(result, 0, 1) || precedes(unseen->earlier, now.xmin))
        unseen->earlier = 0;
    free(now.running);
    PQclear(result);
    return true;
}

bool cdc_pg_unseen_cleared(const cdc_pg_unseen *unseen, uint64_t count)
{
    const entry *entries = (const entry *)unseen->entries.data;

    return unseen->earlier == 0 &&
           (unseen->entries.size == 0 || !precedes(entries[0].serial, (uint32_t)count));
}

cdc_pg_barrier cdc_pg_barrier_at_flush(uint64_t lsn)
{
    return (cdc_pg_barrier){
        .lsn = lsn, .flushed_lsn = lsn, .idle_after_ms = cdc_now_ms() + WALSENDER_WAKE_MS};
}

/* After a WAL switch the insert position is past the next segment's header, which is flushed only with a
 * record. Writing one for that purpose would make archive_timeout switch again, indefinitely. */
static uint64_t get_last_record_end(uint64_t insert_lsn, uint64_t segment_size)
{
    return insert_lsn % segment_size == SEGMENT_HEADER_SIZE ? insert_lsn - SEGMENT_HEADER_SIZE : insert_lsn;
}

bool cdc_pg_barrier_now(cdc_pg_connection *sql, cdc_pg_barrier *barrier, cdc_error *error)
{
    PGresult *result =
        cdc_pg_query(sql,
                     "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE "
                     "pg_current_wal_insert_lsn() END, " CDC_PG_FLUSHED_LSN
                     ", pg_snapshot_xmax(s)::text::bigint - (SELECT count(*) FROM pg_snapshot_xip(s))"
                     ", pg_size_bytes(current_setting('wal_segment_size')) FROM pg_current_snapshot() s",
                     nullptr, error);

    if (result == nullptr)
        return false;
    *barrier = cdc_pg_barrier_at_flush(
        get_last_record_end(cdc_pg_lsn(PQgetvalue(result, 0, 0)), cdc_pg_number(result, 0, 3)));
    barrier->flushed_lsn = cdc_pg_lsn(PQgetvalue(result, 0, 1));
    barrier->ended_xid_count = cdc_pg_number(result, 0, 2);
    PQclear(result);
    return true;
}
