/* The cdcproto output plugin: decides what to send for each callback of logical decoding. */
#include "read_ahead.h"

#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "ddl.h"
#include "fields.h"
#include "money.h"

enum { CHANGES_PER_PROGRESS = 100, CHANGES_PER_SEND = 10000 };

#pragma GCC visibility push(default)
PG_MODULE_MAGIC;
#pragma GCC visibility pop

/* NOLINTBEGIN(readability-*): PostgreSQL declares the entry points itself only from version 16. */
CDC_EXPORT void _PG_output_plugin_init(OutputPluginCallbacks *cb);
/* NOLINTEND(readability-*) */

void *cdc_reallocate(void *memory, size_t size)
{
    return memory == nullptr ? MemoryContextAllocHuge(CurrentMemoryContext, size)
                             : repalloc_huge(memory, size);
}

void cdc_release(void *memory)
{
    if (memory != nullptr)
        pfree(memory);
}

static void close_charset(void *charset)
{
    cdc_charset_close(charset);
}

/* A walsender is in no transaction here, so the catalog must not be read. */
static void on_startup(LogicalDecodingContext *decoding, OutputPluginOptions *output, bool creating_slot)
{
    MemoryContext caller = MemoryContextSwitchTo(decoding->context);
    cdc_stream *stream = palloc0(sizeof *stream);

    output->output_type = OUTPUT_PLUGIN_BINARY_OUTPUT;
    output->receive_rewrites = true;
    stream->decoding = decoding;
    stream->scratch = AllocSetContextCreate(decoding->context, "cdcproto scratch", ALLOCSET_DEFAULT_SIZES);
    stream->charset = cdc_charset_open(GetDatabaseEncodingName());
    if (stream->charset == nullptr)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot convert encoding \"%s\" to UTF-8", GetDatabaseEncodingName()),
                errhint("Install the C library's iconv modules on the database server."));
    stream->on_reset = (MemoryContextCallback){.func = close_charset, .arg = stream->charset};
    MemoryContextRegisterResetCallback(decoding->context, &stream->on_reset);
    cdc_money_read_locale();
    stream->options = cdc_options_parse(decoding->output_plugin_options, stream->charset);
    stream->plans = cdc_plans_create(&stream->options, stream->charset);
    stream->rows = cdc_rows_create(stream->charset);
    cdc_buffer_grow(&stream->frame, 0);
    decoding->output_plugin_private = stream;
    if (stream->options.read_ahead)
        cdc_read_ahead_start(stream, creating_slot);
    MemoryContextSwitchTo(caller);
}

cdc_stream *cdc_stream_of(const LogicalDecodingContext *decoding)
{
    return decoding->callbacks.startup_cb == on_startup ? decoding->output_plugin_private : nullptr;
}

static void leave_scratch(cdc_stream *stream, MemoryContext caller)
{
    MemoryContextSwitchTo(caller);
    MemoryContextReset(stream->scratch);
}

/* In a long run of filtered changes the walsender must still answer its client, and transactions that were
 * read ahead must not wait for the run's end. */
static void count_change(cdc_stream *stream)
{
    if (++stream->ordinal % CHANGES_PER_PROGRESS != 0)
        return;
    if (stream->ordinal % CHANGES_PER_SEND == 0)
        cdc_stream_send(stream);
    cdc_update_progress(stream->decoding, false);
    stream->rows->settings_pinned = false;
}

static void on_begin(LogicalDecodingContext *decoding, ReorderBufferTXN *txn)
{
    cdc_stream *stream = decoding->output_plugin_private;

    stream->begun = false;
    stream->ordinal = 0;
    stream->transactions++;
    stream->rows->settings_pinned = false;
    cdc_plans_prune(stream->plans);
}

static void report_rewrite(cdc_stream *stream, ReorderBufferTXN *txn, Oid table)
{
    if (cdc_plans_entry(stream->plans, table)->rewritten_in == stream->transactions)
        return;
    Relation relation = cdc_open_relation(table);
    cdc_plan *plan = cdc_plan_of(stream->plans, relation);

    plan->rewritten_in = stream->transactions;
    if (plan->selected)
        cdc_stream_rewrite(stream, txn, plan);
    RelationClose(relation);
}

static unsigned op_of(const ReorderBufferChange *change)
{
    if (change->action == REORDER_BUFFER_CHANGE_INSERT)
        return CDC_CHANGE_OP_INSERT;
    return change->action == REORDER_BUFFER_CHANGE_UPDATE ? CDC_CHANGE_OP_UPDATE : CDC_CHANGE_OP_DELETE;
}

static void report_change(cdc_stream *stream, ReorderBufferTXN *txn, Relation relation,
                          ReorderBufferChange *change)
{
    cdc_plan *plan = cdc_plan_of(stream->plans, relation);
    HeapTuple new_tuple = cdc_heap_tuple(change->data.tp.newtuple);
    HeapTuple old_tuple = cdc_heap_tuple(change->data.tp.oldtuple);

    if (!plan->selected)
        return;
    cdc_rows_encode(stream->rows, plan, RelationGetDescr(relation), new_tuple, old_tuple);
    cdc_stream_change(stream, txn, plan, op_of(change), new_tuple != nullptr, old_tuple != nullptr);
}

static void on_change(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, Relation relation,
                      ReorderBufferChange *change)
{
    cdc_stream *stream = decoding->output_plugin_private;
    MemoryContext caller = MemoryContextSwitchTo(stream->scratch);

    count_change(stream);
    /* A rewrite inserts each row into a transient table, which names the real one. */
    if (OidIsValid(relation->rd_rel->relrewrite))
        report_rewrite(stream, txn, relation->rd_rel->relrewrite);
    else
        report_change(stream, txn, relation, change);
    leave_scratch(stream, caller);
}

/* The list has every partition of each table that the command named, and the table itself. */
static void on_truncate(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, int count,
                        Relation relations[], ReorderBufferChange *change)
{
    cdc_stream *stream = decoding->output_plugin_private;
    MemoryContext caller = MemoryContextSwitchTo(stream->scratch);
    uint64 command = ++stream->truncates;

    for (int i = 0; i < count; i++) {
        cdc_plan *plan = cdc_plans_entry(stream->plans, RelationGetRelid(relations[i]));

        plan->listed_in = command;
        plan->rewritten_in = 0; /* a client may forget a rewrite at a TRUNCATE, so the next one is news */
    }
    for (int i = 0; i < count; i++) {
        cdc_plan *plan = cdc_plan_of(stream->plans, relations[i]);
        cdc_plan *root = cdc_plans_entry(stream->plans, plan->root);
        bool partial = root->listed_in != command;

        count_change(stream);
        if (plan->selected && root->truncated_in != command && (partial || plan == root)) {
            root->truncated_in = command;
            cdc_stream_truncate(stream, txn, plan, partial);
        }
    }
    leave_scratch(stream, caller);
}

static void on_message(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, XLogRecPtr lsn,
                       bool transactional, const char *prefix, Size size, const char *content)
{
    cdc_stream *stream = decoding->output_plugin_private;

    if (!transactional)
        return;
    MemoryContext caller = MemoryContextSwitchTo(stream->scratch);

    count_change(stream);
    prefix = cdc_utf8_copy(stream->charset, prefix);
    if (cdc_options_select_message(&stream->options, prefix))
        cdc_stream_message(stream, txn, prefix, (cdc_bytes){(const uint8_t *)content, size});
    leave_scratch(stream, caller);
}

static void on_commit(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, XLogRecPtr commit_lsn)
{
    cdc_stream *stream = decoding->output_plugin_private;
    MemoryContext caller = MemoryContextSwitchTo(stream->scratch);
    bool catalog_changed = txn->ninvalidations > 0 || rbtxn_has_catalog_changes(txn);
    cdc_ddl ddl = catalog_changed ? cdc_ddl_of(txn) : (cdc_ddl){};

    if (catalog_changed)
        cdc_plans_recheck(stream->plans);
    for (int i = 0; i < list_length(ddl.returned); i++) {
        count_change(stream);
        report_rewrite(stream, txn, list_nth_oid(ddl.returned, i));
    }
    if (stream->begun || catalog_changed)
        cdc_stream_commit(stream, txn, catalog_changed, ddl.altered);
    /* For a skipped transaction the walsender may send a keepalive at its commit, past any rows still held.
     */
    cdc_update_progress(decoding, !stream->begun && stream->frame.size == 0);
    leave_scratch(stream, caller);
}

void _PG_output_plugin_init(OutputPluginCallbacks *cb)
{
    cb->startup_cb = on_startup;
    cb->begin_cb = on_begin;
    cb->change_cb = on_change;
    cb->truncate_cb = on_truncate;
    cb->message_cb = on_message;
    cb->commit_cb = on_commit;
}
