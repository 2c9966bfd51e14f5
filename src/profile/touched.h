// How much of the heap's peak was resident. The peak is caught exactly, but RSS scans are too few to hit a brief one,
// so this goes by the scans on either side of it and by what the kernel counted meanwhile.
#pragma once

#include "profile/selection.h"

struct ht_touched_peak {
    int64_t bytes, untouched_bytes; // They add up to the peak. Without an RSS scan, all counts as touched.
    // The rows are known, about as much was resident as ever, and the fullest RSS scan has clearly less heap. Such a
    // peak tells better than that scan who needed the memory.
    bool is_fullest;
};

// `values` has each row's tally at the selection's peak, and is left with what was resident of that.
struct ht_touched_peak ht_touched_peak_of(const struct ht_capture *capture, const struct ht_selection *selection,
                                          int64_t peak_ns, struct ht_tally *values);
