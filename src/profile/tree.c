#include "profile/tree.h"

#include "base/hash.h"

// A branch is kept in the first of these three that has room for it. Most are the first of their parent or of their
// key, which spares them a table that misses the cache.
struct builder {
    ht_tree tree;
    ht_ids first_children, firsts_of_keys;
    struct ht_map children;
};

static struct builder start_tree(void) {
    struct builder builder = {0};
    ht_vector_resize(&builder.tree, 1);
    ht_vector_resize(&builder.first_children, 1);
    return builder;
}

static ht_tree finish_tree(struct builder *builder) {
    ht_vectors_free(&builder->first_children, &builder->firsts_of_keys);
    ht_map_free(&builder->children);
    return builder->tree;
}

static uint32_t *slot_of(struct builder *builder, uint32_t parent, uint32_t key) {
    uint32_t *slot = &builder->first_children.items[parent];
    if (!*slot || builder->tree.items[*slot].key == key)
        return slot;
    if (key >= builder->firsts_of_keys.count)
        ht_vector_resize(&builder->firsts_of_keys, (size_t)key + 1);
    slot = &builder->firsts_of_keys.items[key];
    if (!*slot || builder->tree.items[*slot].parent == parent)
        return slot;
    return ht_map_insert(&builder->children, ht_pair(parent, key));
}

static uint32_t child_of(struct builder *builder, uint32_t parent, uint32_t key) {
    HT_ASSERT(parent < builder->tree.count);
    uint32_t *slot = slot_of(builder, parent, key), child = *slot;
    if (!child) {
        *slot = child = (uint32_t)ht_vector_push(&builder->tree, (struct ht_branch){parent, key});
        ht_vector_push(&builder->first_children, 0);
    }
    return child;
}

// Returns the branch of each node that `needs` marks with the bit of `least_role`.
static uint32_t *grow(struct builder *builder, const struct ht_places *places, const uint8_t *needs,
                      enum ht_role least_role) {
    const struct ht_capture *capture = places->capture;
    uint32_t *branches = ht_new(uint32_t, capture->nodes.count);
    for (size_t id = 1; id < capture->nodes.count; id++) {
        if (!(needs[id] & 1U << least_role))
            continue;
        struct ht_node node = capture->nodes.items[id];
        branches[id] = branches[node.parent];
        for (struct ht_place_range range = ht_places_of_frame(places, node.frame); range.first < range.end;
             range.first++)
            if (ht_place_is_shown(ht_place_at(places, *range.first), least_role))
                branches[id] = child_of(builder, branches[id], *range.first);
    }
    return branches;
}

ht_tree ht_tree_of(const struct ht_profile *profile, const struct ht_stacks *stacks, uint32_t *branch_of_row) {
    const struct ht_capture *capture = profile->capture;
    // What is shown of a caller depends on the whole stack, so a node may be needed under several filters.
    ht_auto_free uint8_t *needs = ht_new(uint8_t, capture->nodes.count);
    for (size_t row = 1; row < capture->rows.count; row++) {
        uint32_t node = capture->rows.items[row].node;
        if (!ht_tally_is_zero(profile->values[row]))
            needs[node] |= (uint8_t)(1U << ht_stack_filter(stacks, node).least_role);
    }
    for (size_t node = capture->nodes.count - 1; node; node--)
        needs[capture->nodes.items[node].parent] |= needs[node];

    struct builder builder = start_tree();
    uint32_t *branches[HT_ROLE_OWN + 1] = {0};
    for (size_t row = 1; row < capture->rows.count; row++) {
        if (ht_tally_is_zero(profile->values[row]))
            continue;
        uint32_t node = capture->rows.items[row].node;
        struct ht_stack_filter filter = ht_stack_filter(stacks, node);
        if (!branches[filter.least_role])
            branches[filter.least_role] = grow(&builder, &stacks->places, needs, filter.least_role);
        uint32_t branch = branches[filter.least_role][node];
        if (filter.stand_in)
            branch = child_of(&builder, branch, filter.stand_in);
        ht_profile_add_row(profile, row, &builder.tree.items[branch].own);
        if (branch_of_row)
            branch_of_row[row] = branch;
    }
    for (size_t role = 0; role < HT_COUNT(branches); role++)
        free(branches[role]);
    return finish_tree(&builder);
}

void ht_tree_relabel(ht_tree *tree, const uint32_t *new_keys) {
    struct builder builder = start_tree();
    ht_auto_free uint32_t *new_ids = ht_new(uint32_t, tree->count);
    for (size_t id = 1; id < tree->count; id++) {
        const struct ht_branch *branch = &tree->items[id];
        new_ids[id] = child_of(&builder, new_ids[branch->parent], new_keys[branch->key]);
        ht_amount_add(&builder.tree.items[new_ids[id]].own, branch->own);
    }
    ht_vector_free(tree);
    *tree = finish_tree(&builder);
}

// Every branch but the root. Keys are indexes into some table, and so few enough to be counted.
static uint32_t *by_rising_key(const ht_tree *tree) {
    size_t key_count = 0;
    ht_vector_each (branch, tree)
        key_count = ht_max(key_count, (size_t)branch->key + 1);
    ht_auto_free uint32_t *starts = ht_new(uint32_t, key_count + 1);
    for (size_t id = 1; id < tree->count; id++)
        starts[(size_t)tree->items[id].key + 1]++;
    for (size_t key = 1; key < key_count; key++)
        starts[key] += starts[key - 1];
    uint32_t *ids = ht_new(uint32_t, tree->count);
    for (uint32_t id = 1; id < tree->count; id++)
        ids[starts[tree->items[id].key]++] = id;
    return ids;
}

ht_ids ht_tree_in_order(const ht_tree *tree) {
    ht_auto_free uint32_t *sorted = by_rising_key(tree);
    ht_auto_free uint32_t *first_child = ht_new(uint32_t, tree->count);
    ht_auto_free uint32_t *next_sibling = ht_new(uint32_t, tree->count);
    for (size_t left = tree->count - 1; left; left--) {
        uint32_t id = sorted[left - 1], parent = tree->items[id].parent;
        next_sibling[id] = first_child[parent];
        first_child[parent] = id;
    }

    ht_ids order = {0};
    for (uint32_t id = first_child[0]; id;) {
        ht_vector_push(&order, id);
        uint32_t next = first_child[id];
        for (; id && !next; id = tree->items[id].parent)
            next = next_sibling[id];
        id = next;
    }
    return order;
}
