// How an entry among the ledger's large blocks changes hands while others read it. The model check in
// tests/libraries/test_weak_memory.py runs these functions.
#pragma once

#include "ledger/ledger.h"

// Returns false if the entry is in use.
static inline bool ht_large_entry_fill(struct ht_ledger_large_block *entry, struct ht_ledger_large_block block) {
    uint64_t empty = 0;
    if (ht_load(entry->address) || !ht_compare_exchange(entry->address, &empty, block.address))
        return false;
    // Releases, with the acquires in ht_large_entry_read: whoever sees either also sees the address.
    ht_release(entry->row, block.row);
    ht_release(entry->size, block.size);
    return true;
}

static inline void ht_large_entry_empty(struct ht_ledger_large_block *entry) {
    ht_store(entry->size, 0);
    ht_release(entry->address, 0); // With the exchange in ht_large_entry_fill.
}

// Returns false if the entry is empty or is changing hands.
static inline bool ht_large_entry_read(const struct ht_ledger_large_block *entry, struct ht_ledger_large_block *block) {
    block->address = ht_acquire(entry->address);
    block->size = ht_acquire(entry->size);
    block->row = ht_acquire(entry->row);
    return block->address && block->size && ht_load(entry->address) == block->address;
}
