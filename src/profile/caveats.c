#include "profile/caveats.h"

#include "base/tally.h"
#include "base/text.h"

static bool is_in_v8(const struct ht_places *places, const struct ht_place *place) {
    const char *function = ht_places_name(places, place->function);
    return ht_starts_with(function, "v8::") || ht_starts_with(function, "node::") ||
           ht_starts_with(function, "Builtins_");
}

static bool is_generated(const struct ht_places *places, const struct ht_place *place) {
    return strcmp(ht_places_name(places, place->module), HT_GENERATED_MODULE) == 0;
}

static bool has_generated_names(const struct ht_places *places) {
    ht_vector_each (place, &places->all)
        if (is_generated(places, place))
            return true;
    return false;
}

enum ht_runtime ht_runtime_of(const struct ht_places *places) {
    ht_vector_each (place, &places->all) {
        const char *module = ht_base_name(ht_places_name(places, place->module));
        if (is_in_v8(places, place))
            return HT_RUNTIME_V8;
        if (strcmp(module, "libjvm.so") == 0)
            return HT_RUNTIME_JVM;
    }
    return HT_RUNTIME_OTHER;
}

// Whether the marker is on the stack, after its innermost Python frame.
static bool ends_under(const struct ht_capture *capture, uint32_t node, const char *marker) {
    for (; node; node = capture->nodes.items[node].parent) {
        const struct ht_frame *frame = &capture->frames.items[capture->nodes.items[node].frame];
        if (frame->kind == HT_FRAME_PYTHON)
            return false;
        if (frame->kind == HT_FRAME_MARKER &&
            strcmp(ht_capture_string(capture, capture->symbols.items[frame->symbol].function), marker) == 0)
            return true;
    }
    return false;
}

static bool has_caveat(const struct ht_stacks *stacks, uint32_t node, enum ht_caveat_kind kind) {
    struct ht_stack_ends ends = stacks->ends[node];
    const struct ht_place *owner = ht_place_at(&stacks->places, ends.best);
    if (kind == HT_CAVEAT_POOLED)
        return ends.is_in_allocator && owner->kind != HT_FRAME_PYTHON;
    if (kind == HT_CAVEAT_THREADED)
        return ends.is_in_later_thread && ht_place_is_own(owner);
    if (kind == HT_CAVEAT_STARTED)
        return ht_stack_starter(stacks, node);
    if (kind == HT_CAVEAT_UNNAMED)
        return is_in_v8(&stacks->places, owner) ||
               (owner->role < HT_ROLE_OWN && ends_under(stacks->places.capture, node, HT_UNKNOWN_CODE));
    if (kind == HT_CAVEAT_TRACED)
        return owner->kind == HT_FRAME_PYTHON && !owner->line &&
               ends_under(stacks->places.capture, node, HT_PYTHON_JIT);
    // A Node in the home folder passes for the user's binary, but its lines are not what is missing.
    return owner->role == HT_ROLE_OWN_BINARY && !is_in_v8(&stacks->places, owner) &&
           !is_generated(&stacks->places, owner);
}

static uint32_t allocator_entry(const struct ht_stacks *stacks, uint32_t node) {
    HT_ASSERT(stacks->ends[node].is_in_allocator);
    const struct ht_node *nodes = stacks->places.capture->nodes.items;
    while (stacks->ends[nodes[node].parent].is_in_allocator)
        node = nodes[node].parent;
    return ht_places_of_frame(&stacks->places, nodes[node].frame).end[-1];
}

static uint32_t place_of_caveat(const struct ht_stacks *stacks, uint32_t node, enum ht_caveat_kind kind) {
    if (kind == HT_CAVEAT_POOLED)
        return allocator_entry(stacks, node);
    return kind == HT_CAVEAT_STARTED ? ht_stack_starter(stacks, node) : stacks->ends[node].best;
}

struct ht_caveat ht_caveat_of(const struct ht_profile *profile, const struct ht_stacks *stacks,
                              enum ht_caveat_kind kind) {
    const struct ht_row *rows = profile->capture->rows.items;
    struct ht_caveat caveat = {0};
    int64_t most = 0;
    uint32_t largest = 0;
    if ((kind == HT_CAVEAT_POOLED && ht_view_is_time(profile->view)) ||
        (kind == HT_CAVEAT_UNNAMED && has_generated_names(&stacks->places)))
        return caveat;
    for (size_t row = 1; row < profile->capture->rows.count; row++) {
        int64_t value = profile->values[row].value;
        if (!value || !has_caveat(stacks, rows[row].node, kind))
            continue;
        caveat.value = ht_plus(caveat.value, value);
        largest = value > most ? rows[row].node : largest;
        most = ht_max(most, value);
    }
    if (largest)
        caveat.place = ht_place_at(&stacks->places, place_of_caveat(stacks, largest, kind));
    return caveat;
}
