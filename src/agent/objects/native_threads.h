// The threads' stacks, registers and unnamed thread-local storage as roots of the native heap, and the roots of last
// resort.
#pragma once

#include "agent/objects/walk.h"

void ht_hold_threads(const struct ht_walk_request *request);

// Afterwards: the memory that is no block and has no name. A pointer there may well be stale, but a block that is
// called lost must have none.
void ht_hold_from_other_memory(const struct ht_walk_request *request);
