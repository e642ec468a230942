#include "pipeline/existing_keys.h"

#include "base/memory.h"
#include "format/key_bytes.h"
#include "pipeline/groups.h"
#include "sink/topics.h"

enum {
    SAMPLE_OFFSETS = 1000, /* at the end of each partition */
    POLL_MS = 50,
    /* Under distribute_by, this many keys do not all hash to their own partitions by chance. */
    CONCLUSIVE_KEY_COUNT = 32,
};

typedef struct {
    size_t live_count, other_schema_count, other_partition_count;
} key_counts;

static void keep_last_note(void *, cdc_tally *tally, cdc_note note)
{
    tally->flags = note.kind;
}

static bool read_latest_keys(cdc_sink *sink, cdc_topic *topic, const int64_t *end, cdc_groups *keys,
                             cdc_error *error)
{
    int64_t *from = cdc_topics_offsets(sink, &topic, 1, RD_KAFKA_OFFSET_BEGINNING, error);
    const rd_kafka_message_t *record = nullptr;

    if (from == nullptr)
        return false;
    for (int32_t i = 0; i < topic->partitions; i++)
        if (end[i] - from[i] > SAMPLE_OFFSETS)
            from[i] = end[i] - SAMPLE_OFFSETS;
    /* A transaction that an earlier instance left open must not block this. */
    cdc_scan *scan = cdc_scan_open(sink->config, topic, from, end, CDC_SCAN_UNCOMMITTED, error);
    bool ok = scan != nullptr;
    while (ok && !cdc_scan_done(scan))
        ok = cdc_scan_next(scan, POLL_MS, &record, error) &&
             (record == nullptr || record->key == nullptr ||
              cdc_groups_add(keys, record->partition, cdc_record_key(record),
                             (cdc_note){.kind = record->payload != nullptr}, error));
    cdc_scan_close(scan);
    free(from);
    return ok;
}

static bool count_keys(cdc_sink *sink, cdc_topic *topic, cdc_codec *codec, key_counts *counts,
                       cdc_error *error)
{
    int64_t *end = cdc_topics_offsets(sink, &topic, 1, RD_KAFKA_OFFSET_END, error);
    cdc_groups *keys = cdc_groups_new(keep_last_note, nullptr);
    const cdc_group *group = nullptr;
    bool ok = end != nullptr && (cdc_offsets_sum(end, topic->partitions) == 0 ||
                                 read_latest_keys(sink, topic, end, keys, error));

    while (ok && (ok = cdc_groups_next(keys, &group, error)) && group != nullptr) {
        if (group->tally.flags == 0)
            continue;
        counts->live_count++;
        counts->other_schema_count += !cdc_key_matches_schema(codec, group->key);
        counts->other_partition_count += cdc_partition_of(group->key, topic->partitions) != group->partition;
    }
    cdc_groups_free(keys);
    free(end);
    return ok;
}

static bool has_other_partitions(const cdc_route *route, const cdc_topic *topic, key_counts counts)
{
    size_t distribute_count = route->options->distribute_by.count;

    if (distribute_count == 0)
        return counts.other_partition_count > 0;
    /* In CSV, a key of only those columns can be the very bytes that are hashed. */
    return route->key_count > distribute_count && topic->partitions > 1 &&
           counts.live_count >= CONCLUSIVE_KEY_COUNT && counts.other_partition_count == 0;
}

bool cdc_check_existing_keys(cdc_sink *sink, cdc_topic *topic, const cdc_route *route, cdc_codec *codec,
                             cdc_error *error)
{
    key_counts counts = {};

    if (!route->keyed || topic->created || topic->partitions == 0 || cdc_codec_has_migrated_key(codec))
        return true;
    if (!count_keys(sink, topic, codec, &counts, error))
        return false;
    if (counts.other_schema_count == 0 && !has_other_partitions(route, topic, counts))
        return true;
    cdc_fail(error, CDC_ERROR_TABLE, "topic %s has rows %s", topic->name,
             counts.other_schema_count > 0 ? "under another key"
                                           : "in other partitions than their keys select");
    cdc_detail(
        error,
        "The pipeline has no state for this topic, and the key, the format, distribute_by or the number "
        "of partitions has changed since its first record. A sink that reads it could lose rows.");
    return cdc_hint(error, "Set a new `topic` for the table and load its sinks from there.");
}
