#include "profile/profile.h"

#include "capture/timeline.h"
#include "profile/balance.h"
#include "profile/resident.h"
#include "profile/series.h"
#include "profile/touched.h"

// The selected image in which the int64_t at `offset` is greatest; the last of them if several tie.
static uint32_t image_with_most(const struct ht_capture *capture, const struct ht_selection *selection, size_t offset) {
    uint32_t best = 0;
    int64_t most = INT64_MIN;
    for (uint32_t image = 1; image < capture->images.count; image++) {
        int64_t value = *(const int64_t *)((const char *)&capture->images.items[image] + offset);
        if (value >= most && ht_selection_has_image(selection, capture, image)) {
            most = value;
            best = image;
        }
    }
    return best;
}

// Each image is taken as it was at its time in `image_times_ns`, if there is one and it is not 0.
static void take_moment(struct ht_profile *profile, int64_t time_ns, const int64_t *image_times_ns) {
    const struct ht_capture *capture = profile->capture;
    profile->time_ns = time_ns;
    for (size_t tick = 1; tick < capture->ticks.count && ht_tick_ns(capture, tick) <= time_ns; tick++) {
        for (struct ht_change_cursor at = ht_timeline_changes(capture, tick); ht_timeline_next(&at);) {
            int64_t own_ns = image_times_ns ? image_times_ns[capture->rows.items[at.change.row].image] : 0;
            if (!own_ns || ht_tick_ns(capture, tick) <= own_ns)
                profile->values[at.change.row] = ht_tally_plus(profile->values[at.change.row], at.change.live);
        }
    }
    int64_t tick_ns = ht_tick_ns(capture, ht_tick_until(capture, time_ns));
    for (size_t row = 1; row < capture->rows.count; row++) {
        const struct ht_image *image = &capture->images.items[capture->rows.items[row].image];
        if (image->left_early && image->end_ns < tick_ns)
            profile->values[row] = (struct ht_tally){0};
    }
}

static int64_t fullest_moment(const struct ht_capture *capture, const struct ht_selection *selection) {
    ht_auto_vector ht_usage_series series = ht_usage_series_of(capture, selection);
    struct ht_usage fullest = {.time_ns = selection->from_ns};
    ht_vector_each (usage, &series)
        if (usage->heap_bytes > fullest.heap_bytes)
            fullest = *usage;
    return fullest.time_ns;
}

static void take_peak(struct ht_profile *profile, const struct ht_selection *selection) {
    const struct ht_capture *capture = profile->capture;
    if (selection->has_window) {
        take_moment(profile, fullest_moment(capture, selection), NULL);
    } else if (selection->pid) {
        uint32_t image = image_with_most(capture, selection, offsetof(struct ht_image, peak_bytes));
        profile->time_ns = capture->images.items[image].peak_ns;
        for (size_t row = 1; row < capture->rows.count; row++)
            if (capture->rows.items[row].image == image)
                profile->values[row] = capture->rows.items[row].peak;
    } else {
        profile->time_ns = ht_capture_run(capture)->peak_ns;
        for (size_t row = 1; row < capture->rows.count; row++)
            profile->values[row] = capture->rows.items[row].tree_peak;
    }
}

static void take_end(struct ht_profile *profile, const struct ht_selection *selection) {
    const struct ht_capture *capture = profile->capture;
    int64_t process_end_ns = selection->pid ? ht_selection_process(selection, capture)->end_ns : 0;
    profile->time_ns = process_end_ns ? process_end_ns : ht_capture_run(capture)->duration_ns;
    if (ht_selection_window(selection).to_ns < profile->time_ns) {
        take_moment(profile, selection->to_ns, NULL);
        return;
    }
    uint32_t last_image = image_with_most(capture, selection, offsetof(struct ht_image, start_ns));
    for (size_t id = 1; id < capture->rows.count; id++) {
        const struct ht_row *row = &capture->rows.items[id];
        const struct ht_image *image = &capture->images.items[row->image];
        if (selection->pid ? row->image == last_image : ht_image_is_at_end(image))
            profile->values[id] = image->has_end ? row->end : row->live;
    }
}

static int64_t bytes_in(const struct ht_profile *profile) {
    int64_t bytes = 0;
    for (size_t id = 1; id < profile->capture->rows.count; id++)
        if (profile->values[id].bytes > 0 || ht_row_is_balancing(&profile->capture->rows.items[id]))
            bytes = ht_plus(bytes, profile->values[id].bytes);
    return bytes;
}

// A tick that was read while threads ran in parallel can be a little above the peak that they had settled on.
static void take_end_if_higher(struct ht_profile *peak, const struct ht_selection *selection) {
    // The ends of a wrapper and of its program are not one moment.
    ht_vector_each (image, &peak->capture->images)
        if (image->counts_at_end && !selection->pid)
            return;
    struct ht_profile end = {peak->capture, .values = ht_new(struct ht_tally, peak->capture->rows.count)};
    take_end(&end, selection);
    if (bytes_in(&end) > bytes_in(peak)) {
        memcpy(peak->values, end.values, peak->capture->rows.count * sizeof *end.values);
        peak->time_ns = end.time_ns;
    }
    free(end.values);
}

static void take_steps(struct ht_profile *profile, const struct ht_selection *selection) {
    ht_vector_each (step, &profile->capture->steps)
        if (ht_view_has_series(profile->view, step->series) && ht_selection_covers_tick(selection, step->time_ns))
            profile->values[step->row] = ht_tally_plus(profile->values[step->row], step->change);
}

static void take_allocated(struct ht_profile *profile, const struct ht_selection *selection) {
    const struct ht_capture *capture = profile->capture;
    if (!selection->has_window) {
        for (size_t row = 1; row < capture->rows.count; row++)
            profile->values[row] = capture->rows.items[row].total;
        return;
    }
    for (size_t tick = 1; tick < capture->ticks.count; tick++) {
        if (!ht_selection_covers_tick(selection, ht_tick_ns(capture, tick)))
            continue;
        for (struct ht_change_cursor at = ht_timeline_changes(capture, tick); ht_timeline_next(&at);)
            profile->values[at.change.row] = ht_tally_plus(profile->values[at.change.row], at.change.total);
    }
}

// An image's RSS scan stands until its next, and so must its rows: a worker may have freed everything since its last.
static void take_resident(struct ht_profile *profile, const struct ht_selection *selection) {
    int64_t time_ns = ht_resident_moment(profile->capture, selection);
    ht_auto_free int64_t *rss_scan_times_ns = ht_new(int64_t, profile->capture->images.count);
    ht_vector_each (scan, &profile->capture->scans)
        if (scan->time_ns <= time_ns)
            rss_scan_times_ns[scan->image] = scan->time_ns;
    take_moment(profile, time_ns, rss_scan_times_ns);
    ht_vector_each (step, &profile->capture->steps)
        if (step->series == HT_SERIES_UNTOUCHED && !selection->keeps_untouched && step->time_ns <= profile->time_ns)
            profile->values[step->row] = ht_tally_minus(profile->values[step->row], step->change);
        else if (step->series == HT_SERIES_BESIDE_HEAP && !selection->keeps_untouched &&
                 step->time_ns <= profile->time_ns)
            profile->values[step->row] = ht_tally_plus(profile->values[step->row], step->change);
}

// The heap's rows come from its peak instead, where that tells more than the fullest RSS scan. A window has only ticks.
static void take_peak_if_fullest(struct ht_profile *resident, const struct ht_selection *selection) {
    const struct ht_capture *capture = resident->capture;
    if (selection->at_ns || selection->has_window)
        return;
    HT_AUTO_PROFILE struct ht_profile peak = {capture, .values = ht_new(struct ht_tally, capture->rows.count)};
    take_peak(&peak, selection);
    if (!ht_touched_peak_of(capture, selection, peak.time_ns, peak.values).is_fullest)
        return;
    if (selection->keeps_untouched)
        take_peak(&peak, selection);
    resident->time_ns = peak.time_ns;
    for (size_t row = 1; row < capture->rows.count; row++)
        if (!ht_tally_is_zero(capture->rows.items[row].total) || !ht_tally_is_zero(peak.values[row]))
            resident->values[row] = peak.values[row];
}

// A block of s bytes is sampled with the chance p = 1 - exp(-s/R) and then stands for s/p. Its variance is
// s*s*(1-p)/p, which is s/(exp(s/R) - 1) for each of its bytes.
static double variance_of(struct ht_tally value, double sample_bytes) {
    double bytes = (double)value.bytes;
    double x = value.blocks ? bytes * HT_ONE_BLOCK / ((double)value.blocks * sample_bytes) : 0;
    // The series of x/(exp(x) - 1) is good to 0.3% up to 1, and spares nearly every row the exponential.
    return bytes * sample_bytes * (x < 1 ? 1 - x / 2 + x * x * (1.0 / 12) : x / expm1(x));
}

void ht_profile_add_row(const struct ht_profile *profile, size_t row, struct ht_amount *sum) {
    struct ht_tally value = profile->values[row];
    sum->tally = ht_tally_plus(sum->tally, value);
    int64_t sample_bytes = ht_capture_run(profile->capture)->sample_bytes;
    // The number of a row's time samples is taken to have a Poisson distribution, which errs on the high side.
    if (ht_view_is_time(profile->view))
        sum->variance += value.samples ? (double)value.ns * (double)value.ns * HT_ONE_BLOCK / (double)value.samples : 0;
    else if (value.bytes && sample_bytes > 0 && ht_row_is_sampled(&profile->capture->rows.items[row]))
        sum->variance += profile->variance_factor * variance_of(value, (double)sample_bytes);
}

static void clear_unselected(struct ht_profile *profile, const struct ht_selection *selection) {
    const struct ht_capture *capture = profile->capture;
    if (!selection->pid && !ht_selection_is_partial(selection))
        return;
    ht_auto_free bool *is_selected = ht_selection_rows(selection, capture);
    for (size_t id = 1; id < capture->rows.count; id++)
        if (!is_selected[id])
            profile->values[id] = (struct ht_tally){0};
}

static void sum_rows(struct ht_profile *profile) {
    for (size_t id = 1; id < profile->capture->rows.count; id++) {
        struct ht_tally *value = &profile->values[id];
        if (ht_tally_is_zero(*value))
            continue;
        *value = (struct ht_tally){ht_max(value->value, 0), ht_max(value->count, 0)};
        ht_profile_add_row(profile, id, &profile->total);
        if (ht_row_is_balancing(&profile->capture->rows.items[id]))
            profile->stacks_error_bytes = ht_plus(profile->stacks_error_bytes, value->value);
    }
}

// How many times over the run allocated the sampled part of the profile.
static double turnover_of(const struct ht_profile *profile, const struct ht_selection *selection) {
    const struct ht_capture *capture = profile->capture;
    ht_auto_free bool *is_selected = ht_selection_rows(selection, capture);
    double sampled_bytes = 0, sampled_total_bytes = 0;
    for (size_t id = 1; id < capture->rows.count; id++) {
        const struct ht_row *row = &capture->rows.items[id];
        if (row->size_class && is_selected[id]) {
            sampled_bytes += (double)profile->values[id].bytes;
            sampled_total_bytes += (double)row->total.bytes;
        }
    }
    return sampled_bytes > 0 ? fmax(sampled_total_bytes / sampled_bytes, 1) : 1;
}

void ht_profile_init(struct ht_profile *profile, const struct ht_capture *capture, const struct ht_selection *selection,
                     enum ht_view view) {
    *profile = (struct ht_profile){capture, view, ht_new(struct ht_tally, capture->rows.count), .variance_factor = 1};
    if (view == HT_VIEW_PEAK)
        take_peak(profile, selection);
    else if (view == HT_VIEW_END)
        take_end(profile, selection);
    else if (view == HT_VIEW_ALLOCATED)
        take_allocated(profile, selection);
    else if (view == HT_VIEW_RESIDENT)
        take_resident(profile, selection);
    else if (ht_view_is_sum(view))
        take_steps(profile, selection);
    else
        take_moment(profile, selection->at_ns, NULL);
    if (view == HT_VIEW_PEAK && !selection->has_window && !ht_capture_run(capture)->complete)
        take_end_if_higher(profile, selection);
    if (view == HT_VIEW_RESIDENT && selection->may_take_peak)
        take_peak_if_fullest(profile, selection);
    // The exact sums of the count level have no tags, so they are shared out before any are chosen.
    bool has_tags = *selection->tags.pairs;
    struct ht_selection untagged = *selection;
    untagged.tags = (struct ht_tag_filter){0};
    clear_unselected(profile, &untagged);
    bool is_counted = ht_capture_run(capture)->level == HT_LEVEL_COUNT && !ht_view_is_time(view) && !has_tags;
    if (ht_needs_balancing(capture) && !ht_view_is_time(view))
        ht_balance_samples(capture, profile->values);
    if (has_tags)
        clear_unselected(profile, selection);
    sum_rows(profile);
    if (view == HT_VIEW_PEAK && !is_counted && profile->total.variance > 0) {
        // Each turnover draws the noise afresh, and the greatest of n draws is about sqrt(2 ln n) deviations high.
        profile->variance_factor = 1 + 2 * log(turnover_of(profile, selection));
        profile->total.variance *= profile->variance_factor;
    }
    profile->stacks_error_bytes = ht_plus(profile->stacks_error_bytes, ht_amount_error(profile->total));
    // Samples of time are weighted by the clock, so their sum is no estimate.
    if (is_counted || (ht_view_is_time(view) && !has_tags))
        profile->total.variance = 0;
}

void ht_profile_deinit(struct ht_profile *profile) {
    free(profile->values);
}

struct ht_amount ht_view_total(const struct ht_capture *capture, const struct ht_selection *selection,
                               enum ht_view view) {
    HT_AUTO_PROFILE struct ht_profile profile;
    ht_profile_init(&profile, capture, selection, view);
    return profile.total;
}
