// A growable array of any type. A zeroed one is empty. Growing it moves the items.
#pragma once

#include <string.h>

#include "base/memory.h"

#define HT_VECTOR(type)                                                                                                \
    struct {                                                                                                           \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                                          \
        size_t count, capacity;                                                                                        \
    }

// The layout of every vector, for code that is told the size of the items.
struct __attribute__((may_alias)) ht_any_vector {
    void *items;
    size_t count, capacity;
};

static inline void ht_any_vector_reserve(struct ht_any_vector *vector, size_t capacity, size_t item_size) {
    if (ht_likely(vector->items && capacity <= vector->capacity))
        return;
    vector->capacity = ht_max(capacity, vector->capacity + vector->capacity / 2 + 8);
    vector->items = ht_reallocate(vector->items, vector->capacity, item_size);
}

static inline void ht_any_vector_resize(struct ht_any_vector *vector, size_t count, size_t item_size) {
    ht_any_vector_reserve(vector, count, item_size);
    if (count > vector->count)
        memset((char *)vector->items + vector->count * item_size, 0, (count - vector->count) * item_size);
    vector->count = count;
}

static inline void ht_vector_free(void *vector) {
    struct ht_any_vector *any = vector;
    free(any->items);
    *any = (struct ht_any_vector){0};
}

#define ht_vectors_free(...) ht_free_with(ht_vector_free, __VA_ARGS__)

#define ht_item_size(vector) sizeof(__typeof__(*(vector)->items))

#define ht_vector_reserve(vector, capacity)                                                                            \
    ht_any_vector_reserve((struct ht_any_vector *)(vector), capacity, ht_item_size(vector))

// New items are zeroed.
#define ht_vector_resize(vector, count)                                                                                \
    ht_any_vector_resize((struct ht_any_vector *)(vector), count, ht_item_size(vector))

// Evaluates to the new item's index.
#define ht_vector_push(vector, ...)                                                                                    \
    ({                                                                                                                 \
        __typeof__(*(vector)->items) ht_pushed = __VA_ARGS__;                                                          \
        ht_vector_reserve(vector, (vector)->count + 1);                                                                \
        (vector)->items[(vector)->count] = ht_pushed;                                                                  \
        (vector)->count++;                                                                                             \
    })

// `item` points at each item in turn. The vector must not grow meanwhile.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define ht_vector_each(item, vector)                                                                                   \
    for (__typeof__(*(vector)->items) *item = (vector)->items; item && item < (vector)->items + (vector)->count; item++)
// NOLINTEND(bugprone-macro-parentheses)

// Drops the items for which the condition, in terms of the pointer `item`, is false. The others keep their order.
#define ht_vector_keep(item, vector, ...)                                                                              \
    do {                                                                                                               \
        size_t ht_kept = 0;                                                                                            \
        ht_vector_each (item, vector)                                                                                  \
            if (__VA_ARGS__)                                                                                           \
                (vector)->items[ht_kept++] = *(item);                                                                  \
        (vector)->count = ht_kept;                                                                                     \
    } while (0)

#define ht_vector_sort(vector, compare)                                                                                \
    ((vector)->count ? qsort((void *)(vector)->items, (vector)->count, ht_item_size(vector), compare) : (void)0)

#define ht_auto_vector __attribute__((cleanup(ht_vector_free)))

// -1, 0 or 1, for comparison functions. Those with several keys chain them with ?:, so that the next breaks a tie.
#define ht_order(a, b) (((a) > (b)) - ((a) < (b)))

typedef HT_VECTOR(uint32_t) ht_ids;
typedef HT_VECTOR(const char *) ht_texts;
