// Pools: the memory that allocators built into a program or a library have mapped, to carve their own blocks from.
//
// Where an adapter counts a pool's blocks, its pages are capacity. Where none does, the recorder counts its resident
// pages as heap, under a marker that names the pool.
#pragma once

#include <stdio.h>

#include "base/compiler.h"

enum { HT_MOST_POOLS = 32, HT_MOST_POOL_RANGES = 1024, HT_POOL_WORDS_BYTES = 128 };

struct ht_ledger_pool {
    char allocator[16];  // Such as "jemalloc", "Arrow" or "Go".
    char file[80];       // The name of the object that has it, unless `allocator` says enough.
    uint32_t is_runtime; // It is the heap of a language with a collector.
    uint32_t has_adapter;
    int64_t counted_bytes; // About how much has ever been requested through the adapter.
    int64_t earlier_bytes; // Without an adapter: what was resident when the recording began. 0 in a forked child.
};

struct ht_ledger_pool_range {
    uint64_t start, end;
    uint32_t node; // The stack that mapped it, if that is all that the program has to offer; else 0.
    uint32_t pool;
};

struct ht_ledger_pools {
    uint32_t version; // Odd while the agent changes the ranges.
    uint32_t range_count;
    struct ht_ledger_pool all[HT_MOST_POOLS];
    struct ht_ledger_pool_range ranges[HT_MOST_POOL_RANGES];
};

// The marker for a pool's pages. Reports know such markers by "'s pool" and "'s heap".
static inline void ht_pool_words(const struct ht_ledger_pool *pool, char words[HT_POOL_WORDS_BYTES]) {
    snprintf(words, HT_POOL_WORDS_BYTES, "[%.15s's %s%s%.79s]", pool->allocator, pool->is_runtime ? "heap" : "pool",
             *pool->file ? " in " : "", pool->file);
}
