/* Turns a table's changes into records: keys, partitions, images and tombstones. */
#include "base/memory.h"
#include "pipeline/oversize.h"
#include "pipeline/key_migration.h"
#include "pipeline/session.h"
#include "pipeline/sweep_guard.h"

enum { LARGE_VALUE = 1024 * 1024 };

bool cdc_deliver(cdc_session *session, const cdc_message *message, cdc_error *error)
{
    session->sent++;
    return cdc_sink_send(session->sink, message, error);
}

static inline bool send_message(cdc_session *session, cdc_feed *feed, cdc_message *message,
                                const cdc_record *record, cdc_error *error)
{
    char position[CDC_POSITION_WIDTH];
    cdc_header headers[3];
    bool is_partial = record->op == CDC_OP_PARTIAL;

    if (message->value.data == nullptr || feed->route.options->headers || is_partial) {
        cdc_position_write(record->position, record->sub_ordinal, position);
        headers[0] = (cdc_header){"cdc.op", cdc_text_bytes(cdc_codec_op_name(feed->codec, record->op))};
        headers[1] = (cdc_header){"cdc.position", {(uint8_t *)position, sizeof position}};
        /* Kafka Connect's own predicates test only whether a header is present. */
        headers[2] = (cdc_header){"cdc.partial", cdc_text_bytes("true")};
        message->headers = headers;
        message->header_count = 2 + is_partial;
    }
    if (!feed->stored->written) {
        feed->stored->written = true;
        cdc_feed_changed(session, feed);
    }
    cdc_gauge_add(&feed->monitor->records[record->op], 1);
    cdc_gauge_add(&feed->monitor->bytes[record->op], (int64_t)(message->key.size + message->value.size));
    bool ok = cdc_deliver(session, message, error);
    message->headers = nullptr;
    return ok;
}

bool cdc_deliver_tombstone(cdc_session *session, cdc_feed *feed, int32_t partition, cdc_bytes key,
                           const cdc_record *cause, cdc_error *error)
{
    return send_message(session, feed,
                        &(cdc_message){.topic = feed->topic, .partition = partition, .key = key}, cause,
                        error);
}

static inline bool encode(cdc_session *session, cdc_feed *feed, const cdc_record *record,
                          cdc_message *message, cdc_error *error)
{
    session->value.size = 0;
    if (!cdc_codec_value(feed->codec, record, &session->value, error))
        return false;
    message->value = cdc_buffer_bytes(&session->value);
    return true;
}

static inline bool fits(const cdc_message *message)
{
    return message->key.size + message->value.size <= message->topic->max_record_bytes;
}

/* Appends the letter's name to `letter_name`. */
static bool send_dead_letter(cdc_session *session, const cdc_record *record, const cdc_message *message,
                             cdc_buffer *letter_name, cdc_error *error)
{
    char position[CDC_POSITION_WIDTH];

    cdc_position_write(record->position, record->sub_ordinal, position);
    return cdc_deliver_dead_letter(session, message, (cdc_bytes){(uint8_t *)position, sizeof position},
                                   letter_name, error);
}

static bool send_oversize(cdc_session *session, cdc_feed *feed, cdc_record record, cdc_message *message,
                          cdc_error *error)
{
    size_t size = message->key.size + message->value.size, limit = feed->topic->max_record_bytes;
    cdc_stand_in stand_in = {};
    cdc_buffer letter = {};
    bool ok = true;

    if (feed->route.options->oversize == CDC_OVERSIZE_DEAD_LETTER) {
        ok = send_dead_letter(session, &record, message, &letter, error);
        cdc_stand_in_for(&stand_in, &record, &feed->route, limit, cdc_buffer_bytes(&letter));
        ok = ok && encode(session, feed, &record, message, error);
        cdc_gauge_add(&feed->monitor->caveats, 1);
    }
    cdc_stand_in_free(&stand_in);
    cdc_buffer_free(&letter);
    if (!ok || fits(message))
        return ok && send_message(session, feed, message, &record, error);
    cdc_fail(error, CDC_ERROR_TABLE, "a record of %zu bytes is too large for topic %s", size,
             feed->topic->name);
    cdc_detail(error, "The limit is %zu bytes.", limit);
    return cdc_hint(
        error,
        "Raise both kafka.max_record_bytes and the topic's max.message.bytes, set oversize: dead-letter, "
        "or list the large column in exclude_columns.");
}

static inline bool has_key(const cdc_feed *feed)
{
    return feed->route.key_count > 0;
}

/* For a table with no key, an address is neither set nor read. */
static inline bool send_record(cdc_session *session, cdc_feed *feed, const cdc_address *address,
                               const cdc_record *record, cdc_error *error)
{
    cdc_partitioning scheme = feed->route.options->partition;
    cdc_message message = {.topic = feed->topic, .partition = feed->own_partition};

    if (has_key(feed))
        message.key = cdc_buffer_bytes(&address->key);
    if (scheme == CDC_PARTITION_ROUND_ROBIN)
        message.partition = feed->next_partition = (feed->next_partition + 1) % feed->stored->partitions;
    else if (scheme == CDC_PARTITION_KEY && has_key(feed))
        message.partition = address->partition;
    if (record->caveats.count > 0)
        cdc_gauge_add(&feed->monitor->caveats, (int64_t)record->caveats.count);
    bool ok = encode(session, feed, record, &message, error) &&
              (fits(&message) ? send_message(session, feed, &message, record, error)
                              : send_oversize(session, feed, *record, &message, error));
    if (session->value.capacity > LARGE_VALUE)
        cdc_buffer_free(&session->value);
    return ok;
}

bool cdc_deliver_truncate_marks(cdc_session *session, cdc_feed *feed, const cdc_record *record,
                                cdc_error *error)
{
    /* A compacted topic takes no record without a key. */
    for (int32_t partition = 0; partition < feed->stored->partitions; partition++) {
        cdc_message message = {.topic = feed->topic, .partition = partition};

        if (feed->topic->compacted)
            message.key = cdc_text_bytes(feed->stored->name);
        if (!encode(session, feed, record, &message, error) ||
            !send_message(session, feed, &message, record, error))
            return false;
    }
    return true;
}

static inline bool find_address(cdc_feed *feed, cdc_bytes row, cdc_caveats caveats, bool is_old,
                                cdc_address *address, cdc_error *error)
{
    return !has_key(feed) || cdc_route_address(&feed->route, feed->codec, feed->stored->partitions, row,
                                               caveats, is_old, address, error);
}

static inline bool find_change_address(cdc_feed *feed, const cdc_event *event, bool is_old,
                                       cdc_address *address, cdc_error *error)
{
    return find_address(feed, is_old ? event->old_row : event->new_row, event->caveats, is_old, address,
                        error) ||
           cdc_fail_missing_key_value(feed, event->relation->table);
}

static inline bool touch(cdc_session *session, cdc_feed *feed, const cdc_address *address, cdc_error *error)
{
    return !feed->stored->begun || !feed->stored->keyed || cdc_resync_touch(session, feed, address, error);
}

bool cdc_deliver_read(cdc_session *session, cdc_feed *feed, const cdc_event *event, cdc_error *error)
{
    cdc_resync *resync = &session->resync;
    cdc_address *address = &session->address;
    cdc_record record = {.op = CDC_OP_READ, .after = &event->new_row, .caveats = event->caveats};

    if (!find_address(feed, event->new_row, event->caveats, false, address, error))
        return false;
    if (has_key(feed) && resync->keys != nullptr)
        return cdc_sweep_keys_keep(resync->keys, address, error);
    if (has_key(feed) &&
        cdc_resync_touched(session, feed, address->partition, cdc_buffer_bytes(&address->key)))
        return true;
    cdc_place_record(session, &record);
    if (feed->stored->has_retired_keys) {
        if (!cdc_deliver_retired_tombstones(session, feed, address, event->new_row, false, record, error))
            return false;
        cdc_place_record(session, &record);
    }
    return send_record(session, feed, address, &record, error);
}

static cdc_record record_of(const cdc_event *event, cdc_op op, uint8_t sub_ordinal)
{
    return (cdc_record){.op = op,
                        .position = event->position,
                        .sub_ordinal = sub_ordinal,
                        .transaction = event->transaction,
                        .caveats = event->caveats};
}

/* The sub-ordinals of one change's records. */
enum { AT_BEFORE, AT_DELETE, AT_TOMBSTONE, AT_NEW_KEY };
/* And those that replace AT_NEW_KEY while the topic has retired keys. */
enum { AT_RETIRED_OLD_KEY = AT_NEW_KEY, AT_RETIRED_NEW_KEY, AT_MIGRATED_KEY };

static bool remove_key(cdc_session *session, cdc_feed *feed, const cdc_event *event,
                       const cdc_address *address, cdc_error *error)
{
    cdc_deletes deletes = feed->stored->keyed ? feed->route.options->deletes : CDC_DELETES_EVENT;
    cdc_record record = record_of(event, CDC_OP_DELETE, AT_DELETE);

    record.before = event->old_kind == CDCPROTO__OLD_ROW__OLD_ROW_WHOLE ? &event->old_row : nullptr;
    record.old_key = has_key(feed) ? &event->old_row : nullptr;
    if (!touch(session, feed, address, error) ||
        (deletes != CDC_DELETES_TOMBSTONE && !send_record(session, feed, address, &record, error)))
        return false;
    record.sub_ordinal = AT_TOMBSTONE;
    if (deletes != CDC_DELETES_EVENT &&
        !cdc_deliver_tombstone(session, feed, address->partition, cdc_buffer_bytes(&address->key), &record,
                               error))
        return false;
    record.sub_ordinal = AT_RETIRED_OLD_KEY;
    return !feed->stored->has_retired_keys ||
           cdc_deliver_retired_tombstones(session, feed, address, event->old_row, true, record, error);
}

/* A sink would store NULL for the missing value, and compaction would keep that record. So a keyed topic gets
 * the row only from the later change or the resync that has all of its values. */
static bool deliver_partial_row(cdc_session *session, cdc_feed *feed, const cdc_event *event,
                                cdc_record *record, cdc_error *error)
{
    cdc_row_status status = event->row_status;
    /* With no key to read by, each such update would repeat the resync. Only a keyed topic depends on it. */
    bool needs_resync = feed->stored->keyed || (has_key(feed) && event->relation->table->n_key > 0);

    record->op = CDC_OP_PARTIAL;
    if (status != CDC_ROW_SUPERSEDED && needs_resync)
        cdc_resync_notice(session, feed,
                          &(cdc_table_change){.scope = CDC_SCOPE_TABLE,
                                              .reason = "an unchanged TOAST value could not be read"});
    if (!feed->stored->keyed)
        return send_record(session, feed, &session->address, record, error);
    cdc_gauge_add(&feed->monitor->caveats, 1);
    if (status != CDC_ROW_TABLE_DROPPED)
        return true;

    cdc_message message = {.topic = feed->topic, .key = cdc_buffer_bytes(&session->address.key)};
    cdc_buffer letter_name = {};
    bool ok = encode(session, feed, record, &message, error) &&
              send_dead_letter(session, record, &message, &letter_name, error);
    cdc_buffer_free(&letter_name);
    return ok;
}

/* Sends the record that has the event's new row, whose key is in session->address. */
static inline bool deliver_new_row(cdc_session *session, cdc_feed *feed, const cdc_event *event,
                                   cdc_record *record, cdc_error *error)
{
    record->after = &event->new_row;
    if (event->row_status != CDC_ROW_COMPLETE)
        return deliver_partial_row(session, feed, event, record, error);
    if (!touch(session, feed, &session->address, error) ||
        (feed->stored->begun && !cdc_sweep_guard_note_upsert(session, feed, &session->address, error)))
        return false;
    if (feed->stored->has_retired_keys) {
        if (!cdc_deliver_retired_tombstones(session, feed, &session->address, event->new_row, false,
                                            record_of(event, CDC_OP_DELETE, AT_RETIRED_NEW_KEY), error))
            return false;
        record->sub_ordinal = AT_MIGRATED_KEY;
    }
    return send_record(session, feed, &session->address, record, error);
}

/* An update or a delete of a table with no replica identity, which says nothing of the old row. */
static bool deliver_blind(cdc_session *session, cdc_feed *feed, const cdc_event *event, cdc_error *error)
{
    bool is_update = event->type == CDC_EVENT_UPDATE;
    cdc_record record = record_of(event, is_update ? CDC_OP_UPDATE : CDC_OP_DELETE, 0);
    cdc_caveat unknown_row = {.kind = CDCPROTO__CAVEAT_KIND__CAVEAT_KIND_UNAVAILABLE};
    cdc_buffer caveats = {};

    cdc_buffer_append(&caveats, event->caveats.items, event->caveats.count * sizeof(cdc_caveat));
    cdc_buffer_append(&caveats, &unknown_row, sizeof unknown_row);
    record.caveats = (cdc_caveats){(const cdc_caveat *)caveats.data, event->caveats.count + 1};
    bool ok = is_update ? deliver_new_row(session, feed, event, &record, error)
                        : send_record(session, feed, &session->address, &record, error);
    cdc_buffer_free(&caveats);
    return ok;
}

/* An update or a delete in a partition that has a replica identity, of a table that has no key. */
static bool deliver_partition_change(cdc_session *session, cdc_feed *feed, const cdc_event *event,
                                     cdc_error *error)
{
    bool is_update = event->type == CDC_EVENT_UPDATE;
    cdc_record record = record_of(event, is_update ? CDC_OP_UPDATE : CDC_OP_DELETE, 0);

    if (event->old_kind == CDCPROTO__OLD_ROW__OLD_ROW_IDENTITY) {
        if (!cdc_extend_old_key(session, feed, event, error))
            return false;
        record.old_key = &event->old_row;
    }
    return is_update ? deliver_new_row(session, feed, event, &record, error)
                     : send_record(session, feed, &session->address, &record, error);
}

/* An update has no old row if it left the replica identity's columns unchanged. */
static bool is_row_identified(const cdc_event *event)
{
    return event->old_kind == CDCPROTO__OLD_ROW__OLD_ROW_NONE
               ? event->type == CDC_EVENT_UPDATE && event->relation->table->n_identity > 0
               : event->old_row.size > 0;
}

static bool deliver_update(cdc_session *session, cdc_feed *feed, const cdc_event *event, cdc_error *error)
{
    cdc_images images = feed->route.options->images;
    cdc_address *address = &session->address, *old_address = &session->old_address;
    cdc_record record = record_of(event, CDC_OP_UPDATE, AT_NEW_KEY);
    bool whole = event->old_kind == CDCPROTO__OLD_ROW__OLD_ROW_WHOLE;

    if (!find_change_address(feed, event, false, address, error))
        return false;
    bool moved = event->old_kind != CDCPROTO__OLD_ROW__OLD_ROW_NONE && has_key(feed) &&
                 !cdc_bytes_equal(cdc_buffer_bytes(&old_address->key), cdc_buffer_bytes(&address->key));
    if (whole && images == CDC_IMAGES_SEPARATE) {
        cdc_record before = record_of(event, CDC_OP_BEFORE, AT_BEFORE);

        before.before = &event->old_row;
        if (!touch(session, feed, old_address, error) ||
            !send_record(session, feed, old_address, &before, error))
            return false;
    }
    if (moved && feed->stored->keyed && !remove_key(session, feed, event, old_address, error))
        return false;
    record.old_key = moved ? &event->old_row : nullptr;
    /* With no key, only the old row says which row this is. */
    if (whole && (images == CDC_IMAGES_BOTH || (images == CDC_IMAGES_AFTER && !has_key(feed))))
        record.before = &event->old_row;
    return deliver_new_row(session, feed, event, &record, error);
}

bool cdc_deliver_change(cdc_session *session, cdc_feed *feed, const cdc_event *event, cdc_error *error)
{
    cdc_address *address = &session->address;

    if (event->type == CDC_EVENT_INSERT) {
        cdc_record record = record_of(event, CDC_OP_INSERT, 0);

        return find_change_address(feed, event, false, address, error) &&
               deliver_new_row(session, feed, event, &record, error);
    }
    if (event->old_kind != CDCPROTO__OLD_ROW__OLD_ROW_WHOLE &&
        !cdc_check_replica_identity(feed, event->relation, error))
        return false;
    if (event->old_kind == CDCPROTO__OLD_ROW__OLD_ROW_NONE && has_key(feed) &&
        event->type == CDC_EVENT_DELETE)
        return cdc_fail(error, CDC_ERROR_TABLE, "a delete names no key") ||
               cdc_fail_missing_key_value(feed, event->relation->table);
    if (event->old_kind != CDCPROTO__OLD_ROW__OLD_ROW_WHOLE && !has_key(feed))
        return is_row_identified(event) ? deliver_partition_change(session, feed, event, error)
                                        : deliver_blind(session, feed, event, error);

    address = &session->old_address;
    if (event->old_kind != CDCPROTO__OLD_ROW__OLD_ROW_NONE &&
        !find_change_address(feed, event, true, address, error))
        return false;
    return event->type == CDC_EVENT_DELETE ? remove_key(session, feed, event, address, error)
                                           : deliver_update(session, feed, event, error);
}
