#include "profile/leaks/finder.h"

#include "base/hash.h"
#include "profile/leaks/trend.h"

// The ways to divide a set, each finer than the one before. None is by process, since the youngest worker of a pool
// always seems to grow.
enum split { BY_CALLER, BY_PATH, BY_BLOCK, BY_THREAD, SPLIT_COUNT };

enum { MOST_RISES_ASKED = 16 };

struct splitter {
    const struct ht_leak_finder *finder;
    enum split split;
};

static uint64_t key_of(void *context, uint32_t id) {
    const struct splitter *splitter = context;
    const struct ht_row *row = &splitter->finder->histories->capture->rows.items[id];
    const struct ht_call_path *path = &splitter->finder->paths[row->node];
    switch (splitter->split) {
    case BY_CALLER:
        return ht_pair(path->line, path->caller);
    case BY_PATH:
        return path->hash;
    case BY_BLOCK:
        return ht_pair(row->node, row->size_class << 8 | row->allocator);
    default:
        return splitter->finder->histories->capture->threads.items[row->thread].name;
    }
}

// Among many candidates some rise evenly by chance, so the more there are, the more evidence each needs.
static bool is_growing(const struct ht_leak_finder *finder, struct ht_row_set set, size_t candidates,
                       struct ht_site_history *history) {
    ht_site_history_of(finder->histories, set, history);
    struct ht_trend trend = ht_trend_of(history);
    double least_errors = candidates > 1 ? 2 + sqrt(2 * log((double)candidates)) : 0;
    return trend.verdict == HT_GROWING && trend.bytes_per_point >= least_errors * trend.error_per_point;
}

static void mark(const struct ht_leak_finder *finder, struct ht_row_set set, bool value) {
    for (size_t i = 0; i < set.count; i++)
        finder->is_growing[set.rows[i]] = value;
}

// How far the lows or the highs of a history moved, from the second quarter of the time of `part` to its last.
static double drift(double extreme(const double *, size_t, size_t), const struct ht_site_history *history,
                    const struct ht_site_history *part) {
    size_t quarter = part->point_count / 4, early = part->first_point + quarter;
    size_t end = part->first_point + part->point_count;
    return extreme(history->bytes, end - quarter, end - 1) - extreme(history->bytes, early, early + quarter - 1);
}

// In a full cache one caller's entries can push out another's, and a new worker can take over from an old one.
static bool is_displaced(const struct ht_site_history *rest, const struct ht_site_history *part) {
    return -drift(ht_lowest, rest, part) > 0.6 * drift(ht_lowest, part, part) &&
           -drift(ht_highest, rest, part) > 0.6 * drift(ht_highest, part, part);
}

// The rest of a growing set may be more of the same leak, from callers that were busy earlier or are too small to
// judge.
static bool is_something_else(const struct ht_site_history *rest, const struct ht_site_history *whole) {
    size_t last = whole->first_point + whole->point_count - 1, late = last - whole->point_count / 3;
    double most = fmax(ht_highest(rest->bytes, 0, late), 0);
    double leaked = ht_trend_of(whole).bytes_per_point * whole->point_count;
    return leaked < 0.85 * whole->bytes[last] && most >= whole->bytes[last] / 4 && rest->bytes[last] < 1.25 * most;
}

// Marks the rows that it returns. NOLINTNEXTLINE(misc-no-recursion): once for each split.
static struct ht_row_set search(const struct ht_leak_finder *finder, struct ht_row_set set, enum split split,
                                size_t candidates) {
    struct ht_site_history whole, part, rest;
    bool is_whole_growing = is_growing(finder, set, candidates, &whole);
    ht_auto_vector ht_row_sets parts = {0};
    // Threads that leak at one place are one leak.
    for (; split < (is_whole_growing ? BY_THREAD : SPLIT_COUNT) && parts.count < 2; split++) {
        ht_vector_free(&parts);
        parts = ht_row_set_divide(set, key_of, &(struct splitter){finder, split});
    }
    candidates *= parts.count;
    for (size_t i = 0; parts.count > 1 && i < parts.count; i++) {
        unsigned least_rises =
            candidates == 2 ? 0 : ht_min(4 + 2 * (unsigned)log2((double)candidates), MOST_RISES_ASKED);
        struct ht_sketch sketch = ht_sketch_of(finder->histories, parts.items[i], 0);
        if (ht_may_be_growing(sketch) && sketch.rise_count >= least_rises)
            search(finder, parts.items[i], split, candidates);
    }
    struct ht_row_set found = ht_row_set_where(row, set, finder->is_growing[row]);
    if (found.count && found.count < set.count && is_growing(finder, found, 1, &part)) {
        bool is_rest_growing = is_growing(finder, ht_row_set_after(set, found), 1, &rest);
        if (is_whole_growing ? !is_rest_growing && is_something_else(&rest, &whole) : !is_displaced(&rest, &part))
            return found;
    }
    mark(finder, set, is_whole_growing);
    return (struct ht_row_set){set.rows, is_whole_growing ? set.count : 0};
}

struct ht_row_set ht_growing_rows(const struct ht_leak_finder *finder, struct ht_row_set set) {
    struct ht_row_set found = search(finder, set, BY_CALLER, 1);
    mark(finder, set, false);
    return found;
}
