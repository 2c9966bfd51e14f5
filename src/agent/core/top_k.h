// Keeps the items with the lowest keys out of any number, in an array that is a binary heap with the highest on top.
#pragma once

#include "base/compiler.h"
#include "base/search.h"

struct ht_top_k_item {
    uint64_t key;
    uint64_t size;
    uint32_t node, allocator;
    int64_t extra;
};

struct ht_top_k {
    struct ht_top_k_item *items;
    size_t count, capacity;
};

// Removes the item with the highest key, and leaves it just past the end. So emptying the heap sorts the array.
static inline void ht_top_k_pop(struct ht_top_k *top_k) {
    struct ht_top_k_item top = top_k->items[0], last = top_k->items[--top_k->count];
    size_t at = 0;
    for (size_t child = 1; child < top_k->count; at = child, child = 2 * at + 1) {
        child += child + 1 < top_k->count && top_k->items[child + 1].key > top_k->items[child].key;
        if (top_k->items[child].key <= last.key)
            break;
        top_k->items[at] = top_k->items[child];
    }
    top_k->items[at] = last;
    top_k->items[top_k->count] = top;
}

static inline void ht_top_k_offer(struct ht_top_k *top_k, struct ht_top_k_item item) {
    if (top_k->count == top_k->capacity) {
        if (!top_k->count || item.key >= top_k->items[0].key)
            return;
        ht_top_k_pop(top_k);
    }
    size_t at = top_k->count++;
    for (; at && top_k->items[(at - 1) / 2].key < item.key; at = (at - 1) / 2)
        top_k->items[at] = top_k->items[(at - 1) / 2];
    top_k->items[at] = item;
}

// Sorts any array by key, in place. libc's qsort may call malloc.
static inline void ht_top_k_sort(struct ht_top_k_item *items, size_t count) {
    struct ht_top_k top_k = {items, 0, count};
    while (top_k.count < count)
        ht_top_k_offer(&top_k, items[top_k.count]);
    while (top_k.count)
        ht_top_k_pop(&top_k);
}

// How many items of a sorted array have a key of at most `key`.
static inline size_t ht_top_k_rank(const struct ht_top_k_item *items, size_t count, uint64_t key) {
    return ht_first_where(at, 0, count, items[at].key > key);
}
