// The usual allocation and free at the count and exact levels, for inlining into the busiest hooks. Each step gives up
// before it has changed anything if the case is not the plainest, and the hook then takes the general path of blocks.h.
#pragma once

#include "agent/core/attachment.h"
#include "agent/count/blocks.h"
#include "agent/count/shadow.h"
#include "agent/stacks/python.h"
#include "agent/stacks/row_cache.h"

HT_INLINE void ht_leave_fast_path(struct ht_thread *thread) {
    ht_release(thread->is_inside, false);
    ht_set_guard(false);
}

// Returns the thread, inside the gate, or NULL.
HT_INLINE struct ht_thread *ht_enter_fast_path(void) {
    struct ht_thread *thread = ht_enter_quickly(&ht_agent.has_fast_path, true);
    if (ht_likely(!thread || ht_python_is_as_last_seen()))
        return thread;
    ht_leave_fast_path(thread);
    return NULL;
}

// The row for a request if it gets no stack, or else 0.
HT_INLINE uint32_t ht_row_without_stack(const struct ht_thread *thread, size_t size, enum ht_allocator allocator) {
    if (ht_load(ht_stacks_are_off))
        return ht_load(thread->plain_rows[true][allocator]);
    uint32_t row = ht_load(thread->plain_rows[false][allocator]);
    return row && ht_sampler_counts_down(size, 0) ? row : 0;
}

// The row for any request, or 0 if it is not at hand.
HT_INLINE uint32_t ht_usual_row(struct ht_thread *thread, size_t size, enum ht_allocator allocator,
                                const void *hook_frame, bool holds_gil) {
    struct ht_recent_rows *recent = ht_load(thread->recent);
    if (!recent || ht_unlikely(ht_load(ht_stacks_are_off)))
        return ht_row_without_stack(thread, size, allocator);
    ht_attachment_watch();
    return ht_recall_row(thread, recent, hook_frame, allocator, holds_gil);
}

HT_INLINE uint32_t *ht_usual_cell_for(void *address, size_t size) {
    return size <= HT_SHADOW_MAX_SIZE && address ? ht_shadow_usual_cell((uintptr_t)address) : NULL;
}

// These record a block, which may be NULL, and leave.

HT_INLINE void *ht_record_in_cell(struct ht_thread *thread, void *address, size_t size, uint32_t row, uint32_t *cell) {
    if (ht_unlikely(!cell || ht_shadow_holds_block(cell)))
        return ht_block_record_in_row_and_leave(address, size, row);
    ht_shadow_put(cell, row, size);
    ht_count_plain_allocation(thread, address, row, size);
    ht_leave_fast_path(thread);
    return address;
}

HT_INLINE void *ht_record_in_row(struct ht_thread *thread, void *address, size_t size, uint32_t row) {
    return ht_record_in_cell(thread, address, size, row, ht_usual_cell_for(address, size));
}

HT_INLINE void *ht_record_fast(struct ht_thread *thread, void *address, size_t size, enum ht_allocator allocator,
                               const void *hook_frame, bool holds_gil) {
    uint32_t *cell = ht_usual_cell_for(address, size);
    __builtin_prefetch(cell, 1); // It arrives while the stack is read.
    uint32_t row = ht_usual_row(thread, size, allocator, hook_frame, holds_gil);
    if (ht_likely(row))
        return ht_record_in_cell(thread, address, size, row, cell);
    ht_sampler_picks(size);
    ht_block_record(address, size, allocator, hook_frame);
    ht_leave_fast_path(thread);
    return address;
}

// Returns false if the block still has to be given to ht_block_note_free.
HT_INLINE bool ht_free_fast(const void *address) {
    // The allocator is about to read the block's header and write its first word. This lets those misses overlap ours.
    __builtin_prefetch((const void *)((uintptr_t)address - sizeof(size_t)), 1);
    __builtin_prefetch(address, 1);
    struct ht_thread *thread = ht_enter_fast_path();
    if (ht_unlikely(!thread))
        return false;
    uint32_t *cell = ht_shadow_usual_cell((uintptr_t)address);
    bool is_done = cell && !ht_shadow_holds_block(cell) && !ht_block_table_may_hold((uintptr_t)address);
    if (ht_likely(cell && ht_shadow_holds_block(cell))) {
        size_t size;
        uint32_t id = ht_shadow_get(cell, &size);
        struct ht_ledger_row *row = ht_ledger_row(id);
        is_done = row->key.slot == thread->slot && ht_size_class_is_plain(row->key.size_class) &&
                  ht_peak_subtracts_alone(&thread->share, ht_one_block(size));
        if (ht_likely(is_done)) {
            *cell = 0;
            if (ht_churn_is_temporary(thread, (uintptr_t)address, id))
                ht_churn_add_temporary(thread, id, ht_one_block(size));
            ht_row_change_live(row, -(int64_t)size, -HT_ONE_BLOCK);
            ht_row_mark_dirty(id);
        }
    }
    ht_leave_fast_path(thread);
    return is_done;
}
