#include "pipeline/omission_report.h"

#include <xxhash.h>

#include "base/memory.h"
#include "base/order.h"
#include "ops/log.h"

static void describe_omission(const cdc_catalog_entry *entry, size_t index, cdc_error *warning)
{
    cdc_fail(warning, CDC_ERROR_TABLE, "table %s returns rows that its topic omits: those of %s",
             entry->relation.name, entry->omitted_relations.items[index]);
    cdc_hint(warning,
             "A logged child gets its own topic once source.include, source.exclude and any publication "
             "select it. Capture a foreign table on the server that stores it.");
}

void cdc_report_omitted_relations(const cdc_catalog *catalog, cdc_report *report)
{
    for (size_t i = 0; i < catalog->count; i++)
        for (size_t index = 0; index < catalog->entries[i].omitted_relations.count; index++)
            describe_omission(&catalog->entries[i], index,
                              cdc_report_add(report, CDC_FINDING_WARNING, "%s", ""));
}

void cdc_log_new_omitted_relations(const cdc_catalog *catalog, cdc_logged_omissions *logged)
{
    size_t total = 0;

    for (size_t i = 0; i < catalog->count; i++)
        total += catalog->entries[i].omitted_relations.count;
    cdc_logged_omissions current = {cdc_allocate(total + 1, sizeof *current.digests), 0};

    for (size_t i = 0; i < catalog->count; i++) {
        for (size_t index = 0; index < catalog->entries[i].omitted_relations.count; index++) {
            cdc_error warning;

            describe_omission(&catalog->entries[i], index, &warning);
            uint64_t digest = current.digests[current.count++] =
                XXH3_64bits(warning.message, strlen(warning.message));

            if (logged->count == 0 || bsearch(&digest, logged->digests, logged->count, sizeof digest,
                                              cdc_compare_uint64) == nullptr)
                cdc_log_error(CDC_LOG_WARNING, &warning);
        }
    }
    qsort(current.digests, current.count, sizeof *current.digests, cdc_compare_uint64);
    free(logged->digests);
    *logged = current;
}
