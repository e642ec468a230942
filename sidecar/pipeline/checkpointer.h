/* checkpointer.h - decides when the pipeline commits, and is the only caller of the sink's commit. */
#ifndef CDC_CHECKPOINTER_H
#define CDC_CHECKPOINTER_H

#include "sink/sink.h"
#include "source/source.h"

typedef struct cdc_checkpointer cdc_checkpointer;

/* Sends the state records of a checkpoint. `bookmark` resumes the source after its last boundary. */
typedef bool cdc_state_writer(void *context, cdc_bytes bookmark, cdc_error *error);

typedef struct {
    const cdc_source *source;
    cdc_sink *sink;
    int64_t commit_interval_ms; /* kafka.commit_ms */
    int64_t (*get_time_ms)(void);
    cdc_state_writer *write_state;
    void *context;
} cdc_checkpointer_options;

typedef enum {
    CDC_ACTIVITY_STREAMING,   /* between source transactions */
    CDC_ACTIVITY_SNAPSHOT,    /* the same, while a table is read or swept */
    CDC_ACTIVITY_TRANSACTION, /* inside a source transaction */
} cdc_activity;

cdc_checkpointer *cdc_checkpointer_open(const cdc_checkpointer_options *options);
void cdc_checkpointer_close(cdc_checkpointer *checkpointer); /* accepts NULL */

/* Call with each BOUNDARY event. */
void cdc_checkpointer_advance_position(cdc_checkpointer *checkpointer, const cdc_event *boundary);
/* Call when records or table state are uncommitted. Calls after the first one of a batch change nothing. */
void cdc_checkpointer_request_commit(cdc_checkpointer *checkpointer, int64_t now_ms);
/* Call in each iteration of the event loop. `has_event` is false if the source's poll timed out. */
void cdc_checkpointer_record_poll(cdc_checkpointer *checkpointer, bool has_event, int64_t now_ms);

bool cdc_checkpointer_has_backlog(const cdc_checkpointer *checkpointer);
/* When the next commit is due; INT64_MAX if there is nothing to commit. */
int64_t cdc_checkpointer_get_deadline(const cdc_checkpointer *checkpointer, cdc_activity activity);
/* For a long job that blocks the event loop: whether it should commit its progress now. */
bool cdc_checkpointer_is_overdue(const cdc_checkpointer *checkpointer, int64_t now_ms);

/* Waits until the source cannot lose what it has emitted, commits the records together with the state, and
 * confirms the position to the source. After a failure, every later call fails too. */
bool cdc_checkpointer_commit(cdc_checkpointer *checkpointer, cdc_error *error);

#endif
