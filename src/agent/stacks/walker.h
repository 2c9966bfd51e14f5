// Finds the node of the calling thread's stack: its Python frames, its native frames, or both in call order.
//
// A walker remembers the last stack that it saw, so that the next costs only what has changed. At the exact level a
// thread keeps its walker. Samples are rare, so there threads share a few, and a thousand threads cost little memory.
#pragma once

#include "agent/stacks/native_stack.h"
#include "agent/stacks/python_stack.h"
#include "agent/stacks/work.h"

struct ht_walker {
    const struct ht_thread *taker;
    // A call into C makes many allocations from one stack. The processor predicts a match here, and runs ahead.
    struct ht_last_row {
        uint64_t hash;
        uint32_t row;
    } last_rows[HT_ALLOCATOR_COUNT];
    struct ht_native_stack native;
    struct ht_merged_stack {
        struct ht_path path;
        // For each Python call, root first: how many native calls and entries of the path come before the next.
        struct ht_merge_point {
            uint32_t native_count, count;
        } *points;
        bool shows_native;
    } merged;
    struct ht_walker *next;
    struct ht_python_stack python;
};

void ht_walkers_start(void);

// For a new recording, with its own depth. Needs the gate closed, and the lock.
void ht_walkers_reset(void);

// The caller is inside the gate, and `hook_frame` is from HT_CALLER. A stack without Python frames hangs from `origin`.
// `native_frames` is an enum ht_native_frames.
uint32_t ht_walk(struct ht_thread *thread, const void *hook_frame, uint32_t origin, uint64_t native_frames);

// As ht_walk, with other work than the thread's present one. A thread or a process outlasts the work that starts it, so
// its origin is walked with none.
uint32_t ht_walk_for(struct ht_thread *thread, const void *hook_frame, union ht_work work, uint32_t origin,
                     uint64_t native_frames);

// The next three are ht_walk's steps, for a caller that may not need the node. It updates the Python stack itself.

// Returns NULL if recording has been abandoned.
struct ht_walker *ht_walker_begin(struct ht_thread *thread);

// `has_native` says that the native stack is up to date.
uint32_t ht_walker_node(struct ht_thread *thread, const void *hook_frame, union ht_work work, uint32_t origin,
                        uint64_t native_frames, bool has_python, bool has_native);

HT_INLINE void ht_walker_end(const struct ht_thread *thread) {
    // Release, with the exchange in try_to_take: the next taker sees the stacks as this one left them.
    if (ht_unlikely(!thread->holds_walker))
        ht_release(thread->walker->taker, NULL);
}

// For a thread that jumps out of a hook: gives up its walker, whose stacks may be half written.
void ht_walker_recover(struct ht_thread *thread);
