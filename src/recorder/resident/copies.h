// Finds whose pages a forked image has copied: those of its parent's blocks that no other process maps any more.
#pragma once

#include "recorder/ledger/beside_heap.h"
#include "recorder/resident/regions.h"

// Adds to `amounts`, and returns the sum. `own` has the image's own large blocks and arenas, which may lie where freed
// blocks of the parent's did. `most_bytes` is how much of its private memory nothing else explains.
int64_t ht_copies_find(const struct ht_beside_heap *beside, struct ht_regions *regions, const ht_owned_ranges *own,
                       int64_t most_bytes, struct ht_interner *interner, ht_beside_amounts *amounts);
