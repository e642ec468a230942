/* Any bytes are read as events that stay inside them, or are refused with a cause. */
#include <stdlib.h>

#include "source/postgres/frame.h"

static void expect_inside(cdc_bytes part, cdc_bytes whole)
{
    if (part.size > 0 && (part.data < whole.data || part.data + part.size > whole.data + whole.size))
        abort();
}

static bool read_change(const cdc_pg_event *event, cdc_error *error)
{
    cdc_buffer list = {};
    cdc_bytes rest = event->body;
    uint32_t column = 0;
    uint64_t size = 0;
    bool ok = cdc_pg_collect_caveats(event->body, &list, error);

    for (size_t i = 0; i < list.size / sizeof(cdc_caveat); i++) {
        expect_inside(((const cdc_caveat *)list.data)[i].exact, event->body);
        expect_inside(((const cdc_caveat *)list.data)[i].key_form, event->body);
    }
    while (cdc_pg_take_unchanged(&rest, &column, &size))
        if (!event->has_unchanged)
            abort();
    cdc_buffer_free(&list);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cdc_bytes frames = {data, size};
    cdc_relation relation = {};
    cdc_error error = {};
    cdc_pg_event event;
    bool ok = true;

    while (ok && frames.size > 0 && (ok = cdc_pg_take_event(&frames, &event, &error))) {
        expect_inside(event.body, (cdc_bytes){data, size});
        expect_inside(event.new_row, event.body);
        expect_inside(event.old_row, event.body);
        expect_inside(event.prefix, event.body);
        if (event.type == CDCPROTO__EVENT__EVENT_TABLE)
            ok = cdc_pg_read_table(event.body, &relation, &error);
        else if (event.type == CDCPROTO__EVENT__EVENT_CHANGE)
            ok = read_change(&event, &error);
    }
    if (!ok && strstr(error.message, "malformed") == nullptr)
        abort();
    cdc_relation_clear(&relation);
    return 0;
}
