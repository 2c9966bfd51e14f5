#include "base/map.h"

#include "base/memory.h"

static struct ht_map_entry *probe(const struct ht_map *map, uint64_t key) {
    for (size_t at = ht_hash_mix(key);; at++) {
        struct ht_map_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->id || entry->key == key)
            return entry;
    }
}

static void grow(struct ht_map *map) {
    struct ht_map old = *map;
    map->capacity = ht_max(2 * old.capacity, 16);
    map->entries = ht_new(struct ht_map_entry, map->capacity);
    map->count = 0;
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.entries[i].id) {
            *probe(map, old.entries[i].key) = old.entries[i];
            map->count++;
        }
    }
    free(old.entries);
}

uint32_t ht_map_get(const struct ht_map *map, uint64_t key) {
    return map->capacity ? probe(map, key)->id : 0;
}

uint32_t *ht_map_insert(struct ht_map *map, uint64_t key) {
    if (map->count >= map->capacity - map->capacity / 4)
        grow(map);
    struct ht_map_entry *entry = probe(map, key);
    if (!entry->id) {
        entry->key = key;
        map->count++;
    }
    return &entry->id;
}

uint32_t *ht_map_insert_by_hash(struct ht_map *map, uint64_t hash, bool matches(const void *context, uint32_t id),
                                const void *context) {
    for (;; hash++) {
        uint32_t *slot = ht_map_insert(map, hash);
        if (!*slot || matches(context, *slot))
            return slot;
    }
}

uint32_t ht_map_get_by_hash(const struct ht_map *map, uint64_t hash, bool matches(const void *context, uint32_t id),
                            const void *context) {
    for (;; hash++) {
        uint32_t id = ht_map_get(map, hash);
        if (!id || matches(context, id))
            return id;
    }
}

ht_ids ht_map_take_ids(struct ht_map *map) {
    ht_ids ids = {0};
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].id)
            ht_vector_push(&ids, map->entries[i].id);
    ht_map_free(map);
    return ids;
}

void ht_map_free(struct ht_map *map) {
    free(map->entries);
    *map = (struct ht_map){0};
}
