/* Any file gives a configuration or an error, and nothing leaks either way. */
#include <stdlib.h>

#include "config/document.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char *const environment[] = {"WORD=text", nullptr};
    cdc_error error = {};

    /* Keys that end in "file" open the path that they are given, and escapes could spell one. */
    for (size_t i = 0; i < size; i++)
        if (data[i] == 'F' || data[i] == '\\' ||
            (data[i] == 'f' && i > 0 && strchr("_-", data[i - 1]) != nullptr) || data[i] == 0)
            return -1;

    cdc_settings *settings = cdc_settings_new();
    cdc_settings_next_layer(settings);
    if (!cdc_document_apply((cdc_bytes){data, size}, "fuzz.yaml", environment, settings, &error) &&
        error.message[0] == 0)
        abort();
    cdc_config_free(cdc_settings_finish(settings));
    return 0;
}
