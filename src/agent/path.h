// A stack as a list of frames, root first, with the node of each. Only the part that changed is looked up again.
#pragma once

#include "agent/stack_table.h"

struct ht_path {
    uint32_t count;
    uint32_t unchanged; // This many steps still have the right node.
    uint32_t base;      // The node that those hang from.
    bool is_truncated;
    struct ht_path_step {
        uint32_t frame; // 0 for one that is left out.
        uint32_t node;
    } *steps;
};

// The path now has `count` frames, of which the caller stores all but the first `kept`.
HT_INLINE void ht_path_change(struct ht_path *path, size_t kept, size_t count, bool is_truncated) {
    path->unchanged = ht_min(path->unchanged, (uint32_t)kept);
    path->count = (uint32_t)count;
    path->is_truncated = is_truncated;
}

HT_INLINE uint32_t ht_path_node(struct ht_path *path, uint32_t base) {
    if (ht_unlikely(path->is_truncated))
        base = ht_node_child(base, ht_markers.truncated);
    struct ht_path_step *step = path->steps + (path->base == base ? path->unchanged : 0);
    uint32_t node = step > path->steps ? step[-1].node : base;
    for (const struct ht_path_step *end = path->steps + path->count; step < end; step++) {
        if (ht_likely(step->frame))
            node = ht_node_child(node, step->frame);
        step->node = node;
    }
    path->base = base;
    path->unchanged = path->count;
    return node;
}
