#include "profile/row_series.h"

#include "base/search.h"
#include "capture/timeline.h"

struct course {
    const struct ht_capture *capture;
    const struct ht_selection *selection;
    const int64_t *times_ns;
    size_t count;
    bool is_sum;        // Of all that happened, rather than of what is live.
    bool *is_selected;  // For each row.
    size_t *departures; // For each image, the index of the first time at which its blocks are gone.
    int64_t *changes;   // By each time, since the one before. One more takes what comes after them all.
};

static size_t first_not_before(const struct course *course, int64_t time_ns) {
    return ht_first_where(at, 0, course->count, course->times_ns[at] >= time_ns);
}

static size_t index_of_tick(const struct course *course, int64_t time_ns) {
    bool counts = !course->is_sum || ht_selection_covers_tick(course->selection, time_ns);
    return counts ? first_not_before(course, time_ns) : course->count;
}

static void add_change(struct course *course, size_t index, uint32_t row, int64_t change) {
    size_t departure = course->departures[course->capture->rows.items[row].image];
    if (index < departure && course->is_selected[row]) {
        course->changes[index] = ht_plus(course->changes[index], change);
        course->changes[departure] = ht_minus(course->changes[departure], change);
    }
}

static void add_heap(struct course *course) {
    const struct ht_capture *capture = course->capture;
    for (size_t tick = 1; tick < capture->ticks.count; tick++) {
        size_t index = index_of_tick(course, ht_tick_ns(capture, tick));
        for (struct ht_change_cursor at = ht_timeline_changes(capture, tick); ht_timeline_next(&at);)
            add_change(course, index, at.change.row, course->is_sum ? at.change.total.bytes : at.change.live.bytes);
    }
}

static void add_steps(struct course *course, enum ht_view view) {
    ht_vector_each (step, &course->capture->steps)
        if (ht_view_has_series(view, step->series))
            add_change(course, index_of_tick(course, step->time_ns), step->row,
                       view == HT_VIEW_RESIDENT ? ht_minus(0, step->change.value) : step->change.value);
}

int64_t *ht_row_series_of(const struct ht_capture *capture, const struct ht_selection *selection, enum ht_view view,
                          const int64_t *times_ns, size_t count) {
    ht_auto_free bool *is_selected = ht_selection_rows(selection, capture);
    ht_auto_free size_t *departures = ht_new(size_t, capture->images.count);
    int64_t *totals = ht_new(int64_t, count + 1);
    struct course course = {capture, selection, times_ns, count, ht_view_is_sum(view), is_selected, departures, totals};
    for (uint32_t id = 1; id < capture->images.count; id++) {
        const struct ht_image *image = &capture->images.items[id];
        departures[id] =
            image->left_early && !course.is_sum ? first_not_before(&course, ht_plus(image->end_ns, 1)) : count;
    }
    if (!course.is_sum || view == HT_VIEW_ALLOCATED)
        add_heap(&course);
    add_steps(&course, view);
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        total = ht_plus(total, totals[i]);
        totals[i] = ht_max(total, 0);
    }
    return totals;
}
