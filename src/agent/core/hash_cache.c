#include "agent/core/hash_cache.h"

#include "agent/core/lock.h"
#include "agent/core/pages.h"

// Each release here pairs with the acquires of the same field, here and in ht_hash_cache_get.

// The cache starts small, so that a short process touches few pages.
enum { FIRST_ENTRIES = 2 << 10, GROWTH = 4 };

bool ht_hash_cache_init(struct ht_hash_cache *cache, size_t most_entries) {
    *cache = (struct ht_hash_cache){ht_pages_take(FIRST_ENTRIES * sizeof(uint64_t)), FIRST_ENTRIES - HT_HASH_CACHE_WAYS,
                                    most_entries};
    return cache->entries;
}

// An entry does not hold the bits that would say which of its four new places is its own, so it goes to all of them.
// The three false copies match nothing, and are pushed out in time.
static void grow(struct ht_hash_cache *cache, size_t capacity) {
    uint64_t *old = cache->entries, *entries = ht_pages_take_dense(GROWTH * capacity * sizeof *entries);
    if (!entries)
        return;
    for (size_t i = 0; i < GROWTH * capacity; i++)
        entries[i] = ht_acquire(old[i % capacity]);
    ht_release(cache->entries, entries);
    ht_release(cache->mask, GROWTH * capacity - HT_HASH_CACHE_WAYS);
    ht_pages_discard(old, capacity * sizeof *old);
}

void ht_hash_cache_put(struct ht_hash_cache *cache, uint64_t hash, uint32_t row) {
    HT_ASSERT(row < 1 << HT_HASH_CACHE_ROW_BITS);
    size_t capacity = ht_acquire(cache->mask) + HT_HASH_CACHE_WAYS;
    uint64_t *set = ht_acquire(cache->entries) + (hash & (capacity - HT_HASH_CACHE_WAYS));
    for (size_t way = HT_HASH_CACHE_WAYS - 1; way; way--)
        ht_release(set[way], ht_acquire(set[way - 1]));
    ht_release(set[0], hash >> HT_HASH_CACHE_ROW_BITS << HT_HASH_CACHE_ROW_BITS | row);
    if (capacity < cache->most_entries && ht_add(cache->additions, 1) >= capacity / 2 && ht_lock()) {
        if (cache->mask + HT_HASH_CACHE_WAYS == capacity)
            grow(cache, capacity);
        ht_unlock();
    }
}
