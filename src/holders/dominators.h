// Dominators, in O(m log n) time and without recursion: semidominators as Lengauer and Tarjan find them, and then the
// nearest common ancestor by skew-binary jumps, which a long list beside an index of it cannot make quadratic.
#pragma once

#include "base/vector.h"

// The edges of node n lead to ends[starts[n]] up to ends[starts[n + 1]].
struct ht_adjacency {
    uint32_t node_count;
    uint32_t *starts, *ends;
};

void ht_adjacency_free(struct ht_adjacency *adjacency);

// A vertex is a node's number in a depth-first search from node 0. The root is vertex 1, and 0 is "not reached".
enum { HT_ROOT_VERTEX = 1 };

struct ht_search {
    uint32_t vertex_count; // With vertex 0.
    uint32_t *vertices;    // For each node.
    uint32_t *parents;     // For each vertex.
};

// The caller frees both arrays.
struct ht_search ht_search_depth_first(const struct ht_adjacency *successors);

// Each array is by vertex. A dominator's number is less than those that it dominates.
struct ht_dominators {
    uint32_t *immediate, *depths, *jumps;
};

// Takes over a search's `parents`. `predecessors` is of vertices.
void ht_dominators_init(struct ht_dominators *dominators, uint32_t *parents, const struct ht_adjacency *predecessors);
void ht_dominators_deinit(struct ht_dominators *dominators);

// The dominator of `vertex` at that depth, or `vertex` if it is no deeper.
uint32_t ht_dominator_at(const struct ht_dominators *dominators, uint32_t vertex, uint32_t depth);
