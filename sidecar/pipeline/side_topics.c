/* Writes the topics that belong to no table: commit records, the outbox, and dead letters. Each is written to
 * one partition, which keeps commit order. */
#include "pipeline/side_topics.h"

#include "base/memory.h"
#include "format/printer.h"
#include "pipeline/oversize.h"
#include "pipeline/session.h"
#include "sink/topics.h"

enum { PIECE_BYTES = 512 * 1024 };

cdc_topic *cdc_side_topic(cdc_sink *sink, const char *template, const char *prefix)
{
    char *name =
        cdc_topic_from_template(sink->config, template, (const char *const[]){"{prefix}", prefix}, 1);
    cdc_topic *topic = cdc_sink_topic(sink, name);

    free(name);
    topic->wanted_partitions = 1;
    return topic;
}

bool cdc_side_topic_check(const cdc_topic *topic, cdc_error *error)
{
    if (topic->wanted_compacted || !topic->compacted)
        return true;
    cdc_fail(error, CDC_ERROR_CONFIG, "topic %s is compacted, which would lose its records", topic->name);
    return cdc_hint(error, "Set its cleanup.policy to delete, or name another topic.");
}

static cdc_topic *open_topic(cdc_session *session, const char *template, const char *prefix, bool compacted,
                             cdc_error *error)
{
    cdc_topic *topic = cdc_side_topic(session->sink, template, prefix);

    if (topic->partitions == 0) {
        int64_t *ends = nullptr;

        topic->wanted_compacted = compacted;
        topic->is_side_topic = true;
        /* An answer shows that its leader is ready, and will not refuse a first batch. */
        if (!cdc_topics_ensure(session->sink, &topic, 1, error) ||
            (ends = cdc_topics_offsets(session->sink, &topic, 1, RD_KAFKA_OFFSET_END, error)) == nullptr)
            return nullptr;
        free(ends);
    }
    return cdc_side_topic_check(topic, error) ? topic : nullptr;
}

void cdc_count_row(cdc_session *session, cdc_feed *feed)
{
    if (feed->transaction_rows++ == 0)
        cdc_buffer_append(&session->transaction_feeds, &feed, sizeof(cdc_feed *));
    session->last_counted = feed;
}

static bool open_commits(cdc_session *session, cdc_error *error)
{
    cdc_codec_spec spec = cdc_session_codec_spec(session);

    session->commit_topic = open_topic(session, session->config->commits.topic, "", false, error);
    if (session->commit_topic == nullptr)
        return false;
    spec.commits = true;
    spec.options = &session->config->defaults;
    spec.pipeline = session->config->name;
    spec.topic = session->commit_topic->name;
    session->commit_codec = cdc_codec_open(&spec, error);
    return session->commit_codec != nullptr;
}

/* `feed` is that of the last table in `counts`, which the record names. */
static bool send_commit(cdc_session *session, const cdc_event *boundary, cdc_feed *feed,
                        const cdc_table_count *counts, size_t count, cdc_error *error)
{
    cdc_record record = {.op = CDC_OP_COMMIT,
                         .position = boundary->position,
                         .transaction = boundary->transaction,
                         .counts = counts,
                         .count_count = count};

    session->value.size = 0;
    if (!cdc_codec_value(session->commit_codec, &record, &session->value, error))
        return false;
    cdc_gauge_add(&feed->monitor->records[CDC_OP_COMMIT], 1);
    cdc_gauge_add(&feed->monitor->bytes[CDC_OP_COMMIT], (int64_t)session->value.size);
    return cdc_deliver(
        session, &(cdc_message){.topic = session->commit_topic, .value = cdc_buffer_bytes(&session->value)},
        error);
}

bool cdc_deliver_commit(cdc_session *session, const cdc_event *boundary, cdc_error *error)
{
    cdc_feed **feeds = (cdc_feed **)session->transaction_feeds.data;
    size_t count = session->transaction_feeds.size / sizeof(cdc_feed *), used = 0;

    if (session->commit_codec == nullptr && !open_commits(session, error))
        return false;
    cdc_table_count *counts = (cdc_table_count *)cdc_buffer_reserve(&session->counts, count * sizeof *counts);
    for (size_t i = 0; i < count; i++) {
        cdc_feed *feed = feeds[i];
        size_t index = feed == session->last_counted ? count - 1 : used++;

        counts[index] = (cdc_table_count){feed->stored->name, feed->transaction_rows};
        feed->transaction_rows = 0;
        if (index < count - 1)
            feeds[index] = feed;
    }
    feeds[count - 1] = session->last_counted;
    session->transaction_feeds.size = 0;
    if (session->config->commits.records == CDC_COMMITS_LAST_TABLE)
        return send_commit(session, boundary, session->last_counted, counts, count, error);
    for (size_t i = 0; i < count; i++)
        if (!send_commit(session, boundary, feeds[i], &counts[i], 1, error))
            return false;
    return true;
}

bool cdc_deliver_dead_letter(cdc_session *session, const cdc_message *message, cdc_bytes position,
                             cdc_buffer *name, cdc_error *error)
{
    cdc_topic *topic = open_topic(session, "{name}.dead-letters", "", true, error);

    if (topic == nullptr)
        return false;
    size_t piece_bytes =
        topic->max_record_bytes / 2 < PIECE_BYTES ? topic->max_record_bytes / 2 + 1 : PIECE_BYTES;
    size_t count = (message->value.size + piece_bytes - 1) / piece_bytes;
    char number[24], total[24];
    bool ok = true;

    cdc_buffer_format(name, "%s/%.*s", message->topic->name, (int)position.size, position.data);
    (void)snprintf(total, sizeof total, "%zu", count);
    for (size_t i = 0; ok && i < count; i++) {
        size_t start = i * piece_bytes, size = i + 1 < count ? piece_bytes : message->value.size - start;
        char *key = cdc_format("%s/%zu", cdc_buffer_text(name), i + 1);

        (void)snprintf(number, sizeof number, "%zu", i + 1);
        cdc_header headers[] = {{CDC_LETTER_TOPIC, cdc_text_bytes(message->topic->name)},
                                {CDC_LETTER_PIECE, cdc_text_bytes(number)},
                                {CDC_LETTER_PIECES, cdc_text_bytes(total)},
                                {CDC_LETTER_KEY, message->key}};
        ok = cdc_deliver(session,
                         &(cdc_message){topic,
                                        0,
                                        cdc_text_bytes(key),
                                        {message->value.data + start, size},
                                        headers,
                                        CDC_COUNT_OF(headers)},
                         error);
        free(key);
    }
    return ok;
}

static bool send_message(cdc_session *session, cdc_message *message, cdc_bytes position, cdc_error *error)
{
    cdc_buffer key = {};
    bool ok = true;

    if (session->sink->kind == CDC_SINK_STDOUT) {
        session->value.size = 0;
        cdc_json_string(&key, message->key);
        cdc_json_string(&session->value, message->value);
        message->key = cdc_buffer_bytes(&key);
        message->value = cdc_buffer_bytes(&session->value);
    }
    if (message->key.size + message->value.size <= message->topic->max_record_bytes) {
        ok = cdc_deliver(session, message, error);
    } else if (session->config->defaults.oversize == CDC_OVERSIZE_DEAD_LETTER) {
        ok = cdc_deliver_dead_letter(session, message, position, &key, error);
    } else {
        cdc_fail(error, CDC_ERROR_FATAL, "a message of %zu bytes is too large for topic %s",
                 message->value.size, message->topic->name);
        ok = cdc_hint(error, "Raise both kafka.max_record_bytes and the topic's max.message.bytes, or set "
                             "defaults.oversize: dead-letter.");
    }
    cdc_buffer_free(&key);
    return ok;
}

bool cdc_deliver_message(cdc_session *session, const cdc_event *event, cdc_error *error)
{
    char *prefix = cdc_copy(event->prefix.data, event->prefix.size), position[CDC_POSITION_WIDTH];
    cdc_topic *topic = open_topic(session, session->config->messages.topic, prefix, false, error);

    free(prefix);
    cdc_position_write(event->position, 0, position);
    cdc_header headers[] = {
        {"cdc.position", {(uint8_t *)position, sizeof position}},
        {"cdc.transaction", cdc_text_bytes(event->transaction != nullptr ? event->transaction->id : "")}};
    cdc_bytes content =
        event->new_row.data != nullptr ? event->new_row : cdc_text_bytes(""); /* empty is no tombstone */
    return topic != nullptr &&
           send_message(session,
                        &(cdc_message){topic, 0, event->prefix, content, headers, CDC_COUNT_OF(headers)},
                        headers[0].value, error);
}
