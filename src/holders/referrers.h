// A graph turned round, with its dominators: for each vertex, the edges that lead to it.
#pragma once

#include "holders/dominators.h"
#include "holders/graph_reader.h"

struct ht_referrers {
    uint32_t *vertices; // For each node.
    uint32_t *types;    // For each vertex.
    struct ht_adjacency edges;
    uint32_t *labels; // For each edge.
    struct ht_dominators dominators;
};

// A module that is imported stays whoever else names it, so other edges to one are left out.
void ht_referrers_init(struct ht_referrers *referrers, const struct ht_graph *graph);
void ht_referrers_deinit(struct ht_referrers *referrers);
