// Counts a block, or a piece of a mapping, everywhere that it is wanted: in the rows and the peak, and off the usual
// path in the event log, the reservoir and the measures. The caller is inside the gate, and remembers the block.
#pragma once

#include "agent/count/churn.h"
#include "agent/count/measures.h"
#include "agent/stacks/walker.h"
#include "agent/store/rows.h"
#include "agent/threads/sampler.h"

struct ht_block {
    uint32_t row; // 0 if the ledger does not have it.
    size_t size;
    struct ht_birth birth;
};

// Added to a pool's addresses, which may equal those of the blocks that they are carved from.
#define HT_CUSTOM_TAG HT_USER_ADDRESS_LIMIT

HT_INLINE struct ht_tally ht_one_block(size_t size) {
    return (struct ht_tally){(int64_t)size, HT_ONE_BLOCK};
}

HT_INLINE struct ht_tally ht_negated(struct ht_tally tally) {
    return (struct ht_tally){-tally.bytes, -tally.blocks};
}

uint32_t ht_plain_row_create(struct ht_thread *thread, enum ht_allocator allocator, bool stacks_are_off);

// The thread's row for blocks that are counted one by one without a stack.
HT_INLINE uint32_t ht_plain_row(struct ht_thread *thread, enum ht_allocator allocator, bool stacks_are_off) {
    uint32_t row = ht_load(thread->plain_rows[stacks_are_off][allocator]);
    return ht_likely(row) ? row : ht_plain_row_create(thread, allocator, stacks_are_off);
}

// Whether the blocks of such a row each stand for themselves alone.
HT_INLINE bool ht_size_class_is_plain(uint8_t size_class) {
    return size_class == 0 || size_class == HT_SIZE_CLASS_UNSAMPLED;
}

HT_INLINE bool ht_row_is_plain(uint32_t row) {
    return ht_size_class_is_plain(ht_ledger_row(row)->key.size_class);
}

HT_INLINE void ht_count_plain_allocation(struct ht_thread *thread, const void *address, uint32_t row, size_t size) {
    ht_row_add(row, ht_one_block(size));
    ht_peak_add(&thread->share, ht_one_block(size));
    ht_churn_note_plain_allocation(thread, (uintptr_t)address, size);
}

HT_INLINE void ht_count_plain_free(struct ht_thread *thread, const void *address, uint32_t row, size_t size) {
    if (ht_churn_is_temporary(thread, (uintptr_t)address, row))
        ht_churn_add_temporary(thread, row, ht_one_block(size));
    ht_peak_subtract(&thread->share, ht_one_block(size));
    ht_row_change(thread->slot, row, ht_negated(ht_one_block(size)));
}

// A block that is not a mapping is also remembered by the measures.
struct ht_block ht_count_allocation(uintptr_t address, size_t size, enum ht_allocator allocator,
                                    const void *hook_frame);

static inline struct ht_block ht_count_mapping(uintptr_t address, size_t size, const void *hook_frame) {
    return ht_count_allocation(address, size, HT_ALLOCATOR_MAPPING, hook_frame);
}

void ht_count_free(uintptr_t address, const struct ht_block *block);

// Undoes ht_count_free.
void ht_count_restore(uintptr_t address, const struct ht_block *block);

// A mapping has become two.
void ht_count_split(const struct ht_block *block);
