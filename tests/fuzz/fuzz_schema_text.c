/* Any text that a registry returns is a schema or is refused. A schema can be printed and parsed again, can
 * be evolved, and can read any bytes. The input is the text, a zero byte, then a record. */
#include "base/memory.h"
#include "format/writers.h"
#include "schema/evolve.h"

static void read_record(cdc_arena *arena, const cdc_dialect *dialect, const cdc_tree *tree, cdc_bytes record)
{
    cdc_tree_plan_context context = {};
    cdc_tree_plan *plan = cdc_tree_plan_new(arena, tree, CDC_PLAN_AS_WRITTEN, &context);
    cdc_buffer json = {};

    if (dialect == &cdc_dialect_avro) {
        cdc_avro_to_json(plan, record, CDC_AVRO_FOR_PEOPLE, &json);
    } else {
        cdc_tree_plan_load(plan, record);
        cdc_json_write_key(plan, &json);
    }
    cdc_buffer_free(&json);
    cdc_tree_plan_context_free(&context);
}

static void evolve(cdc_arena *arena, const cdc_dialect *dialect, const cdc_tree *version)
{
    cdc_tree *wanted = cdc_tree_new(arena, "p"), *held = cdc_tree_new(arena, "");
    cdc_evolution evolution = {.arena = arena, .dialect = dialect, .wanted = wanted};

    cdc_tree_add_message(arena, wanted, "Change");
    cdc_tree_add_input(arena, cdc_tree_add_field(arena, wanted->messages[0], "meta", 1, CDC_TYPE_INT64));
    cdc_evolve_absorb(&evolution, held, version, 1);
    if (!cdc_tree_is_sound(held))
        return;
    cdc_evolve_bind(
        &evolution, held,
        (cdc_binding){cdc_evolve_names_match(&evolution, version) ? version : nullptr, true, true});
    cdc_evolve_fit(&evolution, held, version, CDC_EDITS_ALL);
    cdc_evolve_shape(&evolution, held, CDC_EDITS_ALL);
    if (cdc_evolve_shape(&evolution, held, CDC_EDITS_ALL))
        abort(); /* the same table must never ask for a second change */
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const cdc_dialect *const dialects[] = {&cdc_dialect_protobuf, &cdc_dialect_avro,
                                           &cdc_dialect_json_schema};
    cdc_arena arena = {};
    const char *text = cdc_arena_text(&arena, (cdc_bytes){data, size});
    size_t record_at = strlen(text) < size ? strlen(text) + 1 : size;

    for (size_t i = 0; i < CDC_COUNT_OF(dialects); i++) {
        const cdc_tree *tree = dialects[i]->parse(&arena, text);
        cdc_buffer printed = {};

        if (tree == nullptr)
            continue;
        dialects[i]->print(tree, &printed);
        dialects[i]->parse(&arena, cdc_buffer_text(&printed));
        cdc_buffer_free(&printed);
        read_record(&arena, dialects[i], tree, (cdc_bytes){data + record_at, size - record_at});
        evolve(&arena, dialects[i], tree);
    }
    cdc_arena_free(&arena);
    return 0;
}
