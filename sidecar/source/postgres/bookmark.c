/* Writes the bookmark, and resumes from it unless there is a gap between it and the slot. */
#include "base/memory.h"
#include "ops/log.h"
#include "source/postgres/history.h"
#include "source/postgres/publication_gap.h"
#include "source/postgres/watch.h"

enum { BOOKMARK_VERSION = 1 };

static const char other_history[] =
    "the server lacks changes that were delivered, as after a restore or a failover to a standby that lagged";
static const char other_history_or_publication[] =
    "the server lacks changes that were delivered, or source.publication changed before the slot confirmed "
    "them";

/* Each line of a history is a timeline and the position at which the next one left it. */
static bool is_in_history(const cdc_pg *pg, const Cdcpg__Bookmark *stored)
{
    if (stored->timeline == pg->timeline)
        return pg->standby || stored->lsn <= pg->wal_end;
    for (const char *line = pg->history; line != nullptr; line = strchr(line + 1, '\n')) {
        char *rest = nullptr;

        if (strtoul(line, &rest, 10) == stored->timeline)
            return stored->lsn <= cdc_pg_lsn(rest);
    }
    return false;
}

static const char *find_gap(const cdc_pg *pg, const cdc_pg_slot *slot, const Cdcpg__Bookmark *stored)
{
    if (slot->exists && slot->lost)
        return "the server has invalidated the replication slot";
    if (stored->version == 0)
        return nullptr;
    if (stored->system_id != pg->system_id)
        return "this is not the server that the pipeline has been reading";
    if (!slot->exists)
        return "the replication slot is missing";
    if (slot->confirmed > stored->lsn)
        return "the replication slot is ahead of the stored position";
    if (pg->timeline != 0 && !is_in_history(pg, stored))
        return other_history;
    return nullptr;
}

static bool check_slot(const cdc_pg *pg, const char *gap, const cdc_pg_slot *slot,
                       const Cdcpg__Bookmark *stored, cdc_error *error)
{
    char slot_state[32] = "does not exist";

    if (gap == nullptr)
        return true;
    if (slot->exists)
        (void)snprintf(slot_state, sizeof slot_state, "is at " CDC_LSN_FORMAT,
                       CDC_LSN_PARTS(slot->confirmed));
    cdc_pg_fail_at_gap(gap, error);
    return cdc_detail(error, "Slot %s %s; the stored position is " CDC_LSN_FORMAT " on timeline %u.",
                      pg->slot, slot_state, CDC_LSN_PARTS(stored->lsn), stored->timeline);
}

/* Moves the stream to the stored position. Sets *has_gap if that is why it fails. */
static bool seek_stored_position(cdc_pg *pg, const cdc_start *start, const cdc_pg_slot *slot,
                                 const Cdcpg__Bookmark *stored, bool *has_gap, cdc_error *error)
{
    const char *gap = find_gap(pg, slot, stored);
    bool matches = true;

    if (gap == nullptr && pg->link != nullptr) {
        /* Otherwise the stream delivers what precedes such a gap, and stops there. */
        if (start->recover && !cdc_pg_find_publication_gap(pg, has_gap, error))
            return false;
        if (*has_gap)
            return cdc_pg_fail_at_publication_gap(pg, error);
        if (stored->version != 0 && !cdc_pg_verify_history(pg, start, slot, stored, &matches, error))
            return false;
    }
    if (!matches)
        gap = pg->pgoutput != nullptr && stored->options != pg->options_digest ? other_history_or_publication
                                                                               : other_history;
    *has_gap = gap != nullptr;
    return check_slot(pg, gap, slot, stored, error);
}

static bool resume(cdc_pg *pg, cdc_start *start, const Cdcpg__Bookmark *stored, cdc_error *error)
{
    cdc_pg_slot slot;
    bool held = false, has_gap = false;

    if (!cdc_pg_slot_read(pg, &slot, error))
        return false;
    if (!seek_stored_position(pg, start, &slot, stored, &has_gap, error)) {
        if (!has_gap || !start->recover)
            return false;
        cdc_log(CDC_LOG_WARNING, "recovering: %s", error->message);
        if (!cdc_pg_slot_drop(pg, error))
            return false;
        cdc_pg_stream_free(&pg->stream);
        start->gap = true;
    } else if (slot.exists && pg->link == nullptr) {
        return cdc_fail(error, CDC_ERROR_RETRY, "another instance has made replication slot %s", pg->slot);
    }
    if (pg->link == nullptr &&
        (!cdc_pg_slot_attach(pg, start, &held, error) || !cdc_pg_slot_read(pg, &slot, error)))
        return false;

    bool is_new_stream = has_gap || stored->version == 0;
    if (is_new_stream) {
        pg->stream.reached = pg->stream.witness.lsn = slot.confirmed;
    } else {
        pg->stream.unseen.earlier = stored->unseen_xid;
        cdc_pg_observations_add_altered(
            pg->observations, (cdc_bytes){stored->altered_types.data, stored->altered_types.len}, 0);
        cdc_pg_observations_unpack(pg->observations, stored->observations, stored->n_observations);
        for (size_t i = 0; i < stored->n_cuts; i++)
            cdc_pg_add_cut(pg, stored->cuts[i]);
    }
    if (!cdc_pg_set_options_since(pg, is_new_stream ? nullptr : stored, error))
        return false;
    cdc_pg_link_confirm(pg->link, pg->stream.reached);
    cdc_pg_watch_request(pg->watch, 0);
    pg->stream.look_aside = true;
    return true;
}

static Cdcpg__Bookmark *unpack_bookmark(cdc_bytes bytes, cdc_error *error)
{
    Cdcpg__Bookmark *stored = cdcpg__bookmark__unpack(nullptr, bytes.size, bytes.data);

    if (stored != nullptr && (bytes.size == 0 || stored->version == BOOKMARK_VERSION))
        return stored;
    if (stored != nullptr)
        cdcpg__bookmark__free_unpacked(stored, nullptr);
    cdc_fail(error, CDC_ERROR_FATAL, "the stored position is not one that this release wrote for PostgreSQL");
    cdc_hint(error, "Use the release and the source that wrote it, or give this pipeline another name.");
    return nullptr;
}

bool cdc_pg_start(void *self, cdc_start *start, cdc_error *error)
{
    cdc_pg *pg = self;
    Cdcpg__Bookmark *stored = unpack_bookmark(start->bookmark, error);

    if (stored == nullptr)
        return false;
    if (start->temporary) {
        free(pg->slot);
        pg->slot = cdc_format("cdcproto_stdout_%d", PQbackendPID(pg->sql.raw));
    }
    bool ok = resume(pg, start, stored, error);
    cdcpg__bookmark__free_unpacked(stored, nullptr);
    return ok;
}

bool cdc_pg_check_bookmark(void *self, cdc_bytes bookmark, cdc_error *error)
{
    cdc_pg *pg = self;
    Cdcpg__Bookmark *stored = unpack_bookmark(bookmark, error);
    cdc_pg_connection replication = {};
    cdc_pg_slot slot;

    if (stored == nullptr)
        return false;
    /* A running pipeline has found no gap, and its slot has moved on since the bookmark was read. */
    bool ok = cdc_pg_slot_read(pg, &slot, error) &&
              (slot.active || cdc_pg_connect_identified(pg, &replication, error));
    cdc_pg_disconnect(&replication);
    if (ok && !slot.active) {
        bool has_gap = false;

        ok = check_slot(pg, find_gap(pg, &slot, stored), &slot, stored, error) &&
             cdc_pg_find_publication_gap(pg, &has_gap, error) &&
             (!has_gap || cdc_pg_fail_at_publication_gap(pg, error));
    }
    cdcpg__bookmark__free_unpacked(stored, nullptr);
    return ok;
}

void cdc_pg_bookmark(void *self, cdc_buffer *out)
{
    cdc_pg *pg = self;
    cdc_pg_stream *stream = &pg->stream;
    Cdcpg__Bookmark bookmark = CDCPG__BOOKMARK__INIT;
    cdc_error ignored;

    /* A standby's stream goes on through a promotion. If this fails, the older timeline errs towards a gap.
     */
    if (pg->standby &&
        ((pg->identity.raw == nullptr && !cdc_pg_connect(&pg->server, true, &pg->identity, &ignored)) ||
         !cdc_pg_identify(pg, &pg->identity, &ignored)))
        cdc_pg_disconnect(&pg->identity);
    bookmark.version = BOOKMARK_VERSION;
    bookmark.system_id = pg->system_id;
    bookmark.timeline = pg->timeline;
    bookmark.lsn = stream->reached;
    bookmark.unseen_xid = cdc_pg_unseen_newest(&stream->unseen);
    bookmark.witness_lsn = stream->witness.lsn;
    bookmark.witness_time = stream->witness.time;
    bookmark.options = pg->options_digest;
    bookmark.options_since_lsn = pg->options_since.lsn;
    bookmark.options_since_time = pg->options_since.time;
    bookmark.observations = cdc_pg_observations_pack(pg->observations, &bookmark.n_observations);
    bookmark.n_cuts = stream->cut_count;
    bookmark.cuts = cdc_allocate(stream->cut_count, sizeof(cdc_pg_cut *));
    for (size_t i = 0; i < stream->cut_count; i++)
        bookmark.cuts[i] = &stream->cuts[i];
    cdc_pack(&bookmark.base, out);
    free(bookmark.cuts);
    free(bookmark.observations);
}

bool cdc_pg_confirm(void *self, cdc_bytes bookmark, cdc_error *error)
{
    cdc_pg *pg = self;
    Cdcpg__Bookmark *stored = unpack_bookmark(bookmark, error);

    if (stored == nullptr)
        return false;
    cdc_pg_link_confirm(pg->link, stored->lsn);
    cdcpg__bookmark__free_unpacked(stored, nullptr);
    return true;
}
