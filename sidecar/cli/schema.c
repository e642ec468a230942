#include <ctype.h>
#include <jansson.h>

#include "base/memory.h"
#include "cli/commands.h"
#include "format/printer.h"
#include "pipeline/view.h"

static void compact(const char *schema, cdc_buffer *out)
{
    json_t *json = json_loads(schema, JSON_ALLOW_NUL, nullptr);
    char *text = json != nullptr ? json_dumps(json, JSON_COMPACT) : nullptr;

    if (text != nullptr)
        cdc_buffer_append_text(out, text);
    /* Protobuf's strings hold no line end, so joining its lines changes nothing. */
    for (const char *at = schema; text == nullptr && *at != 0; at++) {
        if (*at == '\n')
            at += strspn(at, " \n") - 1;
        cdc_buffer_append_byte(out, (uint8_t)(*at == '\n' ? ' ' : *at));
    }
    free(text);
    json_decref(json);
}

static void print_schema(const char *schema, const cdc_arguments *arguments)
{
    cdc_buffer text = {}, quoted = {};

    if (arguments->compact)
        compact(schema, &text);
    else
        cdc_buffer_append_text(&text, schema);
    while (text.size > 0 && isspace(text.data[text.size - 1]))
        text.size--;
    cdc_json_string(&quoted, cdc_buffer_bytes(&text));
    puts(cdc_buffer_text(arguments->escaped ? &quoted : &text));
    cdc_buffer_free(&text);
    cdc_buffer_free(&quoted);
}

int cdc_command_schema(const cdc_config *config, const cdc_arguments *arguments)
{
    cdc_view view = {.config = config};
    const cdc_catalog_entry *entry = nullptr;
    cdc_table_view table = {};
    cdc_error error;
    bool ok = cdc_view_open_source(&view, &error) &&
              (entry = cdc_view_find_table(&view, arguments->operands.items[0], &error)) != nullptr &&
              (config->kafka.brokers == nullptr || cdc_view_open_kafka(&view, &error)) &&
              cdc_view_open_registry(&view, &error) &&
              cdc_view_route(&view, &entry->relation, &table, &error) &&
              cdc_view_codec(&view, &entry->relation, CDC_CODEC_INSPECT, nullptr, &table, &error);
    const char *schema = ok ? cdc_codec_schema(table.codec, arguments->key) : nullptr;

    if (schema != nullptr)
        print_schema(schema, arguments);
    else if (ok)
        ok = cdc_fail(&error, CDC_ERROR_FATAL,
                      arguments->key && table.route.key_count == 0 ? "table %s has no key"
                                                                   : "the format of table %s has no schema",
                      entry->relation.name);
    cdc_codec_close(table.codec);
    cdc_view_close(&view);
    return ok ? 0 : cdc_exit_with(&error);
}
