/* compat.h - every difference between PostgreSQL 14 and 18 that concerns the plugin. */
#ifndef CDC_COMPAT_H
#define CDC_COMPAT_H

#include "postgres.h"

#include "access/xlog.h"
#include "replication/logical.h"
#include "replication/slot.h"
#include "utils/rel.h"

#if PG_VERSION_NUM < 140000
#error "cdcproto needs PostgreSQL 14 or later"
#endif

/* Before 16, PGDLLEXPORT does not lift -fvisibility=hidden. */
#define CDC_EXPORT __attribute__((visibility("default")))

/* Read-ahead leans on the server's internals, so it is built only for releases that it is tested on. */
#define CDC_HAS_READ_AHEAD (PG_VERSION_NUM >= 150000 && PG_VERSION_NUM < 190000)

#if PG_VERSION_NUM >= 150000
#include "access/xlogrecovery.h"
#define cdc_commit_time(txn) ((txn)->xact_time.commit_time)
#define cdc_update_progress(ctx, skipped) OutputPluginUpdateProgress(ctx, skipped)
#else
#define cdc_commit_time(txn) ((txn)->commit_time)
#define cdc_update_progress(ctx, skipped) ((void)(skipped), OutputPluginUpdateProgress(ctx))
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#if PG_VERSION_NUM >= 170000
#define cdc_heap_tuple(tuple) (tuple)
#define cdc_interval_is_infinite(interval) INTERVAL_NOT_FINITE(interval)
#define cdc_waits_for_standbys(slot) ((slot)->data.failover && synchronized_standby_slots[0] != '\0')
#else
#define cdc_heap_tuple(buffer) ((buffer) != nullptr ? &(buffer)->tuple : nullptr)
#define cdc_interval_is_infinite(interval) false
#define cdc_waits_for_standbys(slot) false
#endif

/* Rows may hold NULL under a NOT NULL constraint that is NOT VALID. Virtual columns are not stored. */
#if PG_VERSION_NUM >= 180000
#define cdc_is_not_null(columns, i) (TupleDescCompactAttr(columns, i)->attnullability == ATTNULLABLE_VALID)
#define cdc_is_virtual(attribute) ((attribute)->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL)
#else
#define cdc_is_not_null(columns, i) (TupleDescAttr(columns, i)->attnotnull)
#define cdc_is_virtual(attribute) false
#endif

#endif
