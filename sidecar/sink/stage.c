#include "sink/stage.h"

static cdc_lane *lane_for(cdc_stage *stage, void *topic, int32_t partition)
{
    uint64_t hash = ((uint64_t)(uintptr_t)topic + (uint64_t)partition) * 0x9e3779b97f4a7c15;

    for (size_t slot = (hash >> 40) % CDC_STAGE_SLOTS;; slot = (slot + 1) % CDC_STAGE_SLOTS) {
        if (stage->slots[slot] == 0) {
            uint16_t first = (uint16_t)stage->record_count;

            stage->lanes[stage->lane_count++] = (cdc_lane){topic, partition, (uint16_t)slot, first, first};
            stage->slots[slot] = (uint16_t)stage->lane_count;
        }
        cdc_lane *lane = &stage->lanes[stage->slots[slot] - 1];
        if (lane->topic == topic && lane->partition == partition)
            return lane;
    }
}

bool cdc_stage_add(cdc_stage *stage, void *topic, int32_t partition, cdc_bytes key, cdc_bytes value)
{
    size_t at = stage->record_count;

    if (at == CDC_STAGE_RECORDS || key.size + value.size > CDC_STAGE_BYTES - stage->used_bytes)
        return false;
    cdc_lane *lane = lane_for(stage, topic, partition);
    stage->records[lane->last].next = (uint16_t)at;
    lane->last = (uint16_t)at;
    stage->records[at].start = (uint32_t)stage->used_bytes;
    stage->records[at].key_size = (uint32_t)key.size;
    stage->records[at].value_size = (uint32_t)value.size;
    stage->records[at].has_key = key.data != nullptr;
    if (key.data != nullptr)
        memcpy(stage->bytes + stage->used_bytes, key.data, key.size);
    memcpy(stage->bytes + stage->used_bytes + key.size, value.data, value.size);
    stage->used_bytes += key.size + value.size;
    stage->record_count++;
    return true;
}

int cdc_stage_batch(cdc_stage *stage, const cdc_lane *lane)
{
    int count = 0;

    for (size_t at = lane->first;; at = stage->records[at].next) {
        rd_kafka_message_t *message = &stage->batch[count++];
        uint8_t *start = stage->bytes + stage->records[at].start;

        message->key = stage->records[at].has_key ? start : nullptr;
        message->key_len = stage->records[at].key_size;
        message->payload = start + message->key_len;
        message->len = stage->records[at].value_size;
        if (at == lane->last)
            return count;
    }
}

void cdc_stage_clear(cdc_stage *stage)
{
    while (stage->lane_count > 0)
        stage->slots[stage->lanes[--stage->lane_count].slot] = 0;
    stage->record_count = stage->used_bytes = 0;
}
