// Asks the program's malloc what it is and how much it holds.
#pragma once

#include "heaptide.h"

// `counted_bytes` is our own figure, for an allocator that keeps none.
void ht_describe_allocator(struct heaptide_stats *stats, uint64_t counted_bytes);
