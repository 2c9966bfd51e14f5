// Lays the callers and callees of the focus out as lines, as far as they are open.
#pragma once

#include "top/model.h"

// Appends to the board's lines: none if no stack passes through the focus.
void ht_outline_tree(struct ht_top_model *board);
