#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/memory.h"
#include "config/environment.h"
#include "config/load.h"

#define WORDS(...) ((char *const[]){__VA_ARGS__, nullptr})
#define FILE_NAME "pipeline.yaml"

static char folder[] = "/tmp/cdcproto-config-XXXXXX";
static cdc_config *config;
static cdc_error error;

static void write_file(const char *name, cdc_bytes contents)
{
    FILE *file = fopen(name, "wb");

    assert_non_null(file);
    assert_int_equal(fwrite(contents.data, 1, contents.size, file), contents.size);
    assert_int_equal(fclose(file), 0);
}

/* `overrides` holds keys and values in turn. */
static bool try_load(const char *text, char *const *environment, char *const *overrides)
{
    cdc_config_inputs inputs = {.path = FILE_NAME, .environment = environment};

    write_file(FILE_NAME, cdc_text_bytes(text));
    for (; overrides != nullptr && *overrides != nullptr; overrides += 2)
        cdc_pairs_add(&inputs.overrides, overrides[0], overrides[1]);
    cdc_config_free(config);
    config = cdc_config_load(&inputs, &error);
    cdc_pairs_free(&inputs.overrides);
    return config != nullptr;
}

static void load(const char *text, char *const *environment, char *const *overrides)
{
    if (!try_load(text, environment, overrides))
        fail_msg("%s", error.message);
}

static void expect_refusal(const char *text, char *const *environment, char *const *overrides,
                           const char *words)
{
    if (try_load(text, environment, overrides))
        fail_msg("accepted, where \"%s\" was expected", words);

    char *all = cdc_format("%s | %s | %s", error.message, error.detail, error.hint);
    if (strstr(all, words) == nullptr || strstr(all, "hunter2") != nullptr)
        fail_msg("expected \"%s\" and no secret in: %s", words, all);
    assert_int_equal(error.class, CDC_ERROR_CONFIG);
    free(all);
}

static void expect_list(const cdc_strings *list, const char *joined)
{
    cdc_buffer text = {};

    for (size_t i = 0; i < list->count; i++)
        cdc_buffer_format(&text, "%s%s", i > 0 ? "|" : "", list->items[i]);
    assert_string_equal(cdc_buffer_text(&text), joined);
    cdc_buffer_free(&text);
}

static void an_empty_file_gives_the_safe_defaults(void **)
{
    load("# nothing yet\n", nullptr, nullptr);
    assert_string_equal(config->name, "cdcproto");
    assert_null(config->kafka.brokers);
    assert_null(config->http.listen);
    assert_int_equal(config->kafka.delivery, CDC_EXACTLY_ONCE);
    assert_int_equal(config->kafka.max_record_bytes, 8 << 20);
    assert_int_equal(config->defaults.on_table_error, CDC_TABLE_ERROR_STOP);
    assert_true(config->source.read_ahead);
    assert_string_equal(config->defaults.topic, "{name}.{schema}.{table}");
}

static void every_option_has_one_key_one_variable_and_help(void **)
{
    for (cdc_option_cursor at = {}; cdc_option_next(&at);) {
        char *key = cdc_format("%s%s", cdc_option_prefix(&at), at.option->key);
        char *variable = cdc_environment_name(&at);
        cdc_target target;

        assert_true(cdc_target_find(nullptr, key, &target, &error));
        assert_ptr_equal(target.at.option, at.option);
        assert_non_null(at.option->help);
        for (cdc_option_cursor other = at; cdc_option_next(&other);) {
            char *other_variable = cdc_environment_name(&other);

            assert_string_not_equal(variable, other_variable);
            free(other_variable);
        }
        free(variable);
        free(key);
    }
}

static void flags_outrank_the_environment_which_outranks_the_file(void **)
{
    load("name: file\nkafka: {commit_ms: 1, brokers: file}\nsource: {include: [a, b], exclude: [c]}\n",
         WORDS("CDCPROTO_NAME=environment", "CDCPROTO_KAFKA_COMMIT_MS=2", "CDCPROTO_SOURCE_EXCLUDE=d, e"),
         WORDS("name", "flag", "source.include", "x", "source.include", "y,z"));
    assert_string_equal(config->name, "flag");
    assert_int_equal(config->kafka.commit_ms, 2);
    assert_string_equal(config->kafka.brokers, "file");
    expect_list(&config->source.include, "x|y|z");
    expect_list(&config->source.exclude, "d|e");
}

static void a_table_takes_what_it_lacks_from_defaults_wherever_they_are_given(void **)
{
    load("tables:\n"
         "  public.z: {exclude_columns: []}\n"
         "  a.b.c: {key: ['x,y'], format: json}\n"
         "  public.bare:\n"
         "defaults: {exclude_columns: [card], format: avro}\n",
         nullptr,
         WORDS("defaults.partitions", "6.0", "tables.public.topic.key", "id", "tables.a.b.c.headers", "yes"));

    const cdc_table_options *dotted = cdc_config_table(config, "a.b.c");
    expect_list(&dotted->key, "x,y");
    expect_list(&dotted->exclude_columns, "card");
    assert_int_equal(dotted->record.format, CDC_FORMAT_JSON);
    assert_int_equal(dotted->partitions, 6);
    assert_true(dotted->headers);
    expect_list(&cdc_config_table(config, "public.z")->exclude_columns, "");
    expect_list(&cdc_config_table(config, "public.topic")->key, "id");
    assert_int_equal(cdc_config_table(config, "public.topic")->record.format, CDC_FORMAT_AVRO);
    assert_ptr_equal(cdc_config_table(config, "public.other"), &config->defaults);
}

static void exclusion_wins_over_inclusion(void **)
{
    load("source: {include: ['public.*'], exclude: ['*_old']}\ndefaults: {exclude_columns: ['card*']}",
         nullptr, nullptr);
    assert_true(cdc_config_captures_table(config, "public.invoice"));
    assert_false(cdc_config_captures_table(config, "public.invoice_old"));
    assert_false(cdc_config_captures_table(config, "audit.invoice"));
    assert_true(cdc_config_captures_column(&config->defaults, "id"));
    assert_false(cdc_config_captures_column(&config->defaults, "card_number"));
}

static void files_work_as_people_save_them(void **)
{
    static const char *const files[] = {
        "\xEF\xBB\xBFname: shop\r\n\r\nkafka:\r\n  delivery: at-least-once\r\n",
        "---\nName: shop\nKAFKA: {Delivery: At_Least_Once}\nsource:\nregistry: {}\n---\n",
        "name: shop\nkafka.delivery: at-least-once\nkafka: {brokers: ~}",
        "{\n\t\"name\": \"shop\",\n\t\"kafka\": {\"delivery\":\"at-least-once\"}\n}",
        "x-a: [&a {delivery: at-least-once}, &b {delivery: exactly-once}]\nname: shop\nkafka: {<<: [*a, *b]}",
        "x-a: &a {delivery: exactly-once}\nname: shop\nkafka: {delivery: at-least-once, <<: *a}",
    };

    for (size_t i = 0; i < CDC_COUNT_OF(files); i++) {
        load(files[i], nullptr, nullptr);
        assert_string_equal(config->name, "shop");
        assert_int_equal(config->kafka.delivery, CDC_AT_LEAST_ONCE);
        assert_null(config->kafka.brokers);
    }
}

static void a_variable_is_text_and_never_yaml(void **)
{
    load("source:\n  password: ${WORD}\n  url: a${EMPTY:-b}${UNSET:-c}${EMPTY}$${WORD}$d\n",
         WORDS("WORD=x\nname: other # ${EMPTY}", "EMPTY="), nullptr);
    assert_string_equal(config->source.password, "x\nname: other # ${EMPTY}");
    assert_string_equal(config->source.url, "abc${WORD}$d");
    assert_string_equal(config->name, "cdcproto");
}

static void secrets_come_from_files(void **)
{
    write_file("secret", cdc_text_bytes("\xEF\xBB\xBF two words \r\n"));
    load("source: {password_file: secret}\n"
         "kafka: {properties: {sasl.password_file: secret, client.id: file, security.protocol: ssl}}\n"
         "registry: {ca_file: secret}",
         WORDS("CDCPROTO_REGISTRY_TOKEN_FILE=secret", "CDCPROTO_KAFKA_PROPERTIES_CLIENT_ID=environment",
               "CDCPROTO_KAFKA_PROPERTIES_SSL_KEY_PASSWORD_FILE=secret"),
         nullptr);
    assert_string_equal(config->source.password, " two words ");
    assert_string_equal(config->registry.token, " two words ");
    assert_string_equal(config->registry.ca_file, "secret");

    const cdc_pairs *properties = &config->kafka.properties;
    expect_list(&(cdc_strings){properties->keys, properties->count},
                "sasl.password|client.id|security.protocol|ssl.key.password");
    expect_list(&(cdc_strings){properties->values, properties->count},
                " two words |environment|ssl| two words ");

    write_file("secret", (cdc_bytes){(const uint8_t *)"a\0b\0", 4});
    expect_refusal("source: {password_file: secret}", nullptr, nullptr, "UTF-16");
}

static void variables_that_kubernetes_adds_are_left_alone(void **)
{
    load("",
         WORDS("CDCPROTO_PORT=tcp://10.0.0.1:9187", "CDCPROTO_SERVICE_HOST=10.0.0.1",
               "CDCPROTO_PORT_9187_TCP_ADDR=10.0.0.1", "CDCPROTO_KAFKA_SERVICE_PORT_HTTP=9092",
               "CDCPROTO_KAFKA_SERVICE_HOST=10.0.0.2", "CDCPROTO_KAFKA_PORT_9092_TCP=tcp://10.0.0.2:9092",
               "CDCPROTO_REGISTRY_SERVICE_PORT=8081", "CDCPROTO_VERSION=1", "CDCPROTO_CONFIG=x",
               "CDCPROTO_DB_PASSWORD=x", "CDCPROTO_TEST_BROKERS=x"),
         nullptr);
    assert_null(config->kafka.brokers);
    expect_refusal("", WORDS("CDCPROTO_KAFKA_BROKER=x"), nullptr, "is CDCPROTO_KAFKA_BROKERS");
    expect_refusal("", WORDS("CDCPROTO_BROKERS=x"), nullptr, "is CDCPROTO_KAFKA_BROKERS");
    expect_refusal("", WORDS("CDCPROTO_LOG_LEVEL=loud"), nullptr, "CDCPROTO_LOG_LEVEL: \"loud\"");
}

static void mistakes_are_named_with_their_line_and_no_secret(void **)
{
    static const char *const cases[][2] = {
        {"name: a\nkafka:\n  broker: x", FILE_NAME ":3: unknown key \"kafka.broker\""},
        {"kafka:\n  broker: x", "nearest known key is kafka.brokers"},
        {"brokers: x", "nearest known key is kafka.brokers"},
        {"soruce:\n  url: hunter2", "nearest known key is source.url"},
        {"soruce: {}", "unknown key \"soruce\""},
        {"tables: {public.t: {exclude_column: [a]}}", "is tables.TABLE.exclude_columns"},
        {"tables: {public: {t: {exclude_columns: [a]}}}", "unknown key \"t.exclude_columns\""},
        {"tables: [public.t]", "tables must hold `key: value` lines"},
        {"tables: {'public.*': {headers: true}}", "not a pattern"},
        {"source: {password:hunter2}", "unknown key \"source.password\""},
        {"source:\n  password:hunter2", "source must hold"},
        {"source:\n  password: !hunter2", "Put quotes"},
        {"source:\n  password: *hunter2", "Put quotes"},
        {"source:\n  password: a${hunter2!", "$${"},
        {"source:\n  password_file: hunter2", ":2: could not open the secret's file"},
        {"source:\n  password: \"a\\0hunter2\"", "zero byte"},
        {"source.url: postgresql://cdc:a@hunter2@db/shop", "@ as %40"},
        {"source.url: postgresql://cdc:hunter2/a@db/shop", "/ as %2F"},
        {"kafka: {properties: {sasl.password: hunter2}}", "but no security.protocol"},
        {"name: ${UNSET}", "UNSET is not set"},
        {"name: a\n\nname: b", ":3: \"name\" is given twice |  | Keep this one or the one on line 1"},
        {"source.url: a\nsource: {url: b}", "given twice"},
        {"source: {url: a}\nSource: {URL: b}", "given twice"},
        {"source: {password: a, password_file: b}", "given twice"},
        {"tables: {a.b: {}, a.b: {}}", "\"a.b\" is given twice"},
        {"name: My-Shop", "lower-case letters"},
        {"name: ''", "lower-case letters"},
        {"name: [a]", "has a list where one value belongs"},
        {"defaults: {topic: {name}}", "Put quotes"},
        {"defaults: {topic: '{name}.{tabel}'}", "{schema}, {table}"},
        {"defaults: {topic: '{name'}", "does not make a topic's name"},
        {"commits: {topic: '{table}'}", "commits.topic"},
        {"kafka: {commit_ms: 25ms}", "from 1 to 10000, with no unit"},
        {"kafka: {commit_ms: 0}", "from 1 to 10000"},
        {"kafka: {delivery: once}", "exactly-once, at-least-once"},
        {"kafka: {properties: sasl.password=hunter2}", "kafka.properties.NAME"},
        {"source: {read_ahead: maybe}", "true or false"},
        {"source:\n\turl: x", ":2: not valid YAML"},
        {"name: a\n# caf\xE9\n", ":2: not valid YAML"},
        {"name: a\n---\nname: b", ":3: a second document"},
        {"source:\n  url: x\n    plugin: y", "Indent the keys of one section alike"},
        {"connector.class: io.debezium.connector.postgresql.PostgresConnector", "docs/debezium.md"},
        {"just words", "the file must hold"},
    };

    for (size_t i = 0; i < CDC_COUNT_OF(cases); i++)
        expect_refusal(cases[i][0], nullptr, nullptr, cases[i][1]);
    expect_refusal("", nullptr, WORDS("defaults.exclude_columns", "[card]"), "without brackets");
    expect_refusal("", nullptr, WORDS("tables.public.t.kye", "id"), "--set: unknown key");
}

static void expect_refusal_of_repeats(const char *start, const char *part, int count, const char *words)
{
    cdc_buffer text = {};

    cdc_buffer_append_text(&text, start);
    for (int i = 0; i < count; i++)
        cdc_buffer_format(&text, part, i + 1, i, i);
    expect_refusal(cdc_buffer_text(&text), nullptr, nullptr, words);
    cdc_buffer_free(&text);
}

static void files_past_the_limits_are_refused(void **)
{
    expect_refusal_of_repeats("", "# %060d\n", 70000, "over the limit of 4 MiB");
    expect_refusal_of_repeats("name: ", "[[[[[[[[[[", 100000, "nested more than 32 deep");
    expect_refusal_of_repeats("", "x-%1$d: &a%1$d b\n", 1001, "more than 1000 anchors");
    expect_refusal_of_repeats("", "kafka.properties.p%d: b\n", 1001, "more than 1000 entries");
    expect_refusal_of_repeats("x-0: &a0 {}\n<<: {}\n", "x-%1$d: &a%1$d {<<: [*a%2$d, *a%3$d]}\n<<: *a%1$d\n",
                              28, "expand to over 32 MiB");
    expect_refusal("kafka: &a {<<: *a}", nullptr, nullptr, "nest more than 32 deep");
    expect_refusal("kafka: {<<: &a [*a]}", nullptr, nullptr, "kafka must hold");
}

static void ten_thousand_tables_can_have_sections(void **)
{
    cdc_buffer text = {};

    cdc_buffer_append_text(&text, "x-shared: &shared {exclude_columns: [card]}\ntables:\n");
    for (int i = 1; i <= 10000; i++)
        cdc_buffer_format(&text, "  public.t%d: {<<: *shared, partitions: %d}\n", i, i);
    load(cdc_buffer_text(&text), nullptr, nullptr);
    assert_int_equal(cdc_config_table(config, "public.t9876")->partitions, 9876);
    expect_list(&cdc_config_table(config, "public.t1")->exclude_columns, "card");
    cdc_buffer_free(&text);
}

static void a_kafka_connect_file_is_translated(void **)
{
    load("{\"name\": \"orders\", \"config\": {\"connector.class\": \"JdbcSource\", \"mode\": \"bulk\",\n"
         " \"connection.url\": \"jdbc:sqlite:${FILE}\", \"table.whitelist\": \"a,b\"}}",
         WORDS("FILE=shop.db"), WORDS("kafka.brokers", "kafka:9092"));
    assert_string_equal(config->name, "orders");
    assert_non_null(strstr(config->source.url, "shop.db"));
    assert_true(cdc_config_captures_table(config, "b"));
    assert_false(cdc_config_captures_table(config, "c"));
    assert_string_equal(config->kafka.brokers, "kafka:9092");
}

static int enter_folder(void **)
{
    return mkdtemp(folder) == nullptr || chdir(folder) != 0;
}

static int remove_folder(void **)
{
    cdc_config_free(config);
    unlink(FILE_NAME);
    unlink("secret");
    return rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_file_gives_the_safe_defaults),
        cmocka_unit_test(every_option_has_one_key_one_variable_and_help),
        cmocka_unit_test(flags_outrank_the_environment_which_outranks_the_file),
        cmocka_unit_test(a_table_takes_what_it_lacks_from_defaults_wherever_they_are_given),
        cmocka_unit_test(exclusion_wins_over_inclusion),
        cmocka_unit_test(files_work_as_people_save_them),
        cmocka_unit_test(a_variable_is_text_and_never_yaml),
        cmocka_unit_test(secrets_come_from_files),
        cmocka_unit_test(variables_that_kubernetes_adds_are_left_alone),
        cmocka_unit_test(mistakes_are_named_with_their_line_and_no_secret),
        cmocka_unit_test(files_past_the_limits_are_refused),
        cmocka_unit_test(ten_thousand_tables_can_have_sections),
        cmocka_unit_test(a_kafka_connect_file_is_translated),
    };

    return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
