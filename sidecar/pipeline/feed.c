/* Sets a table up for a description: its route, topic and codec, and the resync that a change calls for. */
#include "base/clock.h"
#include "base/memory.h"
#include "ops/log.h"
#include "pipeline/key_migration.h"
#include "pipeline/session.h"
#include "pipeline/topic_admission.h"
#include "sink/topics.h"

enum { FIRST_RETRY_MS = 2000, LAST_RETRY_MS = 600000 };

cdc_feed *cdc_feed_of_entry(cdc_state_table *entry)
{
    if (entry->owner == nullptr) {
        cdc_feed *feed = entry->owner = cdc_allocate(1, sizeof(cdc_feed));

        *feed =
            (cdc_feed){.entry = entry, .stored = entry->stored, .monitor = cdc_monitor_table(entry->name)};
        feed->salt = XXH3_64bits(entry->name, strlen(entry->name));
    }
    return entry->owner;
}

static void close_codec(cdc_feed *feed)
{
    cdc_codec_close(feed->codec);
    feed->codec = nullptr;
}

void cdc_feeds_free(cdc_session *session)
{
    cdc_catalog_free(&session->startup_catalog);
    cdc_address_free(&session->retired_address);
    HASH_CLEAR(hh, session->feeds);
    for (cdc_state_table *entry = session->state.tables; entry != nullptr; entry = entry->hh.next) {
        cdc_feed *feed = entry->owner;

        if (feed != nullptr) {
            close_codec(feed);
            cdc_relation_clear(&feed->relation);
            cdc_buffer_free(&feed->columns.masks);
            free(feed);
        }
    }
}

cdc_feed *cdc_feed_describe(cdc_session *session, const cdc_relation *relation)
{
    cdc_feed *feed = cdc_feed_of_entry(cdc_state_add(&session->state, relation->name));

    if (feed->relation.table != nullptr)
        HASH_DELETE(hh, session->feeds, feed);
    if (feed->relation.shape != relation->shape)
        close_codec(feed);
    cdc_relation_set(&feed->relation, relation->table);
    HASH_ADD(hh, session->feeds, relation.shape, sizeof relation->shape, feed);
    return feed;
}

void cdc_feed_forget_topic(cdc_stored *stored)
{
    stored->partitions = 0;
    stored->extent = 0;
    stored->n_emptied_at = stored->n_begun_at = 0;
    stored->written = stored->policy_due = false;
}

static bool is_same_source(const cdc_session *session, const cdc_stored *stored)
{
    return strcmp(stored->origin, session->source.ops->origin(session->source.self)) == 0;
}

static bool is_same_table(const cdc_session *session, const cdc_feed *feed)
{
    return feed->stored->id == feed->relation.table->id && is_same_source(session, feed->stored);
}

bool cdc_feed_prepare(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    cdc_stored *stored = feed->stored;

    if (!cdc_masking_prepare_table(session, feed, error) ||
        !cdc_route_plan(session->config, &feed->relation, is_same_table(session, feed) ? stored : nullptr,
                        &feed->route, error))
        return false;
    if (cdc_route_name_topic(session->config, &feed->relation, &feed->route, &session->state, stored))
        cdc_feed_forget_topic(stored);
    feed->topic = cdc_sink_topic(session->sink, stored->topic);
    feed->topic->wanted_partitions = (int32_t)feed->route.options->partitions;
    feed->topic->wanted_compacted = feed->route.keyed;
    return true;
}

static bool refuse_route(const cdc_feed *feed, cdc_error *error)
{
    const cdc_stored *stored = feed->stored;
    bool was_keyed = stored->partitions > 0 && stored->keyed;

    if (!was_keyed && !stored->policy_due && feed->topic->compacted && feed->route.key_count == 0) {
        cdc_fail(error, CDC_ERROR_TABLE, "it has no key, but topic %s is compacted", feed->topic->name);
        return cdc_hint(error, "Give the table a primary key, or set the topic's cleanup.policy to delete.");
    }
    return true;
}

/* The old form is closed, and durably so, before the topic's policy follows: compaction refuses records with
 * no key. */
static bool change_form(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    cdc_record closing = {.op = CDC_OP_TRUNCATE};

    cdc_place_record(session, &closing);
    if (!cdc_truncate(session, feed, &closing, error))
        return false;
    feed->stored->keyed = feed->route.keyed;
    feed->stored->policy_due = true;
    cdc_log(CDC_LOG_INFO, "topic %s %s", feed->topic->name,
            feed->route.keyed ? "holds a record for each key from here on" : "is an event log from here on");
    return true;
}

static bool follow_policy(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    if (!cdc_checkpoint(session, error))
        return false;
    if (!cdc_topic_set_compacted(session->sink, feed->topic, feed->stored->keyed, error)) {
        if (error->class == CDC_ERROR_RETRY || !feed->stored->keyed || feed->topic->expires)
            return false;
        cdc_log_error(CDC_LOG_WARNING, error); /* the topic is right without compaction, only larger */
    }
    feed->stored->policy_due = false;
    cdc_feed_changed(session, feed);
    return true;
}

static uint64_t settings_of(const cdc_feed *feed)
{
    const cdc_strings *columns = &feed->route.options->distribute_by;
    uint64_t digest = cdc_codec_settings_digest(feed->codec);

    for (size_t i = 0; i < columns->count; i++)
        digest = XXH3_64bits_withSeed(columns->items[i], strlen(columns->items[i]), digest);
    return digest;
}

static void remember(cdc_session *session, cdc_feed *feed)
{
    cdc_stored *stored = feed->stored;

    if (stored->id != feed->relation.table->id)
        stored->former_id = stored->id;
    stored->id = feed->relation.table->id;
    cdc_store_text(&stored->origin, session->source.ops->origin(session->source.self));
    cdc_store_bytes(&stored->codec, cdc_codec_memory(feed->codec));
    stored->settings = settings_of(feed);
    stored->absent = false;
    free(stored->named);
    stored->named = cdc_copy(feed->route.named, sizeof feed->route.named);
    stored->n_named = feed->route.named_count;
    if (feed->route.options->partition == CDC_PARTITION_ROUND_ROBIN &&
        stored->partitions < feed->topic->partitions) {
        stored->partitions = feed->topic->partitions;
        stored->n_emptied_at = stored->n_begun_at = 0;
    }
    feed->own_partition = cdc_partition_of(cdc_text_bytes(stored->name), stored->partitions);
    cdc_gauge_add(&feed->monitor->schema_versions, 1);
    cdc_feed_changed(session, feed);
}

static bool reads_new_tables(const cdc_session *session)
{
    const cdc_source *source = &session->source;

    return session->config->source.snapshot != CDC_SNAPSHOT_NEVER &&
           (source->ops->streams_existing_rows == nullptr ||
            !source->ops->streams_existing_rows(source->self));
}

bool cdc_feed_open(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    cdc_stored *stored = feed->stored;
    cdc_codec_spec spec = cdc_session_codec_spec(session);
    bool is_new = stored->codec.len == 0, new_topic = stored->partitions == 0;
    bool joins = new_topic || stored->absent || !is_same_table(session, feed);

    spec.masks = feed->columns.masks.data;
    if (!cdc_check_key_presence(session, feed, error) || !refuse_route(feed, error) ||
        !cdc_admit_topic(session, feed, error) ||
        (feed->codec = cdc_route_open_codec(session->config, &feed->relation, &feed->route, stored, spec,
                                            error)) == nullptr ||
        (new_topic && !cdc_adopt_topic(session, feed, error)))
        return false;
    bool reformed = feed->route.keyed != stored->keyed;
    if (reformed && !change_form(session, feed, error))
        return false;

    /* Until a catalog has shown the table, a new description may be the only sign of a column with a default.
     */
    bool unmarked = !stored->listed && stored->need != CDCSTATE__NEED__NEED_NOTHING;
    bool reconfigured = !is_new && settings_of(feed) != stored->settings;
    if (is_new ? reads_new_tables(session)
               : joins || reformed || unmarked || cdc_codec_key_changed(feed->codec) || reconfigured)
        cdc_resync_want(session, feed, CDCSTATE__NEED__NEED_ALL);
    else if (cdc_codec_has_rebound_fields(feed->codec))
        cdc_resync_notice(session, feed,
                          &(cdc_table_change){.scope = CDC_SCOPE_TABLE,
                                              .reason = "a column's name has moved to another column"});
    if (joins)
        cdc_clear_fingerprint(session, stored);
    cdc_begin_key_migration(feed);
    remember(session, feed);
    return !stored->policy_due || follow_policy(session, feed, error);
}

static bool set_up(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    return cdc_feed_prepare(session, feed, error) &&
           cdc_topics_ensure(session->sink, &feed->topic, 1, error) && cdc_feed_open(session, feed, error);
}

/* No catalog may ever show the new name: the table can have its old one back by then. */
static void leave_former_name(cdc_session *session, const cdc_feed *feed)
{
    for (cdc_state_table *other = session->state.tables; other != nullptr; other = other->hh.next) {
        const cdc_stored *stored = other->stored;

        if (stored != nullptr && stored != feed->stored && !stored->absent &&
            stored->id == feed->relation.table->id && is_same_source(session, stored))
            cdc_feed_leave(session, cdc_feed_of_entry(other));
    }
}

bool cdc_feed_for(cdc_session *session, const cdc_relation *relation, cdc_feed **feed, cdc_error *error)
{
    if (session->latest_feed == nullptr || session->latest_feed->relation.shape != relation->shape)
        HASH_FIND(hh, session->feeds, &relation->shape, sizeof relation->shape, session->latest_feed);
    *feed = session->latest_feed;
    if (*feed == nullptr) {
        *feed = session->latest_feed = cdc_feed_describe(session, relation);
        if ((*feed)->stored->parked[0] != 0)
            return cdc_masking_observe_table(session, *feed, error);
    }
    if ((*feed)->codec != nullptr || (*feed)->stored->parked[0] != 0)
        return true;
    if ((*feed)->stored->absent || !is_same_table(session, *feed))
        leave_former_name(session, *feed);
    return set_up(session, *feed, error);
}

bool cdc_feed_failed(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    cdc_stored *stored = feed->stored;
    const cdc_error cause = *error;
    bool must_park = feed->awaits_key || feed->awaits_catalog;

    feed->awaits_key = feed->awaits_catalog = false;
    if (error->class != CDC_ERROR_TABLE)
        return false;
    cdc_fail(error, CDC_ERROR_TABLE, "table %s: %s", stored->name, cause.message);
    cdc_detail(error, "%s", cause.detail);
    bool passing_over = session->run->recover && !session->listed;
    if (cdc_config_table(session->config, stored->name)->on_table_error == CDC_TABLE_ERROR_STOP &&
        !passing_over && !must_park) {
        session->failed_feed = feed;
        return cdc_hint(error, "%s%s", cause.hint,
                        strstr(cause.hint, "--recover") != nullptr
                            ? ""
                            : " If the error stays, it is in changes already logged: `cdcproto run "
                              "--recover` passes over "
                              "this table's and reads it again.");
    }

    cdc_hint(error, "%s", cause.hint);
    if (strcmp(stored->parked, cause.message) != 0) {
        cdc_monitor_error(error);
        cdc_log_error(CDC_LOG_WARNING, error);
        cdc_log(CDC_LOG_WARNING,
                "table %s is parked: its changes are passed over, and it is read again once it can be",
                stored->name);
    }
    cdc_resync_want(session, feed, CDCSTATE__NEED__NEED_ALL);
    close_codec(feed);
    cdc_store_text(&stored->parked, cause.message);
    stored->damaged = true;
    feed->rest_ms = feed->rest_ms < FIRST_RETRY_MS  ? FIRST_RETRY_MS
                    : feed->rest_ms < LAST_RETRY_MS ? 2 * feed->rest_ms
                                                    : feed->rest_ms;
    feed->not_before_ms = cdc_now_ms() + feed->rest_ms;
    cdc_feed_changed(session, feed);
    return true;
}

bool cdc_feed_unpark(cdc_session *session, cdc_feed *feed, cdc_error *error)
{
    if (!cdc_feed_prepare(session, feed, error) ||
        (feed->relation.table->relation_sql[0] != 0 &&
         !cdc_check_replica_identity(feed, &feed->relation, error)) ||
        !set_up(session, feed, error))
        return cdc_feed_failed(session, feed, error);
    cdc_log(CDC_LOG_INFO, "table %s is no longer parked", feed->stored->name);
    cdc_store_text(&feed->stored->parked, "");
    cdc_resync_want(session, feed, CDCSTATE__NEED__NEED_ALL);
    feed->not_before_ms = 0;
    return true;
}

void cdc_feed_leave(cdc_session *session, cdc_feed *feed)
{
    if (feed->stored->topic[0] != 0)
        cdc_log(CDC_LOG_INFO, "table %s was dropped, renamed or left out; topic %s stays", feed->stored->name,
                feed->stored->topic);
    cdc_resync_cancel(session, feed);
    close_codec(feed);
    feed->stored->absent = true;
    cdc_store_text(&feed->stored->parked, "");
    cdc_feed_changed(session, feed);
}
