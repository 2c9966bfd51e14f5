// The headline figures of a selection, whatever its view.
#pragma once

#include "profile/groups.h"
#include "profile/resident.h"
#include "profile/selection.h"
#include "profile/series.h"
#include "profile/touched.h"

struct ht_time_split {
    int64_t python_ns, native_ns, wait_ns;
};

static inline int64_t ht_cpu_ns(struct ht_time_split split) {
    return ht_plus(split.python_ns, split.native_ns);
}

// The split of all the selection's time, whatever its view.
struct ht_time_split ht_time_split_of(const struct ht_capture *capture, const struct ht_selection *selection);

// Parts of the split that their markers tell: of Python's time, and two of the waits.
struct ht_marked_time {
    int64_t collector_ns, gil_ns, task_ns;
};

// What stands beside a group's own time.
struct ht_group_time {
    struct ht_time_split split; // Adds up to the group's own amount, so there is no waiting in HT_VIEW_CPU.
    int64_t peak_bytes;         // The heap that it owned at the selection's peak.
};

// For `count` groups of the selection's view, which is of time. The caller frees it.
struct ht_group_time *ht_group_times(const struct ht_group *groups, size_t count, const struct ht_selection *selection,
                                     const struct ht_stacks *stacks, enum ht_grouping by);

struct ht_overview {
    struct ht_amount peak, end, allocated, temporary;
    struct ht_amount by_allocator[HT_ALLOCATOR_COUNT]; // All that was allocated.
    int64_t peak_ns;
    int64_t duration_ns; // How long the selected processes were recorded, within the window.
    int64_t peak_resident_bytes;
    int64_t earlier_bytes;    // What the selected processes held when they were attached to.
    int64_t unrecorded_bytes; // What they held when attached to, or when they began to record themselves.
    struct ht_time_split time;
    struct ht_marked_time marked;
    struct ht_explanation fullest, last, moment; // Resident memory when there was most, at the end, and at `at_ns`.
    bool is_partial;                             // See ht_selection_is_partial.
    bool is_too_small_to_sample;                 // The error of the peak's stacks is over a tenth of it.
    struct ht_touched_peak touched;
};

// `shown` is any view of the selection, and is not worked out again.
struct ht_overview ht_overview_of(const struct ht_profile *shown, const struct ht_selection *selection);

// How far resident memory rose above the fullest RSS scan.
static inline int64_t ht_missed_resident_bytes(const struct ht_overview *overview) {
    return ht_max(ht_minus(overview->peak_resident_bytes, overview->fullest.resident_bytes), 0);
}

// Whether so much is resident beside the heap that people would wonder why.
bool ht_is_far_above_heap(int64_t resident_bytes, int64_t heap_bytes);

static inline int64_t ht_unread_file_bytes(const struct ht_explanation *explanation) {
    return ht_max(ht_minus(explanation->mapped_file_bytes, explanation->parts[HT_PART_FILES]), 0);
}

// For each second of the overview's duration.
int64_t ht_rate_of(const struct ht_overview *overview, int64_t amount);

// The peak heap, and the sampled CPU time, of each process by its id. The caller frees them.
int64_t *ht_process_peaks(const struct ht_capture *capture);
int64_t *ht_process_cpu_times(const struct ht_capture *capture);

// The histogram of all that was allocated, kept for each process over the whole run, and not for threads.
// Bin n has the blocks of more than 2^(n-1) bytes, up to 2^n. Bin 0 has those of 0 and 1 bytes.
struct ht_sizes {
    struct ht_tally bins[HT_SIZE_POWERS];
};

static inline struct ht_sizes ht_sizes_of(const struct ht_capture *capture, const struct ht_selection *selection) {
    struct ht_sizes sizes = {0};
    ht_vector_each (bin, &capture->size_bins)
        if (ht_selection_has_image(selection, capture, bin->image))
            sizes.bins[bin->power] = ht_tally_plus(sizes.bins[bin->power], bin->allocated);
    return sizes;
}
