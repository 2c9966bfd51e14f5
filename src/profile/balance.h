// At the count level the sum of an image's rows is exact, while its samples are estimates. This scales the samples so
// that they alone make up that sum: a ratio estimate.
#pragma once

#include "capture/capture.h"

// `values` has a tally for each row. Afterwards the balancing rows have none, except that where there are no samples
// one of them has all that was not sampled.
void ht_balance_samples(const struct ht_capture *capture, struct ht_tally *values);

// A merged capture may have images of the count level, though that is not its own.
bool ht_needs_balancing(const struct ht_capture *capture);
