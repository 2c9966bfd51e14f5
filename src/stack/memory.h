// The seam through which a process's stacks, unwind tables and interpreter are read. In the agent these are plain
// loads. The recorder builds the same code with HT_STACK_FROM_OUTSIDE, and then they read another process.
#pragma once

#include <string.h>

#include "base/compiler.h"

#ifdef HT_STACK_FROM_OUTSIDE
// Returns `out`, as memcpy does, or does not return: see recorder/remote/memory.h.
void *ht_peek_bytes(void *out, const void *address, size_t size);
#define ht_peek(type, address) (*(const type *)ht_peek_bytes(&(type){0}, (const void *)(address), sizeof(type)))
#else
#define ht_peek_bytes memcpy
#define ht_peek(type, address) (*(const type *)(address))
#endif
