#include "ops/metrics.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ops/monitor.h"

typedef struct {
    const char *name; /* a counter's ends in _total */
    const char *help;
    size_t offset;
    bool thousandths; /* the gauge holds 1000 times the value */
    bool by_op;
    bool age; /* the gauge holds a moment, and the value is the time since */
} metric;

#define PIPELINE(field) offsetof(cdc_pipeline_monitor, field)
#define TABLE(field) offsetof(cdc_table_monitor, field)

static const metric pipeline_metrics[] = {
    {"lag_seconds", "From the commit of the last delivered change to its delivery; 0 when idle.",
     PIPELINE(lag_ms), .thousandths = true},
    {"lag_bytes", "WAL that is written and not yet delivered.", .offset = PIPELINE(lag_bytes)},
    {"retained_wal_bytes", "WAL that the server keeps for the slot.", .offset = PIPELINE(retained_bytes)},
    {"queued_records", "Records that Kafka has not yet acknowledged.", .offset = PIPELINE(queued_records)},
    {"last_delivery_age_seconds", "Time since a position was last stored.", PIPELINE(delivered_at_ms),
     .thousandths = true, .age = true},
    {"last_activity_age_seconds", "Time since the pipeline last worked or waited for a service.",
     PIPELINE(alive_at_ms), .thousandths = true, .age = true},
    {"blocked_seconds", "How long one step has held the stream up, as a read behind a migration's lock does.",
     PIPELINE(moved_at_ms), .thousandths = true, .age = true},
    {"errors_total", "Errors, outages that were waited out included.", .offset = PIPELINE(errors)},
};

static const metric table_metrics[] = {
    {"records_total", "Records produced.", TABLE(records), .by_op = true},
    {"record_bytes_total", "Bytes of the records produced.", TABLE(bytes), .by_op = true},
    {"caveats_total", "Values that were clamped, refetched or unavailable.", .offset = TABLE(caveats)},
    {"schema_versions_total", "Schema versions taken into use.", .offset = TABLE(schema_versions)},
    {"table_parked", "1 if the table is set aside after an error.", .offset = TABLE(parked)},
    {"table_stale", "1 if the table waits for a manual resync.", .offset = TABLE(stale)},
    {"table_resyncing", "1 while the table is being read.", .offset = TABLE(resyncing)},
    {"resync_rows", "Rows read so far by the resync that is under way.", .offset = TABLE(resync_rows)},
    {"resync_progress_ratio", "How far that resync has come, from 0 to 1.", TABLE(resync_permille),
     .thousandths = true},
};

typedef struct {
    cdc_buffer *out;
    const char *pipeline;
    const metric *metric;
} writer;

static void begin_metric(writer *self, const metric *next)
{
    self->metric = next;
    cdc_buffer_format(self->out, "# HELP cdcproto_%s %s\n# TYPE cdcproto_%s %s\n", next->name, next->help,
                      next->name, strstr(next->name, "_total") != nullptr ? "counter" : "gauge");
}

/* `labels` holds names and values in turn, and ends with NULL. */
static void write_sample(writer *self, const char *const *labels, int64_t value)
{
    cdc_buffer_format(self->out, "cdcproto_%s{pipeline=\"%s\"", self->metric->name, self->pipeline);
    for (; *labels != nullptr; labels += 2) {
        cdc_buffer_format(self->out, ",%s=\"", labels[0]);
        for (const char *letter = labels[1]; *letter != 0; letter++) {
            if (strchr("\\\"\n", *letter) != nullptr)
                cdc_buffer_append_byte(self->out, '\\');
            cdc_buffer_append_byte(self->out, *letter == '\n' ? 'n' : (uint8_t)*letter);
        }
        cdc_buffer_append_byte(self->out, '"');
    }
    if (self->metric->thousandths)
        cdc_buffer_format(self->out, "} %" PRId64 ".%03d\n", value / 1000, (int)(value % 1000));
    else
        cdc_buffer_format(self->out, "} %" PRId64 "\n", value);
}

static const cdc_gauge *gauges_of(const metric *row, const void *figures)
{
    return (const cdc_gauge *)((const uint8_t *)figures + row->offset);
}

static void write_table(const char *name, const cdc_table_monitor *table, void *context)
{
    writer *self = context;
    const cdc_gauge *gauges = gauges_of(self->metric, table);

    if (!self->metric->by_op) {
        write_sample(self, (const char *[]){"table", name, nullptr}, *gauges);
        return;
    }
    /* The everyday ops are there from the start, so that rate() sees their first record. */
    for (int op = 0; op < CDC_OP_COUNT; op++)
        if (op <= CDC_OP_DELETE || gauges[op] > 0)
            write_sample(self, (const char *[]){"table", name, "op", cdc_monitor_op_names[op], nullptr},
                         gauges[op]);
}

void cdc_metrics_write(const char *pipeline, cdc_buffer *out)
{
    static const metric build = {.name = "build_info", .help = "The running release."};
    static const metric phase = {.name = "phase", .help = "1 for what the pipeline is doing."};
    writer self = {.out = out, .pipeline = pipeline};
    int64_t current = cdc_monitor.phase;

    begin_metric(&self, &build);
    write_sample(&self, (const char *[]){"version", CDC_VERSION, nullptr}, 1);
    begin_metric(&self, &phase);
    for (size_t i = 0; i < CDC_COUNT_OF(cdc_phase_names); i++)
        write_sample(&self, (const char *[]){"phase", cdc_phase_names[i], nullptr}, (int64_t)i == current);

    for (const metric *row = pipeline_metrics; row < pipeline_metrics + CDC_COUNT_OF(pipeline_metrics);
         row++) {
        int64_t value =
            row->offset == PIPELINE(lag_ms) ? cdc_monitor_get_lag_ms() : *gauges_of(row, &cdc_monitor);

        begin_metric(&self, row);
        /* What is not known has no sample. */
        if (row->age ? value > 0 : value >= 0)
            write_sample(&self, (const char *[]){nullptr}, row->age ? cdc_now_ms() - value : value);
    }
    for (const metric *row = table_metrics; row < table_metrics + CDC_COUNT_OF(table_metrics); row++) {
        begin_metric(&self, row);
        cdc_monitor_visit_tables(write_table, &self);
    }
}
