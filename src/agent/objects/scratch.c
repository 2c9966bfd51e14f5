#include "agent/objects/scratch.h"

#include <errno.h>
#include <sys/mman.h>

#include "agent/core/system.h"

enum { FIRST_MAPPING_BYTES = 64 << 10, PIECE_BYTES = 1 << 20, FIRST_MAP_BITS = 12 };

void ht_clone_exit(int status) {
    for (;;)
        ht_syscall(SYS_exit_group, status);
}

static void *mapped_or_exit(long result) {
    if (result < 0)
        ht_clone_exit(ENOMEM);
    return (void *)result;
}

static void *map_bytes(size_t size) {
    return mapped_or_exit(
        ht_syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

void *ht_scratch_take(size_t size) {
    static char *next;
    static size_t left;
    size = ht_round_up(size, 16);
    if (size > PIECE_BYTES / 4)
        return map_bytes(size);
    if (size >= left) {
        next = map_bytes(PIECE_BYTES);
        left = PIECE_BYTES;
    }
    left -= size;
    next += size;
    return next - size;
}

void *ht_scratch_grow(void *items, size_t *mapped_bytes) {
    size_t old_bytes = *mapped_bytes;
    *mapped_bytes = items ? 2 * old_bytes : FIRST_MAPPING_BYTES;
    return items ? mapped_or_exit(ht_syscall(SYS_mremap, items, old_bytes, *mapped_bytes, MREMAP_MAYMOVE))
                 : map_bytes(*mapped_bytes);
}

void ht_scratch_unmap(void *items, size_t mapped_bytes) {
    if (items)
        ht_syscall(SYS_munmap, items, mapped_bytes);
}

static void grow_map(struct ht_scratch_map *map) {
    struct ht_scratch_map old = *map;
    map->bits = old.entries ? old.bits + 1 : FIRST_MAP_BITS;
    map->entries = map_bytes(sizeof *map->entries << map->bits);
    for (size_t i = 0; old.entries && i < (size_t)1 << old.bits; i++)
        if (old.entries[i].key)
            *ht_scratch_probe(map, old.entries[i].key) = old.entries[i];
    ht_scratch_unmap(old.entries, sizeof *old.entries << old.bits);
}

void ht_scratch_put(struct ht_scratch_map *map, uint64_t key, uint64_t value) {
    if (!map->entries || map->count >= (size_t)3 << (map->bits - 2))
        grow_map(map);
    struct ht_scratch_entry *entry = ht_scratch_probe(map, key);
    map->count += !entry->key;
    *entry = (struct ht_scratch_entry){key, value};
}
