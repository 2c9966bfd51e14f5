// At the count and exact levels, maps a block's address to its row and size with two loads, no lock and no resizing.
//
// Each 16 bytes of address space have a 4-byte entry. The entry where a block starts holds its row and, up to 16 bytes,
// its size; a larger block covers the next entry too, and keeps its size there. Addresses that are odd multiples of 8
// have entries of their own. Whatever does not fit this scheme goes in the block table.
//
// Huge pages gain nothing here, and nor does writing to a page before reading it to spare a fault.
#pragma once

#include "base/compiler.h"

enum {
    HT_SHADOW_LEAF_BITS = 24, // A leaf has the entries of 16 MiB of address space.
    HT_SHADOW_LEAVES = 65536,
    HT_SHADOW_SIZE_BITS = 5, // 0 in an entry where no block starts; else the size plus 1, or HT_SHADOW_SIZE_FOLLOWS.
    HT_SHADOW_SIZE_FOLLOWS = 31,
    HT_SHADOW_GRANULE = 16,
    HT_SHADOW_MAX_SIZE = 64 << 10,
};

struct ht_shadow_leaf {
    uintptr_t key; // Released last, in ht_shadow_find_leaf, and acquired by every probe: a match has its entries.
    uint32_t *entries;
};

// An open hash table, in which the first probe is nearly always right.
extern HT_HIDDEN struct ht_shadow_leaf *ht_shadow_leaves;

void ht_shadow_start(void);

// Making and clearing the shadow need the gate closed.
bool ht_shadow_require(void);
void ht_shadow_clear(void);

// Visits the blocks of about one in `stride` of the shadow's pages. Other threads may be changing them meanwhile.
void ht_shadow_sample(size_t stride, void visit(void *context, uintptr_t address, size_t size, uint32_t row),
                      void *context);

uint32_t *ht_shadow_find_leaf(uintptr_t key, bool create);

HT_INLINE bool ht_shadow_fits(uintptr_t address, size_t size) {
    return size <= HT_SHADOW_MAX_SIZE && address % 8 == 0;
}

HT_INLINE uintptr_t ht_shadow_key(uintptr_t address) {
    return (address >> HT_SHADOW_LEAF_BITS) + (address << 60) + 1;
}

// The first address that has an entry in the leaf with this key.
HT_INLINE uintptr_t ht_shadow_key_address(uintptr_t key) {
    return ((key - 1) << HT_SHADOW_LEAF_BITS) + (key >> 60);
}

HT_INLINE uint32_t *ht_shadow_entry_in(uint32_t *entries, uintptr_t address) {
    return entries + address % ((uintptr_t)1 << HT_SHADOW_LEAF_BITS) / HT_SHADOW_GRANULE;
}

// NULL unless the address is a multiple of 16 and its leaf is at the first probe.
HT_INLINE uint32_t *ht_shadow_fast_entry(uintptr_t address) {
    uintptr_t key = ht_shadow_key(address);
    const struct ht_shadow_leaf *leaf = &ht_shadow_leaves[key % HT_SHADOW_LEAVES];
    if (ht_unlikely(ht_acquire(leaf->key) != key))
        return NULL;
    uint32_t *entry = ht_shadow_entry_in(leaf->entries, address);
    if (!entry)
        __builtin_unreachable();
    return entry;
}

// NULL if the leaf is missing and is not to be created, or cannot be.
HT_INLINE uint32_t *ht_shadow_entry(uintptr_t address, bool create) {
    uint32_t *entry = ht_shadow_fast_entry(address);
    uint32_t *entries = entry ? NULL : ht_shadow_find_leaf(ht_shadow_key(address), create);
    return entries ? ht_shadow_entry_in(entries, address) : entry;
}

HT_INLINE bool ht_shadow_holds_block(const uint32_t *entry) {
    return *entry & HT_SHADOW_SIZE_FOLLOWS;
}

HT_INLINE void ht_shadow_put(uint32_t *entry, uint32_t row, size_t size) {
    HT_ASSERT(row && size <= HT_SHADOW_MAX_SIZE);
    if (size > HT_SHADOW_GRANULE) {
        entry[0] = row << HT_SHADOW_SIZE_BITS | HT_SHADOW_SIZE_FOLLOWS;
        entry[1] = (uint32_t)size << HT_SHADOW_SIZE_BITS;
    } else {
        entry[0] = row << HT_SHADOW_SIZE_BITS | ((uint32_t)size + 1);
    }
}

// For an entry that holds a block. Returns the row.
HT_INLINE uint32_t ht_shadow_get(const uint32_t *entry, size_t *size) {
    uint32_t first = entry[0], low_bits = first & HT_SHADOW_SIZE_FOLLOWS;
    *size = low_bits == HT_SHADOW_SIZE_FOLLOWS ? entry[1] >> HT_SHADOW_SIZE_BITS : low_bits - 1;
    return first >> HT_SHADOW_SIZE_BITS;
}
