// What each process still held at its own end, whenever that was.
#pragma once

#include "profile/groups.h"
#include "profile/leaks/suppressions.h"

struct ht_unfreed {
    struct ht_profile profile; // Without what is suppressed, or the runtime's.
    // Kept on purpose by the C and C++ runtimes: stdio's buffers, cached threads, time zones and locales.
    struct ht_amount runtime;
    struct ht_amount *suppressed; // For each pattern.
    bool
        is_final; // If not, the profile is what was live at `profile.time_ns`, and the program may have freed it since.
};

// `patterns_of_nodes` is from ht_suppressions_match, with `pattern_count` patterns.
void ht_unfreed_init(struct ht_unfreed *unfreed, const struct ht_stacks *stacks, const struct ht_selection *selection,
                     const uint32_t *patterns_of_nodes, size_t pattern_count);
void ht_unfreed_deinit(struct ht_unfreed *unfreed);

// The part of a group that one line asked for.
struct ht_unfreed_part {
    uint32_t caller; // A place, or 0 if the group's line has none.
    struct ht_amount amount;
};

struct ht_unfreed_origin {
    uint32_t node; // The stack of the group's largest row.
    // The largest first. Empty unless the group is a line of the user's that several others call, as a helper is.
    HT_VECTOR(struct ht_unfreed_part) parts;
};

// For each of `count` groups. The caller frees it, and the parts of each.
struct ht_unfreed_origin *ht_unfreed_origins(const struct ht_unfreed *unfreed, const struct ht_stacks *stacks,
                                             enum ht_grouping by, const struct ht_group *groups, size_t count);
