#include "recorder/ledger/starts.h"

// Processes that start their own successors would otherwise make ever deeper stacks.
enum { MOST_ROOT_DEPTH = 256 };

void ht_start_deinit(struct ht_start *start) {
    ht_vector_free(&start->inherited);
    ht_map_free(&start->nodes);
}

uint32_t ht_start_root(struct ht_start *parent, struct ht_interner *interner, uint32_t thread_origin, uint32_t node) {
    ht_auto_vector ht_ids above = ht_frames_of_node(interner->capture, parent->root);
    node = ht_interner_hang(interner, thread_origin, node);
    node = above.count < MOST_ROOT_DEPTH ? ht_start_node(parent, interner, node) : node;
    return ht_interner_marker_under(interner, node, "[new process]");
}

uint32_t ht_start_node(struct ht_start *start, struct ht_interner *interner, uint32_t node) {
    if (!start->root || !node)
        return node;
    const struct ht_capture *capture = interner->capture;
    ht_auto_vector ht_ids unknown = {0};
    uint32_t known = 0;
    for (uint32_t each = node; each && !(known = ht_map_get(&start->nodes, each));
         each = capture->nodes.items[each].parent) {
        if (each == start->root)
            return node;
        ht_vector_push(&unknown, each);
    }
    if (!known) {
        uint32_t first_frame = capture->nodes.items[unknown.items[unknown.count - 1]].frame;
        if (capture->frames.items[first_frame].kind == HT_FRAME_MARKER)
            return node;
        for (size_t depth = 0; unknown.count && depth < start->inherited.count; depth++, unknown.count--)
            if (capture->nodes.items[unknown.items[unknown.count - 1]].frame != start->inherited.items[depth])
                break;
        known = start->root;
    }
    while (unknown.count) {
        uint32_t own = unknown.items[--unknown.count];
        known = *ht_map_insert(&start->nodes, own) = ht_interner_node(interner, known, capture->nodes.items[own].frame);
    }
    return known;
}
