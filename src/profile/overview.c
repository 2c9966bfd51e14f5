#include "profile/overview.h"

#define LARGEST_GOOD_ERROR 0.1
#define LEAST_UNTOUCHED_SHARE 0.25
#define LEAST_UNTOUCHED_BYTES ((int64_t)(16 * HT_MIB))

// A profile without its values.
static struct ht_profile figures_of(const struct ht_profile *shown, const struct ht_selection *selection,
                                    enum ht_view view) {
    HT_AUTO_PROFILE struct ht_profile other = {0};
    if (view != shown->view)
        ht_profile_init(&other, shown->capture, selection, view);
    struct ht_profile figures = view == shown->view ? *shown : other;
    figures.values = NULL;
    return figures;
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
    struct ht_profile peak = figures_of(shown, selection, HT_VIEW_PEAK);
    struct ht_overview overview = {.peak = peak.total,
                                   .end = figures_of(shown, selection, HT_VIEW_END).total,
                                   .allocated = figures_of(shown, selection, HT_VIEW_ALLOCATED).total,
                                   .peak_ns = peak.time_ns,
                                   .peak_resident_bytes = peak_resident_bytes(capture, selection)};

    int64_t peak_bytes = overview.peak.tally.bytes;
    overview.is_too_small_to_sample = peak_bytes ? ht_share(peak.stacks_error_bytes, peak_bytes) > LARGEST_GOOD_ERROR
                                                 : ht_capture_run(capture)->level == HT_LEVEL_SAMPLE;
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
