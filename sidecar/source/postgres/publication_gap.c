#include "source/postgres/publication_gap.h"

#include "base/clock.h"
#include "base/memory.h"
#include "ops/log.h"
#include "ops/monitor.h"
#include "source/postgres/slot.h"

enum { KEEPALIVE_REQUEST_MS = 100 };

/* The warning's text may be translated, so the reporting function identifies it. */
static void receive_notice(void *adapter, const PGresult *notice)
{
    cdc_pg *pg = adapter;
    const char *function = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);

    if (function != nullptr && strcmp(function, "LoadPublications") == 0)
        pg->publication_was_missing = true;
    cdc_pg_log_notice(nullptr, notice);
}

void cdc_pg_intercept_publication_warning(cdc_pg *pg, cdc_pg_connection *replication)
{
    pg->publication_was_missing = false;
    PQsetNoticeReceiver(replication->raw, receive_notice, pg);
}

bool cdc_pg_check_publication_gap(cdc_pg *pg, bool received, cdc_error *error)
{
    if (!received && pg->pgoutput != nullptr && cdc_pg_link_failed_with(pg->link, CDC_PG_UNDEFINED_OBJECT))
        pg->publication_was_missing = true;
    return pg->publication_was_missing ? cdc_pg_fail_at_publication_gap(pg, error) : received;
}

bool cdc_pg_fail_at_publication_gap(const cdc_pg *pg, cdc_error *error)
{
    cdc_pg_fail_at_gap("the publication did not exist when some of them were written", error);
    return cdc_detail(error,
                      "Publication %s was dropped or renamed, or source.publication names one that is newer "
                      "than the backlog of slot %s.",
                      cdc_pg_publication(pg->config), pg->slot);
}

static bool discard_message(void *, cdc_bytes, cdc_buffer *, cdc_error *)
{
    return true;
}

/* Confirms nothing. Unlike the SQL functions, the walsender does not store the backlog in a temporary file.
 */
static bool scan_backlog(cdc_pg *pg, cdc_error *error)
{
    cdc_pg_inbox inbox = {};

    cdc_log(CDC_LOG_INFO, "publication %s has changed; reading the backlog of slot %s to look for a gap",
            cdc_pg_publication(pg->config), pg->slot);
    for (int64_t next_request_ms = 0; inbox.idle_lsn < pg->wal_end;) {
        if (cdc_stop_requested())
            return cdc_fail(error, CDC_ERROR_RETRY, "stopped while reading the backlog of slot %s", pg->slot);
        cdc_monitor.alive_at_ms = cdc_now_ms();
        if (cdc_now_ms() >= next_request_ms) {
            next_request_ms = cdc_now_ms() + KEEPALIVE_REQUEST_MS;
            cdc_pg_link_ask(pg->link);
        }
        cdc_pg_link_wait(pg->link, -1, KEEPALIVE_REQUEST_MS);
        if (!cdc_pg_check_publication_gap(
                pg, cdc_pg_link_receive(pg->link, discard_message, nullptr, &inbox, error), error))
            return false;
    }
    return true;
}

/* A catalog row that is older than the slot's catalog_xmin is visible to every change of the backlog. */
static bool query_publication_age(cdc_pg *pg, bool *predates_backlog, cdc_error *error)
{
    char *sql = cdc_format("SELECT FROM pg_publication p, pg_replication_slots s"
                           " WHERE pubname = $1 AND slot_name = '%s' AND age(p.xmin) > age(s.catalog_xmin)",
                           pg->slot);
    PGresult *result = cdc_pg_query(&pg->sql, sql, cdc_pg_publication(pg->config), error);
    bool ok = result != nullptr;

    *predates_backlog = ok && PQntuples(result) > 0;
    PQclear(result);
    free(sql);
    return ok;
}

bool cdc_pg_find_publication_gap(cdc_pg *pg, bool *found, cdc_error *error)
{
    bool was_attached = pg->link != nullptr, predates_backlog = true, held = false;

    *found = false;
    if (pg->pgoutput != nullptr && !query_publication_age(pg, &predates_backlog, error))
        return false;
    if (predates_backlog)
        return true;
    if (!was_attached && !cdc_pg_claim(pg, &held, error))
        return false;
    if (pg->link == nullptr)
        return true; /* a running instance has the slot, and reports the gap itself */
    bool ok = scan_backlog(pg, error) || pg->publication_was_missing;

    *found = pg->publication_was_missing;
    cdc_pg_slot_detach(pg);
    return ok && (!was_attached || *found || cdc_pg_slot_attach(pg, nullptr, &held, error));
}
