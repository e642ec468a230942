/* floor.c - an output plugin that emits nothing. What is left is the server's own cost of decoding. */
#include "postgres.h"

#include "fmgr.h"
#include "replication/logical.h"
#include "replication/output_plugin.h"

PG_MODULE_MAGIC;

/* NOLINTBEGIN(readability-*): PostgreSQL declares the entry points itself only from version 16. */
extern PGDLLEXPORT void _PG_output_plugin_init(OutputPluginCallbacks *cb);
/* NOLINTEND(readability-*) */

static void on_startup(LogicalDecodingContext *context, OutputPluginOptions *options, bool is_init)
{
    options->output_type = OUTPUT_PLUGIN_BINARY_OUTPUT;
}

static void on_begin(LogicalDecodingContext *context, ReorderBufferTXN *transaction)
{
}

static void on_change(LogicalDecodingContext *context, ReorderBufferTXN *transaction, Relation relation,
                      ReorderBufferChange *change)
{
}

static void on_commit(LogicalDecodingContext *context, ReorderBufferTXN *transaction, XLogRecPtr lsn)
{
}

void _PG_output_plugin_init(OutputPluginCallbacks *cb)
{
    cb->startup_cb = on_startup;
    cb->begin_cb = on_begin;
    cb->change_cb = on_change;
    cb->commit_cb = on_commit;
}
