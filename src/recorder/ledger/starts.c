#include "recorder/ledger/starts.h"

#include "base/tags.h"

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

static uint32_t outermost_frame(const struct ht_capture *capture, const ht_ids *nodes) {
    return capture->nodes.items[nodes->items[nodes->count - 1]].frame;
}

// Takes the tags and the inherited frames off the outer end of a whole stack, and returns what its other nodes hang
// from. Returns 0 for a stack that begins with another marker.
static uint32_t take_outer_end(const struct ht_start *start, struct ht_interner *interner, ht_ids *nodes) {
    const struct ht_capture *capture = interner->capture;
    uint32_t base = start->root;
    for (; nodes->count && ht_marker_key_length(ht_frame_marker(capture, outermost_frame(capture, nodes)));
         nodes->count--)
        base = ht_interner_node(interner, base, outermost_frame(capture, nodes));
    if (nodes->count && capture->frames.items[outermost_frame(capture, nodes)].kind == HT_FRAME_MARKER)
        return 0;
    for (size_t depth = 0; nodes->count && depth < start->inherited.count; depth++, nodes->count--)
        if (outermost_frame(capture, nodes) != start->inherited.items[depth])
            break;
    return base;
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
    known = known ? known : take_outer_end(start, interner, &unknown);
    if (!known)
        return node;
    while (unknown.count) {
        uint32_t own = unknown.items[--unknown.count];
        known = *ht_map_insert(&start->nodes, own) = ht_interner_node(interner, known, capture->nodes.items[own].frame);
    }
    return known;
}
