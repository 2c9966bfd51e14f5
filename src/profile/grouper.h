// Tells which rows and places belong together in a table.
#pragma once

#include "profile/groups.h"

// A member is what `struct ht_group` calls one. A group's leader is the first of its members that was asked about.
struct ht_grouper {
    const struct ht_stacks *stacks;
    enum ht_grouping by;
    size_t member_count;
    uint32_t *leaders; // For each member, its leader plus 1.
    uint32_t *groups;  // For each leader, the index of its group plus 1. The grouper's user keeps this.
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

// Sets `cumulative` in groups of places, and adds the groups of the user's code that only call others.
void ht_grouper_add_totals(struct ht_grouper *grouper, const struct ht_profile *profile, ht_groups *groups);
