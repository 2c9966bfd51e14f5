#include "recorder/resident/lines.h"

#include "arch/arch.h"
#include "recorder/resident/copies.h"
#include "recorder/resident/shared.h"

static void find_stack(struct ht_regions *regions, struct ht_owned_range label, struct ht_interner *interner,
                       struct ht_beside_scan *scan) {
    int64_t bytes = 0;
    ht_each_region_in (region, regions, label.start, label.end)
        if (region->kind == HT_REGION_STACK)
            bytes += ht_regions_resident_bytes(regions, region, ht_max(label.start, region->start),
                                               ht_min(label.end, region->end));
    if (bytes <= 0)
        return;
    uint32_t node = ht_interner_marker_under(interner, label.node, HT_STACK_MARKER);
    ht_vector_push(&scan->amounts, (struct ht_beside_amount){node, {bytes, HT_ONE_BLOCK}});
}

// An image's own mapping may lie where one that it inherited did.
static void find_inherited_shared(struct ht_regions *regions, const ht_owned_ranges *inherited,
                                  const ht_owned_ranges *own_heap, const ht_owned_ranges *own_labels,
                                  struct ht_beside_scan *scan) {
    ht_vector_each (label, inherited)
        if (!ht_owned_ranges_overlap(own_heap, label->start, label->end) &&
            !ht_owned_ranges_overlap(own_labels, label->start, label->end))
            ht_shared_find(regions, *label, false, scan);
}

int64_t ht_lines_find(struct ht_ledger_reader *reader, struct ht_regions *regions, const ht_large_blocks *blocks,
                      const ht_large_blocks *labels, int64_t unexplained_bytes, struct ht_beside_scan *scan) {
    struct ht_ledger_rows *rows = &reader->rows;
    struct ht_interner *interner = rows->stacks.interner;
    const struct ht_beside_heap *beside = &reader->beside_heap;
    ht_auto_vector ht_owned_ranges own_heap = {0}, own_labels = {0};
    ht_vector_each (block, blocks) {
        struct ht_owned_range label = {block->address, block->address + block->size,
                                       .node = rows->pending->capture->rows.items[block->row].node};
        if (block->address >= HT_USER_ADDRESS_LIMIT)
            continue;
        ht_vector_push(&own_heap, label);
        ht_shared_find(regions, label, true, scan);
    }
    ht_vector_each (entry, labels) {
        uint64_t start = entry->address % HT_USER_ADDRESS_LIMIT;
        uint32_t node =
            ht_start_node(&rows->start, interner, ht_ledger_stacks_node(&rows->stacks, (uint32_t)entry->row));
        if (!ht_owned_ranges_overlap(&own_heap, start, start + entry->size))
            ht_vector_push(&own_labels, (struct ht_owned_range){start, start + entry->size, .node = node});
    }
    ht_owned_ranges_sort(&own_labels);
    ht_vector_each (label, &own_labels) {
        find_stack(regions, *label, interner, scan);
        ht_shared_find(regions, *label, false, scan);
    }
    find_inherited_shared(regions, &beside->inherited[HT_INHERITED_LABEL], &own_heap, &own_labels, scan);
    find_inherited_shared(regions, &beside->inherited[HT_INHERITED_BLOCK], &own_heap, &own_labels, scan);
    return ht_copies_find(beside, regions, &own_heap, unexplained_bytes, interner, &scan->amounts);
}

void ht_lines_update(const ht_ledger_readers *readers) {
    bool has_changed = false;
    ht_each_reader (reader, readers)
        has_changed |= reader->beside_heap.has_changed;
    if (!has_changed)
        return;
    ht_auto_free const struct ht_beside_scan **scans = ht_new(const struct ht_beside_scan *, readers->count);
    ht_auto_free ht_beside_amounts *amounts = ht_new(ht_beside_amounts, readers->count);
    for (size_t i = 0; i < readers->count; i++)
        scans[i] = &readers->items[i]->beside_heap.scan;
    ht_shared_divide(scans, readers->count, readers->items[0]->rows.stacks.interner, amounts);
    for (size_t i = 0; i < readers->count; i++) {
        ht_vector_each (amount, &scans[i]->amounts)
            ht_vector_push(&amounts[i], *amount);
        ht_beside_heap_set_rows(&readers->items[i]->beside_heap, &readers->items[i]->rows, &amounts[i]);
        ht_vector_free(&amounts[i]);
    }
}
