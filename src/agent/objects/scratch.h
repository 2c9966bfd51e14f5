// The walk's own memory. It is zeroed, and lasts until the clone exits. Where there is no more, the clone exits with
// the status ENOMEM, so no function here fails.
#pragma once

#include "base/hash.h"

__attribute__((noreturn)) void ht_clone_exit(int status);

// Aligned to 16 bytes, and never moves. A large one costs nothing until it is touched.
void *ht_scratch_take(size_t size);

// A growing array, which starts as zeros. Its items move when it grows.
#define HT_SCRATCH_ARRAY(type)                                                                                         \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t count, mapped_bytes;                                                                                    \
    }

void *ht_scratch_grow(void *items, size_t *mapped_bytes);
void ht_scratch_unmap(void *items, size_t mapped_bytes);

// Adds an item and evaluates to it.
#define ht_scratch_push(array)                                                                                         \
    (*({                                                                                                               \
        if (ht_unlikely(((array).count + 1) * sizeof(__typeof__(*(array).items)) > (array).mapped_bytes))              \
            (array).items = (__typeof__((array).items))ht_scratch_grow((void *)(array).items, &(array).mapped_bytes);  \
        &(array).items[(array).count++];                                                                               \
    }))

#define ht_scratch_release(array)                                                                                      \
    (ht_scratch_unmap((void *)(array).items, (array).mapped_bytes), (array) = (__typeof__(array)){0})

// A hash table from words other than 0 to words. It starts as zeros.
struct ht_scratch_map {
    struct ht_scratch_entry {
        uint64_t key, value;
    } *entries;
    size_t count;
    unsigned bits;
};

// The key's entry, or the empty one where it belongs. The table has entries.
HT_INLINE struct ht_scratch_entry *ht_scratch_probe(const struct ht_scratch_map *map, uint64_t key) {
    size_t at = ht_hash_word(key) >> (64 - map->bits);
    while (map->entries[at].key != key && map->entries[at].key)
        at = (at + 1) & (((size_t)1 << map->bits) - 1);
    return &map->entries[at];
}

// 0 for a key that is absent.
HT_INLINE uint64_t ht_scratch_get(const struct ht_scratch_map *map, uint64_t key) {
    return map->entries ? ht_scratch_probe(map, key)->value : 0;
}

void ht_scratch_put(struct ht_scratch_map *map, uint64_t key, uint64_t value);

// A key for two words. Among 2^24 keys, the chance that any two are equal is 2^-16.
HT_INLINE uint64_t ht_scratch_key(uint64_t first, uint64_t second) {
    return ht_hash_mix(ht_hash_mix(first) + second) | 1;
}
