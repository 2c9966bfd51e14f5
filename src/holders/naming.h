// Gives each node of a graph the path that alone keeps it alive.
#pragma once

#include "holders/paths.h"

// The nodes of one path and one type. Those that no root reaches have path 0.
struct ht_node_class {
    uint32_t path, type;
    int64_t bytes, count; // Left at 0, for the caller.
};

typedef HT_VECTOR(struct ht_node_class) ht_node_classes;

// Leaves the index of its class in each node's word. The caller frees the vector.
ht_node_classes ht_name_nodes(struct ht_paths *paths, struct ht_graph *graph);
