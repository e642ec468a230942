/* Any text is a copybook or is refused with a cause. */
#include "source/file/copybook.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cdc_copybook copybook;
    cdc_flaw flaw = {};

    if (cdc_copybook_parse((cdc_bytes){data, size}, &copybook, &flaw)) {
        for (size_t i = 1; i < copybook.count; i++) {
            const cdc_item *item = copybook.items[i], *parent = item->parent;

            if (item->size == 0 || item->offset < parent->offset ||
                item->offset + item->size * cdc_item_elements(item) > parent->offset + parent->size)
                abort();
        }
    } else if (flaw.line < 1 || flaw.cause[0] == 0) {
        abort();
    }
    cdc_copybook_free(&copybook);
    return 0;
}
