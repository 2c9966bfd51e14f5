// The hooks that have to be installed. All others take effect by being exported under libc's names.
#pragma once

#include "agent/loader.h"

// Redirects the C++ operators, and jemalloc's own functions, of an allocator that has replaced libc's.
void ht_hook_allocator_extensions(void);

void ht_hook_exit(void);

// Hooks CPython's three allocator domains. Returns false if the module lacks the functions for that.
bool ht_hook_python_allocators(const struct ht_object *python, unsigned minor);

// Whether a mapping made from `caller` is capacity of the allocator that is built into free-threaded Python.
bool ht_is_python_capacity(uintptr_t caller, const void *hint, int flags);
