// A profile summed by line, function, file, package, thread, process or allocator: the rows of a table.
#pragma once

#include "profile/profile.h"
#include "profile/stacks.h"

enum ht_grouping {
    HT_BY_LINE,
    HT_BY_FUNCTION,
    HT_BY_FILE,
    HT_BY_PACKAGE,
    HT_BY_THREAD,
    HT_BY_PROCESS,
    HT_BY_ALLOCATOR,
    HT_BY_COUNT
};

extern const char *const ht_grouping_names[HT_BY_COUNT];
extern const struct ht_choices ht_grouping_choices;

struct ht_group {
    struct ht_amount amount; // Its own.
    // A thread or a process of the capture, an allocator, or a place that has the group's line, function, file or
    // package.
    uint32_t member;
    // Where most of the bytes came from: by line, function or file their leaf, and otherwise their owner. It is 0 if
    // that is the owner itself, and the group is named after owners. It is [new process] for the leaves of workers
    // that the owner has only started.
    uint32_t main_place;
    int64_t cumulative; // Of all the stacks that pass through it. Only from ht_groups_with_totals.
};

typedef HT_VECTOR(struct ht_group) ht_groups;

// The text of a group's line. Empty unless the grouping is by line.
static inline const char *ht_group_source(const struct ht_places *places, enum ht_grouping by, uint32_t member) {
    return by == HT_BY_LINE ? ht_place_source(places, ht_place_at(places, member)) : "";
}

// The largest first. Lines, functions and files are those of the stacks' owners, and packages those of their leaves.
// Only the first `described` have their `main_place`, and unless that is 0 the rest are in no order. The caller frees
// it.
ht_groups ht_groups_of(const struct ht_profile *profile, const struct ht_stacks *stacks, enum ht_grouping by,
                       size_t described);

// The same with their `cumulative`. The user's code that only calls other code has groups too, which own nothing.
ht_groups ht_groups_with_totals(const struct ht_profile *profile, const struct ht_stacks *stacks, enum ht_grouping by,
                                size_t described);

// What each of `count` groups owns in another view of the same capture and stacks. The caller frees it.
struct ht_amount *ht_groups_in_view(const struct ht_group *groups, size_t count, const struct ht_selection *selection,
                                    enum ht_view view, const struct ht_stacks *stacks, enum ht_grouping by);
