// The live bytes of any set of rows over time, read at a fixed number of points.
#pragma once

#include "profile/leaks/row_sets.h"
#include "profile/profile.h"

enum { HT_POINTS = 128 };

// How a row changed between one point and the point before.
struct ht_move {
    uint32_t earlier; // The row's move before this one, or 0.
    uint32_t point;
    int64_t live_bytes, allocated_bytes;
};

// When an image was there. What it freed while it shut down is no part of its history.
struct ht_life {
    uint32_t first_point, last_point;
    int64_t closing_ns; // INT64_MAX if it has not begun to shut down.
};

// The selected rows' histories. The points are about evenly spaced: the first is at `from_ns`, the last at `to_ns`.
struct ht_row_histories {
    const struct ht_capture *capture;
    int64_t from_ns, to_ns;
    size_t tick_count; // Between `from_ns` and `to_ns`.
    HT_VECTOR(struct ht_move) moves;
    uint32_t *last_moves;  // For each row. 0 if it is not selected, or never held anything.
    int64_t *blocks;       // For each row, at the last point of its life.
    struct ht_life *lives; // For each image.
};

// The histories end at the selection's moment or with its window, and leave out untouched pages if its view is the
// resident one.
void ht_row_histories_init(struct ht_row_histories *histories, const struct ht_capture *capture,
                           const struct ht_selection *selection);
void ht_row_histories_deinit(struct ht_row_histories *histories);

// What can be said of a set of rows more cheaply than its history.
struct ht_sketch {
    double last_bytes, mean_bytes;
    double late_bytes;   // The rise from a given point on.
    unsigned rise_count; // The points at which any of them rose.
};

struct ht_sketch ht_sketch_of(const struct ht_row_histories *histories, struct ht_row_set set, uint32_t late_point);

struct ht_site_history {
    // The points during which its processes were there. After them, `bytes` stays as it was.
    uint32_t first_point, point_count;
    double bytes[HT_POINTS];
    double variance[HT_POINTS];
    double moved_bytes[HT_POINTS]; // All that has been allocated or freed so far.
    double moved_variance[HT_POINTS];
    int64_t last_blocks;
    double returned_bytes; // Of the last `bytes`, what the program itself freed between then and its end.
};

// A worker that leaves in mid-run takes its bytes with it. Workers that last until the site's end do not.
void ht_site_history_of(const struct ht_row_histories *histories, struct ht_row_set set,
                        struct ht_site_history *history);

// The variance of the change between two points. Samples that are live at both add nothing to it.
static inline double ht_change_variance(const struct ht_site_history *history, size_t from, size_t to) {
    return fmax(fmin(history->variance[from] + history->variance[to],
                     history->moved_variance[to] - history->moved_variance[from]),
                0);
}

// Of the values from `from` to `to`, both included.
static inline double ht_highest(const double *values, size_t from, size_t to) {
    double most = values[from];
    for (size_t at = from; at <= to; at++)
        most = fmax(most, values[at]);
    return most;
}

static inline double ht_lowest(const double *values, size_t from, size_t to) {
    double least = values[from];
    for (size_t at = from; at <= to; at++)
        least = fmin(least, values[at]);
    return least;
}
