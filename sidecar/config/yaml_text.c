#include "config/yaml_text.h"

enum { MAX_ANCHORS = 1000, MAX_ALIASES = 50000 };

typedef struct {
    int depth, anchors, aliases, documents;
} tally;

static bool refuse_syntax(const yaml_parser_t *parser, cdc_bytes text, size_t *line, cdc_error *error)
{
    *line = parser->problem_mark.line + 1;
    cdc_fail(error, CDC_ERROR_CONFIG, "not valid YAML: %s",
             parser->problem != nullptr ? parser->problem : "out of memory");
    if (parser->error == YAML_READER_ERROR) {
        *line = 1;
        for (size_t i = 0; i < parser->problem_offset && i < text.size; i++)
            *line += text.data[i] == '\n';
        return cdc_hint(error, "Save the file as UTF-8 text.");
    }
    if (parser->context != nullptr)
        cdc_detail(error, "This was %s, begun on line %zu.", parser->context, parser->context_mark.line + 1);
    return cdc_hint(
        error,
        "Indent the keys of one section alike, with plain spaces, not tabs or no-break spaces. Use # for "
        "comments. Put quotes around a value that holds \": \" or begins with one of * { [ & %% @.");
}

static bool count_event(const yaml_event_t *event, tally *seen, cdc_error *error)
{
    const yaml_char_t *anchor = nullptr;
    const yaml_char_t *tag = nullptr;

    switch (event->type) {
    case YAML_MAPPING_START_EVENT:
        anchor = event->data.mapping_start.anchor;
        seen->depth++;
        break;
    case YAML_SEQUENCE_START_EVENT:
        anchor = event->data.sequence_start.anchor;
        seen->depth++;
        break;
    case YAML_MAPPING_END_EVENT:
    case YAML_SEQUENCE_END_EVENT:
        seen->depth--;
        break;
    case YAML_SCALAR_EVENT:
        anchor = event->data.scalar.anchor;
        tag = event->data.scalar.tag;
        /* A closing "---" begins a document with nothing in it. */
        if (seen->documents > 1 && seen->depth == 0 && event->data.scalar.length == 0)
            return true;
        break;
    case YAML_ALIAS_EVENT:
        seen->aliases++;
        break;
    case YAML_DOCUMENT_START_EVENT:
        seen->documents++;
        return true;
    default:
        return true;
    }
    seen->anchors += anchor != nullptr;
    if (seen->documents > 1) {
        cdc_fail(error, CDC_ERROR_CONFIG, "a second document begins here");
        return cdc_hint(error, "Remove the \"---\" line: a file describes one pipeline.");
    }
    if (tag != nullptr && strcmp((const char *)tag, YAML_STR_TAG) != 0) {
        cdc_fail(error, CDC_ERROR_CONFIG, "YAML tags are not supported");
        return cdc_hint(error, "Put quotes around a value that begins with \"!\".");
    }
    if (seen->depth > CDC_YAML_MAX_DEPTH)
        return cdc_fail(error, CDC_ERROR_CONFIG, "nested more than %d deep", CDC_YAML_MAX_DEPTH);
    if (seen->anchors > MAX_ANCHORS || seen->aliases > MAX_ALIASES)
        return cdc_fail(error, CDC_ERROR_CONFIG, "more than %d anchors or %d aliases", MAX_ANCHORS,
                        MAX_ALIASES);
    return true;
}

static void open_parser(yaml_parser_t *parser, cdc_bytes text)
{
    if (!yaml_parser_initialize(parser))
        abort();
    yaml_parser_set_input_string(parser, text.data, text.size);
}

static bool check_limits(cdc_bytes text, size_t *line, cdc_error *error)
{
    yaml_parser_t parser;
    tally seen = {};
    bool within = true;

    open_parser(&parser, text);
    for (bool ended = false; within && !ended;) {
        yaml_event_t event;

        if (!yaml_parser_parse(&parser, &event)) {
            within = refuse_syntax(&parser, text, line, error);
            break;
        }
        *line = event.start_mark.line + 1;
        within = count_event(&event, &seen, error);
        ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return within;
}

bool cdc_yaml_parse(cdc_bytes text, yaml_document_t *document, size_t *line, cdc_error *error)
{
    yaml_parser_t parser;

    if (!check_limits(text, line, error))
        return false;
    open_parser(&parser, text);
    bool loaded = yaml_parser_load(&parser, document) || refuse_syntax(&parser, text, line, error);
    yaml_parser_delete(&parser);
    return loaded;
}
