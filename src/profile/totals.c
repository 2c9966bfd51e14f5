// What passes through each group of places. A stack counts once for a group, however often it recurses there.
#include "profile/grouper.h"

struct family {
    int64_t value; // Of the node and all below it.
    uint32_t first_child, next_sibling;
};

struct walk {
    struct ht_grouper *grouper;
    ht_groups *groups;
    struct family *families; // For each node. Those without bytes are nobody's children.
    uint32_t *depths;        // For each leader, how often it is on the way to the present node.
};

static struct family *families_of(const struct ht_profile *profile) {
    const struct ht_capture *capture = profile->capture;
    struct family *families = ht_new(struct family, capture->nodes.count);
    for (size_t row = 1; row < capture->rows.count; row++) {
        struct family *family = &families[capture->rows.items[row].node];
        family->value = ht_plus(family->value, profile->values[row].value);
    }
    for (uint32_t node = (uint32_t)capture->nodes.count - 1; node; node--) {
        if (!families[node].value)
            continue;
        struct family *parent = &families[capture->nodes.items[node].parent];
        parent->value = ht_plus(parent->value, families[node].value);
        families[node].next_sibling = parent->first_child;
        parent->first_child = node;
    }
    return families;
}

static void cross(struct walk *walk, uint32_t node, bool is_entering) {
    const struct ht_places *places = &walk->grouper->stacks->places;
    uint32_t frame = places->capture->nodes.items[node].frame;
    for (struct ht_place_range span = ht_places_of_frame(places, frame); span.first < span.end; span.first++) {
        uint32_t leader = ht_leader_of_member(walk->grouper, *span.first);
        if (!is_entering) {
            walk->depths[leader]--;
        } else if (!walk->depths[leader]++ &&
                   (walk->grouper->groups[leader] || ht_place_is_own(ht_place_at(places, leader)))) {
            struct ht_group *group = ht_group_of_leader(walk->grouper, walk->groups, leader);
            group->cumulative = ht_plus(group->cumulative, walk->families[node].value);
        }
    }
}

void ht_grouper_add_totals(struct ht_grouper *grouper, const struct ht_profile *profile, ht_groups *groups) {
    ht_auto_free struct family *families = families_of(profile);
    ht_auto_free uint32_t *depths = ht_new(uint32_t, grouper->member_count);
    struct walk walk = {grouper, groups, families, depths};
    for (uint32_t node = families[0].first_child; node;) {
        cross(&walk, node, true);
        uint32_t next = families[node].first_child;
        for (; node && !next; node = profile->capture->nodes.items[node].parent) {
            cross(&walk, node, false);
            next = families[node].next_sibling;
        }
        node = next;
    }
}
