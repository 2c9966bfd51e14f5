// A graph turned round, with its dominators: for each vertex, the edges that lead to it. A leaf, which has one referrer
// and refers to nothing, dominates nothing and is left out. Most nodes are leaves.
#pragma once

#include "holders/dominators.h"
#include "holders/graph_reader.h"

// Marks the word of a node that is no leaf. The other bits are its vertex, or 0 if no root reaches it.
#define HT_INNER_NODE ((uint32_t)1 << 31)

struct ht_referrers {
    uint32_t *types; // For each vertex.
    struct ht_adjacency edges;
    uint32_t *labels; // For each edge.
    struct ht_dominators dominators;
};

// Rewrites the words of the inner nodes. A module that is imported stays whoever else names it, so other edges to one
// are left out.
void ht_referrers_init(struct ht_referrers *referrers, struct ht_graph *graph);
void ht_referrers_deinit(struct ht_referrers *referrers);
