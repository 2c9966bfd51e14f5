#include "profile/idle.h"

#include "base/text.h"

// How far a stack has come: a worker is idle for as long as its frames stay within its pool's code.
enum state { OUTSIDE, STARTED, IN_POOL, AT_WORK };

static bool is_among(const char *within, const char *const *starts) {
    while (within && *starts && !ht_starts_with(within, *starts))
        starts++;
    return within && *starts;
}

static enum state after(enum state state, const struct ht_places *places, const struct ht_place *place) {
    static const char *const pools[] = {"concurrent/futures/", "multiprocessing/",       "anyio/_backends/",
                                        "aiosqlite/",          "joblib/externals/loky/", NULL};
    static const char *const means[] = {"threading.py", "queue.py", "selectors.py", NULL};
    const char *function = ht_places_name(places, place->function);
    if (place->kind == HT_FRAME_MARKER && !strcmp(function, HT_JOB_MARKER))
        return AT_WORK;
    if (place->kind == HT_FRAME_MARKER && !strcmp(function, "[new process]"))
        return OUTSIDE;
    if (place->kind != HT_FRAME_PYTHON || state == AT_WORK ||
        (state == OUTSIDE && !ht_ends_with(function, "_bootstrap")))
        return state;
    const char *within = ht_path_within_python(ht_place_path(places, place));
    if (is_among(within, pools))
        return state == OUTSIDE ? STARTED : IN_POOL;
    if (!is_among(within, means))
        return AT_WORK;
    return state == OUTSIDE ? STARTED : state;
}

bool *ht_idle_rows(const struct ht_stacks *stacks) {
    const struct ht_places *places = &stacks->places;
    const struct ht_capture *capture = places->capture;
    ht_auto_free enum state *states = ht_new(enum state, capture->nodes.count);
    for (size_t id = 1; id < capture->nodes.count; id++) {
        struct ht_node node = capture->nodes.items[id];
        struct ht_place_range range = ht_places_of_frame(places, node.frame);
        states[id] =
            node.frame ? after(states[node.parent], places, ht_place_at(places, *range.first)) : states[node.parent];
    }
    bool *is_idle = ht_new(bool, capture->rows.count);
    ht_vector_each (step, &capture->steps) {
        uint32_t node = capture->rows.items[step->row].node;
        if (step->series == HT_SERIES_WAIT_TIME)
            is_idle[step->row] = states[node] == IN_POOL || stacks->ends[node].thread_pool;
    }
    return is_idle;
}
