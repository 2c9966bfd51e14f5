// Counts the sizes that are allocated, and the blocks that are freed before their thread allocates another.
// The caller is inside the gate.
#pragma once

#include "agent/threads/thread.h"

// For a new recording. Needs the gate closed.
void ht_churn_reset(void);

void ht_churn_add_to_bin(struct ht_thread *thread, size_t size, struct ht_tally weight);

// `weight` is what the block adds to the process's total.
HT_INLINE void ht_churn_note_allocation(struct ht_thread *thread, uintptr_t address, size_t size,
                                        struct ht_tally weight) {
    thread->last_block = address;
    if (ht_likely(size < HT_SMALL_SIZES && weight.blocks == HT_ONE_BLOCK && thread->sizes))
        ht_add_alone(&((struct ht_ledger_sizes *)ht_ledger_record(thread->sizes))->small_counts[size], 1);
    else
        ht_churn_add_to_bin(thread, size, weight);
}

// For a block that is being freed: whether it is the last that was recorded for this thread.
HT_INLINE bool ht_churn_is_temporary(const struct ht_thread *thread, uintptr_t address, uint32_t row) {
    return address == thread->last_block && ht_ledger_row(row)->key.slot == thread->slot;
}

// The row is the calling thread's own. Mark it dirty afterwards.
HT_INLINE void ht_churn_add_temporary(struct ht_thread *thread, uint32_t row, struct ht_tally weight) {
    struct ht_tally *temporary = ht_row_temporary(ht_ledger_base(), row);
    ht_add_alone(&temporary->bytes, weight.bytes);
    ht_add_alone(&temporary->blocks, weight.blocks);
    thread->last_block = 0;
}
