#include "profile/stacks.h"

const char *const ht_frames_names[HT_FRAMES_COUNT] = {"useful", "mine", "all"};

// A Python function says more than the native helpers under it, and a name says more than an address.
static int how_telling(const struct ht_place *place) {
    if (place->kind == HT_FRAME_PYTHON)
        return 3;
    if (place->kind == HT_FRAME_NATIVE)
        return place->function ? 2 : 1;
    return 0;
}

static bool makes_better_leaf(const struct ht_stacks *stacks, const struct ht_place *place, uint32_t leaf) {
    if (place->kind == HT_FRAME_MARKER)
        return true;
    if (stacks->frames == HT_FRAMES_ALL)
        return place->role > HT_ROLE_PLUMBING;
    return place->role >= HT_ROLE_LIBRARY && how_telling(place) >= how_telling(ht_place_at(&stacks->places, leaf));
}

static void descend(const struct ht_stacks *stacks, struct ht_stack_ends *ends, uint32_t id) {
    const struct ht_place *place = ht_place_at(&stacks->places, id);
    if (place->role >= ht_place_at(&stacks->places, ends->best)->role)
        ends->best = id;
    if (ends->best == id && place->role > HT_ROLE_LIBRARY)
        ends->leaf = 0;
    else if (makes_better_leaf(stacks, place, ends->leaf))
        ends->leaf = id;
}

void ht_stacks_init(struct ht_stacks *stacks, const struct ht_capture *capture, enum ht_frames frames) {
    *stacks = (struct ht_stacks){.frames = frames, .ends = ht_new(struct ht_stack_ends, capture->nodes.count)};
    ht_places_init(&stacks->places, capture);
    for (size_t id = 1; id < capture->nodes.count; id++) {
        struct ht_node node = capture->nodes.items[id];
        struct ht_stack_ends ends = stacks->ends[node.parent];
        for (struct ht_place_span span = ht_places_of_frame(&stacks->places, node.frame); span.first < span.end;)
            descend(stacks, &ends, *span.first++);
        stacks->ends[id] = ends;
    }
}

void ht_stacks_deinit(struct ht_stacks *stacks) {
    ht_places_deinit(&stacks->places);
    free(stacks->ends);
}

struct ht_stack_filter ht_stack_filter(const struct ht_stacks *stacks, uint32_t node) {
    uint32_t best = stacks->ends[node].best;
    enum ht_role best_role = ht_place_at(&stacks->places, best)->role;
    if (!best)
        return (struct ht_stack_filter){HT_ROLE_PLUMBING, HT_PLACE_NO_STACK};
    if (stacks->frames == HT_FRAMES_MINE && best_role > HT_ROLE_LIBRARY)
        return (struct ht_stack_filter){ht_min(best_role, HT_ROLE_OWN_BINARY)};
    if (stacks->frames == HT_FRAMES_MINE)
        return (struct ht_stack_filter){HT_ROLE_OWN, HT_PLACE_OTHER_CODE};
    if (stacks->frames == HT_FRAMES_ALL || best_role <= HT_ROLE_PLUMBING)
        return (struct ht_stack_filter){HT_ROLE_PLUMBING};
    return (struct ht_stack_filter){HT_ROLE_LIBRARY, best_role == HT_ROLE_INTERPRETER ? HT_PLACE_INTERPRETER : 0};
}

uint32_t ht_stack_owner(const struct ht_stacks *stacks, uint32_t node) {
    struct ht_stack_ends ends = stacks->ends[node];
    uint32_t stand_in = ht_stack_filter(stacks, node).stand_in;
    if (stand_in)
        return stand_in;
    bool is_own = ht_place_at(&stacks->places, ends.best)->role > HT_ROLE_LIBRARY;
    return is_own || ht_place_at(&stacks->places, ends.leaf)->kind == HT_FRAME_MARKER ? ends.best : ends.leaf;
}

uint32_t ht_stack_leaf(const struct ht_stacks *stacks, uint32_t node) {
    uint32_t leaf = stacks->ends[node].leaf;
    return leaf && stacks->frames != HT_FRAMES_MINE ? leaf : ht_stack_owner(stacks, node);
}
