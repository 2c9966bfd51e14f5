// The live bytes of any set of rows over time, read at a fixed number of points.
#pragma once

#include "profile/leaks/lives.h"
#include "profile/leaks/row_sets.h"

enum { HT_POINTS = 128, HT_LAST_POINT = HT_POINTS - 1 };

// What the points of a history stand for.
enum ht_axis {
    HT_AXIS_TIME, // Even steps through the window, for all processes alike.
    HT_AXIS_WORK, // Even steps through each life's own work. Lives are laid over one another, and summed.
    HT_AXIS_COUNT
};

// How a row changed up to a point, since the point before or evenly over `extra_points` more.
struct ht_move {
    uint32_t earlier; // The row's move before this one, or 0.
    uint16_t point, extra_points;
    int64_t live_bytes, allocated_bytes;
};

// Where an image lies on the axis.
struct ht_axis_range {
    uint32_t first_point, last_point;
    bool is_left_out; // For now its rows count in no sketch or history.
};

// The selected rows' histories. Each image has one more row, after the capture's own, for its resident memory.
struct ht_row_histories {
    const struct ht_capture *capture;
    const struct ht_lives *lives;
    enum ht_axis axis;
    HT_VECTOR(struct ht_move) moves;
    uint32_t *last_moves;          // For each row. 0 if it is not selected, or never held anything.
    int64_t *blocks;               // For each row, at the last point of its life.
    struct ht_axis_range *extents; // For each image.
};

// The histories leave out untouched pages if the selection's view is the resident one. They borrow the lives.
void ht_row_histories_init(struct ht_row_histories *histories, const struct ht_lives *lives,
                           const struct ht_selection *selection, enum ht_axis axis);
void ht_row_histories_deinit(struct ht_row_histories *histories);

static inline uint32_t ht_resident_row(const struct ht_capture *capture, uint32_t image) {
    return (uint32_t)capture->rows.count + image;
}

static inline uint32_t ht_image_of_row(const struct ht_capture *capture, uint32_t row) {
    return row < capture->rows.count ? capture->rows.items[row].image : row - (uint32_t)capture->rows.count;
}

int64_t ht_time_of_point(const struct ht_row_histories *histories, uint32_t image, double point);

// What can be said of a set of rows more cheaply than its history.
struct ht_sketch {
    double last_bytes, mean_bytes;
    double last_blocks, allocated_bytes;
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
