// The snapshots that the page shows, each as a tree of holders.
#pragma once

#include "report/page/cells.h"
#include "report/page/labels.h"

// Writes, for each scope that is examined, the snapshots of its peak and of its end. `stacks` are the flame graph's
// cells.
void ht_page_write_holders(struct ht_labels *labels, const struct ht_cells *stacks, ht_bundle *bundle);
