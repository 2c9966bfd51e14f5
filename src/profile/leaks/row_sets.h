// Divides sets of rows in place.
#pragma once

#include "base/vector.h"

struct ht_row_set {
    uint32_t *rows;
    size_t count;
};

typedef HT_VECTOR(struct ht_row_set) ht_row_sets;

// Puts rows with equal keys together, and returns those parts of the set. The caller frees the vector.
ht_row_sets ht_row_set_divide(struct ht_row_set set, uint64_t key_of(void *context, uint32_t row), void *context);

// What follows `start`, which is a start of `set`.
static inline struct ht_row_set ht_row_set_after(struct ht_row_set set, struct ht_row_set start) {
    return (struct ht_row_set){set.rows + start.count, set.count - start.count};
}

// Puts first the rows for which the condition, in terms of `row`, holds, and evaluates to them.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define ht_row_set_where(row, set, ...)                                                                                \
    ({                                                                                                                 \
        struct ht_row_set ht_all = (set), ht_chosen = {ht_all.rows};                                                   \
        for (size_t ht_at = 0; ht_at < ht_all.count; ht_at++) {                                                        \
            uint32_t row = ht_all.rows[ht_at];                                                                         \
            if (__VA_ARGS__) {                                                                                         \
                ht_all.rows[ht_at] = ht_all.rows[ht_chosen.count];                                                     \
                ht_all.rows[ht_chosen.count++] = row;                                                                  \
            }                                                                                                          \
        }                                                                                                              \
        ht_chosen;                                                                                                     \
    })
// NOLINTEND(bugprone-macro-parentheses)
