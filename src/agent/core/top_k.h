// Keeps the items with the lowest keys out of any number, in an array that is a binary heap with the highest on top.
#pragma once

#include "base/compiler.h"

struct ht_heap_item {
    uint64_t key;
    uint64_t size;
    uint32_t node, allocator;
    int64_t extra;
};

struct ht_heap {
    struct ht_heap_item *items;
    size_t count, capacity;
};

// Removes the item with the highest key, and leaves it just past the end. So emptying the heap sorts the array.
static inline void ht_heap_pop(struct ht_heap *heap) {
    struct ht_heap_item top = heap->items[0], last = heap->items[--heap->count];
    size_t at = 0;
    for (size_t child = 1; child < heap->count; at = child, child = 2 * at + 1) {
        child += child + 1 < heap->count && heap->items[child + 1].key > heap->items[child].key;
        if (heap->items[child].key <= last.key)
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = last;
    heap->items[heap->count] = top;
}

static inline void ht_heap_offer(struct ht_heap *heap, struct ht_heap_item item) {
    if (heap->count == heap->capacity) {
        if (!heap->count || item.key >= heap->items[0].key)
            return;
        ht_heap_pop(heap);
    }
    size_t at = heap->count++;
    for (; at && heap->items[(at - 1) / 2].key < item.key; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = item;
}
