// Pairs the tables' cells of the two captures as heaptide diff pairs their groups.
#pragma once

#include "report/page/cells.h"
#include "report/page/labels.h"

// For each choice of frames, grouping of places and view, writes each cell's row of the comparison: the label that
// stands for it, or minus that if only the base has the row.
void ht_page_write_comparison(struct ht_labels *labels, const struct ht_cells *cells, ht_bundle *bundle);
