// The names that the page shows: of places, and of what stands for places that were folded.
#pragma once

#include "profile/groups.h"
#include "report/page/bundle.h"
#include "report/page/model.h"

// All that was folded without a trace has this label. Label 0 is none.
enum { HT_LABEL_FOLDED = 1 };

struct ht_page_label {
    uint32_t place;        // A shared id.
    enum ht_grouping unit; // HT_BY_LINE for the place itself, or the rest of its function, file or package.
};

struct ht_labels {
    const struct ht_page_model *model;
    HT_VECTOR(struct ht_page_label) all;
    struct ht_map ids;
    struct ht_grouper groupers[HT_MOST_SIDES][HT_BY_PACKAGE + 1];
};

void ht_labels_init(struct ht_labels *labels, const struct ht_page_model *model);
void ht_labels_deinit(struct ht_labels *labels);

// Forgets all but the first `count`.
void ht_labels_cut(struct ht_labels *labels, size_t count);

// The one place that stands for all those with the same line, function, file or package, on either side.
uint32_t ht_labels_leader(struct ht_labels *labels, uint32_t place, enum ht_grouping unit);

uint32_t ht_label_of(struct ht_labels *labels, uint32_t place, enum ht_grouping unit);

void ht_labels_write(struct ht_labels *labels, ht_bundle *bundle);
