#include "pipeline/topic_sample.h"

#include <ctype.h>

#include "base/memory.h"
#include "format/record.h"
#include "schema/names.h"
#include "sink/scan.h"
#include "sink/topics.h"

enum { SAMPLE_OFFSETS = 1000, FRAME_SIZE = 5, POLL_MS = 50 };

typedef struct {
    cdc_registry *registry;
    const char *package; /* how the packages of this pipeline's schemas begin */
    bool omits_position;
    cdc_topic_sample *sample;
} sampler;

/* Every format and layout writes the position as plain text. */
static bool contains_position(cdc_bytes value)
{
    size_t digit_count = 0;

    for (size_t i = 0; i < value.size && digit_count < CDC_POSITION_WIDTH; i++)
        digit_count = isxdigit(value.data[i]) && !islower(value.data[i]) ? digit_count + 1 : 0;
    return digit_count == CDC_POSITION_WIDTH;
}

static bool declares_package(const char *schema, const char *package)
{
    for (const char *match = schema; (match = strstr(match, package)) != nullptr; match++)
        if (match > schema && (match[-1] == ' ' || match[-1] == '"'))
            return true;
    return false;
}

/* Sets *is_own, and never clears it. */
static bool check_schema(const sampler *self, cdc_bytes data, bool *is_own, cdc_error *error)
{
    cdc_registered schema = {};
    uint32_t id = 0;

    if (*is_own || self->registry == nullptr || data.size < FRAME_SIZE || data.data[0] != 0)
        return true;
    for (size_t i = 1; i < FRAME_SIZE; i++)
        id = id << 8 | data.data[i];
    if (id == 0 || id > INT32_MAX)
        return true;
    if (!cdc_registry_fetch(self->registry, id, &schema, error))
        return error->class != CDC_ERROR_RETRY;
    *is_own = schema.id != 0 && declares_package(schema.text, self->package);
    return true;
}

static bool classify_record(const sampler *self, const rd_kafka_message_t *record, cdc_error *error)
{
    bool is_own = false;

    if (record->payload == nullptr)
        return true;
    if (!check_schema(self, cdc_record_value(record), &is_own, error) ||
        !check_schema(self, cdc_record_key(record), &is_own, error))
        return false;
    self->sample->value_count++;
    self->sample->own_count += is_own;
    self->sample->foreign_count +=
        !is_own && !self->omits_position && !contains_position(cdc_record_value(record));
    return true;
}

/* Uncommitted records count too: their writer may be about to commit them. */
static bool read_range(const sampler *self, cdc_sink *sink, const cdc_topic *topic, const int64_t *from,
                       const int64_t *to, cdc_error *error)
{
    cdc_scan *scan = cdc_scan_open(sink->config, topic, from, to, CDC_SCAN_UNCOMMITTED, error);
    const rd_kafka_message_t *record = nullptr;
    bool ok = scan != nullptr;

    while (ok && !cdc_scan_done(scan) && self->sample->foreign_count == 0)
        ok = cdc_scan_next(scan, POLL_MS, &record, error) &&
             (record == nullptr || classify_record(self, record, error));
    cdc_scan_close(scan);
    return ok;
}

static bool read_both_ends(const sampler *self, cdc_sink *sink, const cdc_topic *topic, const int64_t *start,
                           const int64_t *end, cdc_error *error)
{
    int64_t *bound = cdc_allocate((size_t)topic->partitions, sizeof *bound);

    for (int32_t i = 0; i < topic->partitions; i++)
        bound[i] = end[i] - start[i] > SAMPLE_OFFSETS ? start[i] + SAMPLE_OFFSETS : end[i];
    bool ok = read_range(self, sink, topic, start, bound, error);
    for (int32_t i = 0; i < topic->partitions; i++)
        bound[i] = end[i] - bound[i] > SAMPLE_OFFSETS ? end[i] - SAMPLE_OFFSETS : bound[i];
    ok = ok && read_range(self, sink, topic, bound, end, error);
    /* Both ends may hold only tombstones, or offsets that compaction has emptied. */
    if (ok && self->sample->value_count == 0)
        ok = read_range(self, sink, topic, start, bound, error);
    free(bound);
    return ok;
}

bool cdc_sample_topic(cdc_sink *sink, cdc_registry *registry, cdc_topic *topic, const char *table,
                      const cdc_table_options *options, cdc_topic_sample *sample, cdc_error *error)
{
    const cdc_strings *omitted = &options->record.omit_metadata;
    cdc_arena arena = {};
    const sampler self = {
        .registry = registry,
        .package = cdc_arena_format(&arena, "%s.%s", cdc_identifier(&arena, sink->config->name),
                                    table != nullptr ? cdc_identifier(&arena, table) : ""),
        .omits_position = cdc_strings_have(omitted, "position") || cdc_strings_have(omitted, "*"),
        .sample = sample};
    int64_t *start = cdc_topics_offsets(sink, &topic, 1, RD_KAFKA_OFFSET_BEGINNING, error);
    int64_t *end =
        start != nullptr ? cdc_topics_offsets(sink, &topic, 1, RD_KAFKA_OFFSET_END, error) : nullptr;

    *sample = (cdc_topic_sample){};
    bool ok = end != nullptr && read_both_ends(&self, sink, topic, start, end, error);
    free(end);
    free(start);
    cdc_arena_free(&arena);
    return ok;
}
