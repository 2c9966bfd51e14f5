#include "agent/store/path.h"

#include "agent/core/lock.h"
#include "agent/core/pages.h"

void ht_path_init(struct ht_path *path, size_t depth) {
    struct ht_path_entry *entries = ht_pages_take((depth + 1) * sizeof *entries);
    *path = (struct ht_path){.entries = entries ? entries + 1 : NULL};
}

uint32_t ht_path_node(struct ht_path *path, uint32_t base) {
    if (path->is_truncated)
        base = ht_node_child(base, ht_markers.truncated);
    struct ht_path_entry *entry = path->entries + (path->base == base ? path->unchanged : 0);
    const struct ht_path_entry *end = path->entries + path->count;
    uint32_t node = entry > path->entries ? entry[-1].node : base;
    for (; entry < end; entry++) {
        uint32_t child = entry->frame ? ht_node_find(node, entry->frame) : node;
        if (entry->frame && !child)
            break;
        entry->node = node = child;
    }
    // From the first node that is new, all are.
    if (entry < end && ht_lock()) {
        for (; entry < end; entry++)
            entry->node = node = entry->frame ? ht_node_intern(node, entry->frame) : node;
        ht_unlock();
    }
    path->base = base;
    path->unchanged = (uint32_t)(entry - path->entries);
    return entry == end ? node : ht_markers.full_node;
}
