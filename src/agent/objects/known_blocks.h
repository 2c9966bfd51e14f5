// The blocks and mappings that the agent has counted one by one, by any address inside them.
#pragma once

#include "agent/objects/address_space.h"

struct ht_known_block {
    uintptr_t start;
    size_t size;
    uint32_t row; // 0 if there is no block.
};

// Until then there are none. Only at a level that counts every block.
void ht_known_blocks_index(void);

// `address` may be any word. An empty block holds its own address.
struct ht_known_block ht_known_block_around(uintptr_t address);

void ht_each_known_block(void visit(struct ht_known_block block));

// Whether an allocator carves small blocks from the mapping, other than in Python's arenas.
bool ht_mapping_has_blocks(const struct ht_mapping *mapping);

// Visits the parts of a range that are in no large block, nor, if `skips_arenas`, in an arena of Python's.
void ht_each_gap(uintptr_t start, uintptr_t end, bool skips_arenas, void visit(uintptr_t start, uintptr_t end));

// Whether Python's allocator for objects has made the block, or may have.
bool ht_may_be_object_block(struct ht_known_block block);
