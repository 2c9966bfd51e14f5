// What the files of hooks need of each other.
#pragma once

#include "agent/redirect.h"

// C++'s operators, and mallocx and its kin, for an allocator that has replaced libc's. Returns how many there are.
size_t ht_allocator_extensions(struct ht_redirection **list);

void ht_python_hooks_update(void);

// Whether a mapping made from `caller` is capacity of the allocator that is built into free-threaded Python.
bool ht_is_python_capacity(uintptr_t caller, const void *hint, int flags);
