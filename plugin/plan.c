#include "plan.h"

#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "describe.h"
#include "projection.h"
#include "money.h"

enum { NEVER_CURRENT = 0, FEW_PLANS = 1024 };

struct cdc_plans {
    HTAB *by_relation;
    cdc_plan *latest;
    uint64 generation, rechecks;
    long prune_above;
    const cdc_options *options;
    cdc_charset *charset;
    MemoryContext memory;
    MemoryContextCallback on_reset;
};

/* Invalidation callbacks cannot be removed, so they find the cache here. They may run in the middle of a
 * row, and so only mark plans stale. */
static cdc_plans *live_plans;

static void invalidate_relation(Datum unused, Oid relation)
{
    if (live_plans == nullptr)
        return;
    cdc_plan *plan = hash_search(live_plans->by_relation, &relation, HASH_FIND, nullptr);

    if (!OidIsValid(relation) || (plan != nullptr && plan->has_partitions))
        live_plans->generation++;
    else if (plan != nullptr)
        plan->generation = NEVER_CURRENT;
}

static void invalidate_schemas(Datum unused, int cache, uint32 hash)
{
    if (live_plans != nullptr)
        live_plans->generation++;
}

static void forget(void *plans)
{
    if (live_plans == plans)
        live_plans = nullptr;
}

cdc_plans *cdc_plans_create(const cdc_options *options, cdc_charset *charset)
{
    static bool registered;
    HASHCTL layout = {.keysize = sizeof(Oid), .entrysize = sizeof(cdc_plan), .hcxt = CurrentMemoryContext};
    cdc_plans *plans = palloc(sizeof *plans);

    *plans = (cdc_plans){
        .by_relation = hash_create("cdcproto plans", 128, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
        .generation = NEVER_CURRENT + 1,
        .prune_above = FEW_PLANS,
        .options = options,
        .charset = charset,
        .memory = CurrentMemoryContext,
        .on_reset = {.func = forget, .arg = plans},
    };
    /* An error skips the shutdown callback, but not this one. */
    MemoryContextRegisterResetCallback(plans->memory, &plans->on_reset);
    if (!registered) {
        CacheRegisterRelcacheCallback(invalidate_relation, 0);
        CacheRegisterSyscacheCallback(NAMESPACEOID, invalidate_schemas, 0);
        registered = true;
    }
    live_plans = plans;
    return plans;
}

cdc_plan *cdc_plans_entry(cdc_plans *plans, Oid relation)
{
    bool found = false;
    cdc_plan *plan = hash_search(plans->by_relation, &relation, HASH_ENTER, &found);

    if (!found)
        *plan = (cdc_plan){.relation = relation};
    return plan;
}

void cdc_plans_recheck(cdc_plans *plans)
{
    plans->rechecks++;
}

void cdc_plans_prune(cdc_plans *plans)
{
    HASH_SEQ_STATUS scan;

    if (hash_get_num_entries(plans->by_relation) <= plans->prune_above)
        return;
    hash_seq_init(&scan, plans->by_relation);
    for (cdc_plan *plan = hash_seq_search(&scan); plan != nullptr; plan = hash_seq_search(&scan)) {
        if (plan->generation == plans->generation || plan->has_partitions)
            continue;
        if (plan->memory != nullptr)
            MemoryContextDelete(plan->memory);
        cdc_buffer_free(&plan->description);
        hash_search(plans->by_relation, &plan->relation, HASH_REMOVE, nullptr);
    }
    plans->latest = nullptr;
    plans->prune_above = FEW_PLANS + 2 * hash_get_num_entries(plans->by_relation);
}

Relation cdc_open_relation(Oid oid)
{
    Relation relation = RelationIdGetRelation(oid);

    if (relation == nullptr)
        elog(ERROR, "could not open relation with OID %u", oid);
    return relation;
}

/* A partition that is being detached concurrently has no ancestors, and is its own root. */
static Oid find_root(cdc_plans *plans, Relation relation)
{
    Oid root = RelationGetRelid(relation);
    List *ancestors = relation->rd_rel->relispartition ? get_partition_ancestors(root) : NIL;

    for (int i = 0; i < list_length(ancestors); i++) {
        root = list_nth_oid(ancestors, i);
        cdc_plans_entry(plans, root)->has_partitions = true;
    }
    return root;
}

/* pg_repack copies a whole table, hidden columns and all, into its schema, and does not claim the copy. */
static bool is_of_extension(Oid root)
{
    Oid schema = get_rel_namespace(root);
    const char *name = get_namespace_name(schema);

    return OidIsValid(getExtensionOfObject(RelationRelationId, root)) ||
           (name != nullptr && strcmp(name, "repack") == 0 &&
            OidIsValid(getExtensionOfObject(NamespaceRelationId, schema)));
}

/* Persistence is not tested: SET LOGGED rewrites a table that is still marked unlogged. */
static bool is_selected(const cdc_plans *plans, Relation root, bool is_extension_member)
{
    Oid oid = RelationGetRelid(root);
    char kind = root->rd_rel->relkind;

    if ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) || oid < FirstNormalObjectId)
        return false;
    char *name = psprintf("%s.%s", cdc_schema_name(root), RelationGetRelationName(root));

    return cdc_is_table_captured(plans->options->include, plans->options->exclude,
                                 cdc_utf8_copy(plans->charset, name), is_extension_member);
}

static void find_output(Oid type, FmgrInfo *output, MemoryContext memory)
{
    Oid function = InvalidOid;
    bool is_varlena = false;

    getTypeOutputInfo(type, &function, &is_varlena);
    fmgr_info_cxt(function, output, memory);
}

static void plan_type(cdc_column_plan *column, Form_pg_attribute attribute, MemoryContext memory)
{
    int32 typmod = attribute->atttypmod;
    Oid type = getBaseTypeAndTypmod(attribute->atttypid, &typmod);

    find_output(type, &column->output, memory);
    column->is_varlena = attribute->attlen == -1;
    /* int2vector and oidvector have elements too, but do not print as arrays. */
    column->is_array = column->output.fn_oid == F_ARRAY_OUT;
    if (column->is_array) {
        type = getBaseTypeAndTypmod(get_element_type(type), &typmod);
        get_typlenbyvalalign(type, &column->element_length, &column->element_by_value,
                             &column->element_alignment);
    }
    find_output(type, &column->element_output, memory);
    column->type_oid = type;
    column->type = cdc_pg_type_of(type);
    if (column->element_output.fn_oid == F_ENUM_OUT)
        column->type = CDC_PG_ENUM;
    else if (column->element_output.fn_addr == textout) /* citext, for one */
        column->type = CDC_PG_TEXT;
    column->value =
        cdc_value_type_of(column->type, column->type == CDC_PG_MONEY ? cdc_money_get_scale() : typmod);
}

static void plan_columns(cdc_plan *plan, Relation relation, Relation root)
{
    TupleDesc columns = RelationGetDescr(root);

    plan->columns = MemoryContextAllocZero(plan->memory, sizeof(cdc_column_plan) * (size_t)columns->natts);
    plan->column_count = 0;
    for (int i = 0; i < columns->natts; i++) {
        Form_pg_attribute attribute = TupleDescAttr(columns, i);

        if (attribute->attisdropped || cdc_is_virtual(attribute))
            continue;
        int own = relation == root ? i : get_attnum(plan->relation, NameStr(attribute->attname)) - 1;

        /* A partition has its root's columns. Were it ever otherwise, reading on would crash the server. */
        if (own < 0 || TupleDescAttr(RelationGetDescr(relation), own)->atttypid != attribute->atttypid)
            elog(ERROR, "partition %u lacks column \"%s\"", plan->relation, NameStr(attribute->attname));
        cdc_column_plan *column = &plan->columns[plan->column_count++];

        column->attribute = own;
        column->place.number = (uint32_t)attribute->attnum;
        column->place.form = cdc_is_not_null(columns, i) ? CDC_FORM_PLAIN : CDC_FORM_WRAPPED;
        plan_type(column, attribute, plan->memory);
    }
}

static void plan_key(cdc_plan *plan, cdc_column_list key)
{
    MemoryContext caller = MemoryContextSwitchTo(plan->memory);

    plan->key = NIL;
    for (size_t k = 0; k < key.count; k++) {
        for (int i = 0; i < plan->column_count; i++) {
            if (plan->columns[i].place.number == key.numbers[k])
                plan->key = lappend(plan->key, &plan->columns[i]);
        }
    }
    MemoryContextSwitchTo(caller);
}

/* Key columns are always sent, since they locate the row. */
static void plan_projection(const cdc_plans *plans, cdc_plan *plan, Relation relation, Relation root)
{
    char *table = psprintf("%s.%s", cdc_schema_name(root), RelationGetRelationName(root));
    const cdc_projection *projection =
        cdc_find_projection(plans->options->projections, cdc_utf8_copy(plans->charset, table));

    for (int i = 0; projection != nullptr && i < plan->column_count; i++) {
        cdc_column_plan *column = &plan->columns[i];
        const char *name = NameStr(TupleDescAttr(RelationGetDescr(relation), column->attribute)->attname);

        column->is_excluded = !list_member_ptr(plan->key, column) &&
                              !cdc_is_name_selected(projection->include, projection->exclude,
                                                    cdc_utf8_copy(plans->charset, name));
    }
}

/* Most invalidations, such as ANALYZE's, leave the description as it was. */
static void keep_description(cdc_plans *plans, cdc_plan *plan, cdc_bytes description)
{
    if (cdc_bytes_equal(description, cdc_buffer_bytes(&plan->description)))
        return;
    MemoryContext caller = MemoryContextSwitchTo(plans->memory);

    plan->description.size = 0;
    cdc_buffer_append(&plan->description, description.data, description.size);
    plan->description_sent = false;
    MemoryContextSwitchTo(caller);
}

static void build(cdc_plans *plans, cdc_plan *plan, Relation relation)
{
    /* Set first, so that an invalidation on the way leaves the plan stale. */
    plan->generation = plans->generation;
    plan->root = find_root(plans, relation);
    Relation root = cdc_open_relation(plan->root);

    plan->of_extension = is_of_extension(plan->root);
    plan->selected = is_selected(plans, root, plan->of_extension);
    if (plan->selected) {
        cdc_keys keys = cdc_keys_of(root);

        if (plan->memory == nullptr)
            plan->memory = AllocSetContextCreate(plans->memory, "cdcproto plan", ALLOCSET_SMALL_SIZES);
        MemoryContextReset(plan->memory);
        plan->identity_full = relation->rd_rel->relreplident == REPLICA_IDENTITY_FULL;
        plan_columns(plan, relation, root);
        plan_key(plan, keys.key);
        plan_projection(plans, plan, relation, root);
        keep_description(plans, plan, cdc_describe(plan, relation, root, &keys, plans->charset));
    }
    RelationClose(root);
}

cdc_plan *cdc_plan_of(cdc_plans *plans, Relation relation)
{
    cdc_plan *plan = plans->latest;

    if (plan == nullptr || plan->relation != RelationGetRelid(relation))
        plan = plans->latest = cdc_plans_entry(plans, RelationGetRelid(relation));
    if (plan->generation != plans->generation ||
        (plan->checked_at != plans->rechecks && plan->of_extension != is_of_extension(plan->root)))
        build(plans, plan, relation);
    plan->checked_at = plans->rechecks;
    return plan;
}
