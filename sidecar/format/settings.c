/* settings.c - checks a table's format settings, and sums up those that change how values read. */
#include <ctype.h>
#include <openssl/hmac.h>
#include <xxhash.h>

#include "base/memory.h"
#include "format/internal.h"

cdc_encoding cdc_encoding_of(const cdc_format_options *options, cdc_codec_mode mode)
{
    if (mode == CDC_CODEC_PRINT || options->format == CDC_FORMAT_JSON)
        return CDC_AS_JSON;
    if (options->format == CDC_FORMAT_AVRO)
        return options->avro.encoding == CDC_AVRO_JSON ? CDC_AS_AVRO_JSON : CDC_AS_AVRO;
    return options->format == CDC_FORMAT_CSV ? CDC_AS_CSV : CDC_AS_PROTOBUF;
}

static bool validate_registry(const cdc_format_options *options, cdc_error *error)
{
    if (options->format == CDC_FORMAT_PROTOBUF) {
        cdc_fail(error, CDC_ERROR_CONFIG, "format protobuf needs a schema registry");
        return cdc_hint(error,
                        "Set registry.url, or set `format` to avro, json or csv, which work without one.");
    }
    if (options->format == CDC_FORMAT_JSON && options->json_schema) {
        cdc_fail(error, CDC_ERROR_CONFIG, "json.schema needs a schema registry");
        return cdc_hint(error, "Set registry.url, or turn json.schema off.");
    }
    return true;
}

static bool validate_ops(const cdc_format_options *options, cdc_error *error)
{
    for (int op = 0; op < CDC_OP_COUNT; op++) {
        const char *name = options->ops[op];

        if (name != nullptr && name[0] == 0)
            return cdc_fail(error, CDC_ERROR_CONFIG, "a constant under `ops` is empty");
    }
    return true;
}

static bool validate_metadata(const cdc_format_options *options, cdc_error *error)
{
    const char *added = options->timestamp.name, *pattern = options->timestamp.pattern;

    for (size_t i = 0; i < options->omit_metadata.count; i++) {
        if (!cdc_meta_can_be_omitted(options->omit_metadata.items[i])) {
            cdc_fail(error, CDC_ERROR_CONFIG, "omit_metadata names \"%s\", which is not a metadata field",
                     options->omit_metadata.items[i]);
            return cdc_hint(error,
                            "Use op, position, table, transaction, commit_time, caveats, old_key or *.");
        }
    }
    if (added == nullptr)
        return true;
    if (added[0] == 0 || cdc_meta_can_be_omitted(added) || strcmp(added, "sequence") == 0)
        return cdc_fail(error, CDC_ERROR_CONFIG, "timestamp.name cannot be \"%s\"; choose a name of its own",
                        added);
    if (pattern == nullptr || strchr(pattern, '%') == nullptr ||
        strlen(pattern) > CDC_TIMESTAMP_PATTERN_MAX) {
        cdc_fail(error, CDC_ERROR_CONFIG, "timestamp.pattern is not a strftime pattern of up to %d bytes",
                 CDC_TIMESTAMP_PATTERN_MAX);
        return cdc_hint(error, "For yyyy/MM/dd HH:mm:ss.SSS, write %s.", "%Y/%m/%d %H:%M:%S.%L");
    }
    return true;
}

static bool validate_csv(const cdc_format_options *options, cdc_error *error)
{
    const char *delimiter = options->csv_delimiter;

    if (delimiter == nullptr ||
        (strlen(delimiter) == 1 && !isalnum((unsigned char)delimiter[0]) &&
         (unsigned char)delimiter[0] < 0x80 && strchr("\"\r\n.:+-", delimiter[0]) == nullptr))
        return true;
    cdc_fail(error, CDC_ERROR_CONFIG,
             "csv.delimiter must be one ASCII character that no number or date holds");
    return cdc_hint(error, "Use a comma, a semicolon, a bar, or a tab (\"\\t\" in double quotes in YAML).");
}

bool cdc_codec_validate(const cdc_table_options *table_options, cdc_codec_mode mode, bool has_registry,
                        cdc_error *error)
{
    const cdc_format_options *options = &table_options->record;

    if (options->mask.hash.count > 0 && (options->mask.key == nullptr || options->mask.key[0] == 0)) {
        cdc_fail(error, CDC_ERROR_CONFIG, "mask.hash needs mask.key");
        cdc_detail(error, "Without a secret, anyone could find a hashed value by trying the likely ones.");
        return cdc_hint(error, "Set mask.key or mask.key_file to a long random text, and keep it the same.");
    }
    if (options->subject != nullptr && options->subject[0] == 0)
        return cdc_fail(error, CDC_ERROR_CONFIG, "`subject` is empty");
    return (has_registry || mode != CDC_CODEC_REGISTER || validate_registry(options, error)) &&
           validate_ops(options, error) && validate_metadata(options, error) && validate_csv(options, error);
}

/* The same in any order. */
static unsigned long long digest_of_list(cdc_strings list)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < list.count; i++)
        sum += XXH3_64bits(list.items[i], strlen(list.items[i]));
    return sum;
}

/* The digest is stored, so what goes into it under existing settings must stay as it is. */
uint64_t cdc_settings_digest(const cdc_codec *codec, const cdc_table_options *table_options,
                             const cdc_tree *names)
{
    const cdc_format_options *options = &table_options->record;
    cdc_buffer text = {};
    uint8_t key_print[EVP_MAX_MD_SIZE] = {};

    cdc_buffer_format(&text, "%d %d %d %d %d %d %llx %llx %llx %llx %s", codec->encoding,
                      codec->registry != nullptr, options->layout, codec->envelope.layout, options->dates,
                      options->binary, digest_of_list(table_options->include_columns),
                      digest_of_list(table_options->exclude_columns), digest_of_list(options->mask.redact),
                      digest_of_list(options->mask.hash),
                      options->subject != nullptr ? options->subject : "");
    if (options->mask.hash.count > 0) {
        HMAC(EVP_sha256(), options->mask.key, (int)strlen(options->mask.key), (const uint8_t *)"settings", 8,
             key_print, nullptr);
        cdc_buffer_append(&text, key_print, 32);
    }
    if (options->format == CDC_FORMAT_AVRO)
        cdc_buffer_format(&text, " %d %d %d %d %d", options->avro.dates, options->avro.decimals,
                          options->avro.times, options->avro.timestamps, options->avro.integers);
    if (options->format == CDC_FORMAT_CSV && options->csv_delimiter != nullptr)
        cdc_buffer_append_text(&text, options->csv_delimiter);
    /* Avro with no frame does not say which schema wrote it, so the topic must hold only today's. */
    if (codec->registry == nullptr && options->format == CDC_FORMAT_AVRO)
        cdc_buffer_append_text(&text, codec->value.schema);
    /* A generic record names columns as the table does, so a name that passes to another column misleads. */
    for (size_t i = 0; names != nullptr && i < names->messages[0]->n_fields; i++) {
        const cdc_tree_field *field = names->messages[0]->fields[i];

        if (strcmp(field->name, field->column) != 0)
            cdc_buffer_format(&text, " %s", field->name);
    }
    uint64_t digest = XXH3_64bits(text.data, text.size);
    cdc_buffer_free(&text);
    return digest;
}
