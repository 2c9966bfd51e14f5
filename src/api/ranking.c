#include "api/ranking.h"

#include "agent/core/pages.h"
#include "agent/core/top_k.h"
#include "api/api.h"

size_t ht_rank_stacks(const struct ht_word_table *table,
                      struct ht_tally value_of(const void *record, const void *context), const void *context,
                      struct heaptide_stack *stacks, size_t capacity, size_t item_size) {
    struct ht_heap heap = {.capacity = stacks ? ht_min(capacity, table->count) : 0};
    heap.items = heap.capacity ? ht_pages_borrow(heap.capacity * sizeof *heap.items) : NULL;
    for (size_t at = 0; heap.items && at < table->capacity; at++) {
        const uint64_t *record = ht_word_table_at(table, at);
        struct ht_tally value = *record ? value_of(record, context) : (struct ht_tally){0};
        if (ht_api_bytes(value) || ht_api_count(value))
            ht_heap_offer(&heap,
                          (struct ht_heap_item){~ht_api_bytes(value), ht_api_count(value), (uint32_t)(*record - 1)});
    }
    size_t filled = heap.count;
    while (heap.count) {
        ht_heap_pop(&heap);
        const struct ht_heap_item *item = &heap.items[heap.count];
        struct heaptide_stack stack = {item->node, ~item->key, item->size};
        ht_api_copy_resized((char *)stacks + heap.count * item_size, item_size, &stack, sizeof stack);
    }
    ht_pages_return(heap.items, heap.capacity * sizeof *heap.items);
    return filled;
}
