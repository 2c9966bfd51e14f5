#include "profile/grouper.h"

#include "base/hash.h"

void ht_grouper_init(struct ht_grouper *grouper, const struct ht_stacks *stacks, enum ht_grouping by) {
    const struct ht_capture *capture = stacks->places.capture;
    size_t count = ht_max(ht_max(stacks->places.all.count, (size_t)HT_ALLOCATOR_COUNT),
                          ht_max(capture->threads.count, capture->processes.count));
    *grouper = (struct ht_grouper){stacks, by, count, ht_new(uint32_t, count), ht_new(uint32_t, count)};
}

void ht_grouper_deinit(struct ht_grouper *grouper) {
    free(grouper->leaders);
    free(grouper->groups);
    ht_map_free(&grouper->leaders_by_key);
    ht_dictionary_free(&grouper->names);
}

// Equal for the members of one group.
static uint64_t key_of(struct ht_grouper *grouper, uint32_t member) {
    const struct ht_places *places = &grouper->stacks->places;
    const struct ht_capture *capture = places->capture;
    if (grouper->by == HT_BY_THREAD)
        return ht_dictionary_add(&grouper->names, ht_thread_name(capture, member));
    const struct ht_place *place = ht_place_at(places, member);
    if (grouper->by == HT_BY_PACKAGE) {
        ht_auto_free char *package = ht_place_package(places, place);
        return ht_dictionary_add(&grouper->names, package);
    }
    uint32_t path = place->file ? place->file : place->module;
    if (grouper->by == HT_BY_FILE && path)
        return ht_pair(path, 0);
    // Nobody knows whether two addresses without names are in one function.
    return place->function ? ht_pair(path, place->function) : ht_pair(UINT32_MAX, member);
}

uint32_t ht_leader_of_member(struct ht_grouper *grouper, uint32_t member) {
    if (grouper->by == HT_BY_LINE || grouper->by == HT_BY_PROCESS || grouper->by == HT_BY_ALLOCATOR)
        return member;
    if (!grouper->leaders[member]) {
        uint32_t *leader = ht_map_insert(&grouper->leaders_by_key, key_of(grouper, member));
        if (!*leader)
            *leader = member + 1;
        grouper->leaders[member] = *leader;
    }
    return grouper->leaders[member] - 1;
}

static uint32_t member_of(const struct ht_grouper *grouper, const struct ht_row *row) {
    switch (grouper->by) {
    case HT_BY_THREAD:
        return row->thread;
    case HT_BY_PROCESS:
        return grouper->stacks->places.capture->images.items[row->image].process;
    case HT_BY_ALLOCATOR:
        return row->allocator;
    case HT_BY_PACKAGE:
        return ht_stack_leaf(grouper->stacks, row->node);
    default:
        return ht_stack_owner(grouper->stacks, row->node);
    }
}

uint32_t ht_leader_of_row(struct ht_grouper *grouper, size_t row) {
    return ht_leader_of_member(grouper, member_of(grouper, &grouper->stacks->places.capture->rows.items[row]));
}

void ht_grouper_adopt(struct ht_grouper *grouper, const struct ht_group *groups, size_t count) {
    for (uint32_t index = 0; index < count; index++)
        grouper->groups[ht_leader_of_member(grouper, groups[index].member)] = index + 1;
}
