#include "cli/syntax.h"

const cdc_command cdc_commands[] = {
    {"run", "", 0, 0, cdc_command_run, "Publish the tables' rows, then their changes",
     "Makes the checks of `check`, reads the tables, and streams their changes until SIGTERM or SIGINT. With "
     "no brokers it prints JSON lines, from a temporary slot that leaves nothing behind.",
     "--source postgresql://cdc@db/shop --brokers kafka:9092 --registry http://registry:8081"},
    {"check", "", 0, 0, cdc_command_check, "Test the set-up, and say how to mend it",
     "Tests the server, privileges, tables, Kafka and the registry, and changes nothing. Lists every problem "
     "with the statement that fixes it, and the registry's verdict on each schema.",
     "-c shop.yaml"},
    {"schema", " TABLE", 1, 1, cdc_command_schema, "Print a table's schema",
     "Prints the schema of the table's records.", "-c shop.yaml public.invoice"},
    {"tail", " TOPIC", 1, 1, cdc_command_tail, "Print a topic's records as JSON lines",
     "Decodes the topic's committed records and prints one to a line. It needs no source.",
     "--brokers kafka:9092 --registry http://registry:8081 shop.public.invoice"},
    {"verify", " [TABLE...]", 0, SIZE_MAX, cdc_command_verify, "Compare topics with their tables",
     "Compares each table, or those named, with its topic while writes go on. Names the keys that differ, "
     "and "
     "exits with 1 if any do.",
     "-c shop.yaml public.invoice"},
    {"resync", " TABLE...", 1, SIZE_MAX, cdc_command_resync, "Have the pipeline read tables again",
     "Asks the running pipeline, through its state topic, to read the tables again.",
     "-c shop.yaml public.invoice"},
    {"status", "", 0, 0, cdc_command_status, "Show position, lag and snapshot progress",
     "Shows the stored position, the lag, the WAL that the slot retains, and the progress of each resync.",
     "-c shop.yaml --json"},
    {"drop", "", 0, 0, cdc_command_drop, "Remove the pipeline's slot and state",
     "Removes the replication slot and the stored state, after asking. The tables' topics stay.",
     "-c shop.yaml"},
    {},
};

#define SWITCH(field) CDC_FLAG_SWITCH, .offset = offsetof(cdc_arguments, field)
#define SHORT_FOR(option, placeholder) CDC_FLAG_OPTION, .key = (option), .value = (placeholder)

const cdc_flag cdc_flags[] = {
    {"until-caught-up", "run", "Exit once all that was committed at the start is delivered",
     SWITCH(until_caught_up)},
    {"recover", "run", "After a gap or a table error, pass over what is lost and resync", SWITCH(recover)},
    {"register", "check", "Register the schemas", SWITCH(register_schemas)},
    {"key", "schema", "Print the key's schema, not the value's", SWITCH(key)},
    {"escaped", "schema", "Print it as a JSON string, for the registry's API", SWITCH(escaped)},
    {"compact", "schema", "Print it on one line", SWITCH(compact)},
    {"follow", "tail", "Wait for more records at the end", SWITCH(follow), .letter = 'f'},
    {"repair", "verify", "Resync the tables that differ", SWITCH(repair)},
    {"json", "status", "Print JSON", SWITCH(json)},
    {"yes", "drop", "Do not ask", SWITCH(yes), .letter = 'y'},
    {"config", nullptr, "Read a YAML or JSON file (default: $CDCPROTO_CONFIG)", CDC_FLAG_CONFIG, 'c',
     .value = "FILE"},
    {"name", nullptr, "The pipeline's name (default: cdcproto)", SHORT_FOR("name", "NAME")},
    {"source", nullptr, "What to read: postgresql://..., odbc:... or file:...",
     SHORT_FOR("source.url", "URL")},
    {"brokers", nullptr, "Kafka's brokers, separated by commas", SHORT_FOR("kafka.brokers", "HOST:PORT")},
    {"registry", nullptr, "The Schema Registry", SHORT_FOR("registry.url", "URL")},
    {"set", nullptr, "Set any option; `cdcproto help options` lists them", CDC_FLAG_SET,
     .value = "KEY=VALUE"},
    {"help", nullptr, "Show this help", CDC_FLAG_HELP, .letter = 'h'},
    {},
};
