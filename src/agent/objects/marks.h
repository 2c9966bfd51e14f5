// What the walk notes about each object or block, by the address at which its block starts. The notes are kept apart
// from the heap, since a write to the heap would make the kernel copy the page. The marks take 3% of the heap's size,
// and cells a quarter of the size of the parts that use them.
#pragma once

#include "agent/objects/scratch.h"
#include "arch/arch.h"

enum ht_mark {
    HT_MARK_REACHED,   // Its bytes are in the graph, or will be. Its cell is then its node, or 0 if it has none to
                       // itself.
    HT_MARK_QUEUED,    // An incidental reference to it waits to be followed.
    HT_MARK_EXPLAINED, // Its only reference is from an object that was not reached.
    HT_MARK_COUNT
};

// Blocks that start in the same granule share their marks, unless one is at an odd multiple of 8.
enum { HT_MARK_GRANULE = 16, HT_MARKS_PER_CHUNK = 32, HT_MARK_REGION_BITS = 26 };

struct ht_mark_chunk {
    uint32_t bits[HT_MARK_COUNT];
    uint32_t cells; // 0 while all of them are 0.
};

struct ht_marks {
    struct ht_mark_chunk *chunk;
    unsigned index;
};

extern HT_HIDDEN struct ht_mark_chunk **ht_mark_regions;

void ht_marks_start(void);
struct ht_mark_chunk *ht_marks_add_region(uintptr_t start);

// `start` is below HT_USER_ADDRESS_LIMIT.
HT_INLINE struct ht_marks ht_marks_at(uintptr_t start) {
    start ^= start / 8 % 2 * (HT_USER_ADDRESS_LIMIT / 2); // Where no heap is.
    struct ht_mark_chunk *region = ht_mark_regions[start >> HT_MARK_REGION_BITS];
    size_t granule = start % ((uintptr_t)1 << HT_MARK_REGION_BITS) / HT_MARK_GRANULE;
    return (struct ht_marks){(ht_likely(region) ? region : ht_marks_add_region(start)) + granule / HT_MARKS_PER_CHUNK,
                             granule % HT_MARKS_PER_CHUNK};
}

HT_INLINE bool ht_has_mark(struct ht_marks marks, enum ht_mark mark) {
    return marks.chunk->bits[mark] >> marks.index & 1;
}

HT_INLINE void ht_set_mark(struct ht_marks marks, enum ht_mark mark) {
    marks.chunk->bits[mark] |= 1u << marks.index;
}

HT_INLINE void ht_clear_mark(struct ht_marks marks, enum ht_mark mark) {
    marks.chunk->bits[mark] &= ~(1u << marks.index);
}

uint32_t ht_cell(struct ht_marks marks);
void ht_set_cell(struct ht_marks marks, uint32_t value);

// Takes a block as part of a node, unless it has been reached. Returns the bytes to add to the node: see
// ht_graph_join_block. `start` may be 0.
uint64_t ht_claim_block(uint32_t node, uintptr_t start, uint64_t estimate);
