#include "agent/store/path.h"

#include "agent/core/lock.h"

uint32_t ht_path_node(struct ht_path *path, uint32_t base) {
    if (path->is_truncated)
        base = ht_node_child(base, ht_markers.truncated);
    struct ht_path_step *step = path->steps + (path->base == base ? path->unchanged : 0);
    const struct ht_path_step *end = path->steps + path->count;
    uint32_t node = step > path->steps ? step[-1].node : base;
    for (; step < end; step++) {
        uint32_t child = step->frame ? ht_node_find(node, step->frame) : node;
        if (step->frame && !child)
            break;
        step->node = node = child;
    }
    // From the first node that is new, all are.
    if (step < end && ht_lock()) {
        for (; step < end; step++)
            step->node = node = step->frame ? ht_node_intern(node, step->frame) : node;
        ht_unlock();
    }
    path->base = base;
    path->unchanged = (uint32_t)(step - path->steps);
    return step == end ? node : ht_markers.full_node;
}
