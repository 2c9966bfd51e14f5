// Hangs the stacks of a process from the Python stack that started it, below the marker [new process].
#pragma once

#include "names/interner.h"

struct ht_start {
    uint32_t root; // The marker's node, or 0 if no starter is known.
    // The starter's frames, outermost first, if the process was forked within them. They are above the root already, so
    // they are left out below it.
    ht_ids inherited;
    struct ht_map nodes; // From a stack as the process has it to the one under `root`.
};

void ht_start_deinit(struct ht_start *start);

// The root for a process that `parent` started from the stack `node`, on a thread that `thread_origin` had started.
// Both are as the parent has them.
uint32_t ht_start_root(struct ht_start *parent, struct ht_interner *interner, uint32_t thread_origin, uint32_t node);

// The stack to show for one of the process's. One that begins with a marker but a tag, such as [not sampled] or
// [truncated], may have had a line of the user's, so it is not put down to the starter. One that is under the root
// already stays as it is.
uint32_t ht_start_node(struct ht_start *start, struct ht_interner *interner, uint32_t node);
