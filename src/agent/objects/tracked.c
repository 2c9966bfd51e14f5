#include "agent/objects/tracked.h"

#include "agent/objects/address_space.h"
#include "agent/objects/interpreter.h"

typedef void visitor(const void *object);

// Patch releases have changed the collector's generations, so their lists are recognised by their links.
static void each_in_generations(uintptr_t collector, visitor *visit) {
    for (uintptr_t head = collector; head < collector + HT_PYTHON_GENERATIONS_BYTES; head += sizeof(void *)) {
        uintptr_t first = ht_collector_link(head);
        if (!ht_can_read(first, HT_PYTHON_GC_HEAD_BYTES) || ht_collector_link(first + sizeof(void *)) != head)
            continue;
        for (uintptr_t link = first; link != head; link = ht_collector_link(link))
            visit((const void *)(link + HT_PYTHON_GC_HEAD_BYTES));
    }
}

// Without the GIL the collector has no lists. Its objects have pages of their own in mimalloc's segments, and CPython's
// way through those takes locks.
struct search {
    visitor *visit;
    size_t debug_prefix; // What a debug allocator puts before each block.
    size_t found;
};

static void each_in_page(struct search *search, uintptr_t page, uintptr_t start) {
    unsigned tag = ht_python_field(uint8_t, page, HT_MIMALLOC_PAGE_TAG) >> HT_MIMALLOC_TAG_SHIFT & 15;
    size_t size = ht_python_field(uint32_t, page, HT_MIMALLOC_PAGE_BLOCK_SIZE);
    size_t count = ht_python_field(uint16_t, page, HT_MIMALLOC_PAGE_CAPACITY);
    if (!size || (tag != HT_MIMALLOC_TAG_GC && tag != HT_MIMALLOC_TAG_GC_PREHEADER))
        return;
    if (size <= 512) // As _mi_segment_page_start does.
        start += size <= 64 ? 3 * size : size;

    // A freed object is not tracked, but a block that has never been used holds whatever the page held before.
    uint8_t is_free[UINT16_MAX / 8 + 1];
    memset(is_free, 0, count / 8 + 1);
    uintptr_t block = ht_python_field(uintptr_t, page, HT_MIMALLOC_PAGE_FREE);
    for (size_t left = count; left && block - start < count * size; left--, block = ht_peek(uintptr_t, block))
        is_free[(block - start) / size / 8] |= (uint8_t)(1 << (block - start) / size % 8);

    start += search->debug_prefix + (tag == HT_MIMALLOC_TAG_GC_PREHEADER ? 2 * sizeof(void *) : 0);
    for (size_t i = 0; i < count; i++) {
        uintptr_t object = start + i * size;
        if (!(is_free[i / 8] >> i % 8 & 1) && ht_is_object(object) && ht_is_tracked((const void *)object)) {
            search->found++;
            search->visit((const void *)object);
        }
    }
}

// Does nothing unless a segment starts here.
static void each_in_segment(struct search *search, uintptr_t segment) {
    if (!ht_can_read(segment, HT_MIMALLOC_SLICE_BYTES))
        return;
    size_t slices = ht_python_field(size_t, segment, HT_MIMALLOC_SEGMENT_SLICE_COUNT);
    size_t entries = ht_python_field(size_t, segment, HT_MIMALLOC_SEGMENT_ENTRY_COUNT);
    if (!entries || entries != ht_min(slices, HT_MIMALLOC_SEGMENT_BYTES / HT_MIMALLOC_SLICE_BYTES) ||
        slices > UINT32_MAX)
        return;
    size_t length = 1;
    for (size_t i = 0; length && i < entries; i += length) {
        uintptr_t page = segment + HT_MIMALLOC_SEGMENT_PAGES + i * HT_MIMALLOC_PAGE_BYTES;
        uintptr_t start = segment + i * HT_MIMALLOC_SLICE_BYTES;
        length = ht_python_field(uint32_t, page, HT_MIMALLOC_PAGE_SLICE_COUNT);
        if (i && ht_can_read(start, length * HT_MIMALLOC_SLICE_BYTES))
            each_in_page(search, page, start);
    }
}

static void each_in_segments(struct search *search) {
    size_t count;
    const struct ht_mapping *mappings = ht_mappings(&count);
    for (const struct ht_mapping *mapping = mappings; mapping < mappings + count; mapping++)
        for (uintptr_t at = ht_round_up(mapping->start, HT_MIMALLOC_SEGMENT_BYTES);
             mapping->is_anonymous && at < mapping->end; at += HT_MIMALLOC_SEGMENT_BYTES)
            each_in_segment(search, at);
}

void ht_each_tracked_object(visitor *visit) {
    if (!ht_interpreter.layout->free_threaded) {
        for (const void *state = ht_next_interpreter(NULL); state; state = ht_next_interpreter(state))
            each_in_generations(ht_collector_of(state), visit);
        return;
    }
    struct search search = {visit};
    each_in_segments(&search);
    search.debug_prefix = 2 * sizeof(size_t);
    if (!search.found)
        each_in_segments(&search);
}
