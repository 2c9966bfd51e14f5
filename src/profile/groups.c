#include "profile/groups.h"

#include "base/hash.h"
#include "profile/idle.h"
#include "profile/tasks.h"

// For each node. The caller frees it.
static uint32_t *tag_places(const struct ht_stacks *stacks) {
    uint32_t *places = ht_tag_frames(stacks->places.capture, stacks->tag_key);
    for (size_t id = 1; id < stacks->places.capture->nodes.count; id++)
        places[id] = places[id] ? *ht_places_of_frame(&stacks->places, places[id]).first : 0;
    return places;
}

void ht_grouper_init(struct ht_grouper *grouper, const struct ht_stacks *stacks, enum ht_grouping by) {
    const struct ht_capture *capture = stacks->places.capture;
    size_t count = ht_max(ht_max(stacks->places.all.count, (size_t)HT_ALLOCATOR_COUNT),
                          ht_max(capture->threads.count, capture->processes.count));
    *grouper = (struct ht_grouper){stacks, by, count, ht_new(uint32_t, count), ht_new(uint32_t, count)};
    if (by == HT_BY_TASK || by == HT_BY_TAG)
        grouper->of_nodes = by == HT_BY_TASK ? ht_task_places(&stacks->places) : tag_places(stacks);
}

void ht_grouper_deinit(struct ht_grouper *grouper) {
    ht_free_all(grouper->leaders, grouper->groups, grouper->of_nodes);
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
    case HT_BY_TASK:
    case HT_BY_TAG:
        return grouper->of_nodes[row->node];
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

const char *const ht_grouping_names[HT_BY_COUNT] = {"line",    "function",  "file", "package", "thread",
                                                    "process", "allocator", "task", "tag"};
const struct ht_choices ht_grouping_choices = {ht_grouping_names, HT_BY_COUNT};

// Time is spent, and above all waited, in the innermost call.
static uint32_t main_place_of(const struct ht_grouper *grouper, enum ht_view view, uint32_t node) {
    uint32_t owner = ht_stack_owner(grouper->stacks, node);
    uint32_t leaf = (ht_view_is_time(view) ? ht_stack_leaf : ht_stack_callee)(grouper->stacks, node);
    if (grouper->by >= HT_BY_PACKAGE)
        return owner;
    if (ht_stack_starter(grouper->stacks, node))
        return grouper->stacks->new_process;
    return leaf == owner ? 0 : leaf;
}

static void find_main_places(struct ht_grouper *grouper, const struct ht_profile *profile, ht_groups *groups,
                             size_t described) {
    ht_grouper_adopt(grouper, groups->items, groups->count);
    ht_auto_map struct ht_map sum_ids = {0};
    // Most groups have one source, so the first of each has a sum at the group's own index, and no entry in the map.
    ht_auto_vector HT_VECTOR(int64_t) sums = {0};
    ht_vector_resize(&sums, described);
    ht_auto_free uint32_t *first_places = ht_new(uint32_t, described);
    ht_auto_free int64_t *most = ht_new(int64_t, described);
    for (size_t row = 1; row < profile->capture->rows.count; row++) {
        if (!profile->values[row].value)
            continue;
        uint32_t index = ht_group_number_of_row(grouper, row) - 1;
        if (index >= described)
            continue;
        uint32_t place = main_place_of(grouper, profile->view, profile->capture->rows.items[row].node);
        if (!most[index])
            first_places[index] = place;
        uint32_t *id = place == first_places[index] ? &index : ht_map_insert(&sum_ids, ht_pair(index, place));
        if (id != &index && !*id)
            *id = (uint32_t)ht_vector_push(&sums, 0);
        int64_t *sum = &sums.items[*id];
        *sum = ht_plus(*sum, profile->values[row].value);
        if (*sum > most[index]) {
            most[index] = *sum;
            groups->items[index].main_place = place;
        }
    }
}

struct subtree {
    int64_t value; // Of the node and all below it.
    uint32_t first_child, next_sibling;
};

struct walk {
    struct ht_grouper *grouper;
    ht_groups *groups;
    struct subtree *subtrees; // For each node. An empty subtree is no node's child.
    uint32_t *depths;         // For each leader, how often it is on the way to the present node.
};

static struct subtree *subtrees_of(const struct ht_profile *profile) {
    const struct ht_capture *capture = profile->capture;
    struct subtree *subtrees = ht_new(struct subtree, capture->nodes.count);
    for (size_t row = 1; row < capture->rows.count; row++) {
        struct subtree *subtree = &subtrees[capture->rows.items[row].node];
        subtree->value = ht_plus(subtree->value, profile->values[row].value);
    }
    for (uint32_t node = (uint32_t)capture->nodes.count - 1; node; node--) {
        if (!subtrees[node].value)
            continue;
        struct subtree *parent = &subtrees[capture->nodes.items[node].parent];
        parent->value = ht_plus(parent->value, subtrees[node].value);
        subtrees[node].next_sibling = parent->first_child;
        parent->first_child = node;
    }
    return subtrees;
}

static void cross(struct walk *walk, uint32_t node, bool is_entering) {
    const struct ht_places *places = &walk->grouper->stacks->places;
    uint32_t frame = places->capture->nodes.items[node].frame;
    for (struct ht_place_range range = ht_places_of_frame(places, frame); range.first < range.end; range.first++) {
        uint32_t leader = ht_leader_of_member(walk->grouper, *range.first);
        if (!is_entering) {
            walk->depths[leader]--;
        } else if (!walk->depths[leader]++ &&
                   (walk->grouper->groups[leader] || ht_place_is_own(ht_place_at(places, leader)))) {
            struct ht_group *group = ht_group_of_leader(walk->grouper, walk->groups, leader);
            group->cumulative = ht_plus(group->cumulative, walk->subtrees[node].value);
        }
    }
}

// A stack counts once for a group, however often it recurses there. The user's code that only calls other code gets
// groups too.
static void add_cumulative(struct ht_grouper *grouper, const struct ht_profile *profile, ht_groups *groups) {
    ht_auto_free struct subtree *subtrees = subtrees_of(profile);
    ht_auto_free uint32_t *depths = ht_new(uint32_t, grouper->member_count);
    struct walk walk = {grouper, groups, subtrees, depths};
    for (uint32_t node = subtrees[0].first_child; node;) {
        cross(&walk, node, true);
        uint32_t next = subtrees[node].first_child;
        for (; node && !next; node = profile->capture->nodes.items[node].parent) {
            cross(&walk, node, false);
            next = subtrees[node].next_sibling;
        }
        node = next;
    }
}

static void add_idle(struct ht_grouper *grouper, const struct ht_profile *profile, ht_groups *groups) {
    ht_auto_free bool *is_idle = ht_idle_rows(grouper->stacks);
    for (size_t row = 1; row < profile->capture->rows.count; row++) {
        if (!is_idle[row] || !profile->values[row].ns)
            continue;
        struct ht_group *group = ht_group_of_leader(grouper, groups, ht_leader_of_row(grouper, row));
        group->idle_ns = ht_plus(group->idle_ns, profile->values[row].ns);
    }
}

static int largest_first(const void *a, const void *b) {
    const struct ht_group *first = a, *second = b;
    return ht_order(second->amount.tally.value - second->idle_ns, first->amount.tally.value - first->idle_ns) ?: ht_order(second->idle_ns, first->idle_ns) ?: ht_order(second->cumulative, first->cumulative) ?: ht_order(first->member, second->member);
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
    bool is_time = ht_view_is_time(profile->view);
    const struct ht_capture *capture = profile->capture;
    HT_AUTO_GROUPER struct ht_grouper grouper;
    ht_grouper_init(&grouper, stacks, by);
    ht_groups groups = {0};
    ht_vector_resize(&groups, 0);
    for (size_t row = 1; row < capture->rows.count; row++)
        if (!ht_tally_is_zero(profile->values[row]))
            ht_profile_add_row(profile, row,
                               &ht_group_of_leader(&grouper, &groups, ht_leader_of_row(&grouper, row))->amount);
    if (profile->view == HT_VIEW_WALL)
        add_idle(&grouper, profile, &groups);
    if (is_time && by <= HT_BY_PACKAGE)
        add_cumulative(&grouper, profile, &groups);
    bool is_exact = by == HT_BY_PROCESS && (ht_capture_run(capture)->level == HT_LEVEL_COUNT || is_time);
    ht_vector_each (group, &groups) {
        // The markers that stand in for a stack are on none.
        group->cumulative = is_time ? ht_max(group->cumulative, group->amount.tally.value) : 0;
        group->amount.variance = is_exact ? 0 : group->amount.variance;
    }
    sort_largest(&groups, described ? ht_min(described, groups.count) : groups.count);
    if (described)
        find_main_places(&grouper, profile, &groups, ht_min(described, groups.count));
    return groups;
}

struct ht_amount *ht_groups_in_view(const struct ht_group *groups, size_t count, const struct ht_selection *selection,
                                    enum ht_view view, const struct ht_stacks *stacks, enum ht_grouping by) {
    HT_AUTO_PROFILE struct ht_profile profile;
    ht_profile_init(&profile, stacks->places.capture, selection, view);
    HT_AUTO_GROUPER struct ht_grouper grouper;
    ht_grouper_init(&grouper, stacks, by);
    ht_grouper_adopt(&grouper, groups, count);
    struct ht_amount *amounts = ht_new(struct ht_amount, count);
    for (size_t row = 1; row < profile.capture->rows.count; row++) {
        uint32_t number = ht_tally_is_zero(profile.values[row]) ? 0 : ht_group_number_of_row(&grouper, row);
        if (number)
            ht_profile_add_row(&profile, row, &amounts[number - 1]);
    }
    return amounts;
}
