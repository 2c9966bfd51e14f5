#include "profile/resident.h"

#include "capture/rss_scans.h"

const char *const ht_part_keys[HT_PART_COUNT] = {"live_heap",       "allocator_free", "python_arenas",
                                                 "files",           "thread_stacks",  "shared_memory",
                                                 "copied_on_write", "heaptide",       "rest"};

const char *const ht_part_words[HT_PART_COUNT] = {"live heap",
                                                  "the allocator's free space",
                                                  "Python's half-empty arenas",
                                                  "files",
                                                  "thread stacks",
                                                  "shared memory",
                                                  "pages copied on write",
                                                  "heaptide itself",
                                                  "the rest"};

// The caller frees it.
static bool *selected_images(const struct ht_capture *capture, const struct ht_selection *selection) {
    bool *has_image = ht_new(bool, capture->images.count);
    for (uint32_t image = 1; image < capture->images.count; image++)
        has_image[image] = ht_selection_has_image(selection, capture, image);
    return has_image;
}

int64_t ht_resident_moment(const struct ht_capture *capture, const struct ht_selection *selection) {
    ht_auto_free bool *has_image = selected_images(capture, selection);
    struct ht_time_window window = ht_selection_window(selection);
    int64_t moment_ns = selection->at_ns ? 0 : ht_fullest_rss_scan_ns(capture, has_image, window.from_ns, window.to_ns);
    if (moment_ns)
        return moment_ns;
    // What was allocated since the last RSS scan may be untouched, and nothing says.
    int64_t to_ns = selection->at_ns ? selection->at_ns : window.to_ns;
    ht_vector_each (scan, &capture->scans)
        if (has_image[scan->image] && scan->time_ns <= to_ns)
            moment_ns = scan->time_ns;
    return moment_ns ? moment_ns : ht_min(to_ns, ht_capture_run(capture)->duration_ns);
}

static struct ht_explanation sum_of(const struct ht_rss_scan_sweep *sweep) {
    struct ht_rss_scan sum = ht_rss_scan_sweep_sum(sweep);
    struct ht_explanation explanation = {sweep->standing.count,
                                         sum.time_ns,
                                         ht_rss_scan_bytes(&sum),
                                         .untouched_bytes = sum.untouched_bytes,
                                         .mapped_file_bytes = sum.mapped_file_bytes,
                                         .fullness = ht_rss_scan_sweep_fullness(sweep)};
    memcpy(explanation.parts, sum.parts, sizeof sum.parts);
    return explanation;
}

struct ht_explanation ht_explain_resident(const struct ht_capture *capture, const struct ht_selection *selection,
                                          int64_t time_ns) {
    ht_auto_free bool *has_image = selected_images(capture, selection);
    struct ht_rss_scan_sweep sweep;
    ht_rss_scan_sweep_init(&sweep, capture, has_image);
    while (ht_rss_scan_sweep_next(&sweep, time_ns))
        continue;
    // One process's end is its own.
    if (!selection->pid)
        ht_rss_scan_sweep_drop_gone(&sweep, time_ns);
    struct ht_explanation explanation = sum_of(&sweep);
    ht_rss_scan_sweep_deinit(&sweep);
    return explanation;
}
