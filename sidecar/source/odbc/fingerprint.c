#include "source/odbc/fingerprint.h"

#include "base/memory.h"
#include "odbc_bookmark.pb-c.h"

enum { FACT_WORDS = 3 };

void cdc_odbc_fingerprint_pack(const cdc_odbc_fact *facts, size_t count, cdc_buffer *out)
{
    Cdcproto__OdbcFingerprint fingerprint = CDCPROTO__ODBC_FINGERPRINT__INIT;

    fingerprint.n_facts = count * FACT_WORDS;
    fingerprint.facts = cdc_allocate(fingerprint.n_facts, sizeof *fingerprint.facts);
    for (size_t i = 0; i < count; i++) {
        fingerprint.facts[i * FACT_WORDS] = facts[i].id;
        fingerprint.facts[i * FACT_WORDS + 1] = facts[i].value << 1 | 1;
    }
    cdc_pack(&fingerprint.base, out);
    free(fingerprint.facts);
}

static bool has_fact(const Cdcproto__OdbcFingerprint *fingerprint, const uint64_t *fact)
{
    for (size_t i = 0; fingerprint != nullptr && i + 1 < fingerprint->n_facts; i += FACT_WORDS)
        if (fingerprint->facts[i] == fact[0] && fingerprint->facts[i + 1] == fact[1])
            return true;
    return false;
}

void cdc_odbc_fingerprint_compare(void *, const cdc_table_history *history, const cdc_catalog_entry *entry,
                                  cdc_table_change *change)
{
    Cdcproto__OdbcFingerprint *previous =
        cdcproto__odbc_fingerprint__unpack(nullptr, history->fingerprint.size, history->fingerprint.data);
    Cdcproto__OdbcFingerprint *current =
        cdcproto__odbc_fingerprint__unpack(nullptr, entry->fingerprint.size, entry->fingerprint.data);

    for (size_t i = 0; i < current->n_facts; i += FACT_WORDS)
        if (!has_fact(previous, &current->facts[i]))
            cdc_table_change_require(change, CDC_SCOPE_TABLE,
                                     current->facts[i] == CDC_ODBC_START_FACT
                                         ? "its changes start at a new position"
                                         : "a column was added, or its type has changed");
    cdcproto__odbc_fingerprint__free_unpacked(previous, nullptr);
    cdcproto__odbc_fingerprint__free_unpacked(current, nullptr);
}
