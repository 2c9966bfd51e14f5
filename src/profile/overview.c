#include "profile/overview.h"

#include "base/clock.h"

#define LARGEST_GOOD_ERROR 0.1
#define LEAST_GAP_SHARE (1.0 / 3)
#define LEAST_GAP_BYTES ((int64_t)(20 * HT_MIB))

static struct ht_amount total_of(const struct ht_profile *shown, const struct ht_selection *selection,
                                 enum ht_view view) {
    return view == shown->view ? shown->total : ht_view_total(shown->capture, selection, view);
}

static int64_t peak_resident_bytes(const struct ht_capture *capture, const struct ht_selection *selection) {
    if (!selection->has_window)
        return selection->pid ? ht_selection_process(selection, capture)->peak_resident_bytes
                              : ht_capture_run(capture)->peak_resident_bytes;
    ht_auto_vector ht_usage_series usage_series = ht_usage_series_of(capture, selection);
    int64_t most = 0;
    ht_vector_each (usage, &usage_series)
        most = ht_max(most, usage->resident_high_bytes);
    return most;
}

static void add_churn(struct ht_overview *overview, const struct ht_profile *shown,
                      const struct ht_selection *selection) {
    const struct ht_capture *capture = shown->capture;
    HT_AUTO_PROFILE struct ht_profile other = {0};
    if (shown->view != HT_VIEW_ALLOCATED)
        ht_profile_init(&other, capture, selection, HT_VIEW_ALLOCATED);
    const struct ht_profile *allocated = shown->view == HT_VIEW_ALLOCATED ? shown : &other;
    overview->allocated = allocated->total;
    for (size_t row = 1; row < capture->rows.count; row++)
        ht_profile_add_row(allocated, row, &overview->by_allocator[capture->rows.items[row].allocator]);
    if (!ht_view_lack(capture, HT_VIEW_TEMPORARY))
        overview->temporary = total_of(shown, selection, HT_VIEW_TEMPORARY);
}

// Under a wrapper, the resident memory of the end is that of the last moment at which all its programs ran.
static int64_t end_moment(const struct ht_capture *capture, const struct ht_selection *selection) {
    int64_t end_ns = INT64_MAX;
    ht_vector_each (image, &capture->images)
        end_ns = image->counts_at_end && !selection->pid ? ht_min(end_ns, image->end_ns) : end_ns;
    return end_ns;
}

static void add_resident(struct ht_overview *overview, const struct ht_capture *capture,
                         const struct ht_selection *selection) {
    overview->peak_resident_bytes = peak_resident_bytes(capture, selection);
    for (uint32_t image = 1; image < capture->images.count; image++)
        if (ht_selection_has_image(selection, capture, image))
            overview->unrecorded_bytes =
                ht_plus(overview->unrecorded_bytes, capture->images.items[image].earlier_bytes);
    overview->earlier_bytes = ht_capture_run(capture)->was_attached ? overview->unrecorded_bytes : 0;
    if (ht_view_lack(capture, HT_VIEW_RESIDENT))
        return;
    struct ht_selection timeless = *selection;
    timeless.at_ns = 0;
    bool ends_early = ht_selection_window(selection).to_ns < ht_capture_run(capture)->duration_ns;
    overview->fullest = ht_explain_resident(capture, selection, ht_resident_moment(capture, &timeless));
    overview->last =
        ht_explain_resident(capture, selection, ends_early ? selection->to_ns : end_moment(capture, selection));
    if (selection->at_ns)
        overview->moment = ht_explain_resident(capture, selection, selection->at_ns);
}

static struct ht_touched_peak touched_part(struct ht_profile *peak, const struct ht_selection *selection,
                                           int64_t peak_resident_bytes) {
    int64_t peak_bytes = peak->total.tally.bytes;
    if (!ht_selection_is_partial(selection) && peak->capture->scans.count > 1 && peak->capture->ticks.count > 1 &&
        !ht_view_lack(peak->capture, HT_VIEW_RESIDENT))
        return ht_touched_peak_of(peak->capture, selection, peak->time_ns, peak->values);
    // What exceeds all resident memory cannot have been touched.
    int64_t bytes = peak_resident_bytes > 0 ? ht_min(peak_bytes, peak_resident_bytes) : peak_bytes;
    return (struct ht_touched_peak){bytes, ht_minus(peak_bytes, bytes)};
}

static struct ht_marked_time marked_time_of(const struct ht_capture *capture, const struct ht_selection *selection) {
    struct ht_marked_time time = {0};
    if (ht_view_lack(capture, HT_VIEW_CPU))
        return time;
    HT_AUTO_PROFILE struct ht_profile profile;
    ht_profile_init(&profile, capture, selection, HT_VIEW_WALL);
    for (size_t row = 1; row < capture->rows.count; row++) {
        uint32_t node = profile.values[row].ns ? capture->rows.items[row].node : 0;
        if (node && ht_node_is_marker(capture, node, HT_COLLECTOR_MARKER))
            time.collector_ns = ht_plus(time.collector_ns, profile.values[row].ns);
        else if (node && ht_node_is_marker(capture, node, HT_GIL_MARKER))
            time.gil_ns = ht_plus(time.gil_ns, profile.values[row].ns);
        else if (node && ht_node_is_marker(capture, node, HT_AWAIT_MARKER))
            time.task_ns = ht_plus(time.task_ns, profile.values[row].ns);
    }
    return time;
}

struct ht_overview ht_overview_of(const struct ht_profile *shown, const struct ht_selection *selection) {
    const struct ht_capture *capture = shown->capture;
    HT_AUTO_PROFILE struct ht_profile peak;
    ht_profile_init(&peak, capture, selection, HT_VIEW_PEAK);
    struct ht_time_window period = ht_selection_period(selection, capture);
    struct ht_overview overview = {.peak = peak.total,
                                   .end = total_of(shown, selection, HT_VIEW_END),
                                   .peak_ns = peak.time_ns,
                                   .duration_ns = period.to_ns - period.from_ns,
                                   .time = ht_time_split_of(capture, selection),
                                   .marked = marked_time_of(capture, selection),
                                   .is_partial = ht_selection_is_partial(selection)};
    add_churn(&overview, shown, selection);
    add_resident(&overview, capture, selection);
    int64_t peak_bytes = overview.peak.tally.bytes;
    overview.is_too_small_to_sample = peak_bytes ? ht_share(peak.stacks_error_bytes, peak_bytes) > LARGEST_GOOD_ERROR
                                                 : ht_capture_run(capture)->level == HT_LEVEL_SAMPLE;
    overview.touched = touched_part(&peak, selection, overview.peak_resident_bytes);
    return overview;
}

bool ht_is_far_above_heap(int64_t resident_bytes, int64_t heap_bytes) {
    int64_t gap = ht_minus(resident_bytes, heap_bytes);
    return gap >= LEAST_GAP_BYTES && ht_share(gap, resident_bytes) >= LEAST_GAP_SHARE;
}

int64_t ht_rate_of(const struct ht_overview *overview, int64_t amount) {
    return ht_whole(ht_share(ht_max(amount, 0), overview->duration_ns) * (double)HT_SECOND);
}

int64_t *ht_process_peaks(const struct ht_capture *capture) {
    int64_t *peaks = ht_new(int64_t, capture->processes.count);
    ht_vector_each (image, &capture->images)
        peaks[image->process] = ht_max(peaks[image->process], image->peak_bytes);
    return peaks;
}

int64_t *ht_process_cpu_times(const struct ht_capture *capture) {
    int64_t *times_ns = ht_new(int64_t, capture->processes.count);
    ht_vector_each (step, &capture->steps) {
        int64_t *time_ns = &times_ns[capture->images.items[capture->rows.items[step->row].image].process];
        if (ht_view_has_series(HT_VIEW_CPU, step->series))
            *time_ns = ht_plus(*time_ns, step->change.ns);
    }
    return times_ns;
}

static struct ht_time_split split(int64_t wall_ns, int64_t cpu_ns, int64_t native_ns) {
    return (struct ht_time_split){ht_minus(cpu_ns, native_ns), native_ns, ht_minus(wall_ns, cpu_ns)};
}

struct ht_time_split ht_time_split_of(const struct ht_capture *capture, const struct ht_selection *selection) {
    if (ht_view_lack(capture, HT_VIEW_CPU))
        return (struct ht_time_split){0};
    return split(ht_view_total(capture, selection, HT_VIEW_WALL).tally.ns,
                 ht_view_total(capture, selection, HT_VIEW_CPU).tally.ns,
                 ht_view_total(capture, selection, HT_VIEW_NATIVE_CPU).tally.ns);
}

struct ht_group_time *ht_group_times(const struct ht_group *groups, size_t count, const struct ht_selection *selection,
                                     const struct ht_stacks *stacks, enum ht_grouping by) {
    ht_auto_free struct ht_amount *cpu = ht_groups_in_view(groups, count, selection, HT_VIEW_CPU, stacks, by);
    ht_auto_free struct ht_amount *native = ht_groups_in_view(groups, count, selection, HT_VIEW_NATIVE_CPU, stacks, by);
    ht_auto_free struct ht_amount *peak = ht_groups_in_view(groups, count, selection, HT_VIEW_PEAK, stacks, by);
    struct ht_group_time *times = ht_new(struct ht_group_time, count);
    for (size_t i = 0; i < count; i++)
        times[i] = (struct ht_group_time){split(groups[i].amount.tally.ns, cpu[i].tally.ns, native[i].tally.ns),
                                          peak[i].tally.bytes};
    return times;
}
