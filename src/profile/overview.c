#include "profile/overview.h"

#define LARGEST_GOOD_ERROR 0.1
#define LEAST_UNTOUCHED_SHARE 0.25
#define LEAST_UNTOUCHED_BYTES ((int64_t)(16 * HT_MIB))

static struct ht_amount total_of(const struct ht_profile *shown, const struct ht_selection *selection,
                                 enum ht_view view, int64_t *time_ns) {
    HT_AUTO_PROFILE struct ht_profile other = {0};
    if (view != shown->view)
        ht_profile_init(&other, shown->capture, selection, view);
    const struct ht_profile *profile = view == shown->view ? shown : &other;
    if (time_ns)
        *time_ns = profile->time_ns;
    return profile->total;
}

static int64_t peak_resident_bytes(const struct ht_capture *capture, const struct ht_selection *selection) {
    if (!selection->has_window)
        return selection->pid ? ht_selection_process(selection, capture)->peak_resident_bytes
                              : ht_capture_run(capture)->peak_resident_bytes;
    ht_auto_vector ht_history history = ht_history_of(capture, selection);
    int64_t most = 0;
    ht_vector_each (usage, &history)
        most = ht_max(most, usage->resident_high_bytes);
    return most;
}

struct ht_overview ht_overview_of(const struct ht_profile *shown, const struct ht_selection *selection) {
    const struct ht_capture *capture = shown->capture;
    struct ht_overview overview = {.end = total_of(shown, selection, HT_VIEW_END, NULL),
                                   .allocated = total_of(shown, selection, HT_VIEW_ALLOCATED, NULL),
                                   .peak_resident_bytes = peak_resident_bytes(capture, selection)};
    overview.peak = total_of(shown, selection, HT_VIEW_PEAK, &overview.peak_ns);

    int64_t peak_bytes = overview.peak.tally.bytes;
    overview.is_too_small_to_sample =
        ht_capture_run(capture)->level == HT_LEVEL_SAMPLE &&
        (!peak_bytes || ht_share(ht_amount_error(overview.peak), peak_bytes) > LARGEST_GOOD_ERROR);
    int64_t excess = ht_minus(peak_bytes, overview.peak_resident_bytes);
    if (overview.peak_resident_bytes > 0 && excess >= LEAST_UNTOUCHED_BYTES &&
        ht_share(excess, peak_bytes) >= LEAST_UNTOUCHED_SHARE)
        overview.untouched_bytes = excess;
    return overview;
}

int64_t *ht_process_peaks(const struct ht_capture *capture) {
    int64_t *peaks = ht_new(int64_t, capture->processes.count);
    ht_vector_each (image, &capture->images)
        peaks[image->process] = ht_max(peaks[image->process], image->peak_bytes);
    return peaks;
}
