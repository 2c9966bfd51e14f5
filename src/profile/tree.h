// A profile's stacks as they are shown, merged into one tree.
#pragma once

#include "profile/profile.h"
#include "profile/stacks.h"

struct ht_branch {
    uint32_t parent;      // Less than this branch's id. Branch 0 is the root.
    uint32_t key;         // A place, unless the tree was relabelled.
    struct ht_amount own; // Of the stacks that end here.
};

typedef HT_VECTOR(struct ht_branch) ht_tree;

// Has only the branches that lead to something. Unless it is NULL, `branch_of_row` gets the last branch of each row
// that has a value. The caller frees the tree.
ht_tree ht_tree_of(const struct ht_profile *profile, const struct ht_stacks *stacks, uint32_t *branch_of_row);

// Replaces each key with `new_keys[key]`, and merges the branches that become equal.
void ht_tree_relabel(ht_tree *tree, const uint32_t *new_keys);

// Every branch but the root, depth first, and siblings in order of their keys. The caller frees it.
ht_ids ht_tree_in_order(const ht_tree *tree);
