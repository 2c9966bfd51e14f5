// A hash set of ledger ids, for finding a record by its contents. It holds the ids alone: 8 to 16 bytes a record.
// Finding needs no lock, and may miss a record that is being added or moved; so look again under the lock before
// adding.
#pragma once

#include "base/compiler.h"

struct ht_index_table {
    size_t mask; // Reads as 0 once the table has been discarded, and its first id as 0 or as an old one.
    uint32_t ids[];
};

struct ht_index {
    struct ht_index_table *table;
    size_t count;
};

bool ht_index_init(struct ht_index *index);

HT_INLINE size_t ht_index_home(uint64_t hash, size_t mask) {
    return (hash >> 32) * (mask + 1) >> 32;
}

// Returns 0 if there is none.
HT_INLINE uint32_t ht_index_find(const struct ht_index *index, uint64_t hash,
                                 bool matches(uint32_t id, const void *key), const void *key) {
    // Both acquires pair with the releases in index.c.
    const struct ht_index_table *table = ht_acquire(index->table);
    size_t mask = ht_load(table->mask);
    for (size_t at = ht_index_home(hash, mask);; at++) {
        uint32_t id = ht_acquire(table->ids[at & mask]);
        if (ht_likely(!id || matches(id, key)))
            return id;
        if (ht_unlikely(!mask))
            return 0;
    }
}

// Needs the lock.
void ht_index_add(struct ht_index *index, uint32_t id, uint64_t hash_of(uint32_t id));
