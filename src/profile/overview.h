// The headline figures of a selection, whatever its view.
#pragma once

#include "profile/history.h"
#include "profile/profile.h"

struct ht_overview {
    struct ht_amount peak, end, allocated;
    int64_t peak_ns;
    int64_t peak_resident_bytes;
    bool is_too_small_to_sample; // The error of the peak's stacks is over a tenth of it.
    int64_t untouched_bytes;     // At least this much of the peak was never resident. 0 unless that is much of it.
};

// `shown` is any view of the selection, and is not worked out again.
struct ht_overview ht_overview_of(const struct ht_profile *shown, const struct ht_selection *selection);

// The peak heap of each process, by its id. The caller frees it.
int64_t *ht_process_peaks(const struct ht_capture *capture);
