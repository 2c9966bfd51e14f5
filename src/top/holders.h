// The page of who holds the memory: a snapshot's holders as a tree that opens.
#pragma once

#include "top/view.h"

// Turns to it, at the holder of the chosen line if it has one.
void ht_holders_open(struct ht_top_view *view);

// Moves down by `distance` lines, or if that is 0, obeys the key.
void ht_holders_press(struct ht_top_view *view, int key, ptrdiff_t distance);

void ht_holders_draw(struct ht_top_view *view, struct ht_band band);

// The name of the holder with the most of what a line allocated, or NULL. The caller frees it.
char *ht_holder_of_line(const struct ht_top_model *model, uint32_t place);
