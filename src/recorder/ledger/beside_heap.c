#include "recorder/ledger/beside_heap.h"

#include "base/search.h"

static int by_start(const void *a, const void *b) {
    return ht_order(((const struct ht_owned_range *)a)->start, ((const struct ht_owned_range *)b)->start);
}

void ht_owned_ranges_sort(ht_owned_ranges *ranges) {
    ht_vector_sort(ranges, by_start);
}

bool ht_owned_ranges_overlap(const ht_owned_ranges *ranges, uint64_t start, uint64_t end) {
    size_t first = ht_first_where(at, 0, ranges->count, ranges->items[at].end > start);
    return first < ranges->count && ranges->items[first].start < end;
}

void ht_beside_scan_deinit(struct ht_beside_scan *scan) {
    ht_vector_free(&scan->amounts);
    ht_vector_free(&scan->mappings);
    ht_vector_free(&scan->resident);
}

void ht_beside_heap_deinit(struct ht_beside_heap *beside) {
    for (size_t kind = 0; kind < HT_INHERITED_KIND_COUNT; kind++)
        ht_vector_free(&beside->inherited[kind]);
    ht_beside_scan_deinit(&beside->scan);
    ht_map_free(&beside->by_node);
    ht_vector_free(&beside->rows);
}

void ht_beside_heap_renumber(struct ht_beside_heap *beside, const struct ht_renumbering *renumbering) {
    ht_vector_each (each, &beside->rows)
        ht_renumber(renumbering, HT_TABLE_ROWS, &each->row);
}

void ht_beside_heap_replace(struct ht_beside_heap *beside, struct ht_beside_scan *scan) {
    beside->has_changed |=
        beside->scan.amounts.count || beside->scan.mappings.count || scan->amounts.count || scan->mappings.count;
    ht_beside_scan_deinit(&beside->scan);
    beside->scan = *scan;
    *scan = (struct ht_beside_scan){0};
}

static size_t require_row(struct ht_beside_heap *beside, struct ht_ledger_rows *rows, uint32_t node) {
    uint32_t *index = ht_map_insert(&beside->by_node, node);
    if (!*index) {
        struct ht_row row = {.image = rows->image, .node = node, .allocator = HT_ALLOCATOR_MAPPING};
        uint32_t id = (uint32_t)ht_vector_push(&rows->pending->capture->rows, row);
        *index = (uint32_t)ht_vector_push(&beside->rows, (struct ht_beside_row){id}) + 1;
    }
    return *index - 1;
}

void ht_beside_heap_set_rows(struct ht_beside_heap *beside, struct ht_ledger_rows *rows,
                             const ht_beside_amounts *amounts) {
    ht_auto_free struct ht_tally *tallies = ht_new(struct ht_tally, beside->rows.count + amounts->count);
    ht_vector_each (amount, amounts) {
        struct ht_tally *tally = &tallies[require_row(beside, rows, amount->node)];
        *tally = ht_tally_plus(*tally, amount->tally);
    }
    for (size_t i = 0; i < beside->rows.count; i++) {
        struct ht_beside_row *each = &beside->rows.items[i];
        if (!ht_tally_equals(tallies[i], each->tally))
            ht_pending_step(rows->pending, HT_SERIES_BESIDE_HEAP, each->row, ht_tally_minus(tallies[i], each->tally));
        each->tally = tallies[i];
    }
    beside->has_changed = false;
}
