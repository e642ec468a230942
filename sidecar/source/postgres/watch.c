#include "source/postgres/watch.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "source/postgres/fingerprint.h"
#include "source/postgres/pgoutput.h"

enum {
    POLL_PAUSE_MS = 200,
    POLL_COST_RATIO = 20, /* under constant DDL, polls take at most this share of the time */
    /* pgoutput does not say when DDL has run, so the catalog is polled while the server writes. DDL that
     * waits for a synchronous standby becomes visible with no further WAL, so it is polled while idle too. */
    BUSY_POLL_MS = 1000,
    IDLE_POLL_MS = 30000,
};

typedef enum { NO_CATALOG, AWAITING_STREAM, EMITTED } catalog_phase;

struct cdc_pg_watch {
    bool is_requested;
    uint64_t commit_count; /* the commits that the next poll must see */
    int64_t next_poll_ms, polled_at_ms;
    uint64_t polled_at_lsn;

    catalog_phase phase;
    cdc_catalog catalog;
    cdc_pg_barrier before, after; /* the catalog's snapshot lies between them */
    cdc_pg_evidence evidence;
    bool has_unsettled;

    bool has_emitted, is_caught_up;
    cdc_ids never_settled; /* digests of the names that were unsettled in every catalog so far */
};

cdc_pg_watch *cdc_pg_watch_new(void)
{
    return cdc_allocate(1, sizeof(cdc_pg_watch));
}

static void free_catalog(cdc_pg_watch *watch)
{
    cdc_catalog_free(&watch->catalog);
    free(watch->evidence.observations.items);
    free(watch->evidence.empty_partitions.items);
    watch->evidence = (cdc_pg_evidence){};
    watch->phase = NO_CATALOG;
}

void cdc_pg_watch_free(cdc_pg_watch *watch)
{
    if (watch == nullptr)
        return;
    free_catalog(watch);
    free(watch->never_settled.items);
    free(watch);
}

void cdc_pg_watch_request(cdc_pg_watch *watch, uint64_t commit_count)
{
    watch->is_requested = true;
    watch->commit_count = commit_count;
}

/* Finds the attached partitions whose files are empty. That takes a lock, so behind a migration it finds
 * none. */
static bool find_empty_partitions(cdc_pg *pg, cdc_error *error)
{
    cdc_pg_watch *watch = pg->watch;
    cdc_ids attached = {};
    cdc_buffer oids = {};

    for (size_t i = 0; i < watch->catalog.count; i++)
        cdc_pg_fingerprint_list_attached(&watch->catalog.entries[i], &attached);
    for (size_t i = 0; i < attached.count; i++)
        cdc_buffer_format(&oids, ",%" PRIu64, attached.items[i]);
    free(attached.items);
    if (oids.size == 0)
        return true;
    char *query = cdc_format("SET LOCAL lock_timeout = 50; SELECT oid FROM pg_class WHERE oid = ANY ('{0%s}')"
                             " AND CASE WHEN relpages = 0 THEN pg_relation_size(oid) = 0 END ORDER BY oid",
                             cdc_buffer_text(&oids));
    PGresult *result = cdc_pg_query(&pg->sql, query, nullptr, error);
    free(query);
    cdc_buffer_free(&oids);
    if (result == nullptr)
        return cdc_pg_failed_with(&pg->sql, "55P03");
    for (int row = 0; row < PQntuples(result); row++)
        cdc_ids_add(&watch->evidence.empty_partitions, cdc_pg_number(result, row, 0));
    PQclear(result);
    return true;
}

static bool poll_catalog(cdc_pg *pg, cdc_error *error)
{
    cdc_pg_watch *watch = pg->watch;
    int64_t started_ms = cdc_now_ms();

    if (started_ms < watch->next_poll_ms)
        return true;
    watch->next_poll_ms = started_ms + POLL_PAUSE_MS;
    if (!cdc_pg_unseen_prune(&pg->stream.unseen, &pg->sql, error))
        return false;
    if (!cdc_pg_unseen_cleared(&pg->stream.unseen, watch->commit_count))
        return true;
    if (!cdc_pg_barrier_now(&pg->sql, &watch->before, error) ||
        !cdc_pg_list(&pg->sql, pg->text, pg->config, &watch->catalog, error) ||
        !find_empty_partitions(pg, error) || !cdc_pg_barrier_now(&pg->sql, &watch->after, error))
        return false;
    for (cdc_pg_relation *known = pg->stream.relations; known != nullptr; known = known->hh.next)
        known->described_since_poll = false;
    watch->is_requested = false;
    watch->phase = AWAITING_STREAM;
    watch->polled_at_ms = started_ms;
    watch->polled_at_lsn = pg->stream.reached;
    if (watch->is_caught_up)
        watch->next_poll_ms += POLL_COST_RATIO * (cdc_now_ms() - started_ms);
    return true;
}

/* A description that came after the poll and disagrees with it may be the newer of the two. */
static bool mark_unsettled(cdc_catalog *catalog, const cdc_relation *streamed)
{
    const cdc_table *table = streamed->table;
    cdc_catalog_entry *same = cdc_pg_find_entry(catalog, table->id);
    bool marked = false;

    if (same != nullptr && same->relation.shape == streamed->shape &&
        (table->relation == table->id || cdc_ids_contain(same->partitions, table->relation)))
        return false;
    for (size_t i = 0; i < catalog->count; i++) {
        cdc_catalog_entry *entry = &catalog->entries[i];

        if (entry->relation.table->id == table->id || strcmp(entry->relation.name, streamed->name) == 0)
            marked = entry->unsettled = true;
    }
    return marked;
}

/* An unsettled table's fingerprint was not compared, so it still needs its observations. */
static bool is_observation_needed(void *context, cdc_pg_observation observation)
{
    const cdc_pg_watch *watch = context;

    if (observation.kind == CDCPG__OBSERVATION_KIND__ALTERED)
        return watch->has_unsettled;
    const cdc_catalog_entry *entry = cdc_pg_find_entry(&watch->catalog, observation.oid);
    return entry != nullptr && entry->unsettled;
}

/* Every catalog is newer than the start, so one settled entry for each name shows all DDL before it. */
static void update_never_settled(cdc_pg_watch *watch)
{
    cdc_ids remaining = {};

    for (size_t i = 0; watch->has_unsettled && i < watch->catalog.count; i++) {
        const cdc_catalog_entry *entry = &watch->catalog.entries[i];
        uint64_t name_digest = cdc_pg_digest_text(cdc_text_bytes(entry->relation.name), 0);

        if (entry->unsettled && (!watch->has_emitted || cdc_ids_contain(watch->never_settled, name_digest)))
            cdc_ids_add(&remaining, name_digest);
    }
    free(watch->never_settled.items);
    watch->never_settled = remaining;
    watch->has_emitted = true;
}

static void finish_catalog(cdc_pg *pg)
{
    cdc_pg_watch *watch = pg->watch;

    cdc_pg_observations_prune(pg->observations, watch->before.lsn, is_observation_needed, watch);
    update_never_settled(watch);
    watch->is_caught_up = watch->never_settled.count == 0;
    free_catalog(watch);
}

static void emit_catalog(cdc_pg *pg, cdc_event *event)
{
    cdc_pg_watch *watch = pg->watch;

    watch->has_unsettled = false;
    for (cdc_pg_relation *known = pg->stream.relations; known != nullptr; known = known->hh.next)
        if (known->described_since_poll && mark_unsettled(&watch->catalog, &known->relation))
            watch->is_requested = watch->has_unsettled = true;
    if (pg->pgoutput != nullptr)
        cdc_pgoutput_apply_catalog(pg->pgoutput, &watch->catalog);
    watch->evidence.observations = cdc_pg_observations_list(pg->observations, watch->after.lsn);
    watch->phase = EMITTED;
    event->type = CDC_EVENT_CATALOG;
    event->catalog = &watch->catalog;
}

bool cdc_pg_watch_next(cdc_pg *pg, cdc_event *event, cdc_error *error)
{
    cdc_pg_watch *watch = pg->watch;

    if (watch->phase == EMITTED) {
        bool was_caught_up = watch->is_caught_up;

        finish_catalog(pg);
        if (watch->is_caught_up && !was_caught_up) {
            event->type = CDC_EVENT_CAUGHT_UP;
            return true;
        }
    }
    if (pg->pgoutput != nullptr &&
        cdc_now_ms() - watch->polled_at_ms >
            (pg->stream.reached != watch->polled_at_lsn ? BUSY_POLL_MS : IDLE_POLL_MS))
        watch->is_requested = true;
    if (watch->is_requested && watch->phase == NO_CATALOG && !poll_catalog(pg, error))
        return false;
    if (watch->phase == AWAITING_STREAM && cdc_pg_passed(pg, watch->after))
        emit_catalog(pg, event);
    return true;
}

void cdc_pg_watch_compare(void *self, const cdc_table_history *history, const cdc_catalog_entry *entry,
                          cdc_table_change *change)
{
    cdc_pg_fingerprint_compare(history, entry, &((const cdc_pg *)self)->watch->evidence, change);
}
