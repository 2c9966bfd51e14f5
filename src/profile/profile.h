// One view of a capture: a value for each of its rows. Every table, stack tree and export is summed from one.
#pragma once

#include <math.h>

#include "base/clock.h"
#include "profile/selection.h"

// A sum of rows, with the variance that sampling gives its bytes.
struct ht_amount {
    struct ht_tally tally;
    double variance;
};

struct ht_profile {
    const struct ht_capture *capture;
    enum ht_view view;
    struct ht_tally *values; // For each row. Never negative, and zero if the row is not selected.
    struct ht_amount total;
    int64_t time_ns;        // When the blocks were live, if at one moment.
    double variance_factor; // Above 1 at a peak.
    // How much may be put down to the wrong stacks. Unlike the total's error, it is not 0 at the count level.
    int64_t stacks_error_bytes;
};

// Shows `view`, which need not be the selection's own. The capture must outlive the profile.
void ht_profile_init(struct ht_profile *profile, const struct ht_capture *capture, const struct ht_selection *selection,
                     enum ht_view view);
void ht_profile_deinit(struct ht_profile *profile);

#define HT_AUTO_PROFILE __attribute__((cleanup(ht_profile_deinit)))

struct ht_amount ht_view_total(const struct ht_capture *capture, const struct ht_selection *selection,
                               enum ht_view view);

void ht_profile_add_row(const struct ht_profile *profile, size_t row, struct ht_amount *sum);

static inline void ht_amount_add(struct ht_amount *sum, struct ht_amount amount) {
    *sum = (struct ht_amount){ht_tally_plus(sum->tally, amount.tally), sum->variance + amount.variance};
}

// The mean gap between samples: in nanoseconds if they are of time, and otherwise in bytes.
static inline uint64_t ht_sampling_period(const struct ht_run *run, bool is_time) {
    if (is_time)
        return (uint64_t)HT_SECOND / ht_max(run->cpu_rate, 1);
    return run->level == HT_LEVEL_EXACT ? 1 : (uint64_t)run->sample_bytes;
}

// The nearest integer. What is worked out from a capture that was made up may exceed them all.
static inline int64_t ht_whole(double number) {
    return llround(fmax(fmin(number, 0x1p62), -0x1p62));
}

// The standard error of the bytes.
static inline int64_t ht_amount_error(struct ht_amount amount) {
    return ht_whole(ceil(sqrt(amount.variance)));
}

// To the nearest whole block.
static inline int64_t ht_block_count(struct ht_tally tally) {
    return ht_plus(tally.count, HT_ONE_BLOCK / 2) / HT_ONE_BLOCK;
}

// 0 if there is no whole.
static inline double ht_share(int64_t part, int64_t whole) {
    return whole > 0 ? (double)part / (double)whole : 0;
}
