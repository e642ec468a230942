/* Stands for other people's code in the walsender: an extension that takes the heap's entry in RmgrTable if
 * it is loaded first, and an output plugin whose private data must not be read. */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "fmgr.h"
#include "replication/decode.h"
#include "replication/logical.h"

PG_MODULE_MAGIC;

/* NOLINTBEGIN(readability-*): PostgreSQL declares the entry points itself only from version 16. */
PGDLLEXPORT void _PG_init(void);
PGDLLEXPORT void _PG_output_plugin_init(OutputPluginCallbacks *cb);
/* NOLINTEND(readability-*) */

#if PG_VERSION_NUM >= 150000
static void decode(LogicalDecodingContext *decoding, XLogRecordBuffer *record)
{
    elog(LOG, "the stranger decoded a record");
    heap_decode(decoding, record);
}

void _PG_init(void)
{
    if (RmgrTable[RM_HEAP_ID].rm_decode == heap_decode)
        RmgrTable[RM_HEAP_ID].rm_decode = decode;
}
#endif

static void on_startup(LogicalDecodingContext *decoding, OutputPluginOptions *output, bool creating_slot)
{
    output->output_type = OUTPUT_PLUGIN_BINARY_OUTPUT;
    decoding->output_plugin_private = (void *)1;
}

static void on_begin(LogicalDecodingContext *decoding, ReorderBufferTXN *txn)
{
}

static void on_change(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, Relation relation,
                      ReorderBufferChange *change)
{
}

static void on_commit(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, XLogRecPtr commit_lsn)
{
    OutputPluginPrepareWrite(decoding, true);
    OutputPluginWrite(decoding, true);
}

void _PG_output_plugin_init(OutputPluginCallbacks *cb)
{
    cb->startup_cb = on_startup;
    cb->begin_cb = on_begin;
    cb->change_cb = on_change;
    cb->commit_cb = on_commit;
}
