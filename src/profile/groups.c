#include "profile/groups.h"

#include "base/hash.h"

const char *const ht_grouping_names[HT_BY_COUNT] = {"line", "function", "file", "package", "thread", "process"};

struct grouper {
    const struct ht_profile *profile;
    const struct ht_stacks *stacks;
    enum ht_grouping by;
    uint32_t *leaders; // For each member, the first that was seen of its group, plus 1.
    uint32_t *groups;  // For each leader, the index of its group, plus 1.
    struct ht_map leaders_by_key;
    struct ht_dictionary names;
};

static uint32_t member_of(const struct grouper *grouper, const struct ht_row *row) {
    switch (grouper->by) {
    case HT_BY_THREAD:
        return row->thread;
    case HT_BY_PROCESS:
        return grouper->profile->capture->images.items[row->image].process;
    case HT_BY_PACKAGE:
        return ht_stack_leaf(grouper->stacks, row->node);
    default:
        return ht_stack_owner(grouper->stacks, row->node);
    }
}

// Equal for the members of one group.
static uint64_t key_of(struct grouper *grouper, uint32_t member) {
    const struct ht_capture *capture = grouper->profile->capture;
    if (grouper->by == HT_BY_THREAD)
        return ht_dictionary_add(&grouper->names, ht_capture_string(capture, capture->threads.items[member].name));
    const struct ht_place *place = ht_place_at(&grouper->stacks->places, member);
    if (grouper->by == HT_BY_PACKAGE) {
        ht_auto_free char *package = ht_place_package(&grouper->stacks->places, place);
        return ht_dictionary_add(&grouper->names, package);
    }
    uint32_t path = place->file ? place->file : place->module;
    if (grouper->by == HT_BY_FILE && path)
        return ht_pair(path, 0);
    // Nobody knows whether two addresses without names are in one function.
    return place->function ? ht_pair(path, place->function) : ht_pair(UINT32_MAX, member);
}

static uint32_t leader_of(struct grouper *grouper, size_t row) {
    uint32_t member = member_of(grouper, &grouper->profile->capture->rows.items[row]);
    if (grouper->by == HT_BY_LINE || grouper->by == HT_BY_PROCESS)
        return member;
    if (!grouper->leaders[member]) {
        uint32_t *leader = ht_map_place(&grouper->leaders_by_key, key_of(grouper, member));
        if (!*leader)
            *leader = member + 1;
        grouper->leaders[member] = *leader;
    }
    return grouper->leaders[member] - 1;
}

static uint32_t main_place_of(const struct grouper *grouper, uint32_t node) {
    uint32_t owner = ht_stack_owner(grouper->stacks, node), leaf = ht_stack_leaf(grouper->stacks, node);
    if (grouper->by >= HT_BY_PACKAGE)
        return owner;
    return leaf == owner ? 0 : leaf;
}

static void find_main_places(struct grouper *grouper, ht_groups *groups, size_t described) {
    const struct ht_profile *profile = grouper->profile;
    for (uint32_t index = 0; index < groups->count; index++)
        grouper->groups[groups->items[index].member] = index + 1;
    ht_auto_map struct ht_map sum_ids = {0};
    ht_auto_vector HT_VECTOR(int64_t) sums = {0};
    ht_vector_resize(&sums, 1);
    ht_auto_free int64_t *most = ht_new(int64_t, described);
    for (size_t row = 1; row < profile->capture->rows.count; row++) {
        if (!profile->values[row].bytes)
            continue;
        uint32_t index = grouper->groups[leader_of(grouper, row)] - 1;
        if (index >= described)
            continue;
        uint32_t place = main_place_of(grouper, profile->capture->rows.items[row].node);
        uint32_t *id = ht_map_place(&sum_ids, ht_pair(index, place));
        if (!*id)
            *id = (uint32_t)ht_vector_push(&sums, 0);
        int64_t *sum = &sums.items[*id];
        *sum = ht_plus(*sum, profile->values[row].bytes);
        if (*sum > most[index]) {
            most[index] = *sum;
            groups->items[index].main_place = place;
        }
    }
}

static int largest_first(const void *a, const void *b) {
    const struct ht_group *first = a, *second = b;
    int order = ht_order(second->amount.tally.bytes, first->amount.tally.bytes);
    return order ? order : ht_order(first->member, second->member);
}

// Sorts the largest `count` to the front. Candidates gather behind those, and are sorted in when there are as many
// again.
static void sort_largest(ht_groups *groups, size_t count) {
    struct ht_group *items = groups->items;
    size_t gathered = ht_min(2 * count, groups->count);
    qsort(items, gathered, sizeof *items, largest_first);
    size_t next = gathered;
    for (gathered = count; next < groups->count; next++) {
        if (largest_first(&items[next], &items[count - 1]) < 0) {
            struct ht_group displaced = items[gathered];
            items[gathered++] = items[next];
            items[next] = displaced;
        }
        if (gathered == 2 * count || next + 1 == groups->count) {
            qsort(items, gathered, sizeof *items, largest_first);
            gathered = count;
        }
    }
}

ht_groups ht_groups_of(const struct ht_profile *profile, const struct ht_stacks *stacks, enum ht_grouping by,
                       size_t described) {
    const struct ht_capture *capture = profile->capture;
    size_t members = ht_max(stacks->places.all.count, ht_max(capture->threads.count, capture->processes.count));
    struct grouper grouper = {profile, stacks, by, ht_new(uint32_t, members), ht_new(uint32_t, members)};
    ht_groups groups = {0};
    ht_vector_resize(&groups, 0);
    for (size_t row = 1; row < capture->rows.count; row++) {
        if (ht_tally_is_zero(profile->values[row]))
            continue;
        uint32_t leader = leader_of(&grouper, row);
        if (!grouper.groups[leader])
            grouper.groups[leader] = (uint32_t)ht_vector_push(&groups, (struct ht_group){.member = leader}) + 1;
        ht_profile_add_row(profile, row, &groups.items[grouper.groups[leader] - 1].amount);
    }
    if (by == HT_BY_PROCESS && ht_capture_run(capture)->level == HT_LEVEL_COUNT)
        ht_vector_each (group, &groups)
            group->amount.variance = 0;
    sort_largest(&groups, described ? ht_min(described, groups.count) : groups.count);
    if (described)
        find_main_places(&grouper, &groups, ht_min(described, groups.count));
    free(grouper.leaders);
    free(grouper.groups);
    ht_map_free(&grouper.leaders_by_key);
    ht_dictionary_free(&grouper.names);
    return groups;
}
