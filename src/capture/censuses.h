// Follows the censuses through time. An image's latest one stands for it until it has another, or leaves.
#pragma once

#include "capture/capture.h"

int64_t ht_census_bytes(const struct ht_census *census);

// For ranking them. Pages often stay resident after their blocks are freed, and of two censuses that are nearly level,
// the one with more heap shows who needed them.
int64_t ht_census_fullness(const struct ht_census *census);

struct ht_census_sweep {
    const struct ht_capture *capture;
    const bool *has_image; // NULL for every image.
    int64_t time_ns;
    ht_ids standing; // Censuses.
    size_t next;
    uint32_t *places; // For each image, its index in `standing` plus 1.
};

void ht_census_sweep_init(struct ht_census_sweep *sweep, const struct ht_capture *capture, const bool *has_image);
void ht_census_sweep_deinit(struct ht_census_sweep *sweep);

// Moves on to the next time at which one of the images has a census, unless that is after `limit_ns`.
bool ht_census_sweep_next(struct ht_census_sweep *sweep, int64_t limit_ns);

// Leaves out the images that had gone by this time.
void ht_census_sweep_drop_gone(struct ht_census_sweep *sweep, int64_t time_ns);

// The standing censuses as one, of the latest one's time, in which shared pages are counted once.
struct ht_census ht_census_sweep_sum(const struct ht_census_sweep *sweep);

// Of the standing censuses together.
int64_t ht_census_sweep_fullness(const struct ht_census_sweep *sweep);

// The time in this window at which the images had the most resident, or 0 if they have no census in it.
int64_t ht_fullest_census_ns(const struct ht_capture *capture, const bool *has_image, int64_t from_ns, int64_t to_ns);

// Gives each image from `first_fold` on the sum of those that `new_images` moves into it, and drops their censuses.
void ht_fold_censuses(struct ht_capture *capture, const uint32_t *new_images, size_t first_fold);
