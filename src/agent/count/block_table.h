// The recorded blocks that are not in shadow memory: the samples, or at the other levels the large blocks, and pools'
// blocks.
//
// A byte in ht_agent.filter counts those that start in each 256 bytes of address space (modulo 1 GiB), so that one load
// tells nearly every free that it has nothing to do. The table itself is a series of ever larger tiers of buckets; a
// block goes in the first tier whose bucket has room. It never moves an entry and takes no lock.
#pragma once

#include "agent/core/state.h"

HT_INLINE uint8_t *ht_block_filter(uintptr_t address) {
    return &ht_agent.filter[(address >> 8) % HT_FILTER_SIZE];
}

HT_INLINE bool ht_block_table_may_hold(uintptr_t address) {
    return ht_load(*ht_block_filter(address));
}

bool ht_block_table_start(void);

// Empties the filter and makes it read-only, which takes it out of RLIMIT_DATA. Needs the gate closed for good.
void ht_block_table_seal(void);

// Needs the gate closed.
void ht_block_table_clear(void);

// Only the thread that owns the block at the moment may put or take its address.
void ht_block_table_put(uintptr_t address, uint32_t row, size_t size);

// Returns the row, or 0 if the block is not here.
uint32_t ht_block_table_find(uintptr_t address, size_t *size, bool takes);

// A block that another thread is putting or taking meanwhile may come with an earlier block's row and size.
void ht_block_table_sample(void visit(void *context, uintptr_t address, size_t size, uint32_t row), void *context);
