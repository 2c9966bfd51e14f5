// A hash table from 64-bit keys to ids. A zeroed one is empty, and the id 0 means "absent".
#pragma once

#include "base/hash.h"
#include "base/vector.h"

struct ht_map {
    struct __attribute__((packed, aligned(4))) ht_map_entry {
        uint64_t key;
        uint32_t id;
    } *entries;
    size_t count, capacity;
};

uint32_t ht_map_get(const struct ht_map *map, uint64_t key);

// The slot of the key's id, which is 0 if the key is new; the caller then stores one. Valid until the next call.
uint32_t *ht_map_insert(struct ht_map *map, uint64_t key);

// ht_map_insert for records that are found by a hash of their contents: `matches` tells those with equal hashes apart.
uint32_t *ht_map_insert_by_hash(struct ht_map *map, uint64_t hash, bool matches(const void *context, uint32_t id),
                                const void *context);

// ht_map_insert for an array of records that are told apart by their first `key_bytes`. `first` is the one with id 1.
HT_INLINE uint32_t *ht_map_insert_record(struct ht_map *map, const void *first, size_t record_bytes, const void *wanted,
                                         size_t key_bytes) {
    for (uint64_t hash = ht_hash_bytes(wanted, key_bytes);; hash++) {
        uint32_t *slot = ht_map_insert(map, hash);
        if (!*slot || memcmp((const char *)first + (*slot - 1) * record_bytes, wanted, key_bytes) == 0)
            return slot;
    }
}

// Looks a record up by its hash, and adds nothing.
uint32_t ht_map_get_by_hash(const struct ht_map *map, uint64_t hash, bool matches(const void *context, uint32_t id),
                            const void *context);

// Empties the map, and returns the ids that it had, in no order. The caller frees the vector.
ht_ids ht_map_take_ids(struct ht_map *map);

void ht_map_free(struct ht_map *map);

#define ht_auto_map __attribute__((cleanup(ht_map_free)))
