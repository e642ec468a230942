/* Reads the topic, and then the table. A key on which they differ is a fault unless a write explains it, and
 * then the topic gets another record for that key by the time the pipeline has caught up.
 * An event log is compared as a multiset: each row's digest is its key. */
#include "pipeline/verify.h"

#include "base/clock.h"
#include "base/memory.h"
#include "format/printer.h"
#include "ops/progress.h"
#include "pipeline/await.h"
#include "pipeline/groups.h"
#include "pipeline/oversize.h"
#include "sink/topics.h"

enum { READ_ATTEMPTS = 50 };

/* Kinds of note, and a tally's flags. */
enum { IN_TOPIC = 1, IN_TABLE = 2, REWRITTEN = 4, GONE = 8, SUSPECT = 16 };
enum { TOPIC_DIGEST, TABLE_DIGEST };

typedef struct {
    cdc_view *view;
    const cdc_relation *relation;
    cdc_table_view table;
    cdc_topic *topic;
    cdc_groups *groups;
    cdc_address address;
    cdc_outcome *outcome;
    int64_t *from;            /* of an event log: each partition's last T */
    int64_t unpaired_updates; /* with `images: separate`: its U records less its B records */
    bool later;               /* reading what came after the table was read */
    bool unsettled;           /* DDL or a T came between, so the comparison must start again */
} comparison;

static void fold(void *context, cdc_tally *tally, cdc_note note)
{
    bool keyed = ((const comparison *)context)->table.route.keyed;

    if (note.kind == SUSPECT) {
        tally->count = (int32_t)note.digest;
        tally->flags |= note.place | SUSPECT;
    } else if (note.kind == REWRITTEN) {
        tally->flags |= REWRITTEN;
    } else if (!keyed) {
        tally->count += note.kind == IN_TOPIC ? 1 : -1;
    } else if (note.kind == GONE) {
        tally->flags &= ~(uint32_t)IN_TOPIC;
    } else {
        tally->flags |= note.kind;
        tally->digests[note.kind == IN_TABLE ? TABLE_DIGEST : TOPIC_DIGEST] = note.digest;
    }
}

static bool add_digest(comparison *c, uint64_t digest, uint32_t kind, cdc_error *error)
{
    return cdc_groups_add(c->groups, 0, (cdc_bytes){(uint8_t *)&digest, sizeof digest},
                          (cdc_note){.kind = c->later ? REWRITTEN : kind}, error);
}

static bool note_keyed(comparison *c, const rd_kafka_message_t *record, cdc_error *error)
{
    cdc_note note = {.kind = c->later ? REWRITTEN : GONE};
    cdc_summary summary;

    if (record->key == nullptr)
        return true; /* from before the table had a key */
    if (!c->later && record->payload != nullptr) {
        bool readable = cdc_codec_summarize(c->table.codec, cdc_record_value(record), &summary, error);

        if (!readable && error->class != CDC_ERROR_TABLE)
            return false;
        if (!readable || summary.op != CDC_OP_DELETE)
            note = (cdc_note){.kind = IN_TOPIC, .digest = readable && summary.has_after ? summary.after : 0};
    }
    return cdc_groups_add(c->groups, record->partition, cdc_record_key(record), note, error);
}

/* A record that cannot be read counts as a row that the table lacks. */
static bool summarize_event(comparison *c, const rd_kafka_message_t *record, cdc_summary *summary,
                            cdc_error *error)
{
    if (record->payload != nullptr &&
        cdc_codec_summarize(c->table.codec, cdc_record_value(record), summary, error))
        return true;
    *summary =
        (cdc_summary){.op = CDC_OP_INSERT, .has_after = true, .other_table = record->payload == nullptr};
    return record->payload == nullptr || error->class == CDC_ERROR_TABLE;
}

static const char *no_old_rows(const comparison *c)
{
    const cdc_table_options *options = c->table.route.options;
    const cdc_format_options *record = &options->record;
    cdc_layout layout = record->layout == CDC_LAYOUT_WRAPPER ? record->payload : record->layout;

    if (layout == CDC_LAYOUT_FLAT && options->images == CDC_IMAGES_AFTER)
        return "its updates or deletes do not hold the old row in fields; give it REPLICA IDENTITY FULL and "
               "`images: both`, and resync it";
    return "its updates or deletes do not hold the old row; give it REPLICA IDENTITY FULL, and resync it";
}

static bool note_event(comparison *c, const rd_kafka_message_t *record, cdc_error *error)
{
    cdc_summary summary;

    if (!summarize_event(c, record, &summary, error))
        return false;
    if (summary.other_table)
        return true;
    bool separate = c->table.route.options->images == CDC_IMAGES_SEPARATE;
    bool lacks_old_row = (summary.op == CDC_OP_UPDATE || summary.op == CDC_OP_DELETE) && !summary.has_before;

    if (summary.op == CDC_OP_COUNT)
        c->outcome->impossible = "its records leave out the operation";
    else if (lacks_old_row && summary.op == CDC_OP_UPDATE && separate)
        c->unpaired_updates++;
    else if (lacks_old_row)
        c->outcome->impossible = no_old_rows(c);
    c->unpaired_updates -= summary.op == CDC_OP_BEFORE;
    c->unsettled |= c->later && summary.op == CDC_OP_TRUNCATE;
    return (!summary.has_before || add_digest(c, summary.before, GONE, error)) &&
           (!summary.has_after || add_digest(c, summary.after, IN_TOPIC, error));
}

static bool note_record(void *context, const rd_kafka_message_t *record, cdc_error *error)
{
    comparison *c = context;

    return c->table.route.keyed ? note_keyed(c, record, error) : note_event(c, record, error);
}

static bool note_truncate(void *context, const rd_kafka_message_t *record, cdc_error *error)
{
    comparison *c = context;
    cdc_summary summary;

    if (!summarize_event(c, record, &summary, error))
        return false;
    if (summary.op == CDC_OP_TRUNCATE && !summary.other_table)
        c->from[record->partition] = record->offset;
    return true;
}

static bool find_log_start(comparison *c, cdc_error *error)
{
    int64_t *first = cdc_topics_offsets(c->view->sink, &c->topic, 1, RD_KAFKA_OFFSET_BEGINNING, error),
            *end = nullptr;

    c->from = cdc_allocate((size_t)c->topic->partitions, sizeof *c->from);
    if (first != nullptr)
        end = cdc_scan_to_end(c->view->sink, c->topic, nullptr, note_truncate, c, error);
    for (int32_t i = 0; end != nullptr && i < c->topic->partitions; i++)
        if (c->from[i] < first[i])
            c->outcome->impossible = "its oldest records have expired";
    bool ok = end != nullptr;
    free(first);
    free(end);
    return ok;
}

/* The topic holds only a stand-in for a row that went to the dead letters. */
static bool digest_row(comparison *c, const cdc_event *event, uint64_t *digest, cdc_error *error)
{
    cdc_record record = {.op = CDC_OP_READ, .after = &event->new_row, .caveats = event->caveats};
    size_t limit = c->topic->max_record_bytes;
    cdc_stand_in stand_in = {};
    cdc_buffer value = {};
    bool ok = true;

    if (c->table.route.options->oversize == CDC_OVERSIZE_DEAD_LETTER && event->new_row.size > limit / 16) {
        ok = cdc_codec_value(c->table.codec, &record, &value, error);
        if (value.size + c->address.key.size > limit)
            cdc_stand_in_for(&stand_in, &record, &c->table.route, limit, (cdc_bytes){});
    }
    ok = ok && cdc_codec_digest_row(c->table.codec, *record.after, record.caveats, digest, error);
    cdc_stand_in_free(&stand_in);
    cdc_buffer_free(&value);
    return ok;
}

static bool note_row(comparison *c, const cdc_event *event, cdc_error *error)
{
    const cdc_table_view *table = &c->table;
    cdc_note note = {.kind = IN_TABLE};

    c->outcome->rows++;
    if (!table->route.keyed)
        return digest_row(c, event, &note.digest, error) && add_digest(c, note.digest, IN_TABLE, error);
    return cdc_route_address(&table->route, table->codec, table->stored->partitions, event->new_row,
                             event->caveats, false, &c->address, error) &&
           digest_row(c, event, &note.digest, error) &&
           cdc_groups_add(c->groups, c->address.partition, cdc_buffer_bytes(&c->address.key), note, error);
}

static bool read_table(comparison *c, cdc_error *error)
{
    const cdc_source *source = &c->view->source;
    int64_t shown_at_ms = cdc_now_ms();
    cdc_event event = {};
    bool ok = source->ops->open_read(source->self, &(cdc_read){.table_id = c->relation->table->id}, error);

    while (ok && event.type != CDC_EVENT_READ_END && !c->unsettled &&
           (ok = source->ops->next(source->self, 100, &event, error))) {
        if (event.type == CDC_EVENT_READ_VOID && event.problem != nullptr) {
            *error = *event.problem;
            ok = false;
        }
        c->unsettled = event.type == CDC_EVENT_READ_VOID ||
                       (event.type == CDC_EVENT_READ_ROW && event.relation->shape != c->relation->shape);
        if (event.type == CDC_EVENT_READ_ROW && !c->unsettled)
            ok = note_row(c, &event, error);
        else if (event.type == CDC_EVENT_READ_CHUNK)
            cdc_progress_show(c->relation->name, c->outcome->rows, event.fraction_read, &shown_at_ms);
    }
    source->ops->cancel_read(source->self);
    cdc_progress_clear();
    return ok;
}

static bool differs(const cdc_tally *tally)
{
    uint32_t sides = tally->flags & (IN_TOPIC | IN_TABLE);

    return tally->count != 0 || sides == IN_TOPIC || sides == IN_TABLE ||
           (sides != 0 && tally->digests[TOPIC_DIGEST] != tally->digests[TABLE_DIGEST]);
}

static bool keep_suspects(comparison *c, uint64_t *count, cdc_error *error)
{
    cdc_groups *suspects = cdc_groups_new(fold, c);
    const cdc_group *group = nullptr;
    bool ok = true;

    while (ok && (ok = cdc_groups_next(c->groups, &group, error)) && group != nullptr) {
        if (!differs(&group->tally))
            continue;
        ++*count;
        ok = cdc_groups_add(suspects, group->partition, group->key,
                            (cdc_note){(uint64_t)group->tally.count, group->tally.flags, SUSPECT}, error);
    }
    cdc_groups_free(c->groups);
    c->groups = suspects;
    return ok;
}

static bool name_difference(comparison *c, cdc_printer *printer, const cdc_group *group, cdc_error *error)
{
    static const char *const words[] = {"missing from the topic", "not in the table", "different"};
    const cdc_tally *tally = &group->tally;
    cdc_outcome *outcome = c->outcome;
    cdc_difference kind = tally->count < 0 || (tally->count == 0 && (tally->flags & IN_TOPIC) == 0)
                              ? CDC_DIFFERENCE_MISSING
                          : (tally->flags & IN_TABLE) == 0 ? CDC_DIFFERENCE_EXTRA
                                                           : CDC_DIFFERENCE_ALTERED;

    outcome->differences[kind] += tally->count != 0 ? (uint64_t)abs(tally->count) : 1;
    if (!c->table.route.keyed || cdc_outcome_differences(outcome) > CDC_NAMED_DIFFERENCES)
        return true;
    cdc_buffer_format(&outcome->named, "  %s: ", words[kind]);
    bool ok = cdc_printer_print(printer, group->key, true, &outcome->named, error);
    cdc_buffer_append_byte(&outcome->named, '\n');
    return ok;
}

static bool name_differences(comparison *c, cdc_error *error)
{
    cdc_printer *printer = cdc_printer_open(c->view->registry, c->table.codec);
    const cdc_group *group = nullptr;
    bool ok = true;

    while (ok && (ok = cdc_groups_next(c->groups, &group, error)) && group != nullptr) {
        if ((group->tally.flags & (SUSPECT | REWRITTEN)) == SUSPECT)
            ok = name_difference(c, printer, group, error);
        else
            c->outcome->rewritten += (group->tally.flags & SUSPECT) != 0;
    }
    cdc_printer_close(printer);
    return ok;
}

static bool compare(comparison *c, cdc_error *error)
{
    cdc_sink *sink = c->view->sink;
    int64_t *end = nullptr, *later_end = nullptr;
    uint64_t suspects = 0;
    bool ok = (c->table.route.keyed || find_log_start(c, error)) &&
              (end = cdc_scan_to_end(sink, c->topic, c->from, note_record, c, error)) != nullptr;

    /* Updates from before `images` became separate have no B records. */
    if (c->unpaired_updates > 0)
        c->outcome->impossible = no_old_rows(c);
    if (ok && c->outcome->impossible == nullptr)
        ok = read_table(c, error) && keep_suspects(c, &suspects, error);
    c->later = true;
    if (ok && suspects > 0 && !c->unsettled)
        ok = cdc_await_delivery(c->view, c->relation->name, &c->outcome->pipeline_behind, &c->unsettled,
                                error) &&
             (later_end = cdc_scan_to_end(sink, c->topic, end, note_record, c, error)) != nullptr &&
             (c->outcome->impossible != nullptr || name_differences(c, error));
    free(later_end);
    free(end);
    return ok;
}

static bool attempt(cdc_view *view, const cdc_relation *relation, cdc_outcome *outcome, bool *unsettled,
                    cdc_error *error)
{
    comparison c = {.view = view, .relation = relation, .outcome = outcome};

    cdc_buffer_free(&outcome->named);
    *outcome = (cdc_outcome){};
    if (!cdc_view_route(view, relation, &c.table, error))
        return false;
    /* A copy, since the state is read again while this runs. */
    cdc_stored stored = *c.table.stored;
    c.topic = cdc_sink_topic(view->sink, stored.topic);
    if (!cdc_topics_look_up(view->sink, &c.topic, 1, error))
        return false;
    if (c.topic->partitions == 0 || stored.partitions == 0)
        return cdc_fail(error, CDC_ERROR_TABLE, "topic %s has not been written", c.topic->name);
    if (!cdc_view_codec(view, relation, CDC_CODEC_INSPECT, nullptr, &c.table, error))
        return false;
    c.table.stored = &stored;
    c.groups = cdc_groups_new(fold, &c);
    bool ok = compare(&c, error);
    *unsettled = c.unsettled;
    cdc_groups_free(c.groups);
    cdc_codec_close(c.table.codec);
    cdc_address_free(&c.address);
    free(c.from);
    return ok;
}

static bool relist(cdc_view *view, cdc_relation *relation, cdc_error *error)
{
    cdc_catalog catalog = {};
    bool ok = view->source.ops->list(view->source.self, &catalog, error);

    for (size_t i = 0; i < catalog.count; i++)
        if (strcmp(catalog.entries[i].relation.name, relation->name) == 0)
            cdc_relation_set(relation, catalog.entries[i].relation.table);
    cdc_catalog_free(&catalog);
    return ok;
}

bool cdc_verify_table(cdc_view *view, const cdc_relation *listed, cdc_outcome *outcome, cdc_error *error)
{
    cdc_relation relation = {};
    bool ok = true, settled = false, unsettled = true;
    int confirmations = 0;

    *outcome = (cdc_outcome){};
    cdc_relation_set(&relation, listed->table);
    for (int tries = 0; ok && unsettled; tries++) {
        ok = cdc_await_resync(view, relation.name, &settled, error) &&
             (tries == 0 || relist(view, &relation, error)) &&
             attempt(view, &relation, outcome, &unsettled, error);
        /* DDL that the pipeline has yet to notice, or a commit that queries cannot see yet, does not last. */
        if (ok && !unsettled && cdc_outcome_differences(outcome) > 0 && !outcome->pipeline_behind)
            unsettled = ++confirmations < 2;
        if (ok && unsettled && tries == READ_ATTEMPTS)
            ok = cdc_fail(error, CDC_ERROR_TABLE, "it keeps changing its columns or being read again");
    }
    cdc_relation_clear(&relation);
    return ok;
}
