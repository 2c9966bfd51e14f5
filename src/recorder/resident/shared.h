// Shared memory and huge pages. A page that is resident in any image counts once, under the line that mapped it in the
// oldest image that maps it now. Pages are known by their file and offset, so RSS scans of different ages can be
// joined.
#pragma once

#include "recorder/ledger/beside_heap.h"
#include "recorder/resident/regions.h"

// Adds the shared mappings under one label to `scan`. With `is_heap`, the label is a block of the image's own.
void ht_shared_find(struct ht_regions *regions, struct ht_owned_range label, bool is_heap, struct ht_beside_scan *scan);

// For `count` images, oldest first: adds each one's part to its `amounts`.
void ht_shared_divide(const struct ht_beside_scan *const *scans, size_t count, struct ht_interner *interner,
                      ht_beside_amounts *amounts);
