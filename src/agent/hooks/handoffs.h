// The hooks through which a thread pool's work finds the call that it is for. See handoffs.h.
#pragma once

#include "agent/stacks/thread_pools.h"

// Hooks the library that a new thread will run, and returns its pool. NULL for a plain thread. From inside the gate.
struct ht_thread_pool *ht_hook_pool_of_new_thread(uintptr_t routine, const void *argument);

// For a library that has just been loaded, under the loader's lock. The caller is busy, and outside the gate.
void ht_handoff_hooks_examine(const struct ht_object *library);

// Hooks the libraries that may have started their threads before we came, or removes all these hooks.
// No other thread may be loading a library meanwhile.
void ht_handoff_hooks_update(bool on);
