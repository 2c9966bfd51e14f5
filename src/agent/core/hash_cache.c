#include "agent/core/hash_cache.h"

#include "agent/core/lock.h"
#include "agent/core/pages.h"

// It starts small, so that a short process touches few pages.
enum { FIRST_ENTRIES = 2 << 10, GROWTH = 4 };

bool ht_hash_cache_init(struct ht_hash_cache *memo, size_t most_entries) {
    *memo = (struct ht_hash_cache){ht_pages_take(FIRST_ENTRIES * sizeof(uint64_t)), FIRST_ENTRIES - HT_MEMO_WAYS,
                                   most_entries};
    return memo->entries;
}

// An entry does not hold the bits that would say which of its four new places is its own, so it goes to all of them.
// The three false copies match nothing, and are pushed out in time.
static void grow(struct ht_hash_cache *memo, size_t capacity) {
    uint64_t *old = memo->entries, *entries = ht_pages_take_dense(GROWTH * capacity * sizeof *entries);
    if (!entries)
        return;
    for (size_t i = 0; i < GROWTH * capacity; i++)
        entries[i] = ht_acquire(old[i % capacity]);
    ht_release(memo->entries, entries);
    ht_release(memo->mask, GROWTH * capacity - HT_MEMO_WAYS);
    ht_pages_discard(old, capacity * sizeof *old);
}

void ht_hash_cache_put(struct ht_hash_cache *memo, uint64_t hash, uint32_t row) {
    size_t capacity = ht_acquire(memo->mask) + HT_MEMO_WAYS;
    uint64_t *set = ht_acquire(memo->entries) + (hash & (capacity - HT_MEMO_WAYS));
    for (size_t way = HT_MEMO_WAYS - 1; way; way--)
        ht_release(set[way], ht_acquire(set[way - 1]));
    ht_release(set[0], hash >> HT_MEMO_ROW_BITS << HT_MEMO_ROW_BITS | row);
    if (capacity < memo->most_entries && ht_add(memo->additions, 1) >= capacity / 2 && ht_lock()) {
        if (memo->mask + HT_MEMO_WAYS == capacity)
            grow(memo, capacity);
        ht_unlock();
    }
}
