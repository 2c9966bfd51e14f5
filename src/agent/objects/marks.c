#include "agent/objects/marks.h"

#include "agent/objects/graph.h"

struct ht_mark_chunk **ht_mark_regions;

struct chunk_cells {
    uint32_t values[HT_MARKS_PER_CHUNK];
};

static HT_SCRATCH_ARRAY(struct chunk_cells) cells;

void ht_marks_start(void) {
    ht_mark_regions =
        (struct ht_mark_chunk **)ht_scratch_take((HT_USER_ADDRESS_LIMIT >> HT_MARK_REGION_BITS) * sizeof(void *));
    (void)ht_scratch_push(cells); // For the chunks that have none.
}

struct ht_mark_chunk *ht_marks_add_region(uintptr_t start) {
    size_t chunks = ((size_t)1 << HT_MARK_REGION_BITS) / HT_MARK_GRANULE / HT_MARKS_PER_CHUNK;
    return ht_mark_regions[start >> HT_MARK_REGION_BITS] = ht_scratch_take(chunks * sizeof(struct ht_mark_chunk));
}

uint32_t ht_cell(struct ht_marks marks) {
    return cells.items[marks.chunk->cells].values[marks.index];
}

void ht_set_cell(struct ht_marks marks, uint32_t value) {
    if (value && !marks.chunk->cells) {
        marks.chunk->cells = (uint32_t)cells.count;
        (void)ht_scratch_push(cells);
    }
    cells.items[marks.chunk->cells].values[marks.index] = value;
}

uint64_t ht_claim_block(uint32_t node, uintptr_t start, uint64_t estimate) {
    if (!start || start >= HT_USER_ADDRESS_LIMIT)
        return 0;
    struct ht_marks marks = ht_marks_at(start);
    if (ht_has_mark(marks, HT_MARK_REACHED))
        return 0;
    ht_set_mark(marks, HT_MARK_REACHED);
    ht_set_cell(marks, 0);
    return ht_graph_join_block(node, start, estimate);
}
