/* Apart from source.c, so that an adapter can be linked without the others. */
#include "base/memory.h"
#include "source/source.h"

void cdc_catalog_free(cdc_catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++) {
        cdc_relation_clear(&catalog->entries[i].relation);
        cdc_buffer_free(&catalog->entries[i].fingerprint);
        free(catalog->entries[i].partitions.items);
        free(catalog->entries[i].problem);
        cdc_strings_free(&catalog->entries[i].omitted_relations);
    }
    free(catalog->entries);
    *catalog = (cdc_catalog){};
}
