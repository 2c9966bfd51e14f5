#include "profile/groups.h"

#include "base/hash.h"
#include "profile/grouper.h"

const char *const ht_grouping_names[HT_BY_COUNT] = {"line",   "function", "file",     "package",
                                                    "thread", "process",  "allocator"};
const struct ht_choices ht_grouping_choices = {ht_grouping_names, HT_BY_COUNT};

static uint32_t main_place_of(const struct ht_grouper *grouper, uint32_t node) {
    uint32_t owner = ht_stack_owner(grouper->stacks, node), leaf = ht_stack_leaf(grouper->stacks, node);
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
        uint32_t place = main_place_of(grouper, profile->capture->rows.items[row].node);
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

static int largest_first(const void *a, const void *b) {
    const struct ht_group *first = a, *second = b;
    int order = ht_order(second->amount.tally.value, first->amount.tally.value);
    order = order ? order : ht_order(second->cumulative, first->cumulative);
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

static ht_groups make_groups(const struct ht_profile *profile, const struct ht_stacks *stacks, enum ht_grouping by,
                             size_t described, bool wants_totals) {
    const struct ht_capture *capture = profile->capture;
    HT_AUTO_GROUPER struct ht_grouper grouper;
    ht_grouper_init(&grouper, stacks, by);
    ht_groups groups = {0};
    ht_vector_resize(&groups, 0);
    for (size_t row = 1; row < capture->rows.count; row++)
        if (!ht_tally_is_zero(profile->values[row]))
            ht_profile_add_row(profile, row,
                               &ht_group_of_leader(&grouper, &groups, ht_leader_of_row(&grouper, row))->amount);
    if (wants_totals && by <= HT_BY_PACKAGE)
        ht_grouper_add_totals(&grouper, profile, &groups);
    bool is_exact =
        by == HT_BY_PROCESS && (ht_capture_run(capture)->level == HT_LEVEL_COUNT || ht_view_is_time(profile->view));
    ht_vector_each (group, &groups) {
        // The markers that stand in for a stack are on none.
        group->cumulative = wants_totals ? ht_max(group->cumulative, group->amount.tally.value) : 0;
        group->amount.variance = is_exact ? 0 : group->amount.variance;
    }
    sort_largest(&groups, described ? ht_min(described, groups.count) : groups.count);
    if (described)
        find_main_places(&grouper, profile, &groups, ht_min(described, groups.count));
    return groups;
}

ht_groups ht_groups_of(const struct ht_profile *profile, const struct ht_stacks *stacks, enum ht_grouping by,
                       size_t described) {
    return make_groups(profile, stacks, by, described, false);
}

ht_groups ht_groups_with_totals(const struct ht_profile *profile, const struct ht_stacks *stacks, enum ht_grouping by,
                                size_t described) {
    return make_groups(profile, stacks, by, described, true);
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
