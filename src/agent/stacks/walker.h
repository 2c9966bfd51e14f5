// Finds the node of the calling thread's stack: its Python frames, its native frames, or both in call order.
//
// A walker remembers the last stack that it saw, so that the next costs only what has changed. At the exact level a
// thread keeps its walker. Samples are rare, so there threads share a few, and a thousand threads cost little memory.
#pragma once

#include "agent/stacks/native_stack.h"
#include "agent/stacks/work.h"

struct ht_walker {
    const struct ht_thread *taker;
    struct ht_row_cache *row_cache; // NULL until a thread keeps the walker.
    struct ht_python_stack {
        struct ht_path path;
        uint64_t *keys;               // Root first, one for each entry of the path.
        struct ht_python_call *fresh; // Innermost first.
        uint64_t generation;
    } python;
    struct ht_native_stack native;
    struct ht_path merged;
    struct ht_walker *next;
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

// The next four are ht_walk's steps, for a caller that may not need the node.

// Returns NULL if recording has been abandoned.
struct ht_walker *ht_walker_begin(struct ht_thread *thread);

// Updates the walker's Python stack. Returns false, and may leave that as it was, if there are no Python frames.
bool ht_walker_read_python(struct ht_thread *thread, bool with_anchors);

uint32_t ht_walker_node(struct ht_thread *thread, const void *hook_frame, union ht_work work, uint32_t origin,
                        uint64_t native_frames, bool has_python);

HT_INLINE void ht_walker_end(const struct ht_thread *thread) {
    // Release, with the exchange in try_to_take: the next taker sees the stacks as this one left them.
    if (ht_unlikely(!thread->holds_walker))
        ht_release(thread->walker->taker, NULL);
}

// For a thread that jumps out of a hook: gives up its walker, whose stacks may be half written.
void ht_walker_recover(struct ht_thread *thread);
