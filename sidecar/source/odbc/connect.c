#include "source/odbc/connect.h"

#include <ctype.h>
#include <strings.h>

#include "base/memory.h"
#include "source/odbc/jdbc_url.h"

typedef struct {
    const cdc_pairs *connect;
    cdc_pairs *settings;
    cdc_buffer why; /* the reason for the latest refusal */
} translation;

/* `ours` is the rule's key. Returns false, with a reason, if the value cannot be honoured. */
typedef bool translator(translation *work, const char *ours, const char *value);

static const char *given(const translation *work, const char *key)
{
    for (size_t i = 0; i < work->connect->count; i++)
        if (strcmp(work->connect->keys[i], key) == 0 && work->connect->values[i][0] != 0)
            return work->connect->values[i];
    return nullptr;
}

static bool refuse(translation *work, const char *reason)
{
    cdc_buffer_append_text(&work->why, reason);
    return false;
}

static bool set(translation *work, const char *ours, const char *value)
{
    cdc_pairs_add(work->settings, ours, value);
    return true;
}

static bool set_owned(translation *work, const char *ours, char *value)
{
    set(work, ours, value);
    free(value);
    return true;
}

static bool pipeline_name(translation *work, const char *ours, const char *value)
{
    char *name = cdc_copy_text(value);

    for (char *at = name; *at != 0; at++)
        *at = isalnum((unsigned char)*at) ? (char)tolower((unsigned char)*at) : '_';
    return set_owned(work, ours, name);
}

static bool url(translation *work, const char *ours, const char *value)
{
    cdc_buffer text = {};
    bool ok = cdc_jdbc_url_translate(value, &text, &work->why) && set(work, ours, cdc_buffer_text(&text));

    cdc_buffer_free(&text);
    return ok;
}

static bool connector_class(translation *work, const char *, const char *value)
{
    return strstr(value, "JdbcSource") != nullptr ||
           refuse(work, "only the JDBC source connector is translated");
}

static bool topic(translation *work, const char *ours, const char *value)
{
    return set_owned(work, ours, cdc_format("%s%s", value, given(work, "query") != nullptr ? "" : "{table}"));
}

static bool converter(translation *work, const char *ours, const char *value)
{
    static const char *const formats[][2] = {
        {"AvroConverter", "avro"}, {"ProtobufConverter", "protobuf"}, {"JsonSchemaConverter", "json"}};
    const char *for_values = given(work, "value.converter");

    if (ours == nullptr)
        return (for_values != nullptr && strcmp(value, for_values) == 0) ||
               refuse(work, "records have keys, in the format of their values");
    for (size_t i = 0; i < CDC_COUNT_OF(formats); i++)
        if (strstr(value, formats[i][0]) != nullptr)
            return set(work, ours, formats[i][1]);
    return refuse(work, "the converters are Confluent's for Avro, Protobuf and JSON Schema");
}

static bool key_registry(translation *work, const char *ours, const char *value)
{
    const char *for_values = given(work, ours);

    return (for_values != nullptr && strcmp(value, for_values) == 0) ||
           refuse(work, "keys and values share one registry");
}

static bool registry_login(translation *work, const char *ours, const char *value)
{
    const char *colon = strchr(value, ':');

    if (colon == nullptr)
        return refuse(work, "it is not user:password");
    return set_owned(work, ours, cdc_copy(value, (size_t)(colon - value))) &&
           set(work, "registry.password", colon + 1);
}

static bool time_zone(translation *work, const char *ours, const char *value)
{
    return strcasecmp(value, "UTC") == 0 ? set(work, ours, "utc")
                                         : refuse(work, "a timestamp with no zone is read as UTC");
}

static bool first_timestamp(translation *work, const char *ours, const char *value)
{
    return strcmp(value, "0") == 0 || (strcmp(value, "-1") == 0 && set(work, ours, "never")) ||
           refuse(work, "polling starts at the oldest row, or with -1 at the newest");
}

/* A bare name stands for that table in any schema. */
static bool table_name(translation *work, const char *ours, const char *value)
{
    cdc_buffer pattern = {};

    for (const char *at = value; *at != 0; at++)
        if (strchr("\"`[]", *at) == nullptr)
            cdc_buffer_append_byte(&pattern, (uint8_t)*at);
    const char *text = cdc_buffer_text(&pattern), *dot = strchr(text, '.');
    set(work, ours, dot != nullptr && dot != strrchr(text, '.') ? dot + 1 : text);
    if (dot == nullptr)
        set_owned(work, ours, cdc_format("*.%s", text));
    cdc_buffer_free(&pattern);
    return true;
}

/* Appends the shell pattern that says what a simple regular expression does. */
static bool put_pattern(translation *work, const char *at, const char *end, cdc_buffer *pattern)
{
    for (; at < end; at++) {
        if (at[0] == '.' && (at[1] == '*' || at[1] == '+'))
            cdc_buffer_append_text(pattern, *++at == '*' ? "*" : "?*");
        else if (at[0] == '\\' && at[1] == '.')
            cdc_buffer_append_byte(pattern, (uint8_t)(*++at));
        else if (strchr("\\^$|?*+()[]{}", *at) != nullptr)
            return refuse(work, "of regular expressions only . .* .+ and \\. are translated");
        else
            cdc_buffer_append_byte(pattern, *at == '.' ? '?' : (uint8_t)*at);
    }
    return true;
}

static bool table_expression(translation *work, const char *ours, const char *value)
{
    cdc_buffer pattern = {};
    bool ok = put_pattern(work, value, value + strlen(value), &pattern) &&
              set(work, ours, cdc_buffer_text(&pattern));

    cdc_buffer_free(&pattern);
    return ok;
}

/* expression:column, or expression:[a|b] */
static bool column_mapping(translation *work, const char *ours, const char *value)
{
    const char *colon = strrchr(value, ':');
    cdc_buffer pattern = {};
    bool ok =
        colon != nullptr ? put_pattern(work, value, colon, &pattern) : refuse(work, "it is not table:column");

    for (const char *at = colon; ok && *(at += strspn(at, ":[|]")) != 0; at += strcspn(at, "|]"))
        set_owned(work, ours, cdc_format("%s:%.*s", cdc_buffer_text(&pattern), (int)strcspn(at, "|]"), at));
    cdc_buffer_free(&pattern);
    return ok;
}

typedef struct {
    const char *theirs, *ours;
    translator *translate; /* NULL: `ours` lists the values that ask for what cdcproto does anyway, or is NULL
                              if all do */
    bool list;
} rule;

static const rule rules[] = {
    {"name", "name", pipeline_name, false},
    {"connector.class", nullptr, connector_class, false},
    {"tasks.max", "source.tasks", set, false},
    {"connection.url", "source.url", url, false},
    {"connection.user", "source.user", set, false},
    {"connection.password", "source.password", set, false},
    {"mode", "source.mode", set, false},
    {"query", "source.query", set, false},
    {"incrementing.column.name", "source.incrementing_column", set, false},
    {"incrementing.column.mapping", "source.incrementing_column", column_mapping, true},
    {"timestamp.column.name", "source.timestamp_column", set, true},
    {"timestamp.columns.mapping", "source.timestamp_column", column_mapping, true},
    {"timestamp.initial", "source.snapshot", first_timestamp, false},
    {"timestamp.delay.interval.ms", "source.delay_ms", set, false},
    {"db.timezone", "source.clock", time_zone, false},
    {"poll.interval.ms", "source.poll_ms", set, false},
    {"table.poll.interval.ms", "source.discover_ms", set, false},
    {"batch.max.rows", "source.batch_rows", set, false},
    {"table.whitelist", "source.include", table_name, true},
    {"table.blacklist", "source.exclude", table_name, true},
    {"table.include.list", "source.include", table_expression, true},
    {"table.exclude.list", "source.exclude", table_expression, true},
    {"table.types", "source.table_types", set, true},
    {"schema.pattern", "source.schema", set, false},
    {"topic.prefix", "defaults.topic", topic, false},
    {"topic.creation.default.partitions", "defaults.partitions", set, false},
    {"topic.creation.default.replication.factor", "kafka.replication_factor", set, false},
    {"value.converter", "defaults.format", converter, false},
    {"value.converter.schema.registry.url", "registry.url", set, false},
    {"value.converter.basic.auth.user.info", "registry.user", registry_login, false},
    {"value.converter.basic.auth.credentials.source", "USER_INFO", nullptr, false},
    {"key.converter", nullptr, converter, false},
    {"key.converter.schema.registry.url", "value.converter.schema.registry.url", key_registry, false},
    {"validate.non.null", nullptr, nullptr, false},
    {"connection.attempts", nullptr, nullptr, false},
    {"connection.backoff.ms", nullptr, nullptr, false},
    {"dialect.name", nullptr, nullptr, false},
    {"query.retry.attempts", "-1", nullptr, false},
    {"quote.sql.identifiers", "always", nullptr, false},
    {"numeric.mapping", "none", nullptr, false},
    {"timestamp.granularity", "connect_logical", nullptr, false},
    {"transaction.isolation.mode", "DEFAULT or READ_COMMITTED", nullptr, false},
    {"errors.tolerance", "none", nullptr, false},
};

static bool each_item(translation *work, const rule *match, const char *list)
{
    char *copy = cdc_copy_text(list);
    bool ok = true;

    for (char *rest = copy; ok && rest != nullptr;) {
        char *item = strsep(&rest, ",");
        size_t length = strlen(item);

        while (length > 0 && isspace((unsigned char)item[length - 1]))
            item[--length] = 0;
        ok = length == 0 || match->translate(work, match->ours, item + strspn(item, " \t\r\n"));
    }
    free(copy);
    return ok;
}

/* `choices` reads "a or b". */
static bool is_one_of(const char *choices, const char *value)
{
    const char *between = strstr(choices, " or ");
    size_t size = between != nullptr ? (size_t)(between - choices) : strlen(choices);

    return (strlen(value) == size && strncasecmp(choices, value, size) == 0) ||
           (between != nullptr && is_one_of(between + strlen(" or "), value));
}

static bool translate(translation *work, const char *key, const char *value)
{
    for (const rule *match = rules; match < rules + CDC_COUNT_OF(rules); match++) {
        if (strcmp(match->theirs, key) != 0)
            continue;
        if (match->translate != nullptr)
            return match->list ? each_item(work, match, value) : match->translate(work, match->ours, value);
        if (match->ours == nullptr || is_one_of(match->ours, value))
            return true;
        cdc_buffer_format(&work->why, "it can only be %s", match->ours);
        return false;
    }
    return refuse(work, "cdcproto has no such setting");
}

bool cdc_connect_translate(const cdc_pairs *connect, cdc_pairs *settings, cdc_error *error)
{
    translation work = {connect, settings, {}};
    cdc_buffer names = {}, reasons = {};
    const char *class = given(&work, "connector.class");

    if (class != nullptr && strncmp(class, "io.debezium.", strlen("io.debezium.")) == 0) {
        cdc_fail(error, CDC_ERROR_CONFIG, "a Debezium connector's settings are not translated");
        return cdc_hint(error, "docs/debezium.md says how to move from Debezium.");
    }

    set(&work, "defaults.layout", "flat");
    if (given(&work, "topic.prefix") == nullptr)
        set(&work, "defaults.topic", "{table}");
    for (size_t i = 0; i < connect->count; i++) {
        work.why.size = 0;
        if (connect->values[i][0] == 0 || translate(&work, connect->keys[i], connect->values[i]))
            continue;
        cdc_buffer_format(&reasons, "%s%s: %s.", names.size > 0 ? " " : "", connect->keys[i],
                          cdc_buffer_text(&work.why));
        cdc_buffer_format(&names, "%s%s", names.size > 0 ? ", " : "", connect->keys[i]);
    }
    bool ok = names.size == 0;
    if (!ok) {
        cdc_fail(error, CDC_ERROR_CONFIG, "cannot honour these Kafka Connect settings: %s",
                 cdc_buffer_text(&names));
        cdc_detail(error, "%s", cdc_buffer_text(&reasons));
        cdc_hint(error, "Remove or change them; docs/source-odbc.md lists what is translated.");
    }
    cdc_buffer_free(&work.why);
    cdc_buffer_free(&names);
    cdc_buffer_free(&reasons);
    return ok;
}
