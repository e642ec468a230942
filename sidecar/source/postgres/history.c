#include "source/postgres/history.h"

#include <inttypes.h>

#include "base/memory.h"
#include "calendar.h"
#include "fields.h"
#include "value.h"

typedef struct {
    cdc_pg *pg;
    const cdc_start *start;
    const Cdcpg__Bookmark *stored;
    bool options_changed;
    bool is_relevant; /* the current transaction would have been delivered under the stored options */
    bool found_witness, found_undelivered_commit;
} replay_state;

/* A table that only the new options select has undelivered commits too, and gets a snapshot. */
static bool is_relevant_event(const replay_state *replay, const cdc_pg_event *event)
{
    bool counts_truncates = replay->stored->options_since_time != 0;

    if (event->type != CDCPROTO__EVENT__EVENT_CHANGE &&
        (event->type != CDCPROTO__EVENT__EVENT_TRUNCATE || !counts_truncates))
        return false;
    if (!replay->options_changed)
        return true;
    const cdc_pg_relation *known = cdc_pg_find_relation(replay->pg, event->relation);

    return known != nullptr && replay->start->was_captured != nullptr &&
           replay->start->was_captured(replay->start->context, known->relation.name);
}

static void inspect_commit(replay_state *replay)
{
    const Cdcpg__Bookmark *stored = replay->stored;
    uint64_t lsn = replay->pg->stream.commit_lsn;
    int64_t time = replay->pg->stream.transaction.commit_time;

    if (lsn == stored->witness_lsn && time == stored->witness_time)
        replay->found_witness = true;
    else if (replay->is_relevant && lsn >= stored->witness_lsn &&
             (lsn >= stored->options_since_lsn || time > stored->options_since_time))
        replay->found_undelivered_commit = true;
}

static void inspect_event(void *context, const cdc_pg_event *event)
{
    replay_state *replay = context;

    /* pgoutput selects commits by the publication as it was then, so each of them counts. */
    if (event->type == CDCPROTO__EVENT__EVENT_BEGIN)
        replay->is_relevant = replay->pg->pgoutput != nullptr && !replay->options_changed;
    else if (event->type == CDCPROTO__EVENT__EVENT_COMMIT)
        inspect_commit(replay);
    else if (!replay->is_relevant)
        replay->is_relevant = is_relevant_event(replay, event);
}

/* Appends SQL that tests whether `data` has the Begin event of the stored witness. */
static void format_witness_condition(const cdc_pg *pg, const Cdcpg__Bookmark *stored, cdc_buffer *sql)
{
    uint8_t time_field[1 + CDC_VARINT_MAX];

    if (pg->pgoutput != nullptr) {
        cdc_buffer_format(sql, "substr(data, 1, 17) = '\\x%02x%016" PRIx64 "%016" PRIx64 "'", 'B',
                          stored->witness_lsn, (uint64_t)(stored->witness_time - CDC_MICROS_1970_TO_2000));
        return;
    }
    const uint8_t *end =
        cdc_write_unless_zero(time_field, CDC_BEGIN_COMMIT_TIME, (uint64_t)stored->witness_time);

    cdc_buffer_format(sql, "position('\\x%016" PRIx64 "' IN data) > 0 AND position('\\x",
                      (uint64_t)__builtin_bswap64(stored->witness_lsn));
    for (const uint8_t *byte = time_field; byte < end; byte++)
        cdc_buffer_format(sql, "%02x", *byte);
    cdc_buffer_append_text(sql, "' IN data) > 0");
}

/* Looks for a witness that the current options may not select, by decoding that one commit with no filter.
 * The search runs on the server, so that excluded tables and columns stay there. Advancing the slot to the
 * witness loses nothing: earlier commits were delivered, or else the slot is of no use. */
static bool find_witness_unfiltered(cdc_pg *pg, const Cdcpg__Bookmark *stored, bool *found, cdc_error *error)
{
    cdc_buffer sql = {};

    if (pg->wal_end <= stored->witness_lsn)
        return cdc_fail(error, CDC_ERROR_RETRY,
                        "the standby has not replayed the last delivered commit, at " CDC_LSN_FORMAT,
                        CDC_LSN_PARTS(stored->witness_lsn));
    cdc_buffer_format(
        &sql,
        "SELECT FROM pg_replication_slot_advance('%s', '" CDC_LSN_FORMAT "') AS advanced,"
        " pg_logical_slot_peek_binary_changes(advanced.slot_name, advanced.end_lsn + 1, NULL, %s)"
        " WHERE ",
        pg->slot, CDC_LSN_PARTS(stored->witness_lsn),
        pg->pgoutput != nullptr
            ? "'proto_version', '1', 'messages', 'on', 'publication_names', quote_ident($1)"
            : "'include', '*'");
    format_witness_condition(pg, stored, &sql);
    cdc_pg_slot_detach(pg);
    PGresult *result = cdc_pg_query(&pg->sql, cdc_buffer_text(&sql), cdc_pg_publication(pg->config), error);
    bool ok = result != nullptr || cdc_pg_failed_with(&pg->sql, CDC_PG_UNDEFINED_OBJECT);

    *found = result != nullptr && PQntuples(result) > 0;
    PQclear(result);
    cdc_buffer_free(&sql);
    return ok && (!*found || cdc_pg_slot_attach(pg, nullptr, &(bool){}, error));
}

bool cdc_pg_verify_history(cdc_pg *pg, const cdc_start *start, const cdc_pg_slot *slot,
                           const Cdcpg__Bookmark *stored, bool *matches, cdc_error *error)
{
    replay_state replay = {pg, start, stored, .options_changed = stored->options != pg->options_digest};
    bool expects_witness = stored->witness_time != 0 && slot->confirmed <= stored->witness_lsn;

    *matches = false;
    if (expects_witness && (replay.options_changed || stored->witness_lsn < stored->options_since_lsn)) {
        if (!find_witness_unfiltered(pg, stored, &replay.found_witness, error))
            return false;
        if (!replay.found_witness)
            return true;
    }
    pg->stream.reached = stored->lsn;
    if (slot->confirmed < stored->lsn && !cdc_pg_skip_delivered(pg, inspect_event, &replay, error))
        return false;
    pg->stream.witness = (cdc_pg_witness){stored->witness_lsn, stored->witness_time};
    *matches = (replay.found_witness || !expects_witness) && !replay.found_undelivered_commit;
    return true;
}

bool cdc_pg_set_options_since(cdc_pg *pg, const Cdcpg__Bookmark *stored, cdc_error *error)
{
    if (stored != nullptr && stored->options == pg->options_digest && stored->options_since_time != 0) {
        pg->options_since = (cdc_pg_witness){stored->options_since_lsn, stored->options_since_time};
        return true;
    }
    PGresult *clock = cdc_pg_query(
        &pg->sql, "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint", nullptr, error);

    if (clock == nullptr)
        return false;
    /* Commit times come from the primary's clock, so a standby's is not comparable with them. */
    pg->options_since =
        (cdc_pg_witness){pg->stream.reached, pg->standby ? INT64_MAX : (int64_t)cdc_pg_number(clock, 0, 0)};
    PQclear(clock);
    return true;
}
