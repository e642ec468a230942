#include "ops/json_lossy.h"

#include "base/memory.h"

json_t *cdc_json_lossy(const char *text)
{
    json_t *string = json_string(text);

    if (string != nullptr)
        return string;

    char *ascii = cdc_copy_text(text);
    for (char *byte = ascii; *byte != 0; byte++)
        if ((unsigned char)*byte >= 0x80)
            *byte = '?';
    string = json_string(ascii);
    free(ascii);
    return string;
}
