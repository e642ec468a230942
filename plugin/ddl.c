#include "ddl.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "storage/sinval.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

static bool is_part_of(ReorderBufferTXN *txn, TransactionId xid)
{
    dlist_iter each;

    if (!TransactionIdFollows(xid, txn->xid))
        return xid == txn->xid;
    dlist_foreach(each, &txn->subtxns)
    {
        if (dlist_container(ReorderBufferTXN, node, each.cur)->xid == xid)
            return true;
    }
    return false;
}

/* The rows that the transaction updated or deleted: with an index, those whose first key is `oid`. The
 * slot keeps them, even one that the transaction also wrote. */
static List *replaced_rows(ReorderBufferTXN *txn, Oid catalog, Oid index, Oid oid)
{
    Relation relation = table_open(catalog, AccessShareLock);
    List *rows = NIL;
    ScanKeyData key;

    ScanKeyInit(&key, index == DependReferenceIndexId ? Anum_pg_depend_refclassid : 1, BTEqualStrategyNumber,
                F_OIDEQ, ObjectIdGetDatum(oid));
    SysScanDesc scan =
        systable_beginscan(relation, index, OidIsValid(index), SnapshotAny, OidIsValid(index), &key);
    for (HeapTuple row; (row = systable_getnext(scan)) != nullptr;)
        if (is_part_of(txn, HeapTupleHeaderGetRawXmax(row->t_data)))
            rows = lappend(rows, GETSTRUCT(heap_copytuple(row)));
    systable_endscan(scan);
    table_close(relation, AccessShareLock);
    return rows;
}

static bool is_table(Form_pg_class relation)
{
    return relation->relkind == RELKIND_RELATION || relation->relkind == RELKIND_PARTITIONED_TABLE;
}

static void examine_relation(ReorderBufferTXN *txn, Oid oid, cdc_ddl *ddl)
{
    HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(oid));
    Form_pg_class now = row != nullptr ? (Form_pg_class)GETSTRUCT(row) : nullptr;
    bool resized = false, was_unlogged = false, was_partition = false;

    if (now == nullptr || now->relpersistence != RELPERSISTENCE_PERMANENT ||
        (!is_table(now) && now->relkind != RELKIND_COMPOSITE_TYPE))
        return;
    const List *versions = replaced_rows(txn, RelationRelationId, ClassOidIndexId, oid);
    for (int i = 0; i < list_length(versions); i++) {
        Form_pg_class before = list_nth(versions, i);

        resized |= before->relnatts != now->relnatts;
        was_unlogged |= before->relpersistence == RELPERSISTENCE_UNLOGGED;
        was_partition |= before->relispartition;
    }
    /* It was detached, even if it is attached again. */
    if (was_partition && replaced_rows(txn, InheritsRelationId, InheritsRelidSeqnoIndexId, oid) != NIL)
        ddl->altered = list_concat(ddl->altered, find_all_inheritors(oid, NoLock, nullptr));
    /* SET LOGGED sends only the rows that it copies, and a partition's changes were its root's. */
    if (was_unlogged || (was_partition && !now->relispartition))
        ddl->returned = lappend_oid(ddl->returned, oid);
    if (now->relkind == RELKIND_COMPOSITE_TYPE &&
        (resized || replaced_rows(txn, AttributeRelationId, AttributeRelidNumIndexId, oid) != NIL))
        ddl->altered = lappend_oid(ddl->altered, now->reltype);
}

static void examine_labels(ReorderBufferTXN *txn, cdc_ddl *ddl)
{
    const List *versions = replaced_rows(txn, EnumRelationId, InvalidOid, InvalidOid);

    for (int i = 0; i < list_length(versions); i++) {
        Oid label = ((Form_pg_enum)list_nth(versions, i))->oid;

        if (SearchSysCacheExists1(ENUMOID, ObjectIdGetDatum(label)))
            ddl->altered = lappend_oid(ddl->altered, label);
    }
}

static void add_tables_of(Oid schema, cdc_ddl *ddl)
{
    Relation classes = table_open(RelationRelationId, AccessShareLock);
    ScanKeyData key;

    ScanKeyInit(&key, Anum_pg_class_relnamespace, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(schema));
    SysScanDesc scan = systable_beginscan(classes, InvalidOid, false, nullptr, 1, &key);
    for (HeapTuple row; (row = systable_getnext(scan)) != nullptr;) {
        Form_pg_class table = (Form_pg_class)GETSTRUCT(row);

        if (is_table(table) && !table->relispartition && table->relpersistence == RELPERSISTENCE_PERMANENT)
            ddl->returned = lappend_oid(ddl->returned, table->oid);
    }
    systable_endscan(scan);
    table_close(classes, AccessShareLock);
}

static void examine_schemas(ReorderBufferTXN *txn, cdc_ddl *ddl)
{
    const List *versions = replaced_rows(txn, NamespaceRelationId, InvalidOid, InvalidOid);

    for (int i = 0; i < list_length(versions); i++) {
        Form_pg_namespace before = list_nth(versions, i);
        const char *name = get_namespace_name(before->oid);

        if (name != nullptr && strcmp(name, NameStr(before->nspname)) != 0)
            add_tables_of(before->oid, ddl);
    }
}

/* A table that leaves an extension was not captured while it was a member. That sends no invalidation. */
static void examine_extensions(ReorderBufferTXN *txn, cdc_ddl *ddl)
{
    const List *versions = replaced_rows(txn, DependRelationId, DependReferenceIndexId, ExtensionRelationId);

    for (int i = 0; i < list_length(versions); i++) {
        Form_pg_depend removed = list_nth(versions, i);
        char kind = removed->classid == RelationRelationId && removed->deptype == DEPENDENCY_EXTENSION
                        ? get_rel_relkind(removed->objid)
                        : '\0';

        if ((kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE) &&
            get_rel_persistence(removed->objid) == RELPERSISTENCE_PERMANENT)
            ddl->returned = lappend_oid(ddl->returned, removed->objid);
    }
}

cdc_ddl cdc_ddl_of(ReorderBufferTXN *txn)
{
    List *relations = NIL;
    bool labels = false, schemas = false;
    cdc_ddl ddl = {};

    for (uint32 i = 0; i < txn->ninvalidations; i++) {
        const SharedInvalidationMessage *message = &txn->invalidations[i];

        labels |= message->id == ENUMOID;
        schemas |= message->id == NAMESPACEOID;
        if (message->id == SHAREDINVALRELCACHE_ID && message->rc.relId >= FirstNormalObjectId)
            relations = lappend_oid(relations, message->rc.relId);
    }
    list_sort(relations, list_oid_cmp);
    list_deduplicate_oid(relations);
    for (int i = 0; i < list_length(relations); i++)
        examine_relation(txn, list_nth_oid(relations, i), &ddl);
    if (labels)
        examine_labels(txn, &ddl);
    if (schemas)
        examine_schemas(txn, &ddl);
    examine_extensions(txn, &ddl);
    return ddl;
}
