/* Waits for the WAL flush. A query can see an asynchronous commit that a crash would lose, and no change
 * would ever take it back. No timeout proves a flush, since the WAL writer can stall. */
#include "base/clock.h"
#include "base/memory.h"
#include "source/postgres/adapter.h"

enum { FLUSH_POLL_MS = 4 };

/* The WAL may end in records that nothing flushes soon. The commit record of an empty transaction makes the
 * WAL writer flush them within three times wal_writer_delay. The caller's flush position may be outdated, so
 * the server compares `lsn` again. That also excludes a standby, where pg_current_xact_id() fails. */
bool cdc_pg_request_flush(cdc_pg *pg, uint64_t lsn, cdc_error *error)
{
    if (lsn <= pg->flush.requested_lsn)
        return true;
    pg->flush.requested_lsn = lsn;
    char *sql = cdc_format("SET LOCAL synchronous_commit = local;"
                           " SELECT pg_current_xact_id() WHERE " CDC_PG_FLUSHED_LSN " < '" CDC_LSN_FORMAT "'",
                           CDC_LSN_PARTS(lsn));
    PGresult *result = cdc_pg_query(&pg->sql, sql, nullptr, error);

    free(sql);
    if (result == nullptr)
        return false;
    pg->flush.request_count += (uint64_t)PQntuples(result);
    PQclear(result);
    return true;
}

bool cdc_pg_capture_barrier(cdc_pg *pg, cdc_pg_barrier *barrier, cdc_error *error)
{
    if (!cdc_pg_barrier_now(&pg->sql, barrier, error))
        return false;
    barrier->ended_xid_count -= pg->flush.request_count;
    return true;
}

static bool wait_for_flush(cdc_pg *pg, cdc_pg_barrier *barrier, cdc_error *error)
{
    while (barrier->flushed_lsn < barrier->lsn) {
        /* On a busy server, other sessions' commits flush it sooner. */
        if (cdc_now_ms() >= barrier->idle_after_ms && !cdc_pg_request_flush(pg, barrier->lsn, error))
            return false;
        if (!cdc_sleep_ms(FLUSH_POLL_MS))
            return cdc_fail(error, CDC_ERROR_RETRY, "stopped while waiting for PostgreSQL to flush its WAL");
        PGresult *result = cdc_pg_query(&pg->sql, "SELECT " CDC_PG_FLUSHED_LSN, nullptr, error);
        if (result == nullptr)
            return false;
        barrier->flushed_lsn = cdc_pg_lsn(PQgetvalue(result, 0, 0));
        PQclear(result);
    }
    return true;
}

bool cdc_pg_get_current_position(void *self, cdc_position *position, cdc_error *error)
{
    cdc_pg_barrier barrier;

    if (!cdc_pg_capture_barrier(self, &barrier, error) || !wait_for_flush(self, &barrier, error))
        return false;
    *position = (cdc_position){barrier.flushed_lsn - 1, 0};
    return true;
}

bool cdc_pg_wait_until_durable(void *self, cdc_error *error)
{
    cdc_pg *pg = self;
    cdc_pg_barrier barrier;

    if (!pg->read_unsettled)
        return true;
    if (!cdc_pg_capture_barrier(pg, &barrier, error) ||
        (barrier.ended_xid_count != pg->flush.durable_xid_count && !wait_for_flush(pg, &barrier, error)))
        return false;
    pg->flush.durable_xid_count = barrier.ended_xid_count;
    pg->read_unsettled = false;
    return true;
}
