// Large blocks are looked up page by page. Of the small ones there is a sample, and each stands for its weight.
#include "recorder/resident/copies.h"

#include "recorder/resident/pagemap.h"

struct line {
    uint32_t node;
    double bytes, blocks; // Copied.
};

// Of the bytes that the block stands for.
static double copied_bytes(struct ht_pagemap *map, const ht_owned_ranges *own, const struct ht_owned_range *block) {
    const uint64_t private_page = HT_PAGE_IS_PRESENT | HT_PAGE_IS_EXCLUSIVE;
    if (ht_owned_ranges_overlap(own, block->start, block->end))
        return 0;
    uint64_t bytes = 0;
    ht_each_region_in (region, map->regions, block->start, block->end) {
        bool is_heap = region->kind == HT_REGION_ANONYMOUS || region->kind == HT_REGION_MALLOC;
        if (!is_heap || region->resident_bytes <= region->shared_bytes)
            continue;
        uint64_t end = ht_min(block->end, region->end);
        for (uint64_t at = ht_max(block->start, region->start), next; at < end && !map->has_failed; at = next) {
            next = ht_min(ht_round_up(at + 1, ht_page_size()), end);
            bytes += (ht_pagemap_entry(map, at, region->end) & private_page) == private_page ? next - at : 0;
        }
    }
    return (double)bytes / (double)(block->end - block->start) * (double)block->weight;
}

int64_t ht_copies_find(const struct ht_beside_heap *beside, struct ht_regions *regions, const ht_owned_ranges *own,
                       int64_t most_bytes, struct ht_interner *interner, ht_beside_amounts *amounts) {
    struct ht_pagemap map = {regions};
    ht_auto_vector HT_VECTOR(struct line) lines = {0};
    ht_auto_map struct ht_map by_node = {0};
    double found_bytes = 0;
    ht_vector_each (block, &beside->inherited[HT_INHERITED_BLOCK]) {
        double bytes = copied_bytes(&map, own, block), size = (double)(block->end - block->start);
        if (bytes <= 0)
            continue;
        uint32_t *index = ht_map_insert(&by_node, block->node);
        if (!*index || !lines.count)
            *index = (uint32_t)ht_vector_push(&lines, (struct line){block->node}) + 1;
        lines.items[*index - 1].bytes += bytes;
        lines.items[*index - 1].blocks += (double)block->weight / size;
        found_bytes += bytes;
    }
    // The image may have freed inherited blocks, and put its own in their pages.
    double scale = found_bytes > (double)most_bytes ? (double)ht_max(most_bytes, 0) / found_bytes : 1;
    int64_t sum = 0;
    ht_vector_each (line, &lines) {
        double blocks = line->blocks * scale * HT_ONE_BLOCK;
        struct ht_tally tally = {(int64_t)(line->bytes * scale), (int64_t)ht_min(ht_max(blocks, HT_ONE_BLOCK), 0x1p52)};
        if (tally.bytes <= 0)
            continue;
        sum += tally.bytes;
        uint32_t node = ht_interner_marker_under(interner, line->node, HT_COPIED_MARKER);
        ht_vector_push(amounts, (struct ht_beside_amount){node, tally});
    }
    return sum;
}
