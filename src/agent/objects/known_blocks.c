#include "agent/objects/known_blocks.h"

#include "agent/core/top_k.h"
#include "agent/count/ranges.h"
#include "agent/count/shadow.h"
#include "agent/objects/scratch.h"
#include "agent/store/large_blocks.h"

enum { ALIGNMENT = 8, PIECE_BYTES = 512, LEAF_BYTES = 1 << HT_SHADOW_LEAF_BITS, LARGEST_PYMALLOC_BYTES = 512 };

// The addresses of one leaf of the shadow. A search goes back to the start of its piece at most.
struct region {
    const uint32_t *entries[2];                  // For the multiples of 16, and for the odd multiples of 8.
    uint16_t overhang[LEAF_BYTES / PIECE_BYTES]; // How far before each piece the block that reaches into it starts.
};

static struct {
    uintptr_t lowest, extent;
    struct ht_scratch_map regions;         // By their number plus 1.
    HT_SCRATCH_ARRAY(uintptr_t) leaf_keys; // Of the shadow.
    HT_SCRATCH_ARRAY(struct ht_top_k_item)
    others; // By address, which is the key. The node is the row, or 0 for an arena.
    bool *mappings_with_blocks;
    uintptr_t noted_start, noted_end; // The arena or the mapping of the last small block.
    bool has_object_allocator;
} known;

static enum ht_allocator allocator_of(struct ht_known_block block) {
    return (enum ht_allocator)ht_ledger_row(block.row)->key.allocator;
}

static struct region *region_at(uintptr_t address, bool creates) {
    struct region *region = (struct region *)ht_scratch_get(&known.regions, address / LEAF_BYTES + 1);
    if (region || !creates)
        return region;
    region = ht_scratch_take(sizeof *region);
    for (size_t odd = 0; odd < HT_COUNT(region->entries); odd++)
        region->entries[odd] =
            ht_shadow_find_leaf(ht_shadow_key(address / LEAF_BYTES * LEAF_BYTES + odd * ALIGNMENT), false);
    ht_scratch_put(&known.regions, address / LEAF_BYTES + 1, (uintptr_t)region);
    return region;
}

HT_INLINE struct ht_known_block block_in_shadow(const struct region *region, uintptr_t start) {
    const uint32_t *entries = region->entries[start / ALIGNMENT % 2];
    struct ht_known_block block = {start};
    if (entries && ht_shadow_holds_block(entries + start % LEAF_BYTES / HT_SHADOW_GRANULE))
        block.row = ht_shadow_get(entries + start % LEAF_BYTES / HT_SHADOW_GRANULE, &block.size);
    return block;
}

HT_INLINE void each_in_shadow(void visit(struct ht_known_block block)) {
    for (size_t i = 0; i < known.leaf_keys.count; i++) {
        uintptr_t first = ht_shadow_key_address(known.leaf_keys.items[i]);
        const uint32_t *entries = ht_shadow_find_leaf(known.leaf_keys.items[i], false);
        for (size_t at = 0; at < LEAF_BYTES / HT_SHADOW_GRANULE; at++) {
            if (!ht_shadow_holds_block(entries + at))
                continue;
            struct ht_known_block block = {first + at * HT_SHADOW_GRANULE};
            block.row = ht_shadow_get(entries + at, &block.size);
            visit(block);
        }
    }
}

static struct ht_known_block other_block(size_t index) {
    const struct ht_top_k_item *item = &known.others.items[index];
    return (struct ht_known_block){item->key, item->size, item->node};
}

void ht_each_known_block(void visit(struct ht_known_block block)) {
    each_in_shadow(visit);
    for (size_t i = 0; i < known.others.count; i++)
        if (other_block(i).row)
            visit(other_block(i));
}

HT_INLINE void note_extent(struct ht_known_block block) {
    uintptr_t end = ht_max(known.lowest + known.extent, block.start + block.size + 1);
    known.lowest = known.extent ? ht_min(known.lowest, block.start) : block.start;
    known.extent = end - known.lowest;
    if (!known.has_object_allocator)
        known.has_object_allocator = allocator_of(block) == HT_ALLOCATOR_PYTHON_OBJECT;
}

static void note_mapping(uintptr_t address) {
    size_t count = ht_top_k_rank(known.others.items, known.others.count, address);
    struct ht_known_block arena = count ? other_block(count - 1) : (struct ht_known_block){0};
    const struct ht_mapping *mapping = ht_mapping_at(address);
    known.noted_start = address;
    known.noted_end = arena.start + arena.size;
    if (address >= known.noted_end && mapping) {
        known.mappings_with_blocks[mapping - ht_mappings(&count)] = true;
        known.noted_end = mapping->end;
    }
}

HT_INLINE void index_small(struct ht_known_block block) {
    note_extent(block);
    if (block.start >= known.noted_end || block.start < known.noted_start)
        note_mapping(block.start);
    for (uintptr_t piece = ht_round_up(block.start + 1, PIECE_BYTES); piece < block.start + block.size;
         piece += PIECE_BYTES)
        region_at(piece, true)->overhang[piece % LEAF_BYTES / PIECE_BYTES] =
            (uint16_t)((piece - block.start) / ALIGNMENT);
}

// A custom allocator's blocks lie inside memory that is counted already.
static void add_other(__attribute__((unused)) void *context, uintptr_t start, size_t size, uint32_t row) {
    if (start >= HT_CUSTOM_TAG || !row)
        return;
    note_extent((struct ht_known_block){start, size, row});
    ht_scratch_push(known.others) = (struct ht_top_k_item){start, size, row};
}

static void add_if_arena(__attribute__((unused)) void *context, struct ht_ledger_large_block block) {
    if (!block.row && block.address < HT_CUSTOM_TAG)
        ht_scratch_push(known.others) = (struct ht_top_k_item){block.address, block.size};
}

void ht_known_blocks_index(void) {
    size_t mapping_count;
    ht_mappings(&mapping_count);
    known.mappings_with_blocks = ht_scratch_take(mapping_count + 1);
    for (const struct ht_shadow_leaf *leaf = ht_shadow_leaves; leaf < ht_shadow_leaves + HT_SHADOW_LEAVES; leaf++) {
        if (leaf->key) {
            ht_scratch_push(known.leaf_keys) = leaf->key;
            region_at(ht_shadow_key_address(leaf->key), true);
        }
    }
    ht_large_blocks_visit(add_if_arena, NULL);
    ht_block_table_sample(add_other, NULL);
    for (const struct ht_range *range = ht_range_from(0, HT_RANGE_HEAP); range;
         range = ht_range_from(range->end, HT_RANGE_HEAP))
        add_other(NULL, range->start, range->end - range->start, range->block.row);
    ht_top_k_sort(known.others.items, known.others.count);
    each_in_shadow(index_small);
}

static struct ht_known_block small_block_before(const struct region *region, uintptr_t address) {
    uintptr_t piece = address / PIECE_BYTES * PIECE_BYTES, step = region->entries[1] ? ALIGNMENT : HT_SHADOW_GRANULE;
    for (uintptr_t start = (address & -step) + step; start > piece;) {
        struct ht_known_block block = block_in_shadow(region, start -= step);
        if (block.row)
            return block;
    }
    uintptr_t start = piece - (uintptr_t)region->overhang[piece % LEAF_BYTES / PIECE_BYTES] * ALIGNMENT;
    return block_in_shadow(start / LEAF_BYTES == piece / LEAF_BYTES ? region : region_at(start, false), start);
}

static bool holds(struct ht_known_block block, uintptr_t address) {
    return block.row && (address == block.start || address - block.start < block.size);
}

struct ht_known_block ht_known_block_around(uintptr_t address) {
    struct ht_known_block block = {0};
    if (address - known.lowest >= known.extent)
        return block;
    const struct region *region = region_at(address, false);
    block = region ? small_block_before(region, address) : block;
    if (holds(block, address))
        return block;
    size_t count = ht_top_k_rank(known.others.items, known.others.count, address);
    return count && holds(other_block(count - 1), address) ? other_block(count - 1) : (struct ht_known_block){0};
}

bool ht_mapping_has_blocks(const struct ht_mapping *mapping) {
    return known.mappings_with_blocks[mapping - ht_mappings(&(size_t){0})];
}

void ht_each_gap(uintptr_t start, uintptr_t end, bool skips_arenas, void visit(uintptr_t start, uintptr_t end)) {
    size_t count = ht_top_k_rank(known.others.items, known.others.count, start);
    for (size_t i = count ? count - 1 : 0; i < known.others.count && other_block(i).start < end; i++) {
        struct ht_known_block block = other_block(i);
        if (!block.row && !skips_arenas)
            continue;
        visit(start, block.start);
        start = ht_max(start, block.start + block.size);
    }
    visit(start, end);
}

// pymalloc passes larger requests on to malloc, and with PYTHONMALLOC=malloc all go there.
bool ht_may_be_object_block(struct ht_known_block block) {
    enum ht_allocator allocator = allocator_of(block);
    return allocator == HT_ALLOCATOR_PYTHON_OBJECT ||
           (allocator == HT_ALLOCATOR_MALLOC && (block.size > LARGEST_PYMALLOC_BYTES || !known.has_object_allocator));
}
