/* The column policy, with no server: descriptions are written as text or generated. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "codec_support.h"
#include "ledger.pb-c.h"
#include "transform/column_policy.h"

enum { MAX_COLUMNS = 16, SECRET_ATTNUM = 3, SEQUENCE_COUNT = 20000 };

static char *redacted_names[] = {"card"};
static const cdc_config config = {.defaults.record.mask.redact = {redacted_names, 1}};

static cdc_relation parse_relation(const char *columns, uint32_t last_number)
{
    cdc_arena arena = {};
    cdc_table table = CDCPROTO__TABLE__INIT;
    cdc_relation relation = {};

    table.id = 1;
    table.name = "t";
    table.last_number = last_number;
    table.columns = parse_columns(&arena, &columns, &table.n_columns);
    cdc_relation_set(&relation, &table);
    cdc_arena_free(&arena);
    return relation;
}

static cdc_policy *create_policy(void)
{
    cdc_policy *policy = cdc_policy_create();

    cdc_policy_configure(policy, &config);
    return policy;
}

/* Returns "m" for each masked column and "-" for each other, or "ambiguous". Valid until the next call. */
static const char *resolve_masks(cdc_policy *policy, cdc_numbering numbering, const char *columns,
                                 uint32_t last_number, const cdc_table *current)
{
    static char text[MAX_COLUMNS + 1];
    cdc_relation relation = parse_relation(columns, last_number);
    cdc_resolution resolution = {};

    cdc_policy_resolve(policy, &(cdc_policy_table){"origin", &relation, numbering, current}, &resolution);
    memset(text, 0, sizeof text);
    for (size_t i = 0; i < resolution.masks.size; i++)
        text[i] = resolution.masks.data[i] != CDC_MASK_NONE ? 'm' : '-';
    cdc_buffer_free(&resolution.masks);
    cdc_relation_clear(&relation);
    return resolution.is_ambiguous ? "ambiguous" : text;
}

static void a_mask_follows_its_attnum_through_a_restart(void **)
{
    cdc_policy *policy = create_policy(), *restarted = create_policy();
    cdc_relation current = parse_relation("1 id int32, 2 card string", 2);
    cdc_buffer record = {};
    uint64_t key = 0;

    assert_string_equal(
        resolve_masks(policy, CDC_NUMBERING_ATTNUMS, "1 id int32, 2 cc string", 2, current.table), "-m");
    assert_true(cdc_policy_take_record(policy, &key, &record));
    assert_true(cdc_policy_load_record(restarted, cdc_buffer_bytes(&record)));
    assert_string_equal(
        resolve_masks(restarted, CDC_NUMBERING_ATTNUMS, "1 id int32, 2 pan string", 2, nullptr), "-m");
    assert_true(cdc_policy_has_matched(restarted, "t", "card"));
    assert_false(cdc_policy_has_matched(restarted, nullptr, "cc"));
    cdc_buffer_free(&record);
    cdc_relation_clear(&current);
    cdc_policy_free(policy);
    cdc_policy_free(restarted);
}

static void without_attnums_a_rename_is_inferred_from_the_neighbours(void **)
{
    cdc_policy *policy = create_policy();

    resolve_masks(policy, CDC_NUMBERING_NAMES, "1 old string, 2 id int32, 3 card string, 4 note string", 0,
                  nullptr);
    assert_string_equal(resolve_masks(policy, CDC_NUMBERING_NAMES,
                                      "1 id int32, 2 pan string, 3 note string, 4 new string", 0, nullptr),
                        "-m--");
    assert_string_equal(
        resolve_masks(policy, CDC_NUMBERING_NAMES, "1 id int32, 2 note string, 3 new string", 0, nullptr),
        "---");
    assert_true(cdc_policy_has_matched(policy, "t", "card"));
    cdc_policy_free(policy);
}

static void a_dropped_table_accepts_only_added_columns(void **)
{
    cdc_policy *policy = create_policy();

    resolve_masks(policy, CDC_NUMBERING_ATTNUMS, "1 id int32, 2 note string, 3 card string", 3, nullptr);
    assert_string_equal(resolve_masks(policy, CDC_NUMBERING_POSITIONS,
                                      "1 id int32, 2 note string, 3 card string, 4 new string", 0, nullptr),
                        "--m-");
    assert_string_equal(
        resolve_masks(policy, CDC_NUMBERING_POSITIONS, "1 id int32, 2 note string", 0, nullptr), "ambiguous");
    cdc_policy_free(policy);
}

static void an_ambiguous_name_swap_masks_no_third_column(void **)
{
    const char *later = "2 card string, 3 note string, 4 region string, 5 body string, 6 id int32";
    cdc_policy *policy = create_policy();
    cdc_relation current = parse_relation(later, 6);

    resolve_masks(policy, CDC_NUMBERING_ATTNUMS,
                  "1 id int32, 2 card string, 3 note string, 4 region string, 5 body string", 5, nullptr);
    assert_string_equal(
        resolve_masks(policy, CDC_NUMBERING_POSITIONS,
                      "1 id int32, 2 note string, 3 card string, 4 region string, 5 body string", 0,
                      current.table),
        "ambiguous");
    assert_string_equal(resolve_masks(policy, CDC_NUMBERING_ATTNUMS, later, 6, nullptr), "mm---");
    cdc_relation_clear(&current);
    cdc_policy_free(policy);
}

static void a_renamed_column_is_imported_from_the_codec_state(void **)
{
    cdc_policy *policy = create_policy();
    Cdcledger__Memory memory = CDCLEDGER__MEMORY__INIT;
    Cdcledger__Hidden hidden = CDCLEDGER__HIDDEN__INIT;
    cdc_buffer codec_state = {};

    hidden.source = 2;
    hidden.name = "card";
    hidden.latest_name = "pan";
    memory.identity = 1;
    memory.hidden = (Cdcledger__Hidden *[]){&hidden};
    memory.n_hidden = 1;
    cdc_pack(&memory.base, &codec_state);
    cdc_policy_import_codec_state(policy, "origin", 1, "t", cdc_buffer_bytes(&codec_state));
    assert_true(cdc_policy_has_matched(policy, "t", "card"));
    assert_string_equal(resolve_masks(policy, CDC_NUMBERING_ATTNUMS, "1 id int32, 2 iban string", 2, nullptr),
                        "-m");
    cdc_buffer_free(&codec_state);
    cdc_policy_free(policy);
}

static void a_name_in_another_letter_case_is_refused(void **)
{
    cdc_relation relation = parse_relation("1 id int32, 2 Card string", 2);
    cdc_error error;

    assert_false(cdc_rules_check_columns(&config, &relation, &error));
    assert_non_null(strstr(error.message, "names \"card\", but the table's column is \"Card\""));
    cdc_relation_clear(&relation);
}

/* A table under random DDL. A column's index is its attnum, and a dropped column has no name. */
typedef struct {
    const char *names[MAX_COLUMNS + 1];
    bool was_named_card[MAX_COLUMNS + 1];
    uint32_t last_attnum;
} table_model;

static uint32_t draw_number(uint64_t *seed, uint32_t limit)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 33) % limit;
}

/* Each step drops a column, adds one, or gives one a name; a column that had that name gets the other's. */
static void apply_random_ddl(table_model *model, uint64_t *seed)
{
    static const char *const names[] = {"a", "b", "c", "d", "e", "f", "card"};

    for (uint32_t steps = draw_number(seed, 5); steps > 0; steps--) {
        uint32_t attnum = 2 + draw_number(seed, model->last_attnum), owner = 0;
        const char *name = names[draw_number(seed, CDC_COUNT_OF(names))];
        bool is_new = attnum > model->last_attnum;

        for (uint32_t i = 1; i <= model->last_attnum; i++)
            owner = model->names[i] != nullptr && strcmp(model->names[i], name) == 0 ? i : owner;
        if (is_new ? owner != 0 : model->names[attnum] == nullptr)
            continue;
        model->last_attnum += is_new;
        if (!is_new && draw_number(seed, 3) == 0) {
            model->names[attnum] = nullptr;
            continue;
        }
        model->names[owner] = model->names[attnum];
        model->names[attnum] = name;
        for (uint32_t i = 1; i <= model->last_attnum; i++)
            model->was_named_card[i] |= model->names[i] != nullptr && strcmp(model->names[i], "card") == 0;
    }
}

static char *format_columns(const table_model *model, bool has_attnums)
{
    cdc_buffer text = {};

    for (uint32_t attnum = 1, position = 0; attnum <= model->last_attnum; attnum++)
        if (model->names[attnum] != nullptr)
            cdc_buffer_format(&text, "%s%u %s string", text.size > 0 ? ", " : "",
                              has_attnums ? attnum : ++position, model->names[attnum]);
    return (char *)cdc_buffer_text(&text);
}

static void positions_never_expose_a_masked_column(void **)
{
    size_t ambiguous_count = 0;

    for (uint64_t sequence = 0; sequence < SEQUENCE_COUNT; sequence++) {
        table_model model = {{nullptr, "id", "a", "card", "b"}, {[SECRET_ATTNUM] = true}, 4};
        uint64_t seed = sequence;
        cdc_policy *policy = create_policy();
        char *earlier = format_columns(&model, true);

        resolve_masks(policy, CDC_NUMBERING_ATTNUMS, earlier, model.last_attnum, nullptr);
        apply_random_ddl(&model, &seed);
        table_model streamed_model = model;
        apply_random_ddl(&model, &seed);
        char *streamed = format_columns(&streamed_model, false), *later = format_columns(&model, true);
        cdc_relation current = parse_relation(later, model.last_attnum);
        const char *masks = resolve_masks(policy, CDC_NUMBERING_POSITIONS, streamed, 0, current.table);
        bool is_ambiguous = strcmp(masks, "ambiguous") == 0;

        ambiguous_count += is_ambiguous;
        for (uint32_t attnum = 1, index = 0; !is_ambiguous && attnum <= streamed_model.last_attnum;
             attnum++) {
            if (streamed_model.names[attnum] == nullptr)
                continue;
            bool is_masked = masks[index++] == 'm';
            if (is_masked ? !model.was_named_card[attnum] && attnum <= 4 : attnum == SECRET_ATTNUM)
                fail_msg("masks %s for (%s) between (%s) and (%s)", masks, streamed, earlier, later);
        }
        cdc_relation_clear(&current);
        cdc_policy_free(policy);
        free(earlier);
        free(streamed);
        free(later);
    }
    assert_in_range(ambiguous_count, 1, SEQUENCE_COUNT / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mask_follows_its_attnum_through_a_restart),
        cmocka_unit_test(without_attnums_a_rename_is_inferred_from_the_neighbours),
        cmocka_unit_test(a_dropped_table_accepts_only_added_columns),
        cmocka_unit_test(an_ambiguous_name_swap_masks_no_third_column),
        cmocka_unit_test(a_renamed_column_is_imported_from_the_codec_state),
        cmocka_unit_test(a_name_in_another_letter_case_is_refused),
        cmocka_unit_test(positions_never_expose_a_masked_column),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
