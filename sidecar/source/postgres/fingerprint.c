#include "source/postgres/fingerprint.h"

#include <xxhash.h>

#include "base/memory.h"
#include "types.h"

typedef Cdcfingerprint__Column column_facts;
typedef Cdcfingerprint__Leaf leaf_facts;
typedef Cdcfingerprint__TypePart type_facts;

typedef struct {
    const cdc_pg_fingerprint *previous, *current;
    const cdc_table *table;
    const cdc_table_history *history;
    const cdc_pg_evidence *evidence;
    cdc_pg_observation_list observed; /* of this table */
    bool uses_pgoutput;
    /* Set by compare_columns. "Updated" columns have a new pg_attribute row, for whatever reason. */
    size_t kept_count, updated_count, added_count, dropped_count;
    cdc_table_change *change;
} comparison;

uint64_t cdc_pg_digest_text(cdc_bytes text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text.data, text.size, seed) & INT64_MAX;
}

column_facts cdc_pg_fingerprint_column(const cdc_column *column)
{
    column_facts facts = CDCFINGERPRINT__COLUMN__INIT;

    facts.number = column->number;
    facts.name_digest = cdc_pg_digest_text(cdc_text_bytes(column->name), 0);
    facts.kind = column->kind;
    /* Some casts need no rewrite and yet change the text, as from cidr to inet. */
    if (column->kind == CDCPROTO__KIND__KIND_STRING && cdc_pg_type_of(column->type_oid) == CDC_PG_OTHER)
        facts.text_type_oid = column->type_oid;
    if (cdc_pg_type_of(column->type_oid) == CDC_PG_MONEY)
        facts.money_scale_offset = column->scale - 2;
    return facts;
}

static uint64_t extend_digest(uint64_t digest, const column_facts *column)
{
    const uint64_t words[] = {column->name_digest, column->kind, column->text_type_oid};

    return column->kind == 0 ? digest : XXH3_64bits_withSeed(words, sizeof words, digest);
}

uint64_t cdc_pg_digest_columns(const cdc_table *table)
{
    uint64_t digest = 0;

    for (size_t i = 0; i < table->n_columns; i++) {
        column_facts facts = cdc_pg_fingerprint_column(table->columns[i]);

        digest = extend_digest(digest, &facts);
    }
    return digest;
}

/* Columns, leaves and type parts are messages whose first member, by which they are ordered, is a uint32. */
static_assert(offsetof(column_facts, number) == sizeof(ProtobufCMessage) &&
              offsetof(leaf_facts, oid) == sizeof(ProtobufCMessage) &&
              offsetof(type_facts, oid) == sizeof(ProtobufCMessage));

static int compare_with_id(const void *id, const void *element)
{
    uint32_t left = *(const uint32_t *)id;
    uint32_t right = *(const uint32_t *)(*(const ProtobufCMessage *const *)element + 1);

    return (left > right) - (left < right);
}

static const void *find_by_id(const void *messages, size_t count, uint32_t id)
{
    void *const *found = count > 0 ? bsearch(&id, messages, count, sizeof(void *), compare_with_id) : nullptr;

    return found != nullptr ? *found : nullptr;
}

static bool has_observation(cdc_pg_observation_list list, cdc_pg_observation_kind kind)
{
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].kind == kind)
            return true;
    return false;
}

/* The plugin reports the enum labels and composite types that were altered, and detached partitions. */
static bool was_reported_altered(const comparison *c, uint32_t oid)
{
    return has_observation(cdc_pg_observations_find(c->evidence->observations, oid),
                           CDCPG__OBSERVATION_KIND__ALTERED);
}

#define REQUIRE_RESYNC(c, ...) cdc_table_change_require((c)->change, CDC_SCOPE_TABLE, __VA_ARGS__)

static bool had_name(const cdc_pg_fingerprint *fingerprint, uint64_t name_digest)
{
    for (size_t i = 0; i < fingerprint->n_columns; i++)
        if (fingerprint->columns[i]->name_digest == name_digest)
            return true;
    return false;
}

static void compare_column(comparison *c, const column_facts *previous, const column_facts *current)
{
    const cdc_column *described = cdc_column_by_number(c->table, current->number);

    c->added_count += previous == nullptr;
    c->kept_count += previous != nullptr;
    c->updated_count += previous != nullptr && previous->xmin != current->xmin;
    if (described == nullptr)
        return;
    if (previous == nullptr && current->may_have_default)
        REQUIRE_RESYNC(c, "column %s was added with a default", described->name);
    else if (previous == nullptr && c->uses_pgoutput && had_name(c->previous, current->name_digest))
        REQUIRE_RESYNC(c, "a new column has taken the name %s", described->name);
    else if (previous != nullptr && previous->kind == 0)
        REQUIRE_RESYNC(c, "column %s is no longer generated", described->name);
    else if (previous != nullptr && c->uses_pgoutput && previous->name_digest != current->name_digest)
        REQUIRE_RESYNC(c, "a column was renamed to %s, and pgoutput identifies columns by name",
                       described->name);
    else if (previous != nullptr &&
             (previous->kind != current->kind || previous->text_type_oid != current->text_type_oid))
        REQUIRE_RESYNC(c, "the type of column %s has changed", described->name);
    else if (previous != nullptr && previous->money_scale_offset != current->money_scale_offset)
        REQUIRE_RESYNC(c, "lc_monetary gives column %s another number of decimals", described->name);
}

static void compare_columns(comparison *c)
{
    for (size_t i = 0; i < c->current->n_columns; i++)
        compare_column(
            c, find_by_id(c->previous->columns, c->previous->n_columns, c->current->columns[i]->number),
            c->current->columns[i]);
    /* This counts the columns that were added and dropped again, too. */
    c->dropped_count = c->previous->n_columns - c->kept_count +
                       (c->current->last_number - c->previous->last_number - c->added_count);
}

/* True for the previous columns, and for the current ones without any number of those that were added. */
static bool is_expected_column_list(const comparison *c, uint64_t observed_digest)
{
    uint64_t digest = 0;

    for (size_t i = 0; i < c->previous->n_columns; i++)
        digest = extend_digest(digest, c->previous->columns[i]);
    if (digest == observed_digest)
        return true;
    digest = 0;
    for (size_t i = 0; i < c->current->n_columns; i++) {
        digest = extend_digest(digest, c->current->columns[i]);
        if (digest == observed_digest && i + 1 >= c->kept_count)
            return true;
    }
    return false;
}

static void check_streamed_columns(comparison *c)
{
    /* After a drop, the same list of names can stand for other columns. */
    bool is_ambiguous = c->dropped_count > 0 && c->added_count + c->updated_count > 0;

    for (size_t i = 0; i < c->observed.count; i++)
        if (c->observed.items[i].kind == CDCPG__OBSERVATION_KIND__COLUMNS &&
            (is_ambiguous || !is_expected_column_list(c, c->observed.items[i].digest)))
            REQUIRE_RESYNC(c, "rows were published while its columns may have had other names or types");
}

static bool has_label(const cdc_pg_fingerprint *fingerprint, uint64_t label_digest)
{
    for (size_t i = 0; label_digest != 0 && i < fingerprint->n_types; i++)
        if (fingerprint->types[i]->label_digest == label_digest)
            return true;
    return false;
}

static void compare_types(comparison *c)
{
    size_t new_count = 0;

    for (size_t i = 0; i < c->current->n_types; i++) {
        const type_facts *current = c->current->types[i];
        const type_facts *previous = find_by_id(c->previous->types, c->previous->n_types, current->oid);

        new_count += previous == nullptr;
        /* The plugin does not report a change to a table's row type. */
        if (previous != nullptr
                ? previous->definition_digest != current->definition_digest
                : (current->is_row_type && !c->uses_pgoutput) || was_reported_altered(c, current->oid))
            REQUIRE_RESYNC(c, "an enum label or a composite type that it uses was altered");
    }
    /* The catalog does not show whether a new label had another name. A single one cannot have been swapped.
     */
    const cdc_pg_fingerprint *proved = new_count == 1 ? c->current : c->previous;
    for (size_t i = 0; new_count > 0 && i < c->observed.count; i++)
        if (c->observed.items[i].kind == CDCPG__OBSERVATION_KIND__VALUE &&
            !has_label(proved, c->observed.items[i].digest))
            REQUIRE_RESYNC(c, "rows were published with a new enum label or composite type, which may have "
                              "been altered since");
}

static void check_new_partition(comparison *c, const leaf_facts *leaf)
{
    bool was_published = cdc_ids_contain(c->history->partitions, leaf->oid);
    bool has_new_file = c->uses_pgoutput && leaf->filenode != leaf->oid;
    bool may_have_been_detached = c->uses_pgoutput ? leaf->was_attached : was_reported_altered(c, leaf->oid);

    /* The topic may hold rows that the partition has lost, so reading it alone would not do. */
    if (was_published && (has_new_file || may_have_been_detached))
        REQUIRE_RESYNC(c, "a new partition (OID %u) may have been detached, truncated or unlogged",
                       leaf->oid);
    else if (has_new_file || (leaf->was_attached &&
                              (was_published || !cdc_ids_contain(c->evidence->empty_partitions, leaf->oid))))
        cdc_table_change_require_partition(c->change, leaf->oid);
}

static void check_new_file(comparison *c, const leaf_facts *leaf)
{
    const Cdcfingerprint__Membership *previous = c->previous->membership, *current = c->current->membership;

    if (leaf->was_truncated) {
        if (c->uses_pgoutput && c->current->is_partitioned)
            cdc_table_change_require(c->change, CDC_SCOPE_KEYS, "a partition (OID %u) was truncated",
                                     leaf->oid);
    } else if (c->added_count > 0) {
        /* A rewrite erases the sign that a new column had a default. */
        REQUIRE_RESYNC(c, "a column was added and the table was rewritten");
    } else if (!c->uses_pgoutput) {
        return; /* the plugin reports each rewrite that changes values */
    } else if (c->current->is_partitioned || c->updated_count > 0) {
        REQUIRE_RESYNC(c, "it was rewritten, which may have changed its values");
    } else if (current->is_implicit &&
               (current->toast_oid == 0 || current->toast_oid != previous->toast_oid)) {
        /* SET LOGGED replaces the TOAST table, which VACUUM FULL keeps. */
        REQUIRE_RESYNC(c, "it was rewritten, and may have been unlogged");
    }
}

static void compare_leaves(comparison *c)
{
    for (size_t i = 0; i < c->current->n_leaves; i++) {
        const leaf_facts *current = c->current->leaves[i];
        const leaf_facts *previous = find_by_id(c->previous->leaves, c->previous->n_leaves, current->oid);

        if (previous == nullptr)
            check_new_partition(c, current);
        else if (previous->attachment_digest != current->attachment_digest)
            REQUIRE_RESYNC(c, "a partition (OID %u) was detached and attached again", current->oid);
        if (previous != nullptr ? previous->filenode != current->filenode
                                : current->filenode != current->oid && c->added_count > 0)
            check_new_file(c, current);
    }
}

static void compare_publication(comparison *c)
{
    const Cdcfingerprint__Membership *previous = c->previous->membership, *current = c->current->membership;

    if (previous->digest != current->digest || previous->schema_entry_oid != current->schema_entry_oid)
        REQUIRE_RESYNC(c, "its publication, or its membership in it, has changed");
    if (has_observation(c->observed, CDCPG__OBSERVATION_KIND__SKIPPED))
        REQUIRE_RESYNC(c, "it was changed while it was not captured");
    /* ATTACH PARTITION and DETACH PARTITION each update every column. */
    if (c->kept_count > 0 && c->updated_count == c->kept_count)
        REQUIRE_RESYNC(c, "it may have been a partition of another table");
    /* Under REPLICA IDENTITY FULL the stream does not say which columns were unique. */
    if (c->previous->primary_key_oid != c->current->primary_key_oid && c->current->primary_key_oid != 0 &&
        has_observation(c->observed, CDCPG__OBSERVATION_KIND__FULL_IDENTITY))
        REQUIRE_RESYNC(c, "its primary key was replaced under REPLICA IDENTITY FULL");
}

static void compare_fingerprints(comparison *c)
{
    c->uses_pgoutput = c->current->membership != nullptr;
    if (c->previous->version != CDC_PG_FINGERPRINT_VERSION ||
        c->previous->last_number > c->current->last_number ||
        (c->previous->membership != nullptr) != c->uses_pgoutput) {
        REQUIRE_RESYNC(c, "its stored fingerprint is from another release, table or plugin");
        return;
    }
    if (c->previous->row_type_xmin != c->current->row_type_xmin)
        REQUIRE_RESYNC(c,
                       "its name, schema or owner has changed, so it may not have been captured for a while");
    compare_columns(c);
    compare_types(c);
    compare_leaves(c);
    if (c->uses_pgoutput) {
        check_streamed_columns(c);
        compare_publication(c);
    }
}

static cdc_pg_fingerprint *unpack_fingerprint(cdc_bytes bytes)
{
    return cdcfingerprint__table__unpack(nullptr, bytes.size, bytes.data);
}

void cdc_pg_fingerprint_compare(const cdc_table_history *history, const cdc_catalog_entry *entry,
                                const cdc_pg_evidence *evidence, cdc_table_change *change)
{
    cdc_bytes packed = cdc_buffer_bytes(&entry->fingerprint);
    comparison c = {.table = entry->relation.table,
                    .history = history,
                    .evidence = evidence,
                    .observed =
                        cdc_pg_observations_find(evidence->observations, (uint32_t)entry->relation.table->id),
                    .change = change};

    if (c.observed.count == 0 && cdc_bytes_equal(history->fingerprint, packed))
        return;
    cdc_pg_fingerprint *previous = unpack_fingerprint(history->fingerprint),
                       *current = unpack_fingerprint(packed);
    if (previous != nullptr && previous->n_marks > 0) {
        cdc_pg_fingerprint *migrated = unpack_fingerprint(packed);

        cdc_pg_fingerprint_migrate(migrated, previous->marks, previous->n_marks);
        cdcfingerprint__table__free_unpacked(previous, nullptr);
        previous = migrated;
    }
    c.previous = previous != nullptr ? previous : &(cdc_pg_fingerprint)CDCFINGERPRINT__TABLE__INIT;
    c.current = current;
    compare_fingerprints(&c);
    cdcfingerprint__table__free_unpacked(previous, nullptr);
    cdcfingerprint__table__free_unpacked(current, nullptr);
}

void cdc_pg_fingerprint_list_attached(const cdc_catalog_entry *entry, cdc_ids *partitions)
{
    if (entry->partitions.count == 0)
        return;
    cdc_pg_fingerprint *fingerprint = unpack_fingerprint(cdc_buffer_bytes(&entry->fingerprint));

    for (size_t i = 0; i < fingerprint->n_leaves; i++)
        if (fingerprint->leaves[i]->was_attached)
            cdc_ids_add(partitions, fingerprint->leaves[i]->oid);
    cdcfingerprint__table__free_unpacked(fingerprint, nullptr);
}
