// Finds the row of the calling thread's stack with one lookup by a hash of the whole stack.
//
// At any level, that is a hash of the stack's lines. The exact level first tries the stack's fingerprint, a hash of the
// instruction that each frame is at, which needs no frame to be named. Many fingerprints may come to one row.
#pragma once

#include "agent/stacks/handoffs.h"
#include "agent/stacks/walker.h"
#include "agent/store/rows.h"
#include "stack/python_fingerprint.h"

// A thread's own, at the exact level.
struct ht_row_cache {
    uint64_t seed; // Stands in a fingerprint for all that a row depends on beside the frames and the allocator.
    // A call into C makes many allocations from one stack. The processor predicts a match here, and runs ahead.
    struct {
        uint64_t fingerprint;
        uint32_t row;
    } last[HT_ALLOCATOR_COUNT];
    uint32_t lookups_left, misses; // In this probation or back-off; see row_cache.c.
    struct ht_python_prefix prefix;
};

bool ht_row_caches_start(void);

// The row that has the stack's node and the rest of `key`, or 0 if recording has been abandoned. `native_hash` is from
// ht_native_stack_hash, or 0. At the exact level this gives the thread its row cache.
uint32_t ht_row_by_lines(struct ht_thread *thread, const void *hook_frame, union ht_row_key key, uint64_t native_hash);

// `fingerprint` is 0 if there is none, and `native_hash` if it is not known or not needed.
uint32_t ht_row_by_fingerprint(struct ht_thread *thread, struct ht_row_cache *cache, const void *hook_frame,
                               enum ht_allocator allocator, uint64_t fingerprint, uint64_t native_hash);

// Returns whether there are any Python frames. `holds_gil` allows a quicker way to them.
HT_INLINE bool ht_add_python_fingerprint(struct ht_thread *thread, struct ht_row_cache *cache, bool holds_gil,
                                         uint64_t *fingerprint) {
    const struct ht_python_layout *layout = ht_python_begin_reading(thread);
    const void *state = holds_gil && layout && layout->minor >= 12 ? ht_python.current_state() : NULL;
    if (!state && layout)
        state = ht_python.thread_state();
    const void *frame = ht_likely(state) ? ht_python_top_frame(layout, state) : NULL;
    if (ht_likely(frame))
        *fingerprint = ht_python_fingerprint(layout, &cache->prefix, frame, *fingerprint + ht_python_generation());
    ht_python_end_reading(thread);
    return frame;
}

// The row for a block under the caller's stack. Returns 0 if recording has been abandoned.
HT_INLINE uint32_t ht_row_cache_find(struct ht_thread *thread, struct ht_row_cache *cache, const void *hook_frame,
                                     enum ht_allocator allocator, bool holds_gil) {
    uint64_t fingerprint = cache->seed, native_hash = 0;
    bool has_python =
        (holds_gil || ht_load(ht_python.layout)) && ht_add_python_fingerprint(thread, cache, holds_gil, &fingerprint);
    if (!has_python && ht_handoff_follow(thread, hook_frame))
        fingerprint = ht_hash_mix(fingerprint + thread->base);
    if (ht_unlikely(ht_load(ht_python.has_work)) && fingerprint)
        fingerprint = ht_hash_word(fingerprint) + ht_hash_mix(ht_work_read(thread, has_python).word);
    if (ht_wants_native_frames(ht_settings.native_frames, has_python) && fingerprint) {
        native_hash = ht_native_stack_hash(&thread->walker->native, thread, hook_frame);
        fingerprint = ht_hash_word(fingerprint) + native_hash;
    }
    if (ht_likely(fingerprint == cache->last[allocator].fingerprint))
        return cache->last[allocator].row;
    return ht_row_by_fingerprint(thread, cache, hook_frame, allocator, fingerprint, native_hash);
}
