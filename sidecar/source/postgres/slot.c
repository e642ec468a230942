#include "source/postgres/slot.h"

#include <xxhash.h>

#include "base/memory.h"
#include "ops/log.h"
#include "source/postgres/projection.h"
#include "source/postgres/publication_gap.h"

bool cdc_pg_slot_read(cdc_pg *pg, cdc_pg_slot *slot, cdc_error *error)
{
    PGresult *result = cdc_pg_query(
        &pg->sql,
        "SELECT active, wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL"
        "   OR to_jsonb(s) ->> 'conflicting' = 'true', confirmed_flush_lsn,"
        "  coalesce(greatest(now - confirmed_flush_lsn, 0), -1), coalesce(greatest(now - restart_lsn, 0), "
        "-1),"
        "  database = current_database(), plugin"
        " FROM pg_replication_slots s, (SELECT " CDC_PG_FLUSHED_LSN ") AS wal (now) WHERE slot_name = $1",
        pg->slot, error);
    bool ok = result != nullptr;

    *slot = (cdc_pg_slot){.exists = ok && PQntuples(result) > 0, .lag = -1, .retained = -1};
    if (slot->exists) {
        slot->active = cdc_pg_flag(result, 0, 0);
        slot->lost = cdc_pg_flag(result, 0, 1);
        slot->confirmed = cdc_pg_lsn(PQgetvalue(result, 0, 2));
        slot->lag = (int64_t)cdc_pg_number(result, 0, 3);
        slot->retained = (int64_t)cdc_pg_number(result, 0, 4);
        if (!cdc_pg_flag(result, 0, 5) || strcmp(PQgetvalue(result, 0, 6), cdc_pg_plugin(pg)) != 0) {
            cdc_fail(error, CDC_ERROR_CONFIG, "replication slot %s belongs to another database or plugin",
                     pg->slot);
            ok = cdc_hint(
                error,
                "Choose another name for this pipeline. To change source.plugin, run `cdcproto drop` with "
                "the old one first. If nothing uses the slot: "
                "SELECT pg_drop_replication_slot('%s');",
                pg->slot);
        }
    }
    PQclear(result);
    return ok;
}

bool cdc_pg_identify(cdc_pg *pg, cdc_pg_connection *replication, cdc_error *error)
{
    PGresult *result = cdc_pg_query(replication, "IDENTIFY_SYSTEM", nullptr, error);

    if (result == nullptr)
        return false;
    pg->timeline = (uint32_t)cdc_pg_number(result, 0, 1);
    pg->wal_end = cdc_pg_lsn(PQgetvalue(result, 0, 2));
    PQclear(result);
    return true;
}

bool cdc_pg_connect_identified(cdc_pg *pg, cdc_pg_connection *replication, cdc_error *error)
{
    if (!cdc_pg_connect(&pg->server, true, replication, error) || !cdc_pg_identify(pg, replication, error))
        return false;
    if (pg->timeline == 1)
        return true;
    char *command = cdc_format("TIMELINE_HISTORY %u", pg->timeline);
    PGresult *result = cdc_pg_query(replication, command, nullptr, error);
    bool ok = result != nullptr;

    free(pg->history);
    pg->history = ok ? cdc_copy_text(PQgetvalue(result, 0, 1)) : nullptr;
    PQclear(result);
    free(command);
    return ok;
}

static void add_options(cdc_pg *pg, cdc_buffer *command, const char *name, cdc_strings values)
{
    cdc_buffer value = {};

    for (size_t i = 0; i < values.count; i++) {
        value.size = 0;
        cdc_pg_text_from_utf8(pg->text, cdc_text_bytes(values.items[i]), &value);
        cdc_buffer_format(command, ", %s ", name);
        cdc_buffer_append_quoted(command, "'", cdc_buffer_text(&value));
    }
    cdc_buffer_free(&value);
}

static void add_plugin_options(cdc_pg *pg, cdc_buffer *command)
{
    const cdc_config *config = pg->config;
    cdc_buffer publication = {};

    if (pg->pgoutput == nullptr) {
        cdc_buffer_format(command, "format_version '1', read_ahead '%s'",
                          config->source.read_ahead ? "on" : "off");
        add_options(pg, command, "include", config->source.include);
        add_options(pg, command, "exclude", config->source.exclude);
        add_options(pg, command, "message_prefix", config->messages.prefixes);
        return;
    }
    cdc_buffer_format(command, "proto_version '1', messages '%s'",
                      config->messages.prefixes.count > 0 ? "on" : "off");
    cdc_buffer_append_quoted(&publication, "\"", cdc_pg_publication(config));
    add_options(pg, command, "publication_names",
                (cdc_strings){&(char *){(char *)cdc_buffer_text(&publication)}, 1});
    cdc_buffer_free(&publication);
}

static bool create_slot(cdc_pg *pg, cdc_pg_connection *replication, bool temporary, cdc_error *error)
{
    bool failover = PQserverVersion(replication->raw) >= 170000 && !temporary && !pg->standby;
    char *command =
        cdc_format("CREATE_REPLICATION_SLOT \"%s\" %s LOGICAL %s %s", pg->slot, temporary ? "TEMPORARY" : "",
                   cdc_pg_plugin(pg), failover ? "(SNAPSHOT 'nothing', FAILOVER true)" : "NOEXPORT_SNAPSHOT");

    cdc_log(CDC_LOG_INFO, "creating replication slot %s; this waits for open transactions%s", pg->slot,
            pg->standby
                ? ", and for the primary to log them: SELECT pg_log_standby_snapshot() there hastens it"
                : "");
    bool ok = cdc_pg_command(replication, command, error);
    if (!ok && cdc_pg_failed_with(replication, "42710"))
        error->class = CDC_ERROR_RETRY; /* another instance was first */
    free(command);
    return ok;
}

/* Sends `command`, with the projection added to its options if the plugin accepts that. */
static bool start_replication(cdc_pg *pg, cdc_pg_connection *replication, const char *command,
                              bool is_temporary, cdc_error *error)
{
    cdc_buffer projection = {};

    if (pg->pgoutput == nullptr)
        cdc_pg_append_projection(pg->config, pg->text, &projection);
    char *projected_command =
        cdc_format("%.*s%s)", (int)strlen(command) - 1, command, cdc_buffer_text(&projection));
    bool ok = cdc_pg_command(replication, projected_command, error);
    if (!ok && projection.size > 0 && cdc_pg_failed_with(replication, "22023")) {
        cdc_log(CDC_LOG_WARNING,
                "the server's cdcproto plugin is older than 0.2.0, so excluded columns are removed only "
                "after they reach the sidecar; upgrade the plugin to keep them on the server");
        /* An error drops the session's temporary slots. */
        ok = (!is_temporary || create_slot(pg, replication, true, error)) &&
             cdc_pg_command(replication, command, error);
    }
    free(projected_command);
    cdc_buffer_free(&projection);
    return ok;
}

/* Starts at the slot's own position, since the stored one may be read only after the slot is ours. */
bool cdc_pg_slot_attach(cdc_pg *pg, const cdc_start *create, bool *held, cdc_error *error)
{
    cdc_pg_connection replication = {};
    cdc_buffer command = {};

    cdc_buffer_format(&command, "START_REPLICATION SLOT \"%s\" LOGICAL 0/0 (", pg->slot);
    add_plugin_options(pg, &command);
    cdc_buffer_append_text(&command, ")");
    /* The projection selects no commits, so the digest omits it. */
    pg->options_digest = XXH3_64bits(command.data, command.size);
    bool ok = cdc_pg_connect_identified(pg, &replication, error) &&
              (create == nullptr || create_slot(pg, &replication, create->temporary, error));
    if (ok) {
        cdc_pg_intercept_publication_warning(pg, &replication);
        ok = start_replication(pg, &replication, cdc_buffer_text(&command),
                               create != nullptr && create->temporary, error);
    }
    *held = !ok && cdc_pg_failed_with(&replication, "55006");
    if (ok)
        pg->link = cdc_pg_link_open(&pg->server, &replication);
    else
        cdc_pg_explain_plugin(pg, &replication, error);
    cdc_pg_disconnect(&replication);
    cdc_buffer_free(&command);
    return ok;
}

bool cdc_pg_claim(void *self, bool *held, cdc_error *error)
{
    cdc_pg *pg = self;
    cdc_pg_slot slot;

    if (!cdc_pg_refuse_synchronous(pg, error) || !cdc_pg_slot_read(pg, &slot, error))
        return false;
    *held = slot.active;
    return slot.active || !slot.exists || slot.lost || cdc_pg_slot_attach(pg, nullptr, held, error) || *held;
}

void cdc_pg_slot_detach(cdc_pg *pg)
{
    cdc_pg_link_close(pg->link);
    pg->link = nullptr;
}

bool cdc_pg_fail_at_gap(const char *cause, cdc_error *error)
{
    cdc_fail(error, CDC_ERROR_FATAL, "there is a gap in the changes: %s", cause);
    return cdc_hint(error,
                    "Run `cdcproto run --recover` once: it makes a new slot and reads every table again.");
}

bool cdc_pg_slot_drop(cdc_pg *pg, cdc_error *error)
{
    cdc_pg_slot_detach(pg);
    PGresult *result = cdc_pg_query(
        &pg->sql, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1",
        pg->slot, error);
    bool ok = result != nullptr;
    PQclear(result);
    return ok;
}

bool cdc_pg_status(void *self, cdc_source_status *status, cdc_error *error)
{
    cdc_pg_slot slot;

    if (!cdc_pg_slot_read(self, &slot, error))
        return false;
    *status =
        (cdc_source_status){.active = slot.active, .lag_bytes = slot.lag, .retained_bytes = slot.retained};
    return true;
}

bool cdc_pg_drop(void *self, cdc_error *error)
{
    cdc_pg_slot slot;

    return cdc_pg_slot_read(self, &slot, error) && cdc_pg_slot_drop(self, error);
}
