// Gives each node of a graph the path that alone keeps it alive.
#pragma once

#include "holders/paths.h"

// Returns the path of each node, for the caller to free. A node that no root reaches has path 0.
uint32_t *ht_name_nodes(struct ht_paths *paths);
