#include "profile/series.h"

#include "base/search.h"
#include "capture/timeline.h"
#include "profile/profile.h"

static void add_usage(ht_usage_series *series, const struct ht_selection *selection, struct ht_usage usage) {
    if (selection->from_ns && usage.time_ns <= selection->from_ns) {
        series->count = 0;
        ht_vector_push(series, (struct ht_usage){selection->from_ns, usage.heap_bytes, usage.heap_bytes,
                                                 usage.resident_bytes, usage.resident_bytes, usage.cpu_ns});
    } else if (ht_selection_has_time(selection, usage.time_ns)) {
        ht_vector_push(series, usage);
    }
}

ht_usage_series ht_usage_series_of(const struct ht_capture *capture, const struct ht_selection *selection) {
    ht_usage_series series = {0};
    if (selection->pid) {
        ht_vector_each (reading, &capture->readings)
            if (ht_selection_has_image(selection, capture, reading->image))
                add_usage(&series, selection, reading->usage);
    } else {
        for (size_t tick = 1; tick < capture->ticks.count; tick++)
            add_usage(&series, selection, capture->ticks.items[tick].usage);
    }
    return series;
}

struct ht_usage ht_usage_at(const ht_usage_series *series, int64_t time_ns) {
    size_t count = series->count;
    while (count && series->items[count - 1].time_ns > time_ns)
        count--;
    return count ? series->items[count - 1] : (struct ht_usage){0};
}

double ht_cpu_between(const ht_usage_series *series, int64_t from_ns, int64_t to_ns) {
    struct ht_usage before = ht_usage_at(series, from_ns);
    // A window's series starts with the usage that it inherits, and an attached process's with all its past.
    if (!before.time_ns && series->count) {
        before = series->items[0];
        from_ns = before.time_ns;
    }
    int64_t used_ns = ht_minus(ht_usage_at(series, to_ns).cpu_ns, before.cpu_ns);
    return ht_share(ht_max(used_ns, 0), ht_minus(to_ns, from_ns));
}

void ht_usage_highs(const ht_usage_series *series, int64_t from_ns, int64_t to_ns, struct ht_usage *highs,
                    size_t count) {
    struct ht_usage held = {0};
    double length_ns = (double)to_ns - (double)from_ns;
    size_t next = 0;
    for (; next < series->count && series->items[next].time_ns < from_ns; next++)
        held = series->items[next];
    for (size_t bin = 0; bin < count && next < series->count; bin++) {
        double end_ns =
            bin + 1 < count ? (double)from_ns + length_ns * (double)(bin + 1) / (double)count : (double)to_ns;
        struct ht_usage *high = &highs[bin];
        *high = (struct ht_usage){.heap_high_bytes = held.heap_bytes, .resident_high_bytes = held.resident_bytes};
        for (; next < series->count && (double)series->items[next].time_ns <= end_ns; next++) {
            held = series->items[next];
            high->heap_high_bytes = ht_max(high->heap_high_bytes, ht_max(held.heap_high_bytes, held.heap_bytes));
            high->resident_high_bytes =
                ht_max(high->resident_high_bytes, ht_max(held.resident_high_bytes, held.resident_bytes));
        }
    }
}

void ht_usage_series_highs(const ht_usage_series *series, int64_t *heap_bytes, size_t count) {
    ht_auto_free struct ht_usage *highs = ht_new(struct ht_usage, count);
    if (series->count)
        ht_usage_highs(series, series->items[0].time_ns, series->items[series->count - 1].time_ns, highs, count);
    for (size_t bin = 0; bin < count; bin++)
        heap_bytes[bin] = highs[bin].heap_high_bytes;
}

struct row_series {
    const struct ht_capture *capture;
    const struct ht_selection *selection;
    const int64_t *times_ns;
    size_t count;
    bool is_sum;        // Of all that happened, rather than of what is live.
    bool *is_selected;  // For each row.
    size_t *departures; // For each image, the index of the first time at which its blocks are gone.
    int64_t *changes;   // By each time, since the one before. One more takes what comes after them all.
};

static size_t first_not_before(const struct row_series *series, int64_t time_ns) {
    return ht_first_where(at, 0, series->count, series->times_ns[at] >= time_ns);
}

static size_t index_of_tick(const struct row_series *series, int64_t time_ns) {
    bool counts = !series->is_sum || ht_selection_covers_tick(series->selection, time_ns);
    return counts ? first_not_before(series, time_ns) : series->count;
}

static void add_change(struct row_series *series, size_t index, uint32_t row, int64_t change) {
    size_t departure = series->departures[series->capture->rows.items[row].image];
    if (index < departure && series->is_selected[row]) {
        series->changes[index] = ht_plus(series->changes[index], change);
        series->changes[departure] = ht_minus(series->changes[departure], change);
    }
}

static void add_heap(struct row_series *series) {
    const struct ht_capture *capture = series->capture;
    for (size_t tick = 1; tick < capture->ticks.count; tick++) {
        size_t index = index_of_tick(series, ht_tick_ns(capture, tick));
        for (struct ht_change_cursor at = ht_timeline_changes(capture, tick); ht_timeline_next(&at);)
            add_change(series, index, at.change.row, series->is_sum ? at.change.total.bytes : at.change.live.bytes);
    }
}

static void add_steps(struct row_series *series, enum ht_view view) {
    ht_vector_each (step, &series->capture->steps)
        if (ht_view_has_series(view, step->series))
            add_change(series, index_of_tick(series, step->time_ns), step->row,
                       step->series == HT_SERIES_UNTOUCHED ? ht_minus(0, step->change.value) : step->change.value);
}

int64_t *ht_row_series_of(const struct ht_capture *capture, const struct ht_selection *selection, enum ht_view view,
                          const int64_t *times_ns, size_t count) {
    ht_auto_free bool *is_selected = ht_selection_rows(selection, capture);
    ht_auto_free size_t *departures = ht_new(size_t, capture->images.count);
    int64_t *totals = ht_new(int64_t, count + 1);
    struct row_series series = {capture,     selection,  times_ns, count, ht_view_is_sum(view),
                                is_selected, departures, totals};
    for (uint32_t id = 1; id < capture->images.count; id++) {
        const struct ht_image *image = &capture->images.items[id];
        departures[id] =
            image->left_early && !series.is_sum ? first_not_before(&series, ht_plus(image->end_ns, 1)) : count;
    }
    if (!series.is_sum || view == HT_VIEW_ALLOCATED)
        add_heap(&series);
    add_steps(&series, view);
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        total = ht_plus(total, totals[i]);
        totals[i] = ht_max(total, 0);
    }
    return totals;
}
