/* sink.h - where records go: Kafka, or JSON lines on stdout when no brokers are given. */
#ifndef CDC_SINK_H
#define CDC_SINK_H

#include <uthash.h>

#include "buffer.h"
#include "sink/client.h"
#include "sink/stage.h"

/* Owned by its sink. */
typedef struct {
    char *name;
    rd_kafka_topic_t *handle;
    int32_t partitions; /* 0 until it is known to exist */
    bool compacted, expires;
    bool is_owned; /* this pipeline may write and delete its records */
    size_t max_record_bytes;
    /* What to create it with. */
    int32_t wanted_partitions; /* 0: the broker's default */
    bool wanted_compacted, is_state;
    bool created; /* by this process */
    bool is_side_topic;
    cdc_buffer partition_states; /* private to the sink */
    UT_hash_handle hh;
} cdc_topic;

typedef struct {
    const char *name;
    cdc_bytes value;
} cdc_header;

/* A key or value whose data is NULL is absent. */
typedef struct {
    cdc_topic *topic;
    int32_t partition;
    cdc_bytes key, value;
    const cdc_header *headers;
    size_t header_count;
} cdc_message;

typedef enum {
    CDC_SINK_STDOUT,
    CDC_SINK_PLAIN,         /* idempotent, with acks=all */
    CDC_SINK_TRANSACTIONAL, /* sends only after cdc_sink_fence */
} cdc_sink_kind;

typedef struct {
    cdc_sink_kind kind;
    const cdc_config *config;
    cdc_client client;
    cdc_topic *topics;
    int replication_factor; /* of the topics that it creates; 0 until the first */
    bool in_transaction;
    uint64_t flush_count; /* of the times that all records were acknowledged */
    cdc_stage *stage;
    cdc_buffer lines;
} cdc_sink;

cdc_sink *cdc_sink_open(const cdc_config *config, cdc_sink_kind kind, cdc_error *error);
void cdc_sink_close(cdc_sink *sink); /* drops what is not committed; accepts NULL */

/* Ends any earlier instance's transaction, and keeps that instance from writing again. */
bool cdc_sink_fence(cdc_sink *sink, cdc_error *error);

/* Finds or adds it, with no request. topics.h makes sure that it exists. */
cdc_topic *cdc_sink_topic(cdc_sink *sink, const char *name);

/* Copies the message, and waits while the queue is full. */
bool cdc_sink_send(cdc_sink *sink, const cdc_message *message, cdc_error *error);
/* Starts what was sent on its way, which otherwise waits for more, or for a commit. */
bool cdc_sink_push(cdc_sink *sink, cdc_error *error);
/* Makes sure that nothing which follows is stored unless all that was sent is too. */
bool cdc_sink_order(cdc_sink *sink, cdc_error *error);
/* Waits until all that was sent is acknowledged, which makes it durable unless the sink is transactional. */
bool cdc_sink_flush(cdc_sink *sink, cdc_error *error);
/* Flushes, and commits the open transaction. A session's sink is committed only by its checkpointer. */
bool cdc_sink_commit(cdc_sink *sink, cdc_error *error);

/* The partition that Kafka's Java client picks for this key. */
int32_t cdc_partition_of(cdc_bytes key, int32_t partitions);

bool cdc_write_output(cdc_bytes text, bool flush, cdc_error *error); /* to stdout */

/* Appends a message as a JSON line. Its key and value are JSON already. `offset` is left out if negative. */
void cdc_message_line(const cdc_message *message, int64_t offset, cdc_buffer *out);

#endif
