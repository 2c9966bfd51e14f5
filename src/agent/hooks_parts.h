// What the files of hooks need of each other.
#pragma once

#include "agent/redirect.h"

// From C23, which older headers lack.
HT_EXPORT void free_sized(void *block, size_t size);
HT_EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size);

// C++'s operators, and mallocx and its kin, for an allocator that has replaced libc's. Returns how many there are.
size_t ht_allocator_extensions(struct ht_redirection **list);

void ht_python_hooks_update(void);

// Whether a mapping made from `caller` is capacity of the allocator that is built into free-threaded Python.
bool ht_is_python_capacity(uintptr_t caller, const void *hint, int flags);
