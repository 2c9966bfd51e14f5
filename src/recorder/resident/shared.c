#include "recorder/resident/shared.h"

#include "recorder/resident/pagemap.h"

typedef HT_VECTOR(struct ht_file_range) file_ranges;

// Adds the parts of the mapping that are resident, and returns their bytes. The mapping begins at `address`.
static uint64_t find_resident(struct ht_regions *regions, const struct ht_region *region, uint64_t address,
                              struct ht_file_range mapping, struct ht_beside_scan *scan) {
    uint64_t region_bytes = (uint64_t)(region->resident_bytes + region->huge_bytes), size = mapping.end - mapping.start;
    uint64_t bytes = 0;
    size_t first = scan->resident.count;
    bool is_whole = region_bytes >= region->end - region->start;
    struct ht_pagemap map = {regions};
    for (uint64_t at = 0; !is_whole && at < size && bytes < region_bytes && !map.has_failed; at += ht_page_size()) {
        if (!(ht_pagemap_entry(&map, address + at, address + size) & HT_PAGE_IS_PRESENT))
            continue;
        uint64_t offset = mapping.start + at;
        if (!bytes || scan->resident.items[scan->resident.count - 1].end != offset)
            ht_vector_push(&scan->resident, (struct ht_file_range){mapping.file, offset});
        scan->resident.items[scan->resident.count - 1].end = offset + ht_page_size();
        bytes += ht_page_size();
    }
    if (!is_whole && !map.has_failed)
        return bytes;
    // Without pagemap, the mapping has its share of the region's pages, and they are taken to be its first.
    bytes = is_whole ? size : (uint64_t)((double)region_bytes / (double)(region->end - region->start) * (double)size);
    scan->resident.count = first;
    ht_vector_push(&scan->resident, (struct ht_file_range){mapping.file, mapping.start, mapping.start + bytes});
    return bytes;
}

void ht_shared_find(struct ht_regions *regions, struct ht_owned_range label, bool is_heap,
                    struct ht_beside_scan *scan) {
    ht_each_region_in (region, regions, label.start, label.end) {
        if (region->kind != HT_REGION_SHARED && !region->huge_bytes)
            continue;
        uint64_t start = ht_max(label.start, region->start);
        uint64_t end = region->is_system_v ? region->end : ht_min(label.end, region->end);
        uint64_t offset = region->file_offset + (start - region->start);
        struct ht_shared_mapping mapping = {
            {region->file, offset, offset + (end - start)}, label.node, region->huge_bytes};
        uint64_t bytes = find_resident(regions, region, start, mapping.range, scan);
        mapping.heap_bytes = is_heap && !mapping.is_huge ? (int64_t)bytes : 0;
        ht_vector_push(&scan->mappings, mapping);
    }
}

// The part of a file between two places at which a mapping starts or ends.
struct piece {
    struct ht_file_range range;
    bool is_taken;
    uint64_t resident_bytes;
};

typedef HT_VECTOR(struct piece) file_pieces;

static int by_place(const void *left, const void *right) {
    const struct ht_file_range *a = left, *b = right;
    return a->file != b->file ? ht_order(a->file, b->file) : ht_order(a->start, b->start);
}

// Cuts the files wherever a mapping starts or ends, so that each piece lies wholly inside or outside each mapping.
static file_pieces cut_files(const struct ht_beside_scan *const *scans, size_t count) {
    file_pieces all = {0};
    for (size_t i = 0; i < count; i++) {
        ht_vector_each (mapping, &scans[i]->mappings) {
            ht_vector_push(&all, (struct piece){{mapping->range.file, mapping->range.start}});
            ht_vector_push(&all, (struct piece){{mapping->range.file, mapping->range.end}});
        }
    }
    ht_vector_sort(&all, by_place);
    size_t kept = 0;
    for (size_t i = 0; i + 1 < all.count; i++) {
        struct ht_file_range piece = all.items[i].range, next = all.items[i + 1].range;
        piece.end = next.start;
        if (piece.file == next.file && piece.start < piece.end)
            all.items[kept++].range = piece;
    }
    all.count = kept;
    return all;
}

#define each_piece_in(piece, pieces, within) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                          \
    for (struct piece *piece = first_piece_in(pieces, within);                                                         \
         (piece) < (pieces)->items + (pieces)->count && (piece)->range.file == (within).file &&                        \
         (piece)->range.start < (within).end;                                                                          \
         (piece)++)

static struct piece *first_piece_in(const file_pieces *pieces, struct ht_file_range range) {
    return pieces->items +
           ht_first_where(at, 0, pieces->count,
                          pieces->items[at].range.file > range.file || (pieces->items[at].range.file == range.file &&
                                                                        pieces->items[at].range.end > range.start));
}

static void add_resident(const struct ht_beside_scan *const *scans, size_t count, file_pieces *pieces) {
    ht_auto_vector file_ranges resident = {0};
    for (size_t i = 0; i < count; i++)
        ht_vector_each (range, &scans[i]->resident)
            ht_vector_push(&resident, *range);
    ht_vector_sort(&resident, by_place);
    struct ht_file_range counted = {0};
    ht_vector_each (range, &resident) {
        range->start = range->file == counted.file ? ht_max(range->start, counted.end) : range->start;
        if (range->start >= range->end)
            continue;
        counted = *range;
        each_piece_in (piece, pieces, counted)
            piece->resident_bytes += ht_min(piece->range.end, counted.end) - ht_max(piece->range.start, counted.start);
    }
}

void ht_shared_divide(const struct ht_beside_scan *const *scans, size_t count, struct ht_interner *interner,
                      ht_beside_amounts *amounts) {
    ht_auto_vector file_pieces pieces = cut_files(scans, count);
    if (!pieces.count)
        return;
    add_resident(scans, count, &pieces);
    for (size_t i = 0; i < count; i++) {
        ht_vector_each (mapping, &scans[i]->mappings) {
            int64_t bytes = -mapping->heap_bytes;
            each_piece_in (piece, &pieces, mapping->range) {
                bytes += piece->is_taken ? 0 : (int64_t)piece->resident_bytes;
                piece->is_taken = true;
            }
            if (bytes <= 0)
                continue;
            const char *marker = mapping->is_huge ? HT_HUGE_PAGES_MARKER : HT_SHARED_MARKER;
            uint32_t node = ht_interner_marker_under(interner, mapping->node, marker);
            ht_vector_push(&amounts[i], (struct ht_beside_amount){node, {bytes, HT_ONE_BLOCK}});
        }
    }
}
