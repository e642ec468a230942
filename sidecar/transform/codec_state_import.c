#include "transform/codec_state_import.h"

#include "ledger.pb-c.h"

enum { MASK_COUNT = 4 }; /* Memory.masks holds number * MASK_COUNT + mask */

static const char *find_latest_name(const Cdcledger__Memory *memory, uint32_t number)
{
    for (size_t i = 0; i < memory->n_hidden; i++)
        if (memory->hidden[i]->source == number)
            return memory->hidden[i]->latest_name;
    return "";
}

cdc_history *cdc_import_codec_state(cdc_bytes codec_state)
{
    Cdcledger__Memory *memory = cdcledger__memory__unpack(nullptr, codec_state.size, codec_state.data);
    cdc_history *history = nullptr;

    if (memory != nullptr && memory->n_hidden + memory->n_masks > 0) {
        history = cdc_history_create(0);
        history->has_attnums = memory->identity != 0;
        for (size_t i = 0; i < memory->n_masks; i++) {
            uint32_t number = memory->masks[i] / MASK_COUNT;

            cdc_history_add_column(history, number, find_latest_name(memory, number),
                                   memory->masks[i] % MASK_COUNT);
        }
        for (size_t i = 0; i < memory->n_hidden; i++)
            cdc_history_add_match(history, memory->hidden[i]->source, memory->hidden[i]->name);
    }
    cdcledger__memory__free_unpacked(memory, nullptr);
    return history;
}
