// Makes a capture of any size fit the page. What is light in every view is folded: it keeps its bytes, and loses
// detail.
#pragma once

#include "profile/tree.h"
#include "report/page/cells.h"
#include "report/page/labels.h"

// The stacks of both sides under each choice of frames.
struct ht_forest {
    struct ht_forest_tree {
        ht_tree branches; // Keyed by shared places.
        int64_t *weights; // For each branch, with those beyond it.
        uint32_t *of_rows[HT_MOST_SIDES];
    } trees[HT_FRAMES_COUNT];
};

void ht_forest_init(struct ht_forest *forest, const struct ht_page_model *model);
void ht_forest_deinit(struct ht_forest *forest);

// Each way of folding gathers up to `most` cells, unless there are more processes and threads than that.

// Writes the trees, in which light branches end in HT_LABEL_FOLDED. A cell's key for each choice of frames is a branch.
void ht_fold_stacks(const struct ht_forest *forest, struct ht_labels *labels, size_t most, struct ht_cells *cells,
                    ht_bundle *bundle);

// A cell's keys are the labels of its owners, then those of its leaves, and then its callee's with the useful
// frames. A line, function, file or package that
// keeps its label has all of its bytes.
void ht_fold_owners(struct ht_labels *labels, size_t most, struct ht_cells *cells);
