// A fixed-size cache from one word to another that all threads share without a lock. It may forget any entry.
// An entry holds the value and the value XOR the key, so a torn one matches no key.
// To drop everything, raise the generation: it is mixed into every key.
#pragma once

#include "base/hash.h"

enum { HT_CACHE_WAYS = 4 };

struct ht_cache_entry {
    uint64_t check, value;
};

struct ht_cache {
    struct ht_cache_entry *entries;
    unsigned shift;
    uint64_t generation;
};

#define HT_CACHE_BYTES(set_bits) ((sizeof(struct ht_cache_entry) * HT_CACHE_WAYS) << (set_bits))

static inline void ht_cache_init(struct ht_cache *cache, void *memory, unsigned set_bits) {
    cache->entries = memory;
    cache->shift = 64 - set_bits;
}

HT_INLINE void ht_cache_drop_all(struct ht_cache *cache) {
    ht_add(cache->generation, HT_GOLDEN_RATIO);
}

// The set depends on the key alone, so that a new generation reuses the pages that the last one touched.
HT_INLINE struct ht_cache_entry *ht_cache_set(const struct ht_cache *cache, uint64_t key) {
    return cache->entries + (ht_hash_word(key) >> cache->shift) * HT_CACHE_WAYS;
}

// `generation` is the one that the caller read before it read the key. `key` plus `generation` is never 0.
HT_INLINE bool ht_cache_get(const struct ht_cache *cache, uint64_t generation, uint64_t key, uint64_t *value) {
    const struct ht_cache_entry *set = ht_cache_set(cache, key);
    for (size_t way = 0; way < HT_CACHE_WAYS; way++) {
        *value = ht_acquire(set[way].value); // With the releases in ht_cache_put: what it names has been stored.
        if (ht_likely((ht_load(set[way].check) ^ *value) == key + generation))
            return true;
    }
    return false;
}

// The releases here pair with the acquires of a value, here and in ht_cache_get.
static inline void ht_cache_put(const struct ht_cache *cache, uint64_t generation, uint64_t key, uint64_t value) {
    struct ht_cache_entry *set = ht_cache_set(cache, key);
    for (size_t way = HT_CACHE_WAYS - 1; way; way--) {
        ht_store(set[way].check, ht_load(set[way - 1].check));
        ht_release(set[way].value, ht_acquire(set[way - 1].value));
    }
    ht_store(set->check, (key + generation) ^ value);
    ht_release(set->value, value);
}
