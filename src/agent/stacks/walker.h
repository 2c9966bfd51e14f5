// Finds the node of the calling thread's stack: its Python frames, its native frames, or both in call order.
//
// A walker remembers the last stack that it saw, so that the next costs only what has changed. At the exact level a
// thread keeps its walker. Samples are rare, so there threads share a few, and a thousand threads cost little memory.
#pragma once

#include "agent/threads/thread.h"

bool ht_walkers_start(void);

// For a new recording, with its own depth. Needs the gate closed, and the lock.
void ht_walkers_reset(void);

// The caller is inside the gate, and `hook_frame` is from HT_CALLER. A stack without Python frames hangs from `origin`.
// `native_frames` is an enum ht_native_frames.
uint32_t ht_walk(struct ht_thread *thread, const void *hook_frame, uint32_t origin, uint64_t native_frames);

// The same as ht_settings says, and on to the row that has this node and the rest of `key`. Returns 0 if recording has
// been abandoned. `native_hash` is from ht_native_stack_hash, or 0.
uint32_t ht_walk_to_row(struct ht_thread *thread, const void *hook_frame, union ht_row_key key, uint64_t native_hash);

// For a thread that jumps out of a hook: gives up its walker, whose stacks may be half written.
void ht_walker_recover(struct ht_thread *thread);
