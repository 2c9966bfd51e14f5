// Divides a growing site's rate among the lines that call it.
#include "profile/leaks/suspects.h"

// A line through which this much of the growth comes is the only caller, and those beyond it are looked at.
#define SOLE_SHARE 0.9

// Of the fastest caller's rate. Slower callers are not listed.
#define LEAST_SHARE 0.02

// One chain of calls that leads to the site.
struct path {
    size_t next, end; // In the lines of all paths. Each has its innermost caller first.
    double bytes;
};

struct paths {
    HT_VECTOR(struct path) all;
    ht_ids lines;
};

static uint64_t call_of(void *context, uint32_t row) {
    const struct ht_inquiry *inquiry = context;
    return inquiry->paths[inquiry->lives.capture->rows.items[row].node].hash;
}

uint64_t ht_nearest_caller_of(void *context, uint32_t row) {
    const struct ht_inquiry *inquiry = context;
    const struct ht_call_path *path = &inquiry->paths[inquiry->lives.capture->rows.items[row].node];
    return ht_pair(path->line, path->caller);
}

// What some rows do in the later half of the growth.
enum habit { ONLY_TURNS_OVER, UNCLEAR, ONLY_GAINS };

static enum habit habit_of(const struct ht_row_histories *histories, struct ht_row_set set, uint32_t since_point) {
    struct ht_site_history history;
    ht_site_history_of(histories, set, &history);
    size_t from = (since_point + HT_LAST_POINT) / 2;
    double gained = history.bytes[HT_LAST_POINT] - history.bytes[from];
    // Both allocating and freeing move bytes, so at three times the gain half of what was allocated has been freed.
    bool frees_much = history.moved_bytes[HT_LAST_POINT] - history.moved_bytes[from] >= 3 * gained;
    if (gained > 3 * sqrt(ht_change_variance(&history, from, HT_LAST_POINT)))
        return frees_much ? UNCLEAR : ONLY_GAINS;
    return frees_much ? ONLY_TURNS_OVER : UNCLEAR;
}

// The lines of the owner's kind that led to the owner.
static void add_path(struct paths *paths, const struct ht_stacks *stacks, uint32_t node, double bytes) {
    ht_auto_vector ht_ids ids = {0};
    ht_stack_places(stacks, node, &ids);
    uint32_t owner = ht_stack_owner(stacks, node), last = owner;
    while (ids.count && ids.items[ids.count - 1] != owner)
        ids.count--;
    size_t first = paths->lines.count;
    while (ids.count--) {
        uint32_t id = ids.items[ids.count];
        const struct ht_place *place = ht_place_at(&stacks->places, id), *inner = ht_place_at(&stacks->places, last);
        // A comprehension is called from its own line.
        bool is_same_line = id == last || (place->line && place->line == inner->line && place->file == inner->file);
        if (!is_same_line && place->role >= ht_place_at(&stacks->places, owner)->role)
            ht_vector_push(&paths->lines, last = id);
    }
    ht_vector_push(&paths->all, (struct path){first, paths->lines.count, bytes});
}

// A cache that uses the same helper gains only by the chance of sampling, or on one path what it loses on another.
static void add_paths_through(struct paths *paths, const struct ht_inquiry *inquiry,
                              const struct ht_suspect_site *suspect, struct ht_row_set caller, bool is_only_caller) {
    const struct ht_row_histories *histories = &inquiry->histories[suspect->axis];
    bool is_cache = !is_only_caller && habit_of(histories, caller, suspect->since_point) == ONLY_TURNS_OVER;
    ht_auto_vector ht_row_sets calls = ht_row_set_divide(caller, call_of, (void *)inquiry);
    ht_vector_each (call, &calls) {
        double bytes = ht_sketch_of(histories, *call, suspect->since_point + 1).late_bytes;
        if (bytes == 0)
            continue;
        enum habit habit =
            is_only_caller && calls.count == 1 ? ONLY_GAINS : habit_of(histories, *call, suspect->since_point);
        if (habit == ONLY_GAINS || (habit == UNCLEAR && !is_cache))
            add_path(paths, inquiry->stacks, inquiry->lives.capture->rows.items[call->rows[0]].node, bytes);
    }
}

static uint32_t next_line(const struct paths *paths, const struct path *path) {
    return path->next < path->end ? paths->lines.items[path->next] : 0;
}

static int fastest_first(const void *a, const void *b) {
    const struct ht_leak_caller *first = a, *second = b;
    int order = ht_order(second->bytes_per_second, first->bytes_per_second);
    return order ? order : ht_order(first->place, second->place);
}

// The shares of a rate that the next line of each path has. The caller frees the vector.
static ht_leak_callers divide(const struct paths *paths, double bytes_per_second) {
    ht_leak_callers callers = {0};
    ht_vector_reserve(&callers, 1);
    ht_auto_map struct ht_map numbers = {0};
    ht_vector_each (path, &paths->all) {
        uint32_t line = next_line(paths, path), *number = ht_map_insert(&numbers, line);
        *number = *number ? *number : (uint32_t)ht_vector_push(&callers, (struct ht_leak_caller){line}) + 1;
        callers.items[*number - 1].bytes_per_second += path->bytes;
    }
    double sum = 0;
    ht_vector_each (caller, &callers)
        sum += fmax(caller->bytes_per_second, 0);
    ht_vector_each (caller, &callers)
        caller->bytes_per_second *= sum > 0 ? bytes_per_second / sum : 0;
    ht_vector_keep(caller, &callers, caller->place && caller->bytes_per_second > 0);
    ht_vector_sort(&callers, fastest_first);
    while (callers.count &&
           callers.items[callers.count - 1].bytes_per_second < LEAST_SHARE * callers.items->bytes_per_second)
        callers.count--;
    return callers;
}

ht_leak_callers ht_leak_callers_of(const struct ht_inquiry *inquiry, const struct ht_suspect_site *suspect) {
    struct paths paths = {0};
    struct ht_row_set own = ht_row_set_where(row, suspect->set, !inquiry->is_echo[row]);
    ht_auto_vector ht_row_sets callers = ht_row_set_divide(own, ht_nearest_caller_of, (void *)inquiry);
    ht_vector_each (caller, &callers)
        add_paths_through(&paths, inquiry, suspect, *caller, callers.count == 1);
    ht_leak_callers nearest = divide(&paths, suspect->bytes_per_second);
    struct ht_leak_caller sole = nearest.count ? nearest.items[0] : (struct ht_leak_caller){0};
    while (sole.place && sole.bytes_per_second >= SOLE_SHARE * suspect->bytes_per_second) {
        ht_vector_keep(path, &paths.all, next_line(&paths, path) == sole.place);
        ht_vector_each (path, &paths.all)
            path->next++;
        ht_leak_callers further = divide(&paths, sole.bytes_per_second);
        sole = further.count ? further.items[0] : (struct ht_leak_caller){0};
        bool parts_here = further.count > 1 && sole.bytes_per_second < SOLE_SHARE * suspect->bytes_per_second;
        ht_vector_free(parts_here ? &nearest : &further);
        nearest = parts_here ? further : nearest;
    }
    ht_vector_free(&paths.all);
    ht_vector_free(&paths.lines);
    return nearest;
}
