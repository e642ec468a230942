#include "source/source.h"

#include "base/memory.h"
#include "source/file/file.h"
#include "source/odbc/odbc.h"
#include "source/postgres/postgres.h"

static const cdc_source_ops *const adapters[] = {&cdc_postgres_source, &cdc_file_source, &cdc_odbc_source};

bool cdc_source_open(cdc_source *source, const cdc_config *config, cdc_error *error)
{
    const char *url = config->source.url;

    *source = (cdc_source){};
    for (size_t i = 0; url != nullptr && i < CDC_COUNT_OF(adapters); i++) {
        for (const char *const *scheme = adapters[i]->schemes; *scheme != nullptr; scheme++) {
            if (strncmp(url, *scheme, strlen(*scheme)) == 0) {
                *source = (cdc_source){adapters[i], adapters[i]->open(config, error)};
                return source->self != nullptr;
            }
        }
    }
    cdc_fail(error, CDC_ERROR_CONFIG,
             url == nullptr ? "no source is given" : "source.url is of no known kind");
    return cdc_hint(
        error,
        "Set source.url, or pass --source: it starts with postgresql://, odbc: or file:, in lower case.");
}

void cdc_source_close(cdc_source *source)
{
    if (source->self != nullptr)
        source->ops->close(source->self);
    *source = (cdc_source){};
}
