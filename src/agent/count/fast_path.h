// The common allocation and free at the count and exact levels, for inlining into the busiest hooks: an unweighted
// block in shadow memory, with no event log, reservoir or measure. Each step gives up before it has changed anything,
// and the general path of blocks.h takes over.
#pragma once

#include "agent/core/attachment.h"
#include "agent/count/blocks.h"
#include "agent/count/churn.h"
#include "agent/count/shadow.h"
#include "agent/stacks/row_cache.h"

// Returns the thread, inside the gate, or NULL.
HT_INLINE struct ht_thread *ht_enter_fast_path(void) {
    struct ht_thread *thread = ht_enter_quickly(&ht_agent.has_fast_path, true);
    if (ht_likely(!thread || ht_python_is_as_last_seen()))
        return thread;
    ht_leave_quickly(thread);
    return NULL;
}

// The row for a request if it gets no stack, or else 0.
HT_INLINE uint32_t ht_row_without_stack(const struct ht_thread *thread, size_t size, enum ht_allocator allocator) {
    if (ht_load(ht_stacks_are_off))
        return ht_load(thread->stackless_rows[true][allocator]);
    uint32_t row = ht_load(thread->stackless_rows[false][allocator]);
    return row && ht_sampler_counts_down(size, 0) ? row : 0;
}

// The row for any request, or 0 if only the general path can find it.
HT_INLINE uint32_t ht_fast_row(struct ht_thread *thread, size_t size, enum ht_allocator allocator,
                               const void *hook_frame, bool holds_gil) {
    struct ht_walker *walker = ht_load(thread->ready_walker);
    if (!walker || ht_unlikely(ht_load(ht_stacks_are_off)))
        return ht_row_without_stack(thread, size, allocator);
    ht_attachment_watch();
    return ht_row_by_ready_walker(thread, walker, hook_frame, allocator, holds_gil);
}

HT_INLINE uint32_t *ht_fast_entry_for(void *address, size_t size) {
    return size <= HT_SHADOW_MAX_SIZE && address ? ht_shadow_fast_entry((uintptr_t)address) : NULL;
}

HT_INLINE void ht_count_in_entry(struct ht_thread *thread, void *address, size_t size, uint32_t row, uint32_t *entry) {
    ht_shadow_put(entry, row, size);
    ht_row_add(row, ht_one_block(size));
    ht_peak_add(&thread->counter, ht_one_block(size));
    ht_churn_note_allocation(thread, (uintptr_t)address, size, ht_one_block(size));
}

// The next three record a block, which may be NULL, leave the gate, and return the block.

HT_INLINE void *ht_record_in_entry(struct ht_thread *thread, void *address, size_t size, uint32_t row,
                                   uint32_t *entry) {
    if (ht_unlikely(!entry || ht_shadow_holds_block(entry)))
        return ht_block_record_in_row_and_leave(address, size, row);
    ht_count_in_entry(thread, address, size, row, entry);
    ht_leave_quickly(thread);
    return address;
}

HT_INLINE void *ht_record_in_row(struct ht_thread *thread, void *address, size_t size, uint32_t row) {
    return ht_record_in_entry(thread, address, size, row, ht_fast_entry_for(address, size));
}

HT_INLINE void *ht_record_fast(struct ht_thread *thread, void *address, size_t size, enum ht_allocator allocator,
                               const void *hook_frame, bool holds_gil) {
    uint32_t *entry = ht_fast_entry_for(address, size);
    __builtin_prefetch(entry, 1); // The entry arrives while the stack is read.
    uint32_t row = ht_fast_row(thread, size, allocator, hook_frame, holds_gil);
    if (ht_likely(row))
        return ht_record_in_entry(thread, address, size, row, entry);
    ht_sampler_picks(size);
    ht_block_record(address, size, allocator, hook_frame);
    ht_leave_quickly(thread);
    return address;
}

// As HT_ALLOCATE, by the fast path where that is open. A large request may have to be made again; see rlimits.h.
#define HT_ALLOCATE_FAST(size, allocator, call)                                                                        \
    ({                                                                                                                 \
        struct ht_thread *ht_fast = (size) <= HT_SHADOW_MAX_SIZE ? ht_enter_fast_path() : NULL;                        \
        ht_fast ? ht_record_fast(ht_fast, (call), size, allocator, HT_CALLER(), false)                                 \
                : HT_ALLOCATE(size, allocator, call);                                                                  \
    })

// Takes a block off if that needs no call: its row is unweighted and the thread's own, and no flush is due.
HT_INLINE bool ht_free_in_entry(struct ht_thread *thread, const void *address, uint32_t *entry) {
    size_t size;
    uint32_t id = ht_shadow_get(entry, &size);
    struct ht_ledger_row *row = ht_ledger_row(id);
    if (ht_unlikely(row->key.slot != thread->slot || !ht_is_unweighted(row->key) ||
                    !ht_peak_subtracts_alone(&thread->counter, ht_one_block(size))))
        return false;
    *entry = 0;
    if (ht_churn_is_temporary(thread, (uintptr_t)address, id))
        ht_churn_add_temporary(thread, id, ht_one_block(size));
    ht_row_change_live(row, -(int64_t)size, -HT_ONE_BLOCK);
    ht_row_mark_dirty(id);
    return true;
}

// Returns false if the block still has to be given to ht_block_note_free.
HT_INLINE bool ht_free_fast(const void *address) {
    // The allocator is about to read the block's header and write its first word. This lets those misses overlap ours.
    __builtin_prefetch((const void *)((uintptr_t)address - sizeof(size_t)), 1);
    __builtin_prefetch(address, 1);
    struct ht_thread *thread = ht_enter_fast_path();
    if (ht_unlikely(!thread))
        return false;
    uint32_t *entry = ht_shadow_fast_entry((uintptr_t)address);
    bool is_done = ht_likely(entry && ht_shadow_holds_block(entry))
                       ? ht_free_in_entry(thread, address, entry)
                       : entry && !ht_block_table_may_hold((uintptr_t)address);
    ht_leave_quickly(thread);
    return is_done;
}
