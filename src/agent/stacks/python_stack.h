// The calling thread's Python stack. Only the frames that differ from the stack that was seen last are looked up.
#pragma once

#include "agent/stacks/python.h"
#include "agent/store/path.h"

struct ht_python_stack {
    struct ht_path path;
    uint64_t *keys;               // Root first, one for each step of the path.
    struct ht_python_call *fresh; // Innermost first.
    uint64_t generation;
};

// Returns false, and may leave the path as it was, if there are no Python frames.
bool ht_python_stack_update(struct ht_python_stack *stack, struct ht_thread *thread, bool with_anchors);
