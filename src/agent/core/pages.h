// The agent's private memory. It is zeroed, costs nothing until touched, and is absent in a forked child.
// Recording keeps it all mapped, so a reader without the lock may see an outdated table but never faults.
#pragma once

#include "base/compiler.h"

void ht_pages_start(void);

// Aligned to a cache line. On failure it abandons recording and returns NULL. Any thread, no lock.
void *ht_pages_take(size_t size);

// As ht_pages_take, for a table that is used only inside the gate, under the lock or in a time sample, and so can be
// given back.
void *ht_pages_take_returnable(size_t size);

// Unmaps the large returnable tables, and what has not been taken yet. Needs the gate closed for good, and the lock.
void ht_pages_give_back(void);
uint64_t ht_pages_mapped_bytes(void);

// Fetches the pages of memory that will soon be written all over, which is cheaper than a fault for each.
void ht_pages_fetch(void *table, size_t size);

// A returnable table whose pages are fetched at once.
void *ht_pages_take_dense(size_t size);

// Returns the memory behind a table that has been replaced. It may read as zeros from then on.
void ht_pages_discard(void *table, size_t size);

// Zeroes a table, and returns what it can of its memory.
void ht_pages_clear(void *table, size_t size);

// Memory that is used briefly, or only under a lock. Mapping it returns NULL on failure, and recording goes on.
void *ht_pages_map_scratch(size_t size);
void ht_pages_unmap_scratch(void *address, size_t size);

// How much of ht_pages_take's memory is resident, with how much scratch memory there is.
uint64_t ht_pages_resident_bytes(void);

// Whether the address is in memory of ht_pages_take.
bool ht_pages_hold(uintptr_t address);

// Has the kernel zero ht_agent in forked children.
void ht_pages_wipe_on_fork(void);

// Lets the next forked child have a copy of all our memory after all, or takes that back.
void ht_pages_set_inherited(bool is_inherited);

// Lets a snapshot's clone have a copy of the tables, though not of ht_agent, or takes that back.
void ht_pages_lend(bool lends);

// Keeps a mapping of ours out of forked children.
void ht_pages_keep_from_children(void *address, size_t size);
