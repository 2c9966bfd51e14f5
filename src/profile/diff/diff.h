// What changed between two runs, or between two moments of one.
#pragma once

#include "profile/diff/side.h"

// Chance makes a difference of more than this many standard errors once in a thousand times.
#define HT_SURE_ERRORS 3.3

struct ht_difference {
    uint32_t old_index, new_index; // In the sides' lines. One may be HT_NO_MATCH.
    int64_t old_value, new_value;  // Never negative.
    double variance;               // Of the change.
};

static inline int64_t ht_change_of(const struct ht_difference *difference) {
    return difference->new_value - difference->old_value;
}

// No change at all is no noise.
static inline bool ht_is_noise(const struct ht_difference *difference) {
    double change = fabs((double)ht_change_of(difference));
    return change > 0 && change <= HT_SURE_ERRORS * sqrt(difference->variance);
}

static inline bool ht_is_real_change(const struct ht_difference *difference) {
    return ht_change_of(difference) && !ht_is_noise(difference);
}

struct ht_diff {
    const struct ht_side *old, *new;
    struct ht_difference total;
    // The real changes, then the noise, then what is the same; each with the largest first.
    HT_VECTOR(struct ht_difference) rows;
    size_t real_count, noise_count;
};

// The new side's, if it is there.
static inline const struct ht_line *ht_difference_line(const struct ht_diff *diff, const struct ht_difference *row) {
    return row->new_index == HT_NO_MATCH ? &diff->old->lines.items[row->old_index]
                                         : &diff->new->lines.items[row->new_index];
}

// The sides must outlive the diff.
void ht_diff_init(struct ht_diff *diff, const struct ht_side *old, const struct ht_side *new);

void ht_diff_deinit(struct ht_diff *diff);

#define HT_AUTO_DIFF __attribute__((cleanup(ht_diff_deinit)))

enum ht_diff_outcome { HT_WITHIN_LIMIT, HT_ABOVE_LIMIT, HT_ABOVE_LIMIT_BY_NOISE };

// Whether the total grew by more than `limit`, and whether sampling could explain that.
enum ht_diff_outcome ht_diff_gate(const struct ht_diff *diff, double limit);

// The row that grew the most, if possible one that is not noise. NULL if none grew.
const struct ht_difference *ht_diff_culprit(const struct ht_diff *diff);

// A comparison of the two ends of a window in one capture. `diff` points to the sides, so the struct must not move.
struct ht_two_moments {
    struct ht_side old, new;
    struct ht_diff diff;
};

// Each side is the selection's view of the run until that moment. Unless the user chose the view, the peak gives way to
// what was live. The stacks must outlive it.
void ht_two_moments_init(struct ht_two_moments *moments, const struct ht_stacks *stacks,
                         const struct ht_selection *selection, enum ht_grouping by, bool has_chosen_view);
void ht_two_moments_deinit(struct ht_two_moments *moments);

#define HT_AUTO_TWO_MOMENTS __attribute__((cleanup(ht_two_moments_deinit)))
