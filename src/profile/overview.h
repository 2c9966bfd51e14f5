// The headline figures of a selection, whatever its view.
#pragma once

#include "profile/resident.h"
#include "profile/time_split.h"
#include "profile/usage_series.h"

struct ht_overview {
    struct ht_amount peak, end, allocated, temporary;
    struct ht_amount by_allocator[HT_ALLOCATOR_COUNT]; // All that was allocated.
    int64_t peak_ns;
    int64_t span_ns; // How long the selected processes were recorded, within the window.
    int64_t peak_resident_bytes;
    int64_t earlier_bytes;    // What the selected processes held when they were attached to.
    int64_t unrecorded_bytes; // The same, or when they began to record themselves.
    struct ht_time_split time;
    struct ht_explanation fullest, last, moment; // Resident memory when there was most, at the end, and at `at_ns`.
    bool is_of_thread;           // Then what is resident is that of its process, and does not compare with its heap.
    bool is_too_small_to_sample; // The error of the peak's stacks is over a tenth of it.
    int64_t untouched_bytes;     // At least this much of the peak was never resident. 0 unless that is much of it.
};

// `shown` is any view of the selection, and is not worked out again.
struct ht_overview ht_overview_of(const struct ht_profile *shown, const struct ht_selection *selection);

// Whether resident memory tells better than the peak who uses memory.
static inline bool ht_peak_is_mostly_untouched(const struct ht_overview *overview) {
    return overview->fullest.is_known && !overview->is_of_thread &&
           overview->untouched_bytes > overview->peak.tally.bytes / 2;
}

// How far resident memory rose above the fullest RSS scan.
static inline int64_t ht_missed_resident_bytes(const struct ht_overview *overview) {
    return ht_max(ht_minus(overview->peak_resident_bytes, overview->fullest.resident_bytes), 0);
}

// Whether so much is resident beside the heap that people would wonder why.
bool ht_is_far_above_heap(int64_t resident_bytes, int64_t heap_bytes);

static inline int64_t ht_unread_file_bytes(const struct ht_explanation *explanation) {
    return ht_max(ht_minus(explanation->mapped_file_bytes, explanation->parts[HT_PART_FILES]), 0);
}

// For each second of the overview's span.
int64_t ht_rate_of(const struct ht_overview *overview, int64_t amount);

// The peak heap, and the sampled CPU time, of each process by its id. The caller frees them.
int64_t *ht_process_peaks(const struct ht_capture *capture);
int64_t *ht_process_cpu_times(const struct ht_capture *capture);
