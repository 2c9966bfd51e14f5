#include "profile/stacks.h"

#include "base/text.h"

const char *const ht_frames_names[HT_FRAMES_COUNT] = {"useful", "mine", "all"};
const struct ht_choices ht_frames_choices = {ht_frames_names, HT_FRAMES_COUNT};

// How much a place says about what was allocated, in rising order.
enum worth { AS_MARKER, AS_ADDRESS, AS_WRAPPER, AS_STANDARD_FUNCTION, AS_NATIVE_FUNCTION, AS_PYTHON_FUNCTION };

static enum worth worth_of(const struct ht_place *place) {
    if (place->kind != HT_FRAME_NATIVE)
        return place->kind == HT_FRAME_PYTHON ? AS_PYTHON_FUNCTION : AS_MARKER;
    if (!place->function)
        return AS_ADDRESS;
    if (place->purpose == HT_PURPOSE_WRAPPER || place->purpose == HT_PURPOSE_LIKELY_WRAPPER)
        return AS_WRAPPER;
    return place->purpose == HT_PURPOSE_STANDARD ? AS_STANDARD_FUNCTION : AS_NATIVE_FUNCTION;
}

static bool makes_better_leaf(const struct ht_stacks *stacks, const struct ht_place *place, uint32_t leaf) {
    if (place->kind == HT_FRAME_MARKER)
        return true;
    if (stacks->frames == HT_FRAMES_ALL)
        return place->role > HT_ROLE_PLUMBING;
    enum worth worth = worth_of(place), to_beat = worth_of(ht_place_at(&stacks->places, leaf));
    // Of equals the inner one wins, but vector::push_back says more than the helpers that it calls.
    bool has_helpers = worth == AS_STANDARD_FUNCTION || worth == AS_WRAPPER;
    return place->role >= HT_ROLE_LIBRARY && (has_helpers ? worth > to_beat : worth >= to_beat);
}

// Decorators and bindings only pass a call on. Before Python 3.11 a function's name does not say that it is nested.
static bool passes_calls_on(const struct ht_places *places, const struct ht_place *place) {
    static const char *const names[] = {"wrapper",   "_wrapper",         "wrapped",    "inner",   "decorator",
                                        "decorated", "decorate_context", "new_method", "new_func"};
    static const char *const native_parts[] = {"dispatcher", "trampoline", "vectorcall"};
    const char *function = ht_places_name(places, place->function);
    for (size_t i = 0; place->kind == HT_FRAME_NATIVE && i < HT_COUNT(native_parts); i++)
        if (strstr(function, native_parts[i]))
            return true;
    for (size_t i = 0; place->kind == HT_FRAME_PYTHON && i < HT_COUNT(names); i++)
        if (strcmp(function, names[i]) == 0)
            return true;
    return place->kind == HT_FRAME_PYTHON &&
           (strstr(function, ".<locals>.") || ht_ends_with(ht_places_name(places, place->file), "/contextlib.py"));
}

static enum worth worth_as_entry(const struct ht_places *places, const struct ht_place *place) {
    return passes_calls_on(places, place) ? AS_WRAPPER : worth_of(place);
}

// Of equals the outer one wins. A module's body is what an import line calls, and under any other call it is a detail.
static bool makes_better_entry(const struct ht_places *places, const struct ht_place *place, uint32_t entry) {
    const struct ht_place *to_beat = ht_place_at(places, entry);
    if (!entry || place->role < HT_ROLE_LIBRARY)
        return place->role >= HT_ROLE_LIBRARY;
    return worth_as_entry(places, place) > worth_as_entry(places, to_beat) &&
           strcmp(ht_places_name(places, place->function), "<module>") != 0;
}

// As site.py does with the lines of .pth files, and dataclasses with the methods that it writes.
static bool is_executed_by_library(const struct ht_places *places, const struct ht_place *place,
                                   const struct ht_place *caller) {
    return place->role == HT_ROLE_OWN_STRING && caller->role == HT_ROLE_LIBRARY && caller->kind == HT_FRAME_PYTHON &&
           strcmp(ht_places_name(places, place->function), "<module>") == 0;
}

static bool is_in_process_pool(const struct ht_places *places, const struct ht_place *place) {
    const char *file = ht_places_name(places, place->file);
    return place->role == HT_ROLE_LIBRARY && (strstr(file, "/multiprocessing/") || strstr(file, "/loky/"));
}

// multiprocessing and loky start a worker with python -c, and a line that imports their main function and calls it.
static bool is_bootstrap(const struct ht_places *places, const struct ht_place *string, const struct ht_place *callee) {
    if (string->role != HT_ROLE_OWN_STRING || string->line != 1 || callee->kind != HT_FRAME_PYTHON)
        return false;
    const char *function = ht_places_name(places, callee->function);
    return is_in_process_pool(places, callee) &&
           (!strcmp(function, "<module>") || !strcmp(function, "main") || !strcmp(function, "spawn_main"));
}

static bool is_marker(const struct ht_places *places, const struct ht_place *place, const char *name) {
    return place->kind == HT_FRAME_MARKER && strcmp(ht_places_name(places, place->function), name) == 0;
}

static bool is_thread_pool(const struct ht_places *places, const struct ht_place *place) {
    return place->kind == HT_FRAME_MARKER && ht_ends_with(ht_places_name(places, place->function), " threads]");
}

// Code from a string is not the user's if a process pool has given it to python -c. Nor does it beat a starter's line
// in a file, if a library has called it.
static bool is_generated_in_worker(const struct ht_places *places, const struct ht_stack_ends *ends,
                                   const struct ht_place *place) {
    const struct ht_place *caller = ht_place_at(places, ends->best);
    if (place->role != HT_ROLE_OWN_STRING)
        return false;
    if (caller->role < HT_ROLE_LIBRARY)
        return ends->is_from_process_pool;
    return caller->role == HT_ROLE_LIBRARY && caller->kind == HT_FRAME_PYTHON &&
           ht_place_at(places, ends->starter)->role > HT_ROLE_OWN_STRING;
}

static void note_collector(struct ht_stacks *stacks, struct ht_stack_ends *ends, uint32_t id) {
    if (ht_place_at(&stacks->places, id)->purpose == HT_PURPOSE_COLLECTOR) {
        stacks->collector = id;
        ends->is_collecting = true;
    }
}

static void descend(struct ht_stacks *stacks, struct ht_stack_ends *ends, uint32_t id) {
    const struct ht_places *places = &stacks->places;
    const struct ht_place *place = ht_place_at(places, id), *best = ht_place_at(places, ends->best);
    note_collector(stacks, ends, id);
    if (place->purpose == HT_PURPOSE_TAG || is_executed_by_library(places, place, best) ||
        is_generated_in_worker(places, ends, place))
        return;
    if (is_marker(places, place, "[new process]")) {
        stacks->new_process = id;
        *ends =
            (struct ht_stack_ends){.starter = ht_place_is_own(best) ? ends->best : ends->starter,
                                   .is_from_process_pool = is_in_process_pool(places, ht_place_at(places, ends->leaf))};
        return;
    }
    if (place->purpose == HT_PURPOSE_POOL) {
        *ends = (struct ht_stack_ends){ht_place_is_own(best) ? ends->best : id, id};
        return;
    }
    if (!ends->best && is_thread_pool(places, place))
        ends->thread_pool = id;
    // An allocator's helpers have any names. One that starts a thread does not make that thread's work its own.
    bool starts_thread = is_marker(places, place, "[new thread]");
    ends->is_in_allocator = !starts_thread && (ends->is_in_allocator || place->purpose == HT_PURPOSE_ALLOCATOR);
    if (ends->is_in_allocator && stacks->frames != HT_FRAMES_ALL && best->role > HT_ROLE_PLUMBING)
        return;
    if (is_bootstrap(places, best, place) ||
        (place->role >= best->role && (!ends->is_in_allocator || best->role <= HT_ROLE_PLUMBING)))
        ends->best = id;
    ends->is_in_later_thread = ends->best != id && (ends->is_in_later_thread || starts_thread);
    if (ends->best == id && ht_place_is_own(place)) {
        ends->leaf = ends->entry = 0;
        return;
    }
    if (makes_better_leaf(stacks, place, ends->leaf))
        ends->leaf = id;
    if (ht_place_is_own(best) && makes_better_entry(places, place, ends->entry))
        ends->entry = id;
}

// Without libc's debug symbols, the function that calls `main` has no name to be known by.
static void note_start(struct ht_places *places, uint32_t calling_frame, uint32_t frame) {
    struct ht_place_range range = ht_places_of_frame(places, frame);
    struct ht_place *place = range.first < range.end ? &places->all.items[*range.first] : NULL;
    if (!calling_frame || !place || place->kind != HT_FRAME_NATIVE || place->function)
        return;
    range = ht_places_of_frame(places, calling_frame);
    const struct ht_place *caller = ht_place_at(places, range.first < range.end ? range.end[-1] : 0);
    if (caller->module == place->module &&
        ht_starts_with(ht_places_name(places, caller->function), "__libc_start_main"))
        place->role = HT_ROLE_PLUMBING;
}

void ht_stacks_init(struct ht_stacks *stacks, const struct ht_capture *capture, enum ht_frames frames,
                    const struct ht_own_code *own_code) {
    *stacks = (struct ht_stacks){.frames = frames, .ends = ht_new(struct ht_stack_ends, capture->nodes.count)};
    ht_places_init(&stacks->places, capture);
    if (own_code)
        ht_own_code_apply(own_code, &stacks->places);
    for (size_t id = 1; id < capture->nodes.count; id++) {
        struct ht_node node = capture->nodes.items[id];
        struct ht_stack_ends ends = stacks->ends[node.parent];
        note_start(&stacks->places, capture->nodes.items[node.parent].frame, node.frame);
        for (struct ht_place_range range = ht_places_of_frame(&stacks->places, node.frame); range.first < range.end;)
            descend(stacks, &ends, *range.first++);
        stacks->ends[id] = ends;
    }
    // The time that an allocator takes is its caller's, and so is a block that it gets from malloc.
    ht_vector_each (row, &capture->rows)
        if (row->allocator != HT_ALLOCATOR_MAPPING)
            stacks->ends[row->node].is_in_allocator = false;
}

void ht_stacks_deinit(struct ht_stacks *stacks) {
    ht_places_deinit(&stacks->places);
    free(stacks->ends);
}

// A line of Python that made a pool grow may have no use for it.
static bool is_pool_under_python(const struct ht_stacks *stacks, uint32_t node) {
    struct ht_stack_ends ends = stacks->ends[node];
    return ends.is_in_allocator && ht_place_at(&stacks->places, ends.best)->kind == HT_FRAME_PYTHON;
}

uint32_t ht_stack_starter(const struct ht_stacks *stacks, uint32_t node) {
    struct ht_stack_ends ends = stacks->ends[node];
    bool is_owner = ends.starter && !ends.is_collecting && !ht_place_is_own(ht_place_at(&stacks->places, ends.best));
    return is_owner && !is_pool_under_python(stacks, node) ? ends.starter : 0;
}

struct ht_stack_filter ht_stack_filter(const struct ht_stacks *stacks, uint32_t node) {
    uint32_t best = stacks->ends[node].best;
    enum ht_role best_role = ht_place_at(&stacks->places, best)->role;
    uint32_t starter = ht_stack_starter(stacks, node);
    if (starter && stacks->frames == HT_FRAMES_MINE)
        return (struct ht_stack_filter){ht_min(ht_place_at(&stacks->places, starter)->role, HT_ROLE_OWN_BINARY)};
    if (!best)
        return (struct ht_stack_filter){HT_ROLE_PLUMBING, HT_PLACE_NO_STACK};
    if (is_pool_under_python(stacks, node))
        return (struct ht_stack_filter){stacks->frames == HT_FRAMES_ALL ? HT_ROLE_PLUMBING : HT_ROLE_LIBRARY,
                                        HT_PLACE_POOL};
    if (stacks->frames == HT_FRAMES_MINE && best_role > HT_ROLE_LIBRARY)
        return (struct ht_stack_filter){ht_min(best_role, HT_ROLE_OWN_BINARY)};
    // A stack of markers alone, such as [not sampled], may well be the user's.
    if (stacks->frames == HT_FRAMES_MINE && best_role)
        return (struct ht_stack_filter){HT_ROLE_OWN, HT_PLACE_OTHER_CODE};
    if (stacks->frames == HT_FRAMES_ALL || best_role <= HT_ROLE_PLUMBING)
        return (struct ht_stack_filter){HT_ROLE_PLUMBING};
    return (struct ht_stack_filter){HT_ROLE_LIBRARY, best_role == HT_ROLE_INTERPRETER ? HT_PLACE_INTERPRETER : 0};
}

void ht_stack_places(const struct ht_stacks *stacks, uint32_t node, ht_ids *places) {
    const struct ht_node *nodes = stacks->places.capture->nodes.items;
    struct ht_stack_filter filter = ht_stack_filter(stacks, node);
    places->count = 0;
    if (filter.stand_in)
        ht_vector_push(places, filter.stand_in);
    for (; node; node = nodes[node].parent)
        for (struct ht_place_range range = ht_places_of_frame(&stacks->places, nodes[node].frame);
             range.end > range.first;)
            if (ht_place_is_shown(ht_place_at(&stacks->places, *--range.end), filter.least_role))
                ht_vector_push(places, *range.end);
    for (size_t i = 0; i < places->count / 2; i++) {
        uint32_t inner = places->items[i];
        places->items[i] = places->items[places->count - 1 - i];
        places->items[places->count - 1 - i] = inner;
    }
}

uint32_t ht_stack_owner(const struct ht_stacks *stacks, uint32_t node) {
    struct ht_stack_ends ends = stacks->ends[node];
    bool is_own = ht_place_is_own(ht_place_at(&stacks->places, ends.best));
    if (ends.is_collecting)
        return stacks->collector;
    if (ht_stack_starter(stacks, node))
        return ends.starter;
    if (ends.thread_pool && !is_own)
        return ends.thread_pool;
    uint32_t stand_in = ht_stack_filter(stacks, node).stand_in;
    if (stand_in)
        return stand_in;
    return is_own || ht_place_at(&stacks->places, ends.leaf)->kind == HT_FRAME_MARKER ? ends.best : ends.leaf;
}

uint32_t ht_stack_leaf(const struct ht_stacks *stacks, uint32_t node) {
    uint32_t leaf = stacks->ends[node].leaf;
    return leaf && stacks->frames != HT_FRAMES_MINE ? leaf : ht_stack_owner(stacks, node);
}

uint32_t ht_stack_callee(const struct ht_stacks *stacks, uint32_t node) {
    struct ht_stack_ends ends = stacks->ends[node];
    // A marker at the end, such as a pool's, says what the bytes are.
    bool has_entry = ends.entry && stacks->frames == HT_FRAMES_USEFUL && ht_stack_owner(stacks, node) == ends.best &&
                     ht_place_at(&stacks->places, ends.leaf)->kind != HT_FRAME_MARKER;
    return has_entry ? ends.entry : ht_stack_leaf(stacks, node);
}
