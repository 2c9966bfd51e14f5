// A profile summed by line, function, file, package, thread, process, allocator, task or tag: the rows of a table.
#pragma once

#include "base/text.h"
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
    HT_BY_TASK,
    HT_BY_TAG,
    HT_BY_COUNT
};

extern const char *const ht_grouping_names[HT_BY_COUNT];
extern const struct ht_choices ht_grouping_choices;

// The key in a grouping such as tag:route, or NULL for any other text. `text` may be NULL.
static inline const char *ht_grouping_key(const char *text) {
    return text && ht_starts_with(text, "tag:") ? text + strlen("tag:") : NULL;
}

struct ht_group {
    struct ht_amount amount; // Its own.
    // A thread or a process of the capture, an allocator, or a place that has the group's line, function, file,
    // package, task or tag. Work with no task or no tag has 0.
    uint32_t member;
    // Where most of the value came from. By line, function or file that is a callee, or of time a leaf: 0 for the
    // owner itself, and [new process] for workers that the owner only started. In the other groupings it is an owner.
    uint32_t main_place;
    int64_t cumulative; // Of all the stacks that pass through it. Only in a view of time.
    int64_t idle_ns;    // In HT_VIEW_WALL: the part of its own in which a pool's threads waited for work.
};

typedef HT_VECTOR(struct ht_group) ht_groups;

// The text of a group's line. Empty unless the grouping is by line.
static inline const char *ht_group_source(const struct ht_places *places, enum ht_grouping by, uint32_t member) {
    return by == HT_BY_LINE ? ht_place_source(places, ht_place_at(places, member)) : "";
}

// The largest first, not counting what was idle. Lines, functions and files are those of the stacks' owners, and
// packages those of their leaves. Only the first `described` have their `main_place`, and unless that is 0 the rest are
// in no order. In a view of time, the user's code that only calls other code has groups too, which own nothing. The
// caller frees the vector.
ht_groups ht_groups_of(const struct ht_profile *profile, const struct ht_stacks *stacks, enum ht_grouping by,
                       size_t described);

// What each of `count` groups owns in another view of the same capture and stacks. The caller frees it.
struct ht_amount *ht_groups_in_view(const struct ht_group *groups, size_t count, const struct ht_selection *selection,
                                    enum ht_view view, const struct ht_stacks *stacks, enum ht_grouping by);

// Tells which rows and places belong together in a table. A member is what `struct ht_group` calls one. A group's
// leader is the first of its members that was asked about.
struct ht_grouper {
    const struct ht_stacks *stacks;
    enum ht_grouping by;
    size_t member_count;
    uint32_t *leaders;  // For each member, its leader plus 1.
    uint32_t *groups;   // For each leader, the index of its group plus 1. Set by the grouper's user.
    uint32_t *of_nodes; // By task or tag: each node's member.
    struct ht_map leaders_by_key;
    struct ht_dictionary names;
};

void ht_grouper_init(struct ht_grouper *grouper, const struct ht_stacks *stacks, enum ht_grouping by);
void ht_grouper_deinit(struct ht_grouper *grouper);

#define HT_AUTO_GROUPER __attribute__((cleanup(ht_grouper_deinit)))

uint32_t ht_leader_of_member(struct ht_grouper *grouper, uint32_t member);
uint32_t ht_leader_of_row(struct ht_grouper *grouper, size_t row);

// Numbers groups that were made earlier, in their order, so that `groups` leads to them.
void ht_grouper_adopt(struct ht_grouper *grouper, const struct ht_group *groups, size_t count);

// The index of a row's group plus 1, or 0 if it has none.
static inline uint32_t ht_group_number_of_row(struct ht_grouper *grouper, size_t row) {
    return grouper->groups[ht_leader_of_row(grouper, row)];
}

// The group of a leader, which is added to `groups` if it is new.
static inline struct ht_group *ht_group_of_leader(struct ht_grouper *grouper, ht_groups *groups, uint32_t leader) {
    if (!grouper->groups[leader])
        grouper->groups[leader] = (uint32_t)ht_vector_push(groups, (struct ht_group){.member = leader}) + 1;
    return &groups->items[grouper->groups[leader] - 1];
}
