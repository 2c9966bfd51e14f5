#include "profile/calls.h"

#include "profile/groups.h"
#include "profile/tree.h"

// Branches are those of the tree of places, so siblings may have the same member.
struct ht_call_branch {
    uint32_t parent, first_child, next_sibling;
    uint32_t member; // 0 in the root, and in a branch that its parent has taken in.
    struct ht_gauges total;
};

// Has a branch for every row that shows anything.
static ht_tree active_tree(const struct ht_activity *activity, const struct ht_stacks *stacks,
                           uint32_t *branch_of_row) {
    const struct ht_capture *capture = activity->profile.capture;
    HT_AUTO_PROFILE struct ht_profile marks = {capture, .values = ht_new(struct ht_tally, capture->rows.count)};
    for (size_t row = 1; row < capture->rows.count; row++)
        marks.values[row].count = !ht_gauges_are_zero(&activity->rows[row]);
    return ht_tree_of(&marks, stacks, branch_of_row);
}

void ht_call_tree_init(struct ht_call_tree *tree, const struct ht_activity *activity, const struct ht_stacks *stacks,
                       enum ht_grouping by) {
    HT_ASSERT(by <= HT_BY_PACKAGE);
    size_t row_count = activity->profile.capture->rows.count;
    ht_auto_free uint32_t *branch_of_row = ht_new(uint32_t, row_count);
    ht_auto_vector ht_tree places = active_tree(activity, stacks, branch_of_row);
    HT_AUTO_GROUPER struct ht_grouper grouper;
    ht_grouper_init(&grouper, stacks, by);
    *tree = (struct ht_call_tree){.numbers = ht_new(uint32_t, stacks->places.all.count)};
    ht_vector_resize(&tree->branches, places.count);
    struct ht_call_branch *branches = tree->branches.items;
    for (uint32_t id = 1; id < places.count; id++) {
        uint32_t parent = places.items[id].parent, member = ht_leader_of_member(&grouper, places.items[id].key);
        parent = branches[parent].member ? parent : branches[parent].parent;
        branches[id].parent = parent;
        // A call within one file or package is not worth a level.
        if (by >= HT_BY_FILE && member == branches[parent].member)
            continue;
        branches[id].member = member;
        branches[id].next_sibling = branches[parent].first_child;
        branches[parent].first_child = id;
    }
    for (size_t row = 1; row < row_count; row++)
        ht_gauges_add(&branches[branch_of_row[row]].total, &activity->rows[row]);
    for (size_t id = places.count - 1; id; id--)
        ht_gauges_add(&branches[branches[id].parent].total, &branches[id].total);
}

void ht_call_tree_deinit(struct ht_call_tree *tree) {
    ht_vector_free(&tree->branches);
    free(tree->numbers);
    tree->numbers = NULL;
}

static void add_strand(const struct ht_call_tree *tree, struct ht_call *call, struct ht_strand strand) {
    ht_vector_push(&call->strands, strand);
    ht_gauges_add(&call->gauges, &tree->branches.items[strand.source].total);
}

static uint32_t find_member(const struct ht_call_tree *tree, bool is_wanted(const void *context, uint32_t member),
                            const void *context) {
    uint32_t found = 0;
    size_t end = 1;
    for (; end < tree->branches.count && !found; end++) {
        uint32_t member = tree->branches.items[end].member;
        if (member && !tree->numbers[member]++ && is_wanted(context, member))
            found = member;
    }
    while (--end)
        tree->numbers[tree->branches.items[end].member] = 0;
    return found;
}

struct ht_call ht_call_focus(const struct ht_call_tree *tree, bool is_wanted(const void *context, uint32_t member),
                             const void *context) {
    struct ht_call call = {is_wanted ? find_member(tree, is_wanted, context) : 0};
    if (!is_wanted)
        add_strand(tree, &call, (struct ht_strand){0});
    ht_auto_free bool *is_within = ht_new(bool, tree->branches.count);
    for (uint32_t id = 1; call.member && id < tree->branches.count; id++) {
        const struct ht_call_branch *branch = &tree->branches.items[id];
        is_within[id] = is_within[branch->parent] || branch->member == call.member;
        if (is_within[id] && !is_within[branch->parent])
            add_strand(tree, &call, (struct ht_strand){id, id});
    }
    return call;
}

static uint32_t first_step(const struct ht_call_tree *tree, uint32_t from, enum ht_direction direction) {
    return direction == HT_TO_CALLERS ? tree->branches.items[from].parent : tree->branches.items[from].first_child;
}

bool ht_call_leads_on(const struct ht_call_tree *tree, const struct ht_call *call, enum ht_direction direction) {
    ht_vector_each (strand, &call->strands)
        if (first_step(tree, strand->at, direction))
            return true;
    return false;
}

ht_calls ht_calls_from(const struct ht_call_tree *tree, const struct ht_call *call, enum ht_direction direction) {
    const struct ht_call_branch *branches = tree->branches.items;
    bool is_up = direction == HT_TO_CALLERS;
    ht_calls calls = {0};
    ht_vector_resize(&calls, 0);
    ht_vector_each (strand, &call->strands) {
        for (uint32_t id = first_step(tree, strand->at, direction); id; id = is_up ? 0 : branches[id].next_sibling) {
            uint32_t *number = &tree->numbers[branches[id].member];
            if (!*number)
                *number = (uint32_t)ht_vector_push(&calls, (struct ht_call){branches[id].member}) + 1;
            add_strand(tree, &calls.items[*number - 1], (struct ht_strand){id, is_up ? strand->source : id});
        }
    }
    ht_vector_each (each, &calls)
        tree->numbers[each->member] = 0;
    return calls;
}
