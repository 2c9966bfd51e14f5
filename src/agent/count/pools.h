// The process's pools and their mappings; see ledger/pools.h. They outlast recordings, and a forked child inherits
// them. Callers are guarded, and need not be inside the gate.
#pragma once

#include "agent/loader/loader.h"
#include "ledger/pools.h"

struct ht_pool {
    struct ht_object object; // That has the allocator.
    bool is_in_use;
    bool takes_all_mappings;   // The object maps memory for nothing else.
    int64_t counted_bytes;     // As in the ledger.
    struct ht_detour *detours; // The page that the object's code leads to, if any.
};

// The pool of the object that holds an address, or NULL.
struct ht_pool *ht_pool_at(uintptr_t address);

// Returns the object's pool, which is made from `description` if it is new. NULL if there are too many.
struct ht_pool *ht_pool_require(const struct ht_object *object, const struct ht_ledger_pool *description);

const struct ht_ledger_pool *ht_pool_description(const struct ht_pool *pool);
void ht_pool_set_adapted(struct ht_pool *pool);

// The one call that is for a thread which is not guarded.
void ht_pool_count(struct ht_pool *pool, int64_t bytes);

// Forgets the pools whose libraries have been unloaded, and calls `forget` for each. No library may be unloading.
void ht_pools_forget_unloaded(void forget(const struct ht_pool *pool));

// A range that there is no room for is left out. `range.pool` is ignored.
void ht_pool_add_range(const struct ht_pool *pool, struct ht_ledger_pool_range range);

// For addresses that are no longer any pool's.
void ht_pools_remove_range(uintptr_t start, uintptr_t end);

bool ht_pools_have_ranges(void);
bool ht_pools_have_unseen(void); // A pool without an adapter.
bool ht_pools_overlap(uintptr_t start, uintptr_t end);

// At the start of a recording, with the session's lock: gives the ledger its copy.
void ht_pools_reset(bool is_forked);

// The resident bytes of the pool with this index if no adapter counts its blocks, and otherwise 0.
int64_t ht_pool_unseen_bytes(size_t index);
void ht_pool_name(size_t index, char words[HT_POOL_WORDS_BYTES]);
