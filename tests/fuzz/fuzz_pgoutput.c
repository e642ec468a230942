/* Any pgoutput messages become frames that the sidecar can read, or are refused with a cause.
 * The input is a series of messages, each after its size in two bytes. */
#include <stdlib.h>

#include "base/memory.h"
#include "source/postgres/pgoutput.h"
#include "types.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-*,readability-*,misc-use-internal-linkage): the linker's
 * --wrap */
bool __wrap_cdc_pg_describe(cdc_pg_connection *, cdc_pg_text *, const cdc_config *, uint32_t,
                            cdc_pg_tables *tables, cdc_error *)
{
    *tables = (cdc_pg_tables){}; /* the table has been dropped */
    return true;
}

/* Bit 0 of a column's modifier makes it an array, and bit 1 an enum. */
bool __wrap_cdc_pg_describe_types(cdc_pg_connection *, const char *pairs, cdc_column **columns,
                                  cdc_pg_type_traits *traits, cdc_error *)
{
    for (char *rest = strchr(pairs + 1, '{'); rest != nullptr; rest = strchr(rest, '{'), columns++) {
        (*columns)->type_oid = (uint32_t)strtoul(rest + 1, &rest, 10);
        int32_t modifier = (int32_t)strtol(rest + 1, &rest, 10);
        bool is_enum = modifier > 0 && (modifier & 2) != 0;

        if (modifier > 0 && (modifier & 1) != 0)
            (*columns)->shape = CDCPROTO__SHAPE__SHAPE_ARRAY;
        cdc_pg_describe_type(*columns, -1);
        *traits++ = (cdc_pg_type_traits){.delimiter = ',', .is_enum = is_enum, .is_alterable = is_enum};
    }
    return true;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-*,readability-*,misc-use-internal-linkage) */

static void check_frames(cdc_bytes frames)
{
    cdc_error error = {};
    cdc_pg_event event;

    /* An LSN of zero is left to the frame reader to refuse. */
    while (frames.size > 0)
        if (!cdc_pg_take_event(&frames, &event, &error) && event.type != CDCPROTO__EVENT__EVENT_BEGIN &&
            event.type != CDCPROTO__EVENT__EVENT_COMMIT)
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cdc_config config = {.name = "fuzz", .messages.prefixes = {&(char *){"outbox"}, 1}};
    cdc_error error = {};
    cdc_pg pg = {.config = &config,
                 .text = cdc_pg_text_open("UTF8", &error),
                 .pgoutput = cdc_allocate(1, sizeof(cdc_pgoutput)),
                 .observations = cdc_pg_observations_new()};
    cdc_pgoutput_reader input = {.rest = {data, size}};
    cdc_buffer frames = {};
    bool ok = true;

    while (ok && input.rest.size > 0 && !input.failed) {
        cdc_bytes message = cdc_pgoutput_bytes(&input, cdc_pgoutput_number(&input, 2));
        uint8_t *copy = cdc_reallocate(nullptr, message.size + (message.size == 0)); /* ASan guards its end */

        memcpy(copy, message.data, message.size);
        frames.size = 0;
        ok = cdc_pgoutput_translate(&pg, (cdc_bytes){copy, message.size}, &frames, &error);
        if (ok)
            check_frames(cdc_buffer_bytes(&frames));
        else if (error.message[0] == 0)
            abort();
        free(copy);
    }
    cdc_buffer_free(&frames);
    cdc_pg_observations_free(pg.observations);
    cdc_pgoutput_free(pg.pgoutput);
    cdc_pg_text_close(pg.text);
    return 0;
}
