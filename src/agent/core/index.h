// A hash set of ledger ids, for finding a record by its contents. It holds the ids alone: 5 to 11 bytes a record.
// Finding needs no lock, and may miss a record that is being added or moved; so look again under the lock before
// adding.
#pragma once

#include "base/compiler.h"

struct ht_index_table {
    size_t mask;        // Reads as 0 once the table has been discarded, and its first entry as 0 or as an old one.
    uint32_t entries[]; // An id, under a few bits of its hash which spare most looks at other records.
};

struct ht_index {
    struct ht_index_table *table;
    size_t count;
    unsigned id_bits;
    // The newest record enters the table when the next comes. By then its place has been fetched into the cache.
    uint32_t waiting;
    uint64_t waiting_hash;
};

// Every id is below `id_limit`, which is at most 2^31.
bool ht_index_init(struct ht_index *index, uint32_t id_limit);

HT_INLINE size_t ht_index_home(uint64_t hash, size_t mask) {
    return (hash >> 32) * (mask + 1) >> 32;
}

HT_INLINE uint32_t ht_index_tag(const struct ht_index *index, uint64_t hash) {
    return (uint32_t)(hash >> 32) << index->id_bits;
}

// Returns 0 if there is none.
HT_INLINE uint32_t ht_index_find(const struct ht_index *index, uint64_t hash,
                                 bool matches(uint32_t id, const void *key), const void *key) {
    // The acquires pair with the releases in index.c.
    const struct ht_index_table *table = ht_acquire(index->table);
    size_t mask = ht_load(table->mask);
    for (size_t at = ht_index_home(hash, mask);; at++) {
        uint32_t entry = ht_acquire(table->entries[at & mask]), id = entry ^ ht_index_tag(index, hash);
        if (ht_likely(entry && !(id >> index->id_bits) && matches(id, key)))
            return id;
        if (!entry || ht_unlikely(!mask))
            break;
    }
    uint32_t waiting = ht_acquire(index->waiting);
    return waiting && matches(waiting, key) ? waiting : 0;
}

// The two below need the lock.

void ht_index_add(struct ht_index *index, uint32_t id, uint64_t hash_of(uint32_t id));

// Visits every id, in no order.
void ht_index_visit(const struct ht_index *index, void visit(void *context, uint32_t id), void *context);
