// From a snapshot's graph to the few hundred holders that a capture keeps of it.
#pragma once

#include "base/error.h"
#include "capture/capture.h"

struct ht_holder_tree {
    // Has snapshot 1, its records and their strings. The `node` of a stack is still a row of the ledger.
    struct ht_capture records;
};

// Any byte of the graph may be garbage, but none may change meanwhile. `root` is a descriptor of the process's root
// folder, or -1 for ours. Returns NULL on failure, with a message about "its graph". Any thread may call it.
struct ht_holder_tree *ht_holder_tree_create(const void *graph, size_t size, int root, struct ht_error *error);
void ht_holder_tree_destroy(struct ht_holder_tree *tree);
