// The agent's private memory. It is zeroed, costs nothing until touched, and is absent in a forked child.
// It is never unmapped, so a reader without the lock may see an outdated table but never faults.
#pragma once

#include "base/compiler.h"

void ht_pages_start(void);

// Aligned to a cache line. On failure it abandons recording and returns NULL. Any thread, no lock.
void *ht_pages_take(size_t size);

// Returns the memory behind a table that has been replaced. It may read as zeros from then on.
void ht_pages_discard(void *table, size_t size);

// Keeps a mapping of ours out of forked children.
void ht_pages_keep_from_children(void *address, size_t size);
