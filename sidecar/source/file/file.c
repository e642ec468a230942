#include "source/file/file.h"

#include "base/memory.h"
#include "source/file/snapshot.h"
#include "source/file/stream.h"

enum { RECORDS_CHECKED = 1000 };

typedef struct {
    const cdc_config *config;
    cdc_plan plan;
    cdc_reader *reader; /* the stream and a read take turns with it */
    cdc_ledger ledger;
    cdc_file_stream stream;
    cdc_file_snapshot snapshot;
    cdc_catalog catalog;
    bool started, owes_catalog;
} file_source;

static void close_source(void *self)
{
    file_source *source = self;

    cdc_catalog_free(&source->catalog);
    cdc_file_snapshot_free(&source->snapshot);
    cdc_ledger_free(&source->ledger);
    cdc_reader_free(source->reader);
    cdc_plan_free(&source->plan);
    free(source);
}

static bool check_settings(const file_source *source, cdc_error *error)
{
    const char *table = source->plan.relation.name;

    if (source->ledger.path[0] == 0)
        return cdc_fail(error, CDC_ERROR_CONFIG, "source.url needs a path after `file:`");
    if (source->config->source.snapshot == CDC_SNAPSHOT_NEVER) {
        cdc_fail(error, CDC_ERROR_CONFIG, "`source.snapshot: never` does not apply to files");
        return cdc_hint(error, "Leave the setting out, and choose files with source.files.");
    }
    return cdc_config_captures_table(source->config, table) ||
           cdc_fail(error, CDC_ERROR_CONFIG, "source.include or source.exclude leaves out %s, the only table",
                    table);
}

static void *open_source(const cdc_config *config, cdc_error *error)
{
    file_source *source = cdc_allocate(1, sizeof *source);
    const char *path = config->source.url + strlen("file:");

    source->config = config;
    source->ledger.path = strncmp(path, "//", 2) == 0 ? path + 2 : path;
    source->ledger.options = &config->source.file;
    if (!cdc_plan_load(&source->plan, config, error) || !check_settings(source, error)) {
        close_source(source);
        return nullptr;
    }
    source->reader = cdc_reader_new(&source->plan);
    return source;
}

/* A table's id comes from its name, so it is the same wherever the files are. */
static const char *origin(void *)
{
    return "file";
}

static const char *get_server_id(void *self)
{
    return ((file_source *)self)->config->source.url;
}

static bool streams_existing_rows(void *)
{
    return true;
}

static void check_assumptions(const cdc_plan *plan, cdc_report *report)
{
    if (plan->undecided != nullptr)
        cdc_hint(
            cdc_report_add(report, CDC_FINDING_WARNING,
                           "%s shares its bytes with another item, and both are published in every record",
                           plan->undecided->name),
            "If only one is live at a time, say which in source.variants.");
    for (size_t i = 0; plan->options->floats == CDC_FLOATS_AUTO && i < plan->copybook.count; i++) {
        if (plan->fields[i].storage == CDC_STORED_FLOAT && plan->fields[i].place.number != 0) {
            cdc_hint(cdc_report_add(report, CDC_FINDING_WARNING,
                                    "%s is read as %s floating point, which its bytes cannot confirm",
                                    plan->copybook.items[i]->name,
                                    plan->hex_floats ? "IBM hexadecimal" : "IEEE"),
                     "Set source.floats to `hex` or `ieee`.");
            break;
        }
    }
}

static void check_first_records(file_source *source, const cdc_ledger *ledger, cdc_report *report)
{
    cdc_error error;
    cdc_bytes row;
    cdc_caveats caveats;
    cdc_reader_status status = cdc_ledger_open(ledger, ledger->count - 1, source->reader, &error);

    for (int i = 0; i < RECORDS_CHECKED && status == CDC_READER_OK; i++)
        status = cdc_reader_next(source->reader, &row, &caveats, &error);
    cdc_reader_close(source->reader);
    /* The rest of a file may be on its way, and one in a folder may have been delivered with other settings.
     */
    if (status == CDC_READER_FAILED && !ledger->is_folder)
        cdc_report_error(report, &error);
    else if (status == CDC_READER_FAILED || status == CDC_READER_INCOMPLETE)
        *cdc_report_add(report, CDC_FINDING_WARNING, "%s", error.message) = error;
    else if (status != CDC_READER_CHANGED)
        cdc_report_add(report, CDC_FINDING_OK, "the first %llu records of \"%s\" fit the copybook",
                       (unsigned long long)cdc_reader_place(source->reader).records,
                       ledger->entries[ledger->count - 1].name);
}

static void check(void *self, cdc_report *report)
{
    file_source *source = self;
    cdc_ledger ledger = {.path = source->ledger.path, .options = source->ledger.options};
    cdc_error error;
    bool missing = false;

    cdc_report_add(report, CDC_FINDING_OK, "the copybook describes %s, of up to %zu bytes",
                   source->plan.relation.name, source->plan.copybook.record->size);
    check_assumptions(&source->plan, report);
    if (!cdc_ledger_scan(&ledger, false, &missing, &error))
        cdc_report_error(report, &error);
    else if (ledger.count == 0)
        cdc_report_add(report, CDC_FINDING_WARNING, "\"%s\" has no record files yet", ledger.path);
    else
        check_first_records(source, &ledger, report);
    cdc_ledger_free(&ledger);
}

static bool list(void *self, cdc_catalog *catalog, cdc_error *)
{
    const file_source *source = self;

    *catalog = (cdc_catalog){cdc_allocate(1, sizeof *catalog->entries), 1};
    cdc_relation_set(&catalog->entries[0].relation, source->plan.relation.table);
    return true;
}

static bool start(void *self, cdc_start *start, cdc_error *error)
{
    file_source *source = self;

    source->stream = (cdc_file_stream){
        .ledger = &source->ledger, .reader = source->reader, .once = start->once, .recover = start->recover};
    source->started = source->owes_catalog = true;
    return cdc_ledger_restore(&source->ledger, start->bookmark, error) &&
           list(source, &source->catalog, error);
}

/* A sweep after this read would delete the rows of the files that have been archived. */
static bool refuse_partial_read(file_source *source, cdc_event *event)
{
    cdc_error *problem = &source->snapshot.problem;

    cdc_fail(problem, CDC_ERROR_TABLE,
             "%s cannot be read again: files that were delivered have been removed or replaced",
             source->plan.relation.name);
    cdc_hint(problem, "`cdcproto run --recover` takes the files that are there now as the whole table.");
    source->snapshot.open = false;
    event->type = CDC_EVENT_READ_VOID;
    event->problem = problem;
    return true;
}

static bool next(void *self, int wait_ms, cdc_event *event, cdc_error *error)
{
    file_source *source = self;

    *event = (cdc_event){.relation = &source->plan.relation};
    if (source->owes_catalog) {
        source->owes_catalog = false;
        event->type = CDC_EVENT_CATALOG;
        event->catalog = &source->catalog;
        return true;
    }
    /* A read waits until the stream has handed over every file, and the stream then waits for the read. So
     * the read is exact: it holds just what the stream has given. */
    if (!source->snapshot.open || (source->started && !cdc_file_stream_is_idle(&source->stream)))
        return !source->started || cdc_file_stream_next(&source->stream, wait_ms, event, error);
    if (source->ledger.files_gone && !source->stream.recover)
        return refuse_partial_read(source, event);
    return cdc_file_snapshot_next(&source->snapshot, &source->ledger, source->reader, event, error);
}

static void bookmark(void *self, cdc_buffer *out)
{
    cdc_ledger_save(&((file_source *)self)->ledger, out);
}

static bool open_read(void *self, const cdc_read *read, cdc_error *error)
{
    file_source *source = self;
    bool missing = false;

    if (read->table_id != source->plan.relation.table->id)
        return cdc_fail(error, CDC_ERROR_TABLE, "the copybook describes only %s", source->plan.relation.name);
    cdc_file_snapshot_open(&source->snapshot, read->cursor);
    source->stream.next_scan_ms = 0;
    return source->started || cdc_ledger_scan(&source->ledger, false, &missing, error);
}

static void cancel_read(void *self)
{
    file_source *source = self;

    if (source->snapshot.begun)
        cdc_reader_close(source->reader);
    cdc_file_snapshot_free(&source->snapshot);
}

static const char *const schemes[] = {"file:", nullptr};

const cdc_source_ops cdc_file_source = {
    .schemes = schemes,
    .open = open_source,
    .close = close_source,
    .origin = origin,
    .get_server_id = get_server_id,
    .streams_existing_rows = streams_existing_rows,
    .check = check,
    .list = list,
    .start = start,
    .next = next,
    .bookmark = bookmark,
    .open_read = open_read,
    .cancel_read = cancel_read,
};
