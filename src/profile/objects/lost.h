// The blocks that nothing points to, in the last snapshot of each selected process together.
#pragma once

#include "profile/objects/cut.h"
#include "profile/selection.h"

struct ht_lost_line {
    uint32_t place; // The owner of the stacks, or 0 for the blocks that were not sampled.
    uint32_t node;  // The stack that lost the most.
    int64_t bytes, most_bytes;
};

struct ht_lost {
    bool is_known;                        // Some snapshot knew every block.
    uint32_t blind;                       // A selected process that has no such snapshot of its end, or 0.
    int64_t bytes;                        // Without what is suppressed.
    HT_VECTOR(struct ht_lost_line) lines; // The largest first. They add up to `bytes`.
};

// `suppressions` is from ht_suppressions_match. The caller frees `lines`.
struct ht_lost ht_lost_of(const struct ht_stacks *stacks, const struct ht_selection *selection,
                          const uint32_t *suppressions);
