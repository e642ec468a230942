

#include "base/clock.h"
#include "base/memory.h"
#include "cli/commands.h"
#include "format/printer.h"
#include "pipeline/oversize.h"
#include "pipeline/view.h"
#include "sink/topics.h"

enum { HEADER_LIMIT = 16 };

typedef struct {
    cdc_topic *topic;
    cdc_printer *printer;
    cdc_buffer key, value, line, letter;
    unsigned long next_piece;
} tail;

static bool show(tail *t, cdc_bytes data, bool is_key, cdc_buffer *json, cdc_bytes *shown, cdc_error *error)
{
    json->size = 0;
    if (data.data != nullptr && !cdc_printer_print(t->printer, data, is_key, json, error))
        return false;
    *shown = data.data != nullptr ? cdc_buffer_bytes(json) : data;
    return true;
}

static cdc_bytes header_value(const rd_kafka_headers_t *headers, const char *name)
{
    const void *data = nullptr;
    size_t size = 0;

    return headers != nullptr &&
                   rd_kafka_header_get_last(headers, name, &data, &size) == RD_KAFKA_RESP_ERR_NO_ERROR
               ? (cdc_bytes){data, size}
               : (cdc_bytes){};
}

static unsigned long header_number(const rd_kafka_headers_t *headers, const char *name)
{
    cdc_bytes text = header_value(headers, name); /* librdkafka ends it with a zero byte */

    return text.data != nullptr ? strtoul((const char *)text.data, nullptr, 10) : 0;
}

/* Returns whether the letter is whole. */
static bool add_piece(tail *t, const rd_kafka_headers_t *headers, cdc_bytes piece)
{
    unsigned long number = header_number(headers, CDC_LETTER_PIECE);

    if (number == 1)
        t->letter.size = 0;
    else if (number != t->next_piece)
        return false;
    t->next_piece = number + 1;
    cdc_buffer_append(&t->letter, piece.data, piece.size);
    return number == header_number(headers, CDC_LETTER_PIECES);
}

static bool print_record(void *context, const rd_kafka_message_t *record, cdc_error *error)
{
    tail *t = context;
    cdc_header shown[HEADER_LIMIT];
    cdc_message message = {.topic = t->topic, .partition = record->partition, .headers = shown};
    cdc_bytes key = cdc_record_key(record), value = cdc_record_value(record);
    rd_kafka_headers_t *headers = nullptr;
    const void *data = nullptr;

    rd_kafka_message_headers(record, &headers);
    if (header_number(headers, CDC_LETTER_PIECE) > 0) {
        if (!add_piece(t, headers, value))
            return true;
        while (key.size > 0 && key.data[--key.size] != '/')
            continue;
        shown[message.header_count++] = (cdc_header){"cdc.letter", key};
        shown[message.header_count++] =
            (cdc_header){CDC_LETTER_TOPIC, header_value(headers, CDC_LETTER_TOPIC)};
        key = header_value(headers, CDC_LETTER_KEY);
        value = cdc_buffer_bytes(&t->letter);
        headers = nullptr;
    }
    for (cdc_header *next = shown; headers != nullptr && next < shown + HEADER_LIMIT &&
                                   rd_kafka_header_get_all(headers, message.header_count, &next->name, &data,
                                                           &next->value.size) == RD_KAFKA_RESP_ERR_NO_ERROR;
         next++) {
        next->value.data = data;
        message.header_count++;
    }
    if (!show(t, key, true, &t->key, &message.key, error) ||
        !show(t, value, false, &t->value, &message.value, error))
        return false;
    t->line.size = 0;
    cdc_message_line(&message, record->offset, &t->line);
    return cdc_write_output(cdc_buffer_bytes(&t->line), false, error);
}

static bool follow(const cdc_config *config, tail *t, const int64_t *from, cdc_error *error)
{
    cdc_scan *scan = cdc_scan_open(config, t->topic, from, nullptr, CDC_SCAN_PROMPT, error);
    const rd_kafka_message_t *record = nullptr;
    bool ok = scan != nullptr;

    cdc_catch_stop_signals();
    while (ok && !cdc_stop_requested()) {
        if (record == nullptr)
            (void)fflush(stdout);
        ok = cdc_scan_next(scan, record != nullptr ? 0 : 200, &record, error) &&
             (record == nullptr || print_record(t, record, error));
    }
    cdc_scan_close(scan);
    return ok;
}

/* Avro with no registry can be read only with the schema of the table that writes the topic. */
static bool open_table_codec(cdc_view *view, const char *topic, cdc_codec **codec, cdc_error *error)
{
    const cdc_config *config = view->config;
    bool has_avro = config->defaults.record.format == CDC_FORMAT_AVRO;

    for (size_t i = 0; i < config->table_count; i++)
        has_avro |= config->tables[i].options.record.format == CDC_FORMAT_AVRO;
    if (!has_avro || config->registry.url != nullptr || config->source.url == nullptr)
        return true;
    if (!cdc_view_open_source(view, error) || !cdc_view_open_kafka(view, error))
        return false;
    for (size_t i = 0; i < view->catalog.count && *codec == nullptr; i++) {
        const cdc_relation *relation = &view->catalog.entries[i].relation;
        cdc_table_view table;

        if (cdc_view_route(view, relation, &table, error) && strcmp(table.stored->topic, topic) == 0) {
            if (!cdc_view_codec(view, relation, CDC_CODEC_INSPECT, nullptr, &table, error))
                return false;
            *codec = table.codec;
        }
    }
    return true;
}

/* By schema.table, or by a bare name that only one table has. */
static const char *topic_of_table(const cdc_state *state, const char *name)
{
    const char *topic = nullptr;
    size_t bare_count = 0;

    for (const cdc_state_table *table = state->tables; table != nullptr; table = table->hh.next) {
        const char *dot = strchr(table->name, '.');

        if (table->stored == nullptr || table->stored->partitions == 0)
            continue;
        if (strcmp(table->name, name) == 0)
            return table->stored->topic;
        if (dot != nullptr && strcmp(dot + 1, name) == 0 && bare_count++ == 0)
            topic = table->stored->topic;
    }
    return bare_count == 1 ? topic : nullptr;
}

/* Sets *topic to NULL if there is none of that name. */
static bool look_up(cdc_sink *sink, const char *name, cdc_topic **topic, cdc_error *error)
{
    cdc_topic *named =
        name != nullptr && cdc_topic_name_is_valid(name) ? cdc_sink_topic(sink, name) : nullptr;
    bool ok = named == nullptr || cdc_topics_count_partitions(sink, &named, 1, error);

    *topic = named != nullptr && named->partitions > 0 ? named : nullptr;
    return ok;
}

static cdc_topic *find_topic(cdc_view *view, const char *name, cdc_error *error)
{
    cdc_topic *topic = nullptr;

    if ((view->sink = cdc_sink_open(view->config, CDC_SINK_PLAIN, error)) == nullptr ||
        !look_up(view->sink, name, &topic, error) ||
        (topic == nullptr && (!cdc_view_open_kafka(view, error) ||
                              !look_up(view->sink, topic_of_table(&view->state, name), &topic, error))))
        return nullptr;
    if (topic == nullptr) {
        cdc_fail(error, CDC_ERROR_FATAL, "there is no topic %s, and no table of that name has one", name);
        cdc_hint(error, "`cdcproto status` lists each table's topic.");
    }
    return topic;
}

int cdc_command_tail(const cdc_config *config, const cdc_arguments *arguments)
{
    const char *name = arguments->operands.items[0];
    cdc_view view = {.config = config};
    cdc_codec *codec = nullptr;
    int64_t *end = nullptr;
    tail t = {};
    cdc_error error;
    bool ok = (t.topic = find_topic(&view, name, &error)) != nullptr &&
              cdc_view_open_registry(&view, &error) && open_table_codec(&view, t.topic->name, &codec, &error);

    if (ok) {
        t.printer = cdc_printer_open(view.registry, codec);
        end = cdc_scan_to_end(view.sink, t.topic, nullptr, print_record, &t, &error);
        ok = end != nullptr && (!arguments->follow || follow(config, &t, end, &error));
    }
    free(end);
    cdc_buffer *buffers[] = {&t.key, &t.value, &t.line, &t.letter};
    for (size_t i = 0; i < CDC_COUNT_OF(buffers); i++)
        cdc_buffer_free(buffers[i]);
    cdc_printer_close(t.printer);
    cdc_codec_close(codec);
    cdc_view_close(&view);
    return ok ? 0 : cdc_exit_with(&error);
}
