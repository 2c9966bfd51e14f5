// The global and thread-local variables of the program and its libraries, as roots of the native heap.
#pragma once

#include "agent/objects/graph.h"

// In rounds: the program's own, the libraries', the interpreter's, whose caches point to much that they do not hold,
// and those of an allocator that has replaced libc's. heaptide's own hold nothing.
void ht_hold_globals(const struct ht_walk_request *request);

// The label of the frame whose code is at this address. It has no position if no object has the address.
uint32_t ht_frame_label(uintptr_t address);

// A thread's DTV, which has two words for each object from 1 to `count`. The count is 0 if it cannot be read.
const uintptr_t *ht_thread_local_table(uintptr_t descriptor, size_t *count);
