// At the count level the sum of an image's rows is exact, while its samples are estimates. This scales the samples so
// that they alone make up that sum: a ratio estimate.
#pragma once

#include "capture/capture.h"

// `values` has a tally for each row. Afterwards the balancing rows have none, except that where there are no samples
// one of them has all that was not sampled.
void ht_balance_samples(const struct ht_capture *capture, struct ht_tally *values);

// A merged capture may have images of the count level, though that is not its own.
bool ht_needs_balancing(const struct ht_capture *capture);

// An image's built-in allocators are balanced apart from the rest, so that their sum is their libraries' own figure.
enum { HT_STRATA_PER_IMAGE = 2 };

static inline size_t ht_stratum_of(const struct ht_row *row) {
    return (size_t)row->image * HT_STRATA_PER_IMAGE + (row->allocator == HT_ALLOCATOR_BUILT_IN);
}
