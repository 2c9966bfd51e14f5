// Remembers which row a whole stack came to, by a hash of it, so that a known stack costs one lookup rather than one
// for each frame. All threads share a cache without a lock, and it may forget anything.
//
// An entry is one word: the row, and 37 bits of the hash beside those that chose its place. A new stack is therefore
// taken for an old one less than once in ten billion.
#pragma once

#include "base/compiler.h"

enum { HT_HASH_CACHE_WAYS = 4, HT_HASH_CACHE_ROW_BITS = 27 };

struct ht_hash_cache { // NOLINT(clang-analyzer-optin.performance.Padding): `additions` has a cache line of its own.
    uint64_t *entries;
    size_t mask; // Of the first way's index. Stored after `entries`.
    size_t most_entries;
    _Alignas(64) size_t additions;
};

bool ht_hash_cache_init(struct ht_hash_cache *cache, size_t most_entries);

// Returns 0 on a miss. All bits of the hash must be good ones. The acquires pair with the releases in hash_cache.c: a
// mask comes with a table that is large enough, and an entry with its row.
HT_INLINE uint32_t ht_hash_cache_get(const struct ht_hash_cache *cache, uint64_t hash) {
    size_t mask = ht_acquire(cache->mask);
    const uint64_t *set = ht_acquire(cache->entries) + (hash & mask);
    for (size_t way = 0; way < HT_HASH_CACHE_WAYS; way++) {
        uint64_t entry = ht_acquire(set[way]);
        if (ht_likely(!((entry ^ hash) >> HT_HASH_CACHE_ROW_BITS)))
            return entry & ((1 << HT_HASH_CACHE_ROW_BITS) - 1);
    }
    return 0;
}

void ht_hash_cache_put(struct ht_hash_cache *cache, uint64_t hash, uint32_t row);
