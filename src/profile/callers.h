// A profile's stacks merged from their innermost ends, so that each branch divides into its callers.
#pragma once

#include "profile/profile.h"
#include "profile/stacks.h"

struct ht_caller_branch {
    uint32_t place;       // 0 for the root, and for what stands for all the callers that are too small.
    uint32_t depth;       // The root's is 0.
    uint32_t child_count; // The children follow, each with all that is under it, the largest first.
    uint32_t small_count; // How many callers this stands for, if they are too small.
    int64_t value;
};

typedef HT_VECTOR(struct ht_caller_branch) ht_callers;

// Goes no deeper than `most_depth`, nor into a caller with less than `least_share` of the whole. The caller frees it.
ht_callers ht_callers_of(const struct ht_profile *profile, const struct ht_stacks *stacks, double least_share,
                         uint32_t most_depth);
