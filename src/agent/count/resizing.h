// A reallocation whose call is made outside the gate, because it may throw or wait for a thread that stops recording.
#pragma once

#include "agent/count/blocks.h"

struct ht_resizing {
    const void *address;
    struct ht_block old;
    uint32_t recording_number;
};

// Counts the old block as freed.
static inline struct ht_resizing ht_resizing_begin(const void *address) {
    struct ht_resizing resizing = {address};
    if (address && ht_block_may_be_recorded(address) && ht_enter()) {
        resizing.old = ht_block_forget(address);
        resizing.recording_number = ht_agent.recording_number;
        ht_leave();
    }
    return resizing;
}

// After the call has failed. The block's row means nothing once its recording has ended.
static inline void ht_resizing_undo(struct ht_resizing *resizing) {
    if (!ht_enter())
        return;
    if (!ht_agent.level || resizing->recording_number != ht_agent.recording_number)
        resizing->old.row = 0;
    ht_block_restore(resizing->address, &resizing->old);
    ht_leave();
}
