// Memory barriers that one thread makes on behalf of all, so that the others need none on their fast paths.
#pragma once

#include "arch/arch.h"

// Afterwards, a thread that has missed the caller's stores has made its own earlier ones visible to the caller.
void ht_fence_all_threads(void);

// The first fence takes many milliseconds in a process that has threads, unless this was called before it had any.
bool ht_fence_prepare(void);

// Goes between storing what a hook needs and storing a pointer to the hook. The program loads that pointer without an
// acquire, so a processor that reorders loads could otherwise run the hook on what was there before.
static inline void ht_fence_before_hooking(void) {
    if (HT_REORDERS_LOADS)
        ht_fence_all_threads();
}
