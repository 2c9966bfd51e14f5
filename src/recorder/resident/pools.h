// Decides how much of each pool's resident memory is heap that no adapter has counted; see ledger/pools.h.
#pragma once

#include "recorder/ledger/rows.h"

typedef HT_VECTOR(struct ht_ledger_pool_range) ht_pool_ranges;

// One image's pools at one RSS scan. A zeroed one has none.
struct ht_pools {
    struct ht_ledger_pool all[HT_MOST_POOLS];
    ht_pool_ranges ranges;
    int64_t *resident_bytes; // For each range, outside the blocks that rows have. For the caller to fill in.
};

// Returns false, leaving nothing to free, if the agent was changing them all the while.
bool ht_pools_init(struct ht_pools *pools, const struct ht_ledger_memory *memory);
void ht_pools_deinit(struct ht_pools *pools);

// The sum of the pools' resident bytes, in parts.
struct ht_pool_totals {
    int64_t capacity_bytes; // Which the blocks that adapters count lie in.
    int64_t earlier_bytes;  // From before the recording began.
    int64_t unseen_bytes;
    ht_pool_parts unseen; // The caller frees it.
};

struct ht_pool_totals ht_pools_divide(const struct ht_pools *pools, struct ht_ledger_stacks *stacks);
