// Navigation: moves the user through the lines, into trees, threads and processes, and back.
#pragma once

#include "top/view.h"

// Down by this many lines, as far as there are any.
void ht_walk_move(struct ht_top_model *model, ptrdiff_t distance);

// Into the line under the cursor.
void ht_walk_enter(struct ht_top_view *view);

// Into the callers and callees of a place.
void ht_walk_to_line(struct ht_top_model *model, uint32_t place);

// Undoes the filter, or else the last step inward, or else the choice of a moment.
void ht_walk_back(struct ht_top_view *view);

// In a tree, right and left open and close the branch, or failing that move to its child and its parent.
void ht_walk_right(struct ht_top_view *view);
void ht_walk_left(struct ht_top_view *view);

void ht_walk_toggle_tree(struct ht_top_model *model);
void ht_walk_leave_trees(struct ht_top_model *model);

// Neither ht_walk_arrive nor ht_walk_to_view pushes on the back stack.
void ht_walk_arrive(struct ht_top_model *model, struct ht_top_nav nav);
void ht_walk_to_view(struct ht_top_view *view, enum ht_view kind);
