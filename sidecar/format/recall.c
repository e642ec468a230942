/* recall.c - reads what the previous codec of the table left in its memory. */
#include <xxhash.h>

#include "format/opening.h"
#include "schema/evolve.h"

enum { MEMORY_VERSION = 1 };

cdc_ledger *cdc_find_ledger(const Cdcledger__Memory *memory, cdc_role role)
{
    for (size_t i = 0; i < memory->n_ledgers; i++)
        if (memory->ledgers[i]->role == role)
            return memory->ledgers[i];
    return nullptr;
}

static bool memory_is_sound(const Cdcledger__Memory *memory)
{
    for (size_t i = 0; i < memory->n_ledgers; i++)
        if (!cdc_tree_is_sound(memory->ledgers[i]->tree))
            return false;
    return true;
}

static bool is_key_role(cdc_role role)
{
    return role == CDC_ROLE_KEY || role == CDC_ROLE_FIRST_KEY || role == CDC_ROLE_RETIRED_KEY;
}

bool cdc_opening_recall(cdc_opening *o)
{
    const cdc_codec_spec *spec = o->spec;
    const char *identity =
        cdc_arena_format(&o->scratch, "%s %llu", spec->origin != nullptr ? spec->origin : "",
                         (unsigned long long)o->table->id);
    Cdcledger__Memory *memory = cdc_arena_unpack(&o->scratch, &cdcledger__memory__descriptor, spec->memory);

    if (memory != nullptr && memory->version > MEMORY_VERSION) {
        cdc_fail(o->error, CDC_ERROR_FATAL, "the state of table %s was written by a later release",
                 o->codec->envelope.table);
        return cdc_hint(o->error, "Run that release of cdcproto, or a later one.");
    }
    if (memory == nullptr || !memory_is_sound(memory) ||
        cdc_arena_copy(&o->scratch, &memory->base) == nullptr) {
        cdc_fail(o->error, CDC_ERROR_TABLE, "the stored field numbers of table %s cannot be read",
                 o->codec->envelope.table);
        return cdc_hint(o->error,
                        "Run `cdcproto drop` and start again: the registry's history gives the numbers.");
    }
    uint64_t digest = o->table->stable_numbers ? XXH3_64bits(identity, strlen(identity)) : 0;
    o->same_table = digest != 0 && digest == memory->identity;
    o->memory = memory;
    memory->version = MEMORY_VERSION;
    memory->identity = digest;
    memory->n_hidden = memory->n_masks = 0; /* the column policy has imported them */
    for (size_t i = 0; i < memory->n_ledgers; i++) {
        /* Keys in another topic need not match these. */
        if (is_key_role(memory->ledgers[i]->role) && strcmp(memory->topic, o->topic) != 0)
            memory->ledgers[i--] = memory->ledgers[--memory->n_ledgers];
        else if (!o->same_table)
            cdc_evolve_unbind(memory->ledgers[i]->tree);
    }
    memory->topic = (char *)o->topic;
    return true;
}

char *cdc_opening_ledger_dialect(cdc_opening *o, cdc_role role)
{
    static const char *const encodings[] = {"protobuf", "avro", "avro-json", "json", "csv"};
    bool delimited =
        role == CDC_ROLE_KEY && o->codec->encoding == CDC_AS_CSV && o->options->csv_delimiter != nullptr;

    return cdc_arena_format(&o->scratch, "%s%s%s", encodings[o->codec->encoding],
                            o->codec->registry != nullptr ? " framed" : "",
                            delimited ? o->options->csv_delimiter : "");
}

cdc_ledger *cdc_opening_ledger_for(cdc_opening *o, cdc_role role, char *subject)
{
    cdc_ledger *ledger = cdc_find_ledger(o->memory, role);
    char *dialect = cdc_opening_ledger_dialect(o, role);

    if (ledger == nullptr) {
        ledger = cdc_arena_allocate(&o->scratch, 1, sizeof *ledger);
        cdcledger__ledger__init(ledger);
        CDC_PUSH(&o->scratch, o->memory, ledgers, ledger);
    }
    /* Printed records have no readers of an earlier version, so they follow the table. */
    if (o->spec->mode == CDC_CODEC_PRINT || strcmp(ledger->dialect, dialect) != 0 ||
        (role != CDC_ROLE_KEY && strcmp(ledger->subject, subject) != 0)) {
        cdcledger__ledger__init(ledger);
        ledger->tree = cdc_tree_new(&o->scratch, "");
    }
    ledger->role = role;
    ledger->subject = subject;
    ledger->dialect = dialect;
    return ledger;
}
