#include "profile/usage_series.h"

#include "profile/profile.h"

static void add_usage(ht_usage_series *history, const struct ht_selection *selection, struct ht_usage usage) {
    if (selection->from_ns && usage.time_ns <= selection->from_ns) {
        history->count = 0;
        ht_vector_push(history, (struct ht_usage){selection->from_ns, usage.heap_bytes, usage.heap_bytes,
                                                  usage.resident_bytes, usage.resident_bytes, usage.cpu_ns});
    } else if (ht_selection_has_time(selection, usage.time_ns)) {
        ht_vector_push(history, usage);
    }
}

ht_usage_series ht_usage_series_of(const struct ht_capture *capture, const struct ht_selection *selection) {
    ht_usage_series history = {0};
    if (selection->pid) {
        ht_vector_each (reading, &capture->readings)
            if (ht_selection_has_image(selection, capture, reading->image))
                add_usage(&history, selection, reading->usage);
    } else {
        for (size_t tick = 1; tick < capture->ticks.count; tick++)
            add_usage(&history, selection, capture->ticks.items[tick].usage);
    }
    return history;
}

struct ht_usage ht_usage_at(const ht_usage_series *history, int64_t time_ns) {
    size_t count = history->count;
    while (count && history->items[count - 1].time_ns > time_ns)
        count--;
    return count ? history->items[count - 1] : (struct ht_usage){0};
}

double ht_cpu_between(const ht_usage_series *history, int64_t from_ns, int64_t to_ns) {
    struct ht_usage before = ht_usage_at(history, from_ns);
    // A window's history starts with the usage that it inherits, and an attached process's with all its past.
    if (!before.time_ns && history->count) {
        before = history->items[0];
        from_ns = before.time_ns;
    }
    int64_t used_ns = ht_minus(ht_usage_at(history, to_ns).cpu_ns, before.cpu_ns);
    return ht_share(ht_max(used_ns, 0), ht_minus(to_ns, from_ns));
}

void ht_usage_highs(const ht_usage_series *history, int64_t from_ns, int64_t to_ns, struct ht_usage *highs,
                    size_t count) {
    struct ht_usage held = {0};
    double length_ns = (double)to_ns - (double)from_ns;
    size_t next = 0;
    for (; next < history->count && history->items[next].time_ns < from_ns; next++)
        held = history->items[next];
    for (size_t span = 0; span < count && next < history->count; span++) {
        double end_ns =
            span + 1 < count ? (double)from_ns + length_ns * (double)(span + 1) / (double)count : (double)to_ns;
        struct ht_usage *high = &highs[span];
        *high = (struct ht_usage){.heap_high_bytes = held.heap_bytes, .resident_high_bytes = held.resident_bytes};
        for (; next < history->count && (double)history->items[next].time_ns <= end_ns; next++) {
            held = history->items[next];
            high->heap_high_bytes = ht_max(high->heap_high_bytes, ht_max(held.heap_high_bytes, held.heap_bytes));
            high->resident_high_bytes =
                ht_max(high->resident_high_bytes, ht_max(held.resident_high_bytes, held.resident_bytes));
        }
    }
}

void ht_usage_series_highs(const ht_usage_series *history, int64_t *heap_bytes, size_t count) {
    ht_auto_free struct ht_usage *highs = ht_new(struct ht_usage, count);
    if (history->count)
        ht_usage_highs(history, history->items[0].time_ns, history->items[history->count - 1].time_ns, highs, count);
    for (size_t span = 0; span < count; span++)
        heap_bytes[span] = highs[span].heap_high_bytes;
}
