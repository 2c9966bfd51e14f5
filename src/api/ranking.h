// Picks the stacks that hold the most bytes.
#pragma once

#include "agent/core/word_table.h"
#include "base/tally.h"
#include "heaptide.h"

// Fills the caller's array from a table whose keys are nodes plus 1, largest first, and returns how many it filled.
size_t ht_rank_stacks(const struct ht_word_table *table,
                      struct ht_tally value_of(const void *record, const void *context), const void *context,
                      struct heaptide_stack *stacks, size_t capacity, size_t item_size);
