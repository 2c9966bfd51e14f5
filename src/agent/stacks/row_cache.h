// Finds the row of the calling thread's stack with one lookup by a hash of the whole stack.
#pragma once

#include "agent/stacks/handoffs.h"
#include "agent/stacks/walker.h"
#include "agent/store/rows.h"

bool ht_row_cache_start(void);

// The row that has the stack's node and the rest of `key`, or 0 if recording has been abandoned. At the exact level
// this gives the thread its ready walker.
uint32_t ht_row_for_stack(struct ht_thread *thread, const void *hook_frame, union ht_row_key key);

// What a row depends on, beside the stacks that the walker has.
struct ht_row_request {
    const void *hook_frame;
    union ht_row_key key;
    union ht_work work;
    bool has_python, has_native; // As for ht_walker_node.
};

uint32_t ht_row_by_hash(struct ht_thread *thread, const struct ht_row_request *request, uint64_t hash);

// For a thread that has taken `walker`, and updated its Python stack.
HT_INLINE uint32_t ht_row_by_walker(struct ht_thread *thread, struct ht_walker *walker, const void *hook_frame,
                                    union ht_row_key key, bool has_python) {
    uint64_t hash = ht_hash_word(key.word) + (has_python ? ht_path_hash(&walker->python.path) : thread->base);
    union ht_work work = ht_work_now(thread, has_python);
    if (ht_unlikely(work.word))
        hash = ht_hash_mix(hash) + ht_hash_mix(work.word);
    bool has_native = false;
    if (ht_wants_native_frames(ht_settings.native_frames, has_python))
        hash = ht_hash_word(hash) + ht_native_stack_hash(&walker->native, thread, hook_frame, &has_native);
    const struct ht_last_row *last = &walker->last_rows[key.allocator];
    if (ht_likely(hash == last->hash))
        return last->row;
    return ht_row_by_hash(thread, &(struct ht_row_request){hook_frame, key, work, has_python, has_native}, hash);
}

// As ht_row_for_stack, for a block at the exact level. `holds_gil` is for ht_python_stack_update.
HT_INLINE uint32_t ht_row_by_ready_walker(struct ht_thread *thread, struct ht_walker *walker, const void *hook_frame,
                                          enum ht_allocator allocator, bool holds_gil) {
    bool has_python =
        (holds_gil || ht_load(ht_python.layout)) && ht_python_stack_update(&walker->python, thread, holds_gil);
    if (!has_python)
        ht_handoff_follow(thread, hook_frame);
    return ht_row_by_walker(thread, walker, hook_frame, ht_row_key(0, thread->slot, allocator, 0), has_python);
}
