/* stage.h - gathers records and gives them back a partition at a time, in their order. librdkafka takes a
 * batch for one partition at a fraction of the locks and clock readings that single records cost. */
#ifndef CDC_STAGE_H
#define CDC_STAGE_H

#include <librdkafka/rdkafka.h>

#include "buffer.h"

enum { CDC_STAGE_RECORDS = 2048, CDC_STAGE_BYTES = 512 * 1024, CDC_STAGE_SLOTS = 2 * CDC_STAGE_RECORDS };

typedef struct {
    void *topic;
    int32_t partition;
    uint16_t slot, first, last; /* the latter two index `records` */
} cdc_lane;

/* All zeros is empty. */
typedef struct {
    size_t record_count, lane_count, used_bytes;
    uint16_t slots[CDC_STAGE_SLOTS]; /* a hash table of lanes: an index plus one */
    cdc_lane lanes[CDC_STAGE_RECORDS];
    struct {
        uint32_t start, key_size, value_size;
        uint16_t next;
        bool has_key;
    } records[CDC_STAGE_RECORDS];
    rd_kafka_message_t batch[CDC_STAGE_RECORDS];
    uint8_t bytes[CDC_STAGE_BYTES];
} cdc_stage;

/* Copies a record that has a value. Returns false if there is no room for it. */
bool cdc_stage_add(cdc_stage *stage, void *topic, int32_t partition, cdc_bytes key, cdc_bytes value);

/* Fills stage->batch with a lane's records, and returns their number. */
int cdc_stage_batch(cdc_stage *stage, const cdc_lane *lane);
void cdc_stage_clear(cdc_stage *stage);

#endif
